from engine.cluster.doctor import examine
from engine.options import ClusterOptions
from tests.support.kube import rule
from tests.support.kube_server import free_ports

STEPS = [
    "kubeconfig",
    "context",
    "credentials",
    "server",
    "list pods",
    "watch pods",
    "gateways",
    "port-forward",
]


async def steps(path, **options):
    return [step async for step in examine(ClusterOptions(kubeconfig=path, **options), 10)]


async def test_the_watching_role_passes_every_step(kube):
    kube.add_gateway("edge")
    found = await steps(kube.kubeconfig(kube.role_token("watch")))
    assert [(step.name, step.ok, step.hint) for step in found] == [(n, True, "") for n in STEPS]
    assert found[6].detail == f"1 in {kube.namespace}/edge"


async def test_it_stops_at_the_first_failure_and_says_what_to_do(kube):
    def allowed(resources, verbs):
        return kube.kubeconfig(kube.token(rule(resources, verbs)))

    kube.add_gateway()
    plugin = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}}
    closed = {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}
    for name, path, options, words in (
        ("kubeconfig", kube.kubeconfig() + ".absent", {}, "--kubeconfig"),
        ("context", kube.kubeconfig(), {"context": "prod"}, "--context: test"),
        ("credentials", kube.kubeconfig(plugin), {}, "Sign in"),
        ("server", kube.kubeconfig(cluster=closed), {}, "Check your network"),
        ("server", kube.kubeconfig("wrong"), {}, "Sign in again"),
        ("list pods", allowed("services", "list"), {}, "resources: [pods]"),
        ("watch pods", allowed("pods", "list"), {}, "verbs: [list, watch]"),
        ("gateways", kube.kubeconfig(), {"selector": "app=none"}, "--kong-admin-url"),
        ("port-forward", allowed("pods", "list watch"), {}, "resources: [pods/portforward]"),
    ):
        *passed, failed = await steps(path, **options)
        assert [(step.name, step.ok) for step in passed] == [
            (before, True) for before in STEPS[: STEPS.index(name)]
        ]
        assert (failed.name, failed.ok) == (name, False)
        assert words in failed.hint
    assert "resources: [deployments]" in passed[4].hint
