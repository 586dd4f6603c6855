"""Each policy in config/ does the job that it is named for."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rebalancer.cluster.memory import HotSpell, Memory
from rebalancer.cluster.usage import Usage
from rebalancer.planner.planner import make_plan
from rebalancer.policy.load import load_policy
from testbed.world import World

CONFIG = Path(__file__).parents[2] / "config"
GIB = 2**30


def plan(name, world, snapshot=None):
    policy = load_policy((CONFIG / f"{name}.yaml").read_bytes(), name).policy
    return make_plan(snapshot or world.snapshot(), policy, world.now)


def routes(planned):
    return sorted((move.pod.partition("-")[0], move.source, move.target) for move in planned.moves)


def half_used_pool():
    world = World()
    world.nodes("a", "b")
    for app in ("w", "x", "y", "z"):
        world.deployment(app, ["a"], cpu=0.4)
    return world


def test_after_scale_up_spreads_a_pool_that_could_shrink():
    world = half_used_pool()
    world.autoscaler(default=1)
    assert not plan("default", world).moves
    assert [move.target for move in plan("after-scale-up", world).moves] == ["b", "b"]


def test_scale_down():
    world = half_used_pool()
    world.deployment("web", ["b"])
    world.autoscaler(default=1)
    planned = plan("scale-down", world)
    assert routes(planned) == [("web", "b", "a")]
    assert [hold.node for hold in planned.freed] == ["b"]


def test_aks_system_pool():
    world = World()
    for mode in ("system", "user"):
        labels = {"kubernetes.azure.com/mode": mode, "kubernetes.azure.com/agentpool": mode}
        world.node(mode, pool=None, labels=labels)
    world.deployment("web", ["system"])
    world.deployment("dns", ["user"], namespace="kube-system")
    world.daemonset("proxy")
    expected = [("dns", "user", "system"), ("web", "system", "user")]
    assert routes(plan("aks-system-pool", world)) == expected


def test_gke_application_pools():
    world = World()
    world.node("system", pool="default-pool")
    world.node("user", pool="shop")
    world.deployment("web", ["system"])
    world.deployment("dns", ["user"], namespace="kube-system")
    assert routes(plan("gke-application-pools", world)) == [("dns", "user", "system")]


def test_back_to_spot():
    world = World()
    world.node("dear")
    world.node("cheap", pool="spot", labels={"cloud.google.com/gke-spot": "true"})
    term = {"matchExpressions": [{"key": "cloud.google.com/gke-spot", "operator": "Exists"}]}
    likes = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "preference": term}]
    }
    world.deployment("web", ["dear"], affinity={"nodeAffinity": likes})
    world.deployment("fresh", ["dear"], affinity={"nodeAffinity": likes}, age="10m")
    assert routes(plan("back-to-spot", world)) == [("web", "dear", "cheap")]


def test_gpu_packing():
    world = World()
    world.nodes("a", "b", gpu=4)
    world.deployment("model", ["a"], gpu=1)
    world.deployment("web", ["a"])
    world.job("training", ["b"], gpu=2)
    assert routes(plan("gpu-packing", world)) == [("model", "a", "b")]


@pytest.mark.parametrize(("hour", "moves"), [(10, 2), (20, 0)])
def test_office_hours(hour, moves):
    world = World(datetime(2026, 1, 5, hour, tzinfo=UTC))
    world.nodes("a", "b")
    world.deployment("web", ["a"] * 4)
    assert len(plan("office-hours", world).moves) == moves


def test_retire():
    world = World()
    world.node("a")
    world.deployment("old", ["a"], age="8d")
    world.deployment("web", ["a"], age="6d")
    world.deployment("dns", ["a"], age="8d", namespace="kube-system")
    world.pod("failed", "a", phase="Failed")
    world.pod("report", "a", phase="Failed", owner=world.job("nightly"))
    assert routes(plan("retire", world)) == [("failed", "a", ""), ("old", "a", "a")]


@pytest.mark.parametrize(
    ("hot_for", "cold", "moved"),
    [
        pytest.param(20, {"cpu": 400, "memory": GIB}, 1, id="lasting"),
        pytest.param(5, {"cpu": 400, "memory": GIB}, 0, id="spike"),
        pytest.param(20, None, 0, id="no-reading-is-not-idle"),
        pytest.param(20, {"cpu": 400, "memory": 9 * GIB}, 0, id="memory-would-run-short"),
    ],
)
def test_real_usage(hot_for, cold, moved):
    world = World()
    world.nodes("a", "b")
    for app, node in {"x": "a", "y": "a", "z": "b"}.items():
        world.deployment(app, [node])
    nodes = {"a": {"cpu": 3400, "memory": 12 * GIB}} | ({"b": cold} if cold else {})
    busy = world.pods("x") + world.pods("y")
    pods = {f"apps/{pod['metadata']['name']}": {"cpu": 1700, "memory": 6 * GIB} for pod in busy}
    spell = HotSpell(world.now - timedelta(minutes=hot_for), world.now - timedelta(minutes=2))
    snapshot = replace(
        world.snapshot(), usage=Usage(world.now, nodes, pods), memory=Memory(hot={"a": spell})
    )
    assert len(plan("real-usage", world, snapshot).moves) == moved
