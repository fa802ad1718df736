"""Bringing one gateway to one config, in whichever way its dbmode calls for."""

from contextlib import suppress

from engine.config.model import Config
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.kong.rejections import Rejected
from engine.sync.apply.attempt import Attempt, BeforeWrite
from engine.sync.apply.database import DatabaseWriter
from engine.sync.apply.whole import WholeWriter
from engine.sync.decide.desired import desired_revisions
from engine.sync.live.checker import Checker
from engine.sync.live.compare import Comparer
from engine.sync.live.poller import Gateway
from engine.sync.live.secrets import Secrets


class Writer:
    def __init__(
        self,
        whole: WholeWriter,
        database: DatabaseWriter,
        journal: Journal,
        checker: Checker,
        comparer: Comparer,
        secrets: Secrets,
    ) -> None:
        self._whole = whole
        self._database = database
        self._journal = journal
        self._checker = checker
        self._comparer = comparer
        self._secrets = secrets

    async def send(
        self, gateway: Gateway, config: Config, gate: BeforeWrite, attempt: Attempt
    ) -> bool:
        """False if it had the config. Raises `Rejected`, `GatewayError` or what `gate` does."""
        async with gateway.writing:
            await gateway.poll()
            if gateway.failure:
                raise gateway.failure
            if not attempt.undoing and (refusals := await self._checker.errors(gateway, config)):
                if gateway.has_database or not await self._comparer.has(gateway, config):
                    raise Rejected(refusals)  # It was upgraded since the plan was made.
            try:
                way = self._database if gateway.has_database else self._whole
                return await way.send(gateway, config, gate, attempt)
            except Rejected as rejection:
                findings = await self._secrets.masked(rejection.findings, config)
                raise Rejected(findings, rejection.status) from None

    async def former_config(self, gateway: Gateway, attempt: Attempt) -> Config | None:
        """What to roll back to. A gateway that was empty gets what it should run, if anything."""
        before, journal = attempt.before, self._journal
        if before is not None:
            return await journal.config(before) if isinstance(before, str) else before
        for revision in desired_revisions(journal.ledger, gateway.database):
            config = await journal.config_of(revision)
            with suppress(KongtuiError):
                if not await self._checker.objections(gateway, config):
                    return config
        return None
