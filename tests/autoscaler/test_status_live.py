"""The status as a real API server gives it, under the rights that readers have."""

import anyio
import pytest

from rebalancer.autoscaler.pools import find_pools
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import connect
from rebalancer.kube.listing import read_store
from rebalancer.policy.schema import Pools
from testbed.chart import install
from testbed.proxy import Fault, FaultProxy
from testbed.statuses import autoscaler_status
from testbed.world import World

pytestmark = pytest.mark.anyio
STATUS = "cluster-autoscaler-status"


async def test_statuses_are_followed_wherever_the_reader_may_look(cluster):
    w = World()
    w.nodes("a1", "a2", pool="a")
    w.nodes("b1", "b2", pool="b")
    autoscaler_status(w, ("a", 2, 1))
    autoscaler_status(w, ("b", 2, 1), namespace="scaling")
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
