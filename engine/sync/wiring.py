"""Builds one fleet's engine from the bottom up. Each class is given only what it uses."""

from functools import partial
from typing import TYPE_CHECKING

from engine.history.journal import Journal
from engine.options import Options
from engine.sync.apply.analysis import Analysis
from engine.sync.apply.applier import Applier
from engine.sync.apply.database import DatabaseWriter
from engine.sync.apply.record import Record
from engine.sync.apply.rollout import Rollouts
from engine.sync.apply.sender import Sender
from engine.sync.apply.whole import WholeWriter
from engine.sync.apply.writer import Writer
from engine.sync.live.checker import Checker
from engine.sync.live.compare import Comparer
from engine.sync.live.controller import LiveController
from engine.sync.live.fleet import LiveFleet
from engine.sync.live.loader import Loader
from engine.sync.live.members import Members
from engine.sync.live.observer import Observer
from engine.sync.live.outlook import Outlook
from engine.sync.live.profiles import Profiles
from engine.sync.live.recorder import Recorder
from engine.sync.live.scraper import Scraper
from engine.sync.live.secrets import Secrets
from engine.sync.loop.autosync import AutoSync
from engine.sync.loop.following import FollowingRecord
from engine.sync.loop.healing import Healing
from engine.sync.loop.reconciler import Reconciler
from engine.sync.loop.refill import Refill
from engine.sync.loop.source_watch import SourceWatcher
from engine.sync.planning.check import StandingCheck
from engine.sync.planning.database import DatabasePlanner
from engine.sync.planning.edit import EditPlanner
from engine.sync.planning.edited import EditedFinder
from engine.sync.planning.explain import Explainer
from engine.sync.planning.inspect import Inspector
from engine.sync.planning.isolation import Isolator
from engine.sync.planning.overrides import Overlay
from engine.sync.planning.planner import Planner
from engine.sync.planning.push import PushPlanner
from engine.sync.planning.resume import ResumePlanner
from engine.sync.planning.revert import RevertPlanner
from engine.sync.planning.steps import StepPlanner
from engine.sync.source import Source
from engine.sync.source.latest import LatestSource
from engine.tasks import Tasks

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster


def wire(
    options: Options,
    tasks: Tasks,
    members: Members,
    journal: Journal,
    scraper: Scraper,
    files: Source | None,
    cluster: "Cluster | None",
) -> tuple[Reconciler, Planner, Inspector, Explainer]:
    fleet = LiveFleet(members, journal, options)
    profiles = Profiles()
    secrets = Secrets(profiles, journal, show=options.show_secrets)
    comparer = Comparer(profiles, journal)
    checker = Checker(profiles, secrets, journal, read_only=options.read_only)
    loader = Loader(members, profiles, secrets)
    source = LatestSource(files, loader.load) if files else None
    recorder = Recorder(members, journal, profiles, comparer, secrets, source)
    observer = Observer(members, journal, comparer, checker, recorder, options.interval)

    databases = DatabasePlanner(profiles, comparer, adopt=options.rollout.adopt)
    steps = StepPlanner(members, journal, profiles, checker, comparer, secrets, databases)
    overlay = Overlay(journal, secrets)
    check = StandingCheck(members, journal, checker, steps, overlay, source)
    pushes = PushPlanner(journal, steps, checker, comparer, overlay, options.rollout)
    finder = EditedFinder(
        members=members,
        journal=journal,
        comparer=comparer,
        secrets=secrets,
        force=options.rollout.force,
    )
    edits = EditPlanner(
        journal=journal,
        finder=finder,
        overlay=overlay,
        pushes=pushes,
        checker=checker,
        secrets=secrets,
        source=source,
    )
    reload = partial(loader.load, workspace=files.workspace if files else None)
    planner = Planner(
        isolator=Isolator(members, journal, profiles, secrets, reload),
        isolates=options.rollout.isolate,
        members=members,
        journal=journal,
        fleet=fleet,
        observer=observer,
        steps=steps,
        pushes=pushes,
        edits=edits,
        resumes=ResumePlanner(journal, secrets, cluster.last_changed if cluster else None),
        reverts=RevertPlanner(members, journal, steps, comparer, secrets),
        check=check,
        deny=options.rollout.deny,
        auto_probes=options.rollout.auto_probes,
        ignore=options.ignore,
        source_name=files.name if files else "",
        force=options.rollout.force,
        allow_deletes=options.rollout.allow_deletes,
    )
    inspector = Inspector(members, journal, profiles, secrets, recorder, steps, source)

    explainer = Explainer(members, journal, inspector.sides, checker, secrets, source, options)

    whole = WholeWriter(journal, profiles, comparer, recorder, force=options.rollout.force)
    database = DatabaseWriter(members, journal, databases, recorder, comparer, secrets)
    writer = Writer(whole, database, journal, checker, comparer, secrets)
    sender_for = partial(Sender, members, writer)
    rollouts = Rollouts(members, sender_for, Analysis(members, comparer, options), scraper, options)
    applier = Applier(journal, fleet, Record(journal, members, recorder), rollouts)

    healing = Healing(journal, profiles, secrets, options.interval)
    autosync = None
    if source:
        following = FollowingRecord(journal, secrets, source.name)
        autosync = AutoSync(
            SourceWatcher(source), journal, following, planner, applier, options.interval
        )
    monitor = cluster.monitor(members.fleet) if cluster else None
    reconciler = Reconciler(
        controller=LiveController(monitor, members, journal, secrets),
        options=options,
        tasks=tasks,
        journal=journal,
        members=members,
        fleet=fleet,
        applier=applier,
        observer=observer,
        outlook=Outlook(members, journal, secrets, options.interval),
        check=check,
        refill=Refill(members, journal, applier, recorder, healing, self_heal=options.self_heal),
        autosync=autosync,
    )
    return reconciler, planner, inspector, explainer
