"""Which cluster and which user: kubeconfig files merged as kubectl merges them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import yaml

from engine.errors import BadInput, NoKubeconfig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_CHECK = "Check it with `kubectl config view`."

Entry = dict[str, Any]


@dataclass(frozen=True)
class Context:
    name: str
    server: str
    namespace: str
    cluster: Entry = field(repr=False)
    user: Entry = field(repr=False)
    """Both as the kubeconfig has them, with absolute paths."""
    files: tuple[Path, ...]

    @property
    def in_cluster(self) -> bool:
        return not self.files


class _Named(msgspec.Struct):
    name: str | int
    cluster: Entry | None = None
    user: Entry | None = None
    context: Entry | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | int | None = None
    clusters: list[_Named] | None = None
    users: list[_Named] | None = None
    contexts: list[_Named] | None = None


class Kubeconfig:
    """Across the files, the first to define a name or a current context wins."""

    def __init__(self, files: tuple[Path, ...]) -> None:
        self.files = files
        self.current = ""
        self.contexts: dict[str, Entry] = {}
        self._clusters: dict[str, Entry] = {}
        self._users: dict[str, Entry] = {}
        for path in files:
            file = _parse(path)
            self.current = self.current or str(file.current_context or "")
            for item in file.contexts or ():
                self.contexts.setdefault(str(item.name), item.context or {})
            for item in file.clusters or ():
                self._clusters.setdefault(str(item.name), _anchored(item.cluster, path.parent))
            for item in file.users or ():
                self._users.setdefault(str(item.name), _anchored(item.user, path.parent))

    @classmethod
    def find(cls, given: str | None) -> "Kubeconfig":
        """A file that is given must exist. Those of KUBECONFIG, and the default one, need not."""
        listed = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
        paths = [
            Path(os.path.abspath(os.path.expanduser(p))) for p in listed.split(os.pathsep) if p
        ]
        files = tuple(path for path in paths if os.path.exists(path))
        if not files and (given or not _in_pod()):
            hint = "Give one with --kubeconfig, or name the gateways with --kong-admin-url."
            raise NoKubeconfig(f"There is no kubeconfig at {listed}.", hint)
        return cls(files)

    def __str__(self) -> str:
        return ", ".join(map(str, self.files)) or "this pod's service account"

    def choose(self, name: str | None) -> Context:
        if not self.files and not name:
            return _service_account()
        name = name or self.current
        if name not in self.contexts:
            problem = f"has no context {name!r}" if name else "has no current context"
            hint = "Give another with --kubeconfig, or name the gateways with --kong-admin-url."
            if self.contexts:
                hint = f"Pick one with --context: {', '.join(self.contexts)}."
            raise BadInput(f"The kubeconfig ({self}) {problem}.", hint)
        context = self.contexts[name]
        cluster = self._entry(name, "cluster", self._clusters)
        user = self._entry(name, "user", self._users) if context.get("user") else {}
        namespace = str(context.get("namespace") or "default")
        return Context(name, _server(name, cluster), namespace, cluster, user, self.files)

    def _entry(self, context: str, kind: str, entries: dict[str, Entry]) -> Entry:
        name = str(self.contexts[context].get(kind, ""))
        if name not in entries:
            raise BadInput(
                f"Context {context} names {kind} {name!r}, which is not in {self}.", _CHECK
            )
        return entries[name]


def contexts(kubeconfig: str | None) -> list[str]:
    """The names to switch between. There are none in a pod that has no kubeconfig."""
    return list(Kubeconfig.find(kubeconfig).contexts)


def _parse(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except OSError as error:
        hint = "Give a file that you can read with --kubeconfig."
        raise BadInput(f"The kubeconfig {path} cannot be read: {error.strerror}.", hint) from None
    except yaml.YAMLError as error:
        # The parser's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise BadInput(f"The kubeconfig {path} is not valid YAML{where}.", _CHECK) from None
    except ValueError as error:
        raise BadInput(f"{path} is not a kubeconfig: {error}.", _CHECK) from None


def _anchored(entry: Entry | None, folder: Path) -> Entry:
    """Without blank values, and with paths taken from the folder of the file that has them."""
    found = {key: value for key, value in (entry or {}).items() if value}
    found |= {key: str(folder / str(found[key])) for key in _FILE_KEYS if key in found}
    plugin = found.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        found["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    return found


def _server(context: str, cluster: Entry) -> str:
    """One spelling for each address, as fleet ids are made from it."""
    try:
        url = urlsplit(str(cluster.get("server", "")))
        port = url.port or {"https": 443, "http": 80}.get(url.scheme)
        if url.scheme in ("http", "https") and url.hostname:
            host = _bracketed(url.hostname.encode("idna").decode())
            return f"{url.scheme}://{host}:{port}{url.path.rstrip('/')}"
    except ValueError:
        pass
    raise BadInput(f"The server of context {context} is not an https:// or http:// URL.", _CHECK)


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _in_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


def _service_account() -> Context:
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError:
        hint = "Set automountServiceAccountToken: true on the pod, or give --kubeconfig."
        raise BadInput("This pod has no kubeconfig and no service account token.", hint) from None
    host = _bracketed(os.environ["KUBERNETES_SERVICE_HOST"])
    server = f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}"
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    user = {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    return Context("in-cluster", server, namespace, cluster, user, files=())
