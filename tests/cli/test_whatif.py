from collections import Counter

import pytest

from rebalancer.planner.whatif import suppose
from rebalancer.policy.schema import Policy
from testbed.world import HOST, ZONE


def supposing(world, add=(), without=()):
    return suppose(world.snapshot(), Policy(), world.now, add, without)


def test_new_nodes_even_out_zones_and_run_daemon_sets(world):
    world.get("Node", "b")["spec"]["taints"] += [
        {"key": "team", "effect": "PreferNoSchedule"},
        {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
    ]
    snapshot, _ = supposing(world, [("default", 3)])
    assert Counter(node.labels[ZONE] for node in snapshot.nodes.values()) == {"east": 3, "west": 3}
    first = snapshot.nodes["default-new-1"]
    assert first.labels[HOST] == "default-new-1"
    assert [taint.key for taint in first.spec.taints] == ["team"]
    assert [p.owner.name for p in snapshot.pods.values() if p.node == first.name] == ["agent"]


def test_plan_moves_pods_onto_new_nodes(cli, world, save):
    plan = cli("plan", *save(world), "--add-nodes", "default=2", "-o", "json").data
    assert {"default-new-1", "default-new-2"} <= {move["target"] for move in plan["moves"]}


def test_pending_pods_take_new_room_first(world):
    world.deployment("big", [None, None, None], cpu=3)
    snapshot, notes = supposing(world, [("default", 1)])
    homes = sorted(pod.node for pod in snapshot.pods.values() if pod.name.startswith("big"))
    assert homes == ["", "c", "default-new-1"]
    assert "2 of the Pending pods would start" in notes[-1]


def test_pods_of_a_removed_node_are_placed(cli, world, save):
    plan = cli("plan", *save(world), "--without-node", "a", "-o", "json").data
    assert "all 5 displaced pods fit elsewhere" in plan["notes"][0]
    assert {node["name"] for node in plan["nodes"]} == {"b", "c"}
    assert sum(node["podsBefore"] for node in plan["nodes"]) == 10


def test_pods_that_would_not_come_back_are_named(world):
    world.deployment("pinned", ["b"], cpu="10m", nodeSelector={ZONE: "west"})
    world.deployment("custom", ["b"], cpu="10m", schedulerName="other")
    world.pod("bare", "b", cpu="10m")
    snapshot, notes = supposing(world, without=["b"])
    assert "only 3 of 6" in notes[0]
    for name, fate in (("pinned", "Pending"), ("custom", "predicted"), ("bare", "lost")):
        assert any(f"apps/{name}" in note and fate in note for note in notes)
    assert ("apps", "bare") not in snapshot.pods


def test_room_is_booked_as_pods_are_placed(world):
    world.node("d", cpu=8)
    world.deployment("big", ["d", "d"], cpu=3)
    assert "only 1 of 2" in supposing(world, without=["d"])[1][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--add-nodes", "defualt=1"], "the pools are default"),
        (["--add-nodes", "default=5001"], "limit"),
        (["--without-node", "z"], "no node 'z'"),
        ([f"--without-node={name}" for name in "abc"], "no node would be left"),
    ],
)
def test_impossible_questions(cli, world, save, arguments, cause):
    assert cause in cli("plan", *save(world), *arguments).complaint
