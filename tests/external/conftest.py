from tests.e2e.commands.conftest import file  # noqa: F401
from tests.integration.kong.database.conftest import _no_sockets, kong  # noqa: F401
from tests.support.kube import connect, kube  # noqa: F401
