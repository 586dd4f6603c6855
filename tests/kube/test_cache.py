"""Listing, and the watch cache that is built on it."""

import math
from dataclasses import replace

import anyio
import pytest

from rebalancer.errors import ClusterError
from rebalancer.kube import listing
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import connect
from rebalancer.kube.listing import read_store
from testbed.proxy import STORM, Fault

pytestmark = pytest.mark.anyio
SERVICES = "/api/v1/namespaces/apps/services"


def about(resource, watch=None):
    return lambda call: call.path.endswith(f"/{resource}") and watch in (None, call.is_watch)


def add_service(cluster, name):
    spec = {"clusterIP": "None", "ports": [{"port": 80}]}
    return cluster.api.call("POST", SERVICES, {"metadata": {"name": name}, "spec": spec})


def services(cache):
    return {name for namespace, name in cache.store.tables["Service"] if namespace == "apps"}


async def soon(cache, predicate):
    with anyio.fail_after(60):
        await cache.until(predicate)


async def test_a_store_holds_the_cluster(client, proxy):
    snapshot = (await read_store(client)).snapshot()
    assert sorted(pod.node for pod in snapshot.pods.values()) == ["n1", "n1", "n2"]
    assert set(snapshot.nodes) == {"n1", "n2"}
    assert set(snapshot.budgets) == set(snapshot.deployments) == {("apps", "web")}
    assert not snapshot.missing
    assert snapshot.version >= (1, 30)
    assert not proxy.writes


async def test_every_kind_is_listed_once_though_they_take_turns(client, proxy):
    store = await read_store(client)
    assert len(store.kinds) > listing.LISTS_AT_ONCE
    lists = [call.path for call in proxy.calls if "resourceVersion" in call.query]
    assert lists[0] == "/api/v1/pods"
    assert {kind.scopes[0].path for kind in store.kinds.values()} <= set(lists)
    assert lists.count("/api/v1/pods") == 1


async def test_a_list_that_is_cut_is_read_again_whole(client, proxy):
    proxy.inject(Fault.CUT, about("pods"), times=2)
    assert len((await read_store(client)).pods) == 3


async def test_only_an_optional_kind_that_exists_counts_as_missing(client, proxy):
    proxy.inject(Fault.FORBIDDEN, about("daemonsets"))
    proxy.inject(Fault.FORBIDDEN, about("schedulers"))
    assert (await read_store(client)).missing == {"DaemonSet"}


async def test_unreadable_budgets_stop_everything(client, proxy):
    proxy.inject(Fault.FORBIDDEN, about("poddisruptionbudgets"))
    with pytest.raises(ClusterError, match="missing permission"):
        await read_store(client)


@pytest.mark.parametrize("watch", [False, True])
async def test_a_cache_does_not_open_without_budgets(client, proxy, watch):
    proxy.inject(Fault.FORBIDDEN, about("poddisruptionbudgets", watch))
    with pytest.raises(ClusterError, match="missing permission"):
        async with WatchCache.open(client):
            pass


async def test_a_cache_opens_from_consistent_pages(client, proxy, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    proxy.inject(Fault.FORBIDDEN, about("daemonsets", watch=True))
    async with WatchCache.open(client) as cache:
        assert cache.fresh
        assert len(cache.snapshot().pods) == 3
    pages = [call.query for call in filter(about("pods", watch=False), proxy.calls)]
    assert [sorted(query) for query in pages] == [["limit"], ["continue", "limit"]]


async def test_subscribers_see_each_change(small, client):
    seen = []
    async with WatchCache.open(client) as cache:
        cache.subscribe(lambda kind, old, new: seen.append((kind, bool(old), bool(new))))
        service = add_service(small, "brief")
        small.api.patch(service, {"metadata": {"labels": {"a": "b"}}})
        small.api.delete(service)
        await soon(cache, lambda: ("Service", True, False) in seen)
    assert seen == [("Service", False, True), ("Service", True, True), ("Service", True, False)]


async def test_a_pod_change_reaches_the_store_but_not_an_earlier_snapshot(small, client):
    pod = small.pods("web")[0]
    key = "apps", pod["metadata"]["name"]
    async with WatchCache.open(client) as cache:
        before = cache.snapshot()
        small.api.patch(pod, {"metadata": {"labels": {"colour": "red"}}})
        await soon(cache, lambda: "colour" in cache.store.pods[key].labels)
    assert "colour" not in before.pods[key].labels


@pytest.mark.parametrize("expired", [False, True])
async def test_what_happened_during_an_outage_is_caught_up(small, client, proxy, expired):
    doomed, seen = add_service(small, f"doomed-{expired:d}"), []
    async with WatchCache.open(client) as cache:
        cache.subscribe(lambda kind, old, new: seen.append((old and old.name, new and new.name)))
        proxy.go_down()
        await soon(cache, lambda: not cache.fresh)
        small.api.delete(doomed)
        add_service(small, f"born-{expired:d}")
        proxy.inject(Fault.GONE, about("services"), times=expired)
        proxy.come_up()
        await soon(cache, lambda: cache.fresh and len(seen) >= 2)
        assert set(seen) == {(f"doomed-{expired:d}", None), (None, f"born-{expired:d}")}
    assert len(list(filter(about("services", watch=False), proxy.calls))) == 1 + expired


async def test_a_silent_watch_is_noticed(client, proxy):
    client.limits = replace(client.limits, silence=3)
    async with WatchCache.open(client) as cache:
        proxy.inject(Fault.HANG, about("nodes"), times=math.inf)
        await soon(cache, lambda: not cache.fresh)
        proxy.heal()
        await soon(cache, lambda: cache.fresh)
    assert any(call.fault is Fault.HANG for call in proxy.calls)


async def test_it_ends_equal_to_the_cluster_after_a_storm(small, client, proxy):
    proxy.rates = STORM | {Fault.CUT: 0.2, Fault.GONE: 0.2, Fault.EXPIRED_TOKEN: 0}
    async with WatchCache.open(client) as cache:
        for index in range(12):
            service = add_service(small, f"storm-{index}")
            if index % 2:
                small.api.delete(service)
            if index == 5:
                proxy.expire_token()
            proxy.cut_watches()
            await soon(cache, lambda index=index: f"storm-{index // 2 * 2}" in services(cache))
        proxy.heal()
        truth = {item["metadata"]["name"] for item in small.api.items(SERVICES)}
        await soon(cache, lambda: cache.fresh and services(cache) == truth)
    assert {Fault.CUT, Fault.GONE, Fault.ERROR} <= {call.fault for call in proxy.calls}


async def test_it_serves_a_body_that_cleans_up_after_being_cancelled(small, client):
    with anyio.CancelScope() as stop:
        async with WatchCache.open(client) as cache:
            stop.cancel()
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(add_service, small, "late")
                await soon(cache, lambda: "late" in services(cache))
    assert "late" in services(cache)


async def test_it_rides_out_a_restart_of_the_api_server(small):
    async with connect(small.kubeconfig) as client, WatchCache.open(client) as cache:
        client.limits = replace(client.limits, longest_pause=0.5)
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.to_thread.run_sync, small.restart_apiserver)
            await soon(cache, lambda: not cache.fresh)
        add_service(small, "reborn")
        await soon(cache, lambda: cache.fresh and "reborn" in services(cache))
        assert len(cache.store.pods) == 3
