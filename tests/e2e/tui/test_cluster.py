"""The console on fleets that are found in Kubernetes."""

import asyncio
import ssl
from pathlib import Path

import trustme
import yaml

from engine.options import ClusterOptions
from engine.simulator.server import Server
from tests.e2e.tui.driver import GOOD, WRONG, driving, options_for, paths, running
from tests.support.gateways import simulated
from tests.support.kube import container, encoded


def port(server):
    return int(server.name.partition(":")[2])


def with_a_broken_context(kubeconfig):
    document = yaml.safe_load(Path(kubeconfig).read_text())
    document["contexts"].append({"name": "[/old]", "context": {"cluster": "gone", "user": "test"}})
    Path(kubeconfig).write_text(yaml.safe_dump(document))
    return ClusterOptions(kubeconfig=kubeconfig)


async def test_switching_fleets_and_recovering_from_a_context_that_fails(folder, kube):
    async with simulated(running(GOOD), running(GOOD, "3.4")) as (edge, inner):
        edge_pod = kube.add_gateway("edge", port(edge))
        inner_pod = kube.add_gateway("inner", port(inner))
        cluster = with_a_broken_context(kube.kubeconfig())
        async with driving(options_for(folder, cluster=cluster)) as ui:
            await ui.see("Fleets and contexts", "context [/old]")
            await ui.press(*"inner", "enter")
            await ui.see(f"test / {kube.namespace}/inner", inner_pod, "3.4.2")
            assert not edge.gateway.requests
            await ui.press("s")
            await ui.see(f"Pause fleet {kube.namespace}/inner in context test?")

            await ui.press("escape", "f")
            await ui.see("open now")
            await ui.press(*"old", "enter")
            await ui.see("✗", "gone", "r retry")
            assert inner_pod not in ui.text
            await ui.press("f")
            await ui.see("context test")
            await ui.press(*"context test", "enter")
            await ui.see(f"{kube.namespace}/edge")
            await ui.press(*"edge", "enter")
            await ui.see(edge_pod, "3.9.3")
            await ui.press("enter")
            await ui.see("node node-1", "image kong:3.9")


async def test_a_controller_refuses_writes_until_it_is_paused_by_typed_text(folder, kube):
    def replicas():
        return kube.get("deployments", "kong-controller")["spec"]["replicas"]

    async with simulated(running(GOOD)) as (server,):
        kube.add_gateway("kong", port(server))
        controller = kube.add_controller()
        cluster = ClusterOptions(kubeconfig=kube.kubeconfig())
        async with driving(options_for(folder, source=WRONG, cluster=cluster)) as ui:
            await ui.see("MANAGED", "(p push)", "i controller")
            await ui.press("p")
            await ui.see("overwrites it at its next change")
            await ui.press("i")
            await ui.see("No failures to show")
            await ui.press("s")
            await ui.see("Why?")
            await ui.press(*"outage", "enter")
            await ui.see("upstream targets freeze", "in context test")
            await ui.press("y", "enter")
            await ui.see("That does not match")
            assert replicas() == 1
            await ui.press("backspace", *f"{kube.namespace}/kong", "enter")
            await ui.wait(lambda: replicas() == 0)
            kube.remove_pod(controller)
            await ui.see("targets are frozen", "PAUSED")
            await ui.press("u")
            await ui.see("starts again")
            await ui.press("y")
            await ui.wait(lambda: replicas() == 1)
            assert not server.gateway.writes


async def test_the_client_certificate_is_read_only_once_the_operator_agrees(folder, kube):
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("controller")
    pair = {"tls.crt": client.cert_chain_pems[0], "tls.key": client.private_key_pem}
    kube.create("Secret", "pair", data={name: encoded(pem.bytes()) for name, pem in pair.items()})
    controller = container("ingress-controller", "kong/kubernetes-ingress-controller:3.5", {})
    secret = {"secretKeyRef": {"name": "pair", "key": "tls.crt"}}
    controller["env"] = [{"name": "CONTROLLER_KONG_ADMIN_TLS_CLIENT_CERT", "valueFrom": secret}]
    env = {"KONG_DATABASE": "off", "KONG_ADMIN_LISTEN": "127.0.0.1:8444 ssl"}
    env["KONG_NGINX_ADMIN_SSL_VERIFY_CLIENT"] = "on"
    spec = {"containers": [container("proxy", "kong:3.9", env), controller]}
    async with Server(running(GOOD), tls=tls) as server:
        kube.add_pod("kong", spec, ports={8444: port(server)})
        cluster = ClusterOptions(kubeconfig=kube.kubeconfig())
        async with driving(options_for(folder, cluster=cluster)) as ui:
            await ui.see("wants a client certificate", "a allow")
            await ui.press("a")
            await ui.see(f"Read the Secret {kube.namespace}/pair")
            assert not server.gateway.requests
            await ui.press("y")
            await ui.see("1 healthy", "3.9.3")


async def test_the_console_recovers_from_a_restart_of_the_api_server(folder, kube):
    async with simulated(running(GOOD), "3.9") as (first, second):
        kube.add_gateway("kong", port(first))
        cluster = ClusterOptions(kubeconfig=kube.kubeconfig())
        async with driving(options_for(folder, cluster=cluster, source=GOOD, sync=True)) as ui:
            await ui.see("1 healthy, 1 in sync")
            await asyncio.to_thread(kube.server.stop)
            await ui.see("CLUSTER STALE")
            await asyncio.to_thread(kube.server.start)
            await ui.wait(lambda: "CLUSTER STALE" not in ui.text, timeout=60)
            kube.add_gateway("kong", port(second))
            await ui.see("2 healthy, 2 in sync")


async def test_break_refill_and_revert_through_port_forward_while_pods_come_and_go(folder, kube):
    async with simulated(*["3.9"] * 4) as servers:
        pods = [kube.add_gateway("kong", port(server)) for server in servers[:3]]
        cluster = ClusterOptions(kubeconfig=kube.kubeconfig())
        async with driving(options_for(folder, cluster=cluster, source=GOOD, sync=True)) as ui:
            await ui.see("3 healthy, 3 in sync", "last valid r1")
            (folder / "kong.yaml").write_text(GOOD.replace("key_names", "key_nmaes"))
            await ui.see("r2 is blocked", "kong.yaml:11")
            servers[1].gateway.restart()
            kube.add_gateway("kong", port(servers[3]), ready=False)
            kube.remove_pod(pods[2])
            await ui.wait(lambda: paths(servers[1]) and paths(servers[3]))
            assert [len(server.gateway.writes) for server in servers] == [1, 2, 1, 1]

            (folder / "kong.yaml").write_text(WRONG)
            await ui.see("last valid r3")
            await ui.press("r")
            await ui.confirm()
            await ui.see("u resume")
            await ui.press("u")
            await ui.see("y yes")
            await ui.press("y")
            await ui.see("resumed the fleet", "which was reverted")
            await ui.polls()
            assert [paths(server) for server in servers] == [["/orders"]] * 4
