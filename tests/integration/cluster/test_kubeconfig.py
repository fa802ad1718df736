"""Choosing a context. No server is needed."""

import pytest
import yaml

from engine.cluster import kubeconfig
from engine.cluster.api import Api
from engine.cluster.cluster import Cluster
from engine.cluster.kubeconfig import Kubeconfig, contexts
from engine.errors import BadInput
from engine.options import ClusterOptions


def document(name, server="https://127.0.0.1:1", user=None, current=None, **cluster):
    return yaml.safe_dump(
        {
            "current-context": name if current is None else current,
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
        }
    )


def test_the_first_file_of_a_list_wins(tmp_path, monkeypatch):
    files = {
        "empty": "",
        "blank": document("a", "https://LOCALHOST/", current=""),
        "first": document("b"),
        "last": document("c"),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", ":".join(["absent", "", *files]))
    context = Kubeconfig.find(None).choose(None)
    assert (context.name, context.server) == ("b", "https://localhost:443")
    assert (contexts(None), contexts("last")) == (["a", "b", "c"], ["c"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    (tmp_path / "config").write_text(document("é"), encoding, newline="\r\n")
    assert contexts(str(tmp_path / "config")) == ["é"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "There is no kubeconfig"),
        ("", "no current context"),
        ("users:\n- token: hunter2: x", "not valid YAML at line 2"),
        ("\0", "not valid YAML"),
        ("- a list", "is not a kubeconfig"),
        (document("a", current="b"), "no context 'b'. Pick one with --context: a."),
        (document("a").replace("name: u", "name: v"), "names user 'u'"),
        (document("a", server="127.0.0.1:1"), "not an https://"),
        (document("a", server="https://127.0.0.1:port"), "not an https://"),
        (document("a", **{"proxy-url": "socks5://127.0.0.1:1"}), "not an HTTP proxy"),
        (document("a", **{"certificate-authority": "absent.crt"}), "absent.crt"),
        (document("a", **{"certificate-authority-data": "AAAA"}), "certificate or key is not"),
        (document("a", user={"client-certificate-data": "AAAA"}), "certificate or key is not"),
        (document("a", user={"token": "hunter2\nx"}), "no header can carry"),
        (document("a", user={"tokenFile": "absent"}), "absent"),
        (document("a", user={"exec": {"command": "true"}}), "apiVersion"),
        (document("a", user={"auth-provider": {"name": "gcp"}}), "no id-token"),
    ],
    ids=lambda value: str(value)[-24:],
)
async def test_a_bad_kubeconfig_gives_its_cause_and_a_next_step(tmp_path, text, words):
    path = tmp_path / "config"
    if text is not None:
        path.write_text(text)
    with pytest.raises(BadInput) as caught:
        await Cluster.connect(ClusterOptions(kubeconfig=str(path)), read_only=True, timeout=1)
    said = f"{caught.value.message} {caught.value.hint}"
    assert words in said
    assert caught.value.hint
    assert "hunter2" not in said


def test_a_folder_is_not_a_kubeconfig(tmp_path):
    with pytest.raises(BadInput, match="cannot be read: Is a directory"):
        contexts(str(tmp_path))


def test_a_pod_without_its_token_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    assert contexts(None) == []
    with pytest.raises(BadInput, match="no service account token"):
        Kubeconfig.find(None).choose(None)


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        ("api.test", True),
        ("api.inner.test", False),
        ("192.0.2.1", False),
        ("192.0.2.200", True),
        ("127.0.0.1", False),
    ],
)
def test_the_environments_proxy_is_chosen_as_by_kubectl(tmp_path, monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:1")
    monkeypatch.setenv("no_proxy", ".inner.test, 192.0.2.0/25")
    (tmp_path / "config").write_text(document("a", f"https://{host}"))
    api = Api(Kubeconfig.find(str(tmp_path / "config")).choose(None), read_only=True, timeout=1)
    assert api.proxy == ("http://127.0.0.1:1" if proxied else None)
