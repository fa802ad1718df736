"""Which values to mask. Any config that was met, and any gateway's schema, may add some."""

import asyncio
from collections.abc import Sequence

from engine.config.finding import Finding, worst_first
from engine.config.model import Config
from engine.config.secrets import Masker
from engine.history.journal import Journal
from engine.sync.live.profiles import Profiles, known_shapes


class Secrets:
    def __init__(self, profiles: Profiles, journal: Journal, *, show: bool) -> None:
        self._profiles = profiles
        self._journal = journal
        self._show = show

    def remember(self, config: Config) -> None:
        self._journal.note_secrets(config)

    def masker(self, *configs: Config, show: bool | None = None) -> Masker:
        seen = Config(from_env=self._journal.from_env)
        show = self._show if show is None else show
        return Masker(self._profiles.shapes, [*configs, seen], show=show)

    async def noted_in(self, config: Config) -> Config:
        """Note what only a gateway's schema marks as secret, for when that gateway is gone."""
        custom = [
            p
            for p in config.of("plugins").values()
            if self._profiles.is_custom(p.fields.get("name"))
        ]
        if not custom:
            return config
        plugins = [Config(custom)]
        marked = (
            Masker(self._profiles.shapes, plugins).secrets - Masker(known_shapes(), plugins).secrets
        )
        from_env = config.from_env | dict.fromkeys(marked, "")
        config = Config(config, owner=config.owner, from_env=from_env)
        await asyncio.to_thread(lambda: config.digest)
        return config

    async def masked(self, findings: Sequence[Finding], *configs: Config) -> tuple[Finding, ...]:
        """Findings end up in history and logs, so they are masked whatever the options."""
        if not findings:
            return ()
        masker = self.masker(*configs, show=False)
        return await asyncio.to_thread(lambda: worst_first(map(masker.finding, findings)))
