"""The status as a real API server gives it, under the rights that readers have."""

import json

import anyio
import pytest

from rebalancer.autoscaler.pools import find_pools
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import connect
from rebalancer.kube.listing import read_store
from rebalancer.policy.schema import Pools
from testbed.chart import install
from testbed.proxy import Fault, FaultProxy
from testbed.statuses import autoscaler_status, bind_cluster_role, install_autoscaler
from testbed.world import World

pytestmark = pytest.mark.anyio
STATUS = "cluster-autoscaler-status"


async def test_statuses_are_followed_wherever_the_reader_may_look(cluster):
    w = World()
    w.nodes("a1", "a2", pool="a")
    w.nodes("b1", "b2", pool="b")
    autoscaler_status(w, ("a", 2, 1))
    autoscaler_status(w, ("b", 2, 1), namespace="scaling")
    install_autoscaler(w, "scaling", "b1")
    bind_cluster_role(w, "cluster-autoscaler", "scaling")
    autoscaler_status(w, ("a", 2, 2), ("b", 2, 2), namespace="tenant")
    cluster.load(w)
    account = install(cluster, dryRun=True, kind="Deployment")

    def modes(store):
        return [pool.mode for pool in find_pools(store.snapshot(), Pools(), w.now)]

    async def delete(cache, namespace):
        cluster.kubectl("delete", "configmap", STATUS, "-n", namespace)
        with anyio.fail_after(60):
            await cache.until(lambda: (namespace, STATUS) not in cache.store.tables[STATUS])

    others = cluster.kubectl("get", "configmaps", "-A", kubeconfig=account, check=False)
    assert "forbidden" in others.stderr
    async with connect(account) as client, WatchCache.open(client) as cache:
        assert modes(await read_store(client)) == modes(cache.store) == ["pack", "pack"]
        await delete(cache, "scaling")
        assert modes(cache.store) == ["pack", "repair"]

    with FaultProxy(account) as proxy:
        proxy.inject(Fault.FORBIDDEN, lambda call: call.path == "/api/v1/configmaps", times=99)
        async with connect(proxy.kubeconfig) as client, WatchCache.open(client) as cache:
            assert modes(cache.store) == ["pack", "spread"]
            await delete(cache, "kube-system")
            assert modes(cache.store) == ["repair", "repair"]


def test_a_tenant_who_also_runs_an_autoscalers_image_cannot_turn_packing_on(cluster):
    w = World()
    w.nodes("a1", "a2", pool="a")
    autoscaler_status(w, ("a", 2, 0), namespace="tenant")
    install_autoscaler(w, "tenant", "a1")
    cluster.load(w)
    account = install(cluster, dryRun=True)
    plan = json.loads(cluster.rebalancer("plan", "-o", "json", kubeconfig=account).stdout)
    assert [pool["mode"] for pool in plan["pools"]] == ["repair"]
    assert any("in tenant is ignored" in note for note in plan["notes"])
