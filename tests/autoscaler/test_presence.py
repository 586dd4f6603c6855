"""An autoscaler's status can be outside kube-system, and can be gone."""

from dataclasses import replace
from datetime import timedelta

import pytest

from rebalancer.autoscaler.installations import is_autoscaler
from rebalancer.autoscaler.pools import find_pools
from rebalancer.cluster.memory import Drain, Landing, Memory
from rebalancer.policy.schema import Pools, PoolSettings
from testbed.statuses import autoscaler_status
from testbed.world import World

IMAGE = {"image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.1"}


def two_pools(**options):
    w = World()
    w.node("a1", pool="a", **options)
    w.node("a2", pool="a")
    w.nodes("b1", "b2", pool="b")
    return w


def modes(w, *settings, **changes):
    snapshot = replace(w.snapshot(), **changes)
    return [pool.mode for pool in find_pools(snapshot, Pools(settings=settings), w.now)]


def hold(w, minutes):
    return f"rebalancer/avoid=drain-{w.now.timestamp() + 60 * minutes:.0f}:PreferNoSchedule"


@pytest.mark.parametrize(
    ("name", "container", "expected"),
    [
        ("scaler", IMAGE, True),
        ("scaler", {"image": "localhost:5000/cluster-autoscaler-arm64@sha256:0"}, True),
        ("scaler", {"name": "cluster-autoscaler"}, True),
        ("prod-aws-cluster-autoscaler", {}, True),
        ("cluster-autoscaler-operator", {}, False),
        ("cluster-autoscaler-overprovisioning", {}, False),
        ("dns-autoscaler", {"image": "cpa/cluster-proportional-autoscaler:1.9"}, False),
        ("vpa", {"image": "registry.k8s.io/autoscaling/vpa-updater:1.4"}, False),
    ],
)
def test_the_autoscalers_own_pod_is_known_and_means_doubt(name, container, expected):
    w = two_pools()
    w.deployment(name, ["a1"], container=container)
    (pod,) = w.snapshot().pods.values()
    assert is_autoscaler(pod) == expected
    assert modes(w) == ["repair" if expected else "spread"] * 2


@pytest.mark.parametrize(("replicas", "mode"), [(1, "repair"), (0, "spread")])
def test_its_deployment_counts_between_two_pods_unless_it_is_switched_off(replicas, mode):
    w = two_pools()
    w.deployment("scaler", container=IMAGE, spec={"replicas": replicas})
    assert modes(w) == [mode] * 2


def test_its_static_pod_counts():
    w = two_pools()
    w.pod("cluster-autoscaler-a1", "a1", container=IMAGE)
    assert modes(w) == ["repair"] * 2


def test_its_taint_counts():
    w = two_pools(taints=["DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule"])
    assert modes(w) == ["repair"] * 2


@pytest.mark.parametrize(("minutes", "mode"), [(5, "repair"), (-5, "spread")])
def test_our_hold_counts_until_it_expires(minutes, mode):
    assert modes(two_pools(taints=[hold(World(), minutes)])) == [mode] * 2


@pytest.mark.parametrize(("hours", "mode"), [(2, "repair"), (25, "spread")])
def test_our_memory_counts_for_a_day(hours, mode):
    w = two_pools()
    at = w.now - timedelta(hours=hours)
    assert modes(w, memory=Memory(drains=[Drain("gone", "a", at)])) == [mode] * 2
    packed = Landing("apps/Deployment/web", "gone", "a1", at, "consolidate")
    assert modes(w, memory=Memory(landings=[packed])) == [mode] * 2


def test_what_the_policy_explains_is_no_sign():
    w = two_pools(taints=[hold(World(), 5)])
    packed = Landing("apps/Deployment/web", "gone", "b1", w.now, "consolidate")
    memory = Memory(drains=[Drain("gone", "a", w.now)], landings=[packed])
    assert modes(w, PoolSettings("a", min_nodes=1), memory=memory) == ["pack", "spread"]


def test_each_of_two_autoscalers_has_its_own_status():
    w = two_pools()
    w.deployment("one", ["a1"], namespace="one", container=IMAGE)
    autoscaler_status(w, ("a", 2, 1), namespace="one")
    assert modes(w) == ["pack", "spread"]
    w.deployment("two", ["a1"], namespace="two", container=IMAGE)
    assert modes(w) == ["pack", "repair"]
    stale = autoscaler_status(w, ("b", 2, 1), namespace="two", age="20m")
    assert modes(w) == ["pack", "repair"]
    w.remove(stale)
    autoscaler_status(w, ("b", 2, 1), namespace="two")
    assert modes(w) == ["pack", "pack"]


@pytest.mark.parametrize(("age", "mode"), [("30d", "pack"), ("1m", "spread")])
def test_of_two_words_on_a_group_the_larger_current_minimum_counts(age, mode):
    w = two_pools()
    autoscaler_status(w, ("a", 2, 2), age=age)
    autoscaler_status(w, ("a", 2, 1), namespace="autoscaling")
    assert modes(w) == [mode, "spread"]
