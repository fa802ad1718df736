"""The engine's working parts for one fleet, wired together."""

from collections.abc import Callable

from engine.fleet import Fleet
from engine.history.store import Store
from engine.options import Options
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.layout import Surveyor
from engine.sync.observer import Observer
from engine.sync.recorder import Recorder
from engine.sync.roster import Roster
from engine.sync.source import Source
from engine.sync.tasks import Tasks
from engine.sync.tracker import Tracker
from engine.sync.writer import Writer


class Parts:
    def __init__(
        self, options: Options, find: Callable[[], Fleet], store: Store, source: Source | None
    ) -> None:
        self.options = options
        self.tasks = Tasks()
        self.roster = roster = Roster(find, options, self.tasks)
        self.journal = journal = Journal(store, self.tasks.wake)
        self.judge = judge = Judge(
            journal, read_only=options.read_only, show_secrets=options.show_secrets
        )
        self.recorder = recorder = Recorder(roster, journal, judge)
        self.observer = Observer(roster, journal, judge, recorder, options.interval)
        self.writer = Writer(roster, journal, judge, recorder, options.rollout)
        self.surveyor = Surveyor(roster, journal, judge, recorder, self.writer)
        self.tracker = Tracker(source, roster, journal, judge, recorder) if source else None
