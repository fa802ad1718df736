import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from engine.cluster import lease
from engine.errors import Refused, Unreachable
from tests.integration.cluster.helpers import only_fleet
from tests.support.kube import DEPLOY
from tests.support.waiting import until

HOLDER = """
import asyncio, sys
from engine.cluster import lease
from engine.cluster.cluster import Cluster
from engine.options import ClusterOptions

async def main():
    lease.DURATION = 1
    cluster = await Cluster.connect(ClusterOptions(sys.argv[1]), read_only=False, timeout=10)
    (fleet,) = cluster.fleets()
    async with cluster.leadership(fleet, "doomed"), cluster.store(fleet).lock("doomed"):
        print(flush=True)
        await asyncio.Future()

asyncio.run(main())
"""


@pytest.fixture
async def operator(kube, connect, monkeypatch):
    monkeypatch.setattr(lease, "DURATION", 2)
    kube.add_gateway()
    cluster = await connect(kube.role_token("operate"))
    return cluster, only_fleet(cluster)


def only_lease(kube):
    (found,) = kube.get("leases")["items"]
    return found


async def test_one_leads_and_hands_over_on_exit(operator):
    cluster, fleet = operator
    async with AsyncExitStack() as stack:
        async with cluster.leadership(fleet, "run") as first:
            second = await stack.enter_async_context(cluster.leadership(fleet, "run"))
            assert (first.leading, second.leading, second.leader) == (True, False, "run")
            async with cluster.store(fleet).lock("ana", wait=0) as held:
                held.check()
        assert not first.leading
        await until(lambda: second.leading)


async def test_a_live_holder_keeps_its_lease_against_newcomers(kube, operator):
    cluster, fleet = operator
    async with cluster.store(fleet).lock("ana") as held:
        with pytest.raises(Refused, match="ana is writing"):
            async with cluster.store(fleet).lock("bo", wait=lease.DURATION + 1):
                pass
        held.check()


async def test_a_killed_holder_is_replaced(kube, operator):
    cluster, fleet = operator
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLDER, kube.kubeconfig(), cwd=DEPLOY.parent, stdout=subprocess.PIPE
    )
    try:
        assert await process.stdout.readline()
    finally:
        process.kill()
        await process.wait()

    async def a_new_command_gets_the_lock():
        try:
            async with cluster.store(fleet).lock("ana", wait=0.3):  # Under its duration.
                return True
        except Refused:
            return False

    async with cluster.leadership(fleet, "heir") as heir:
        await until(lambda: heir.leading)
        assert heir.leader == "heir"
    await until(a_new_command_gets_the_lock)


async def test_a_lock_that_was_taken_is_lost_for_good(kube, operator):
    cluster, fleet = operator

    def lost():
        try:
            held.check()
        except Refused as error:
            return error.message

    async with cluster.store(fleet).lock("ana") as held:
        name = only_lease(kube)["metadata"]["name"]
        kube.patch("leases", name, {"spec": {"holderIdentity": "bo_1", "leaseDurationSeconds": 60}})
        assert "passed to bo" in await until(lost)
    assert only_lease(kube)["spec"]["holderIdentity"] == "bo_1"


async def test_the_holders_duration_counts_and_its_clock_does_not(kube, operator):
    cluster, fleet = operator
    async with cluster.leadership(fleet, "first"):
        name = only_lease(kube)["metadata"]["name"]
    slow = {"leaseDurationSeconds": 600, "renewTime": "2001-01-01T00:00:00.000000Z"}
    kube.patch("leases", name, {"spec": {"holderIdentity": "other", **slow}})
    async with cluster.leadership(fleet, "second") as second:
        assert (second.leading, second.leader) == (False, "other")


async def test_standing_without_the_right_is_an_error(kube, connect):
    kube.add_gateway()
    cluster = await connect(kube.role_token("watch"))
    with pytest.raises(Unreachable, match="may not get leases"):
        async with cluster.leadership(only_fleet(cluster), "run"):
            pass
