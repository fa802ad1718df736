from tests.support.kube import connect, kube  # noqa: F401
