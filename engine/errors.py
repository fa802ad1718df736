"""The errors that reach an operator. Each says what went wrong and what to do next."""


class KongtuiError(Exception):
    """The command ran and found a problem. Subclasses name the other exit codes."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class BadInput(KongtuiError):
    """Bad usage, or input that cannot be read."""

    exit_code = 2


class NoKubeconfig(BadInput):
    """Nothing says where the gateways are."""


class Refused(KongtuiError):
    """A write that was not allowed: read-only, paused, locked, managed or not confirmed."""

    exit_code = 3


class Unreachable(KongtuiError):
    """No gateway could be found or reached."""

    exit_code = 4


class StoreError(KongtuiError):
    """History could not be read or written."""


def read_only_refusal() -> Refused:
    return Refused("kongtui is read-only here.", "Start it without `watch` or --read-only.")
