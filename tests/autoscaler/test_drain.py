import pytest

from rebalancer.autoscaler.drain import (
    SAFE_TO_EVICT,
    SAFE_VOLUMES,
    SCALE_DOWN_DISABLED,
    can_hand_over,
    node_blocker,
    pod_obstacle,
)
from rebalancer.cluster.workloads import Workloads
from testbed.world import World

SYSTEM = {"namespace": "kube-system"}
SAFE = {"annotations": {SAFE_TO_EVICT: "true"}}
UNSAFE = {"annotations": {SAFE_TO_EVICT: "false"}}
DISK = {"volumes": [{"name": "data", "emptyDir": {}}]}
HOST = {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}
RAM = {"volumes": [{"name": "data", "emptyDir": {"medium": "Memory"}}]}
DECLARED = {"annotations": {SAFE_VOLUMES: "other,data"}}


def build(kind, options, spare):
    """One app, with a PDB for each number in `spare`."""
    w = World()
    w.node("n")
    getattr(w, kind)("app", "n" if kind == "pod" else ["n"], **options)
    for index, count in enumerate(spare):
        where = options.get("namespace", "apps")
        w.pdb("app", name=f"pdb-{index}", namespace=where, maxUnavailable=count)
    return w


def parts(w):
    snapshot = w.snapshot()
    (pod,) = snapshot.pods.values()
    return pod, Workloads(snapshot).of(pod), list(snapshot.budgets.values())


@pytest.mark.parametrize(
    ("kind", "options", "spare", "cause"),
    [
        ("deployment", {}, [], None),
        ("statefulset", {}, [], None),
        ("job", {}, [], None),
        ("daemonset", HOST, [], None),
        ("pod", {}, [], "unreplicated"),
        ("pod", SAFE, [], None),
        ("pod", {"phase": "Succeeded"}, [], None),
        ("pod", {"priority": -11}, [], None),
        ("pod", {"annotations": {"kubernetes.io/config.mirror": "x"}}, [], None),
        ("pod", {"terminating": True}, [], None),
        ("pod", {"terminating": True, "terminationGracePeriodSeconds": 7200}, [], "unreplicated"),
        ("deployment", UNSAFE, [], "annotated"),
        ("job", {"annotations": {SAFE_TO_EVICT: "on-completion"}}, [], "annotated"),
        ("deployment", DISK, [], "local-storage"),
        ("deployment", HOST, [], "local-storage"),
        ("deployment", RAM, [], None),
        ("deployment", DISK | DECLARED, [], None),
        ("deployment", DISK | SAFE, [], None),
        ("deployment", SYSTEM, [], "system"),
        ("deployment", SYSTEM | SAFE, [], None),
        ("deployment", SYSTEM, [1], None),
        ("deployment", SYSTEM | DISK, [], "local-storage"),
        ("deployment", {}, [0], "budget"),
        ("deployment", SAFE, [0], "budget"),
        ("deployment", {}, [1, 1], "budget"),
    ],
)
def test_drain_rules(kind, options, spare, cause):
    w = build(kind, options, spare)
    obstacle = pod_obstacle(*parts(w), w.now)
    assert (obstacle and obstacle.cause) == cause


def test_a_pod_whose_owner_is_gone_blocks_even_if_safe_to_evict():
    w = build("replicaset", SAFE, [])
    w.remove(w.get("ReplicaSet", "app"))
    assert pod_obstacle(*parts(w), w.now).cause == "owner-gone"


@pytest.mark.parametrize(
    ("node", "left", "kept"),
    [
        ({}, {"cpu": 1999}, False),
        ({}, {"cpu": 2000}, True),
        ({}, {"memory": 9 << 30}, True),
        ({"gpu": 2}, {"cpu": 4000}, False),
        ({"gpu": 2}, {"nvidia.com/gpu": 1}, True),
        ({"annotations": {SCALE_DOWN_DISABLED: "true"}}, {}, True),
    ],
)
def test_which_nodes_are_kept(node, left, kept):
    w = World()
    w.node("n", **node)
    assert bool(node_blocker(w.snapshot().nodes["n"], left)) == kept


@pytest.mark.parametrize(
    ("kind", "options", "spare", "helps"),
    [
        ("deployment", SYSTEM, [], True),
        ("statefulset", SYSTEM | RAM, [], True),
        ("deployment", {}, [], False),
        ("deployment", SYSTEM, [1], False),
        ("deployment", SYSTEM | DISK, [], False),
        ("deployment", SYSTEM | SAFE, [], False),
        ("deployment", SYSTEM | UNSAFE, [], False),
        ("job", SYSTEM, [], False),
        ("daemonset", SYSTEM, [], False),
    ],
)
def test_where_a_temporary_budget_helps(kind, options, spare, helps):
    _, workload, budgets = parts(build(kind, options, spare))
    assert can_hand_over(workload, budgets) == helps
