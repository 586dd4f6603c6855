"""What the planner does under each option of an imported descheduler policy."""

import json
from collections import Counter

import pytest

from rebalancer.errors import InputError
from rebalancer.planner.planner import make_plan
from rebalancer.policy.load import load_policy
from testbed.descheduler import descheduler_policy, profile
from testbed.world import GPU, World

PREFIX = "descheduler.alpha.kubernetes.io/"
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
HOST_DATA = {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}
CRITICAL = {"priorityClassName": "system-cluster-critical"}
WEB = {"matchLabels": {"team": "web"}}
DAY = {"maxPodLifeTimeSeconds": 3600}


def moves(world, *profiles, **top_level):
    old = json.dumps(descheduler_policy(*profiles, **top_level)).encode()
    return make_plan(world.snapshot(), load_policy(old, "old").policy, world.now).moves


def moved(world, **plugins):
    return sorted({move.pod.partition("-")[0] for move in moves(world, profile(**plugins))})


def tainted_world():
    """Everything on node a has a reason to leave."""
    world = World()
    world.node("a", taints=["retired:NoSchedule"])
    world.node("b")
    world.node("c", labels={"disk": "ssd"})
    return world


def classes(*names):
    config = {"PodsWithPVC": {"protectedStorageClasses": [{"name": name} for name in names]}}
    return {"podProtections": {"extraEnabled": ["PodsWithPVC"], "config": config}}


@pytest.mark.parametrize(
    ("evictor", "pod", "goes"),
    [
        ({}, {}, True),
        ({}, SCRATCH, False),
        ({"evictLocalStoragePods": True}, SCRATCH, True),
        ({"evictLocalStoragePods": True}, HOST_DATA, True),
        ({}, CRITICAL, False),
        ({"evictSystemCriticalPods": True}, CRITICAL, True),
        ({"priorityThreshold": {"value": 100}}, {"priority": 99}, True),
        ({"priorityThreshold": {"value": 100}}, {"priority": 100}, False),
        ({"priorityThreshold": {"name": "gold"}}, {"priority": 499}, True),
        ({"priorityThreshold": {"name": "gold"}}, {"priority": 500}, False),
        ({"minReplicas": 2}, {}, True),
        ({"minReplicas": 3}, {}, False),
        ({"minPodAge": "2h"}, {"age": "3h"}, True),
        ({"minPodAge": "2h"}, {"age": "1h"}, False),
        ({"minPodAge": "10s"}, {"age": "1m"}, True),
        ({}, {"claims": ["fast"]}, True),
        ({"ignorePvcPods": True}, {"claims": ["fast"]}, False),
        (classes("fast"), {"claims": ["fast"]}, False),
        (classes("slow"), {"claims": ["fast"]}, True),
        (classes("slow"), {"claims": ["classless"]}, False),
        ({"ignorePodsWithoutPDB": True}, {}, False),
        ({"ignorePodsWithoutPDB": True}, {"labels": {"guarded": "yes"}}, True),
        ({}, {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}, False),
        ({"labelSelector": WEB}, {}, False),
        ({"labelSelector": WEB}, {"labels": {"team": "web"}}, True),
        ({"namespaceLabelSelector": WEB}, {}, False),
        ({"namespaceLabelSelector": WEB}, {"namespace": "shop"}, True),
        ({"nodeFit": True, "nodeSelector": "disk=nvme"}, {}, False),
        ({"nodeFit": True, "nodeSelector": "disk=ssd"}, {"nodeSelector": {"disk": "ssd"}}, True),
        ({}, {"annotations": {f"{PREFIX}prefer-no-eviction": "false"}}, False),
        ({}, HOST_DATA | {"annotations": {f"{PREFIX}evict": ""}}, True),
        ({"minReplicas": 3}, CRITICAL | {"annotations": {f"{PREFIX}evict": "true"}}, True),
    ],
    ids=json.dumps,
)
def test_evictor(evictor, pod, goes):
    world = tainted_world()
    world.priority_class("gold", 500)
    world.namespace("shop", labels={"team": "web"})
    world.volume("classless", access="ReadWriteMany")
    for half in world.volume("fast", access="ReadWriteMany"):
        half["spec"]["storageClassName"] = "fast"
    world.deployment("web", ["a", "c"], **pod)
    world.pdb("guarded", selector={"matchLabels": {"guarded": "yes"}}, maxUnavailable=1)
    found = moved(world, DefaultEvictor=evictor, RemovePodsViolatingNodeTaints={})
    assert found == (["web"] if goes else [])


def test_a_priority_class_that_is_missing_stops_everything():
    world = tainted_world()
    world.deployment("web", ["a", "b"])
    evictor = {"priorityThreshold": {"name": "missing"}}
    with pytest.raises(InputError, match="no PriorityClass 'missing'"):
        moved(world, DefaultEvictor=evictor, RemovePodsViolatingNodeTaints={})


def test_the_evict_annotation_does_not_pass_a_budget():
    world = tainted_world()
    world.deployment("web", ["a", "b"], annotations={f"{PREFIX}evict": "true"})
    world.pdb("web", maxUnavailable=0)
    assert moved(world, RemovePodsViolatingNodeTaints={}) == []


@pytest.mark.parametrize(
    ("evictor", "args", "retired"),
    [
        ({}, {}, ["db", "done", "web"]),
        ({"evictDaemonSetPods": True}, {}, ["agent", "db", "done", "web"]),
        ({"evictFailedBarePods": True}, {}, ["db", "done", "failed", "web"]),
        ({}, {"ownerKinds": {"include": ["Job"]}}, ["batch", "done"]),
        ({}, {"ownerKinds": {"include": ["StatefulSet"]}}, ["db"]),
        ({}, {"ownerKinds": {"exclude": ["Job"]}}, ["db", "web"]),
        ({}, {"states": ["Succeeded"]}, ["done"]),
        ({}, {"labelSelector": {"matchLabels": {"app": "web"}}}, ["web"]),
    ],
    ids=json.dumps,
)
def test_whose_pods_are_retired(evictor, args, retired):
    world = World()
    world.nodes("a", "b")
    world.deployment("web", ["a", "b"])
    world.statefulset("db", ["a", "b"])
    world.daemonset("agent", namespace="apps")
    world.pod("done", "a", owner=world.job("batch", ["a", "b"]), phase="Succeeded")
    world.pod("failed", "a", phase="Failed")
    world.pod("bare", "a")
    assert moved(world, DefaultEvictor=evictor, PodLifeTime=DAY | args) == retired


def test_a_pod_that_is_stuck_starting_is_retired():
    world = World()
    world.nodes("a", "b")
    world.deployment("web", ["a", "b"], ready=1)
    stuck = world.pods("web")[1]
    stuck["status"]["phase"] = "Pending"
    planned = moves(world, profile(PodLifeTime=DAY | {"states": ["Pending"]}))
    assert [move.pod for move in planned] == [stuck["metadata"]["name"]]


@pytest.mark.parametrize(
    ("limit", "counted", "expected"),
    [
        ({}, "goal", [8]),
        ({"maxNoOfPodsToEvictTotal": 3}, "goal", [3]),
        ({"maxNoOfPodsToEvictTotal": 0}, "goal", []),
        ({"maxNoOfPodsToEvictPerNode": 3}, "source", [3, 3]),
        ({"maxNoOfPodsToEvictPerNode": 0}, "source", []),
        ({"maxNoOfPodsToEvictPerNamespace": 1}, "namespace", [1, 1]),
        ({"nodeSelector": "kubernetes.io/hostname!=d"}, "source", [4]),
    ],
    ids=json.dumps,
)
def test_limits_hold_across_profiles(limit, counted, expected):
    world = tainted_world()
    world.node("d", taints=["retired:NoSchedule"])
    profiles = []
    for name in ("one", "two"):
        world.deployment(name, ["a", "a", "d", "d"], namespace=name)
        args = {"namespaces": {"include": [name]}}
        profiles.append(profile(name, RemovePodsViolatingNodeTaints=args))
    planned = moves(world, *profiles, **limit)
    assert list(Counter(getattr(move, counted) for move in planned).values()) == expected


def test_strategies_of_one_goal_do_not_borrow_each_others_scope():
    world = tainted_world()
    for namespace in ("one", "two"):
        world.deployment(f"tainted{namespace}", ["a", "b"], namespace=namespace)
        world.deployment(
            f"ssd{namespace}", ["b", "c"], namespace=namespace, nodeSelector={"disk": "ssd"}
        )
    required = ["requiredDuringSchedulingIgnoredDuringExecution"]
    assert moved(
        world,
        RemovePodsViolatingNodeTaints={"namespaces": {"include": ["one"]}},
        RemovePodsViolatingNodeAffinity={
            "namespaces": {"include": ["two"]},
            "nodeAffinityType": required,
        },
    ) == ["ssdtwo", "taintedone"]


@pytest.mark.parametrize(
    ("args", "goes"),
    [
        ({"includedTaints": ["retired"]}, True),
        ({"includedTaints": ["retired=soon"]}, False),
        ({"excludedTaints": ["retired"]}, False),
        ({"excludedTaints": ["other"]}, True),
    ],
)
def test_chosen_taints(args, goes):
    world = tainted_world()
    world.deployment("web", ["a", "b"])
    assert bool(moved(world, RemovePodsViolatingNodeTaints=args)) is goes


@pytest.mark.parametrize(
    ("args", "count"),
    [
        ({}, 3),
        ({"targetThresholds": {"cpu": 80}}, 0),
        ({"thresholds": {"cpu": 5}}, 0),
        ({"numberOfNodes": 1}, 3),
        ({"numberOfNodes": 2}, 0),
        ({"evictionLimits": {"node": 1}}, 1),
        ({"thresholds": {"memory": 20}, "targetThresholds": {"memory": 50}}, 0),
        ({"thresholds": {"pods": 1}, "targetThresholds": {"pods": 6}}, 2),
        ({"useDeviationThresholds": True, "targetThresholds": {"cpu": 30}}, 2),
    ],
    ids=json.dumps,
)
def test_low_node_utilization(args, count):
    world = World()
    world.node("a")
    world.nodes("b", "c", pool="other")
    world.deployment("web", ["a"] * 8 + ["b", "c"], cpu=0.4)  # 80%, 10% and 10%
    args = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}} | args
    assert len(moves(world, profile(LowNodeUtilization=args))) == count


@pytest.mark.parametrize(
    ("args", "found"),
    [
        ({}, ["model", "web"]),
        ({"thresholds": {GPU: 20}}, []),
        ({"numberOfNodes": 1}, []),
        ({"evictionModes": ["OnlyThresholdingResources"]}, ["model"]),
        ({"evictableNamespaces": {"exclude": ["shop"]}}, []),
    ],
    ids=json.dumps,
)
def test_high_node_utilization(args, found):
    world = World()
    world.nodes("a", "b", gpu=4)
    world.deployment("model", ["a"], gpu=1)
    world.deployment("web", ["a"], namespace="shop")
    world.deployment("big", ["b"], gpu=2)
    assert moved(world, HighNodeUtilization={"thresholds": {GPU: 25}} | args) == found


def test_a_pod_that_has_no_node_is_not_retired():
    world = World()
    world.nodes("a", "b")
    world.deployment("web", ["a", None])
    assert moved(world, PodLifeTime=DAY | {"states": ["Pending"]}) == []
