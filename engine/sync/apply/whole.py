"""Bringing a DB-less gateway to a config, in one request."""

from engine.config.model import Config
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.kong.whole import send_whole
from engine.sync.apply.attempt import Attempt, BeforeWrite
from engine.sync.live.compare import Comparer
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles
from engine.sync.live.recorder import Recorder


class WholeWriter:
    def __init__(
        self,
        journal: Journal,
        profiles: Profiles,
        comparer: Comparer,
        recorder: Recorder,
        *,
        force: bool,
    ) -> None:
        self._journal = journal
        self._profiles = profiles
        self._comparer = comparer
        self._recorder = recorder
        self._force = force

    async def send(
        self, gateway: Gateway, config: Config, gate: BeforeWrite, attempt: Attempt
    ) -> bool:
        if await self._comparer.has(gateway, config):
            return False
        if self._recorder.unread(gateway):
            try:
                await self._recorder.record(gateway)
            except KongtuiError as error:
                if not self._force:
                    message = f"its config could not be saved first: {error.message}"
                    raise KongtuiError(message, "--force overwrites it anyway.") from None
            if await self._comparer.has(gateway, config):
                return False
        rendered = await self._profiles.rendered(gateway, config)
        attempt.before = gateway.content(self._journal.ledger)
        await self._journal.remember(gateway.config_key_for(rendered.hash), config.digest)

        async def begin() -> None:
            await gate()
            attempt.begun = True

        try:
            await send_whole(gateway.admin, rendered, begin)
        except KongtuiError:
            if attempt.begun:
                await gateway.poll()
            raise
        await gateway.poll()
        return True
