"""Stopping the Ingress Controller, and starting it again."""

from typing import TYPE_CHECKING

from engine.errors import BadInput, Refused, StoreError
from engine.history.journal import Journal
from engine.history.ledger import Pause
from engine.sync.apply import pauses
from engine.sync.live.members import Members

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster

_FROZEN = (
    "While the controller is scaled to zero, upstream targets freeze: pods that come and go are "
    "not followed. A GitOps tool may scale it back at any time."
)
_UNBLOCK = "Set that webhook's failurePolicy to Ignore, or give --state local."


class ControllerSwitch:
    def __init__(self, cluster: "Cluster | None", members: Members, journal: Journal) -> None:
        self._cluster = cluster
        self._members = members
        self._journal = journal

    async def warnings(self, *, shares_history: bool) -> list[str]:
        """What stops with the controller. Raises `Refused` if that is the fleet's history."""
        hooks = await self._in_cluster().strict_webhooks(self._members.fleet)
        if shares_history and (hook := next((h for h in hooks if h.covers_history), None)):
            raise Refused(
                f"The controller's webhook {hook.configuration} has failurePolicy: Fail. "
                "While it is stopped, kongtui could not write the Secrets with this history.",
                _UNBLOCK,
            )
        if not hooks:
            return [_FROZEN]
        kinds = ", ".join(sorted({name for hook in hooks for name in hook.resources}))
        return [
            _FROZEN,
            f"Its webhook {hooks[0].configuration} has failurePolicy: Fail. Until you resume, "
            f"Kubernetes refuses changes to the {kinds} that it checks. To fix them first, set "
            "it to Ignore.",
        ]

    async def stop(self, reason: str, *, shares_history: bool) -> Pause:
        cluster, journal, members = self._in_cluster(), self._journal, self._members
        await self.warnings(shares_history=shares_history)
        controller = members.fleet.controller
        assert controller
        await cluster.pause_controller(members.fleet, journal.who)
        members.update()
        try:
            made = await pauses.pause(journal, (), reason, revert=True)
        except StoreError as error:
            if "failed calling webhook" not in error.message or controller.paused_by:
                raise
            # A Role may hide the webhook, and then only this write shows it.
            await cluster.resume_controller(members.fleet)
            message = "The controller was started again: its webhook guards the history's Secrets."
            raise Refused(f"{message} {error.message}", _UNBLOCK) from None
        await journal.log("pause", "done", f"scaled {controller.name} to zero", why=reason)
        return made

    async def start(self) -> bool:
        """Whether kongtui had stopped it."""
        fleet = self._members.fleet
        if not (self._cluster and fleet.controller and fleet.controller.paused_by):
            return False
        await self._cluster.resume_controller(fleet)
        await self._journal.log("resume", "done", f"restored {fleet.controller.name}")
        return True

    def _in_cluster(self) -> "Cluster":
        if not self._cluster:
            hint = "Leave out --kong-admin-url, so that kongtui finds it through a kubeconfig."
            raise BadInput("A controller cannot be paused by URL.", hint)
        if not self._members.fleet.controller:
            raise BadInput("No controller manages this fleet.", "Pause it without --controller.")
        return self._cluster
