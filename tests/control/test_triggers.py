import msgspec
import pytest

from rebalancer.cluster.kinds import PAUSE_NAME
from rebalancer.cluster.objects import Node
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.control.triggers import Triggers
from testbed.world import World

STEER, DRAIN = (f"rebalancer/avoid={purpose}-99:PreferNoSchedule" for purpose in ("steer", "drain"))


def node(name="a", **options):
    return msgspec.convert(World().node(name, **options), Node)


def daemon(ready):
    world = World()
    world.daemonset("agent", ["a"], ready=int(ready))
    (pod,) = Snapshot.from_objects(world.objects).pods.values()
    return pod


def joins(at, name="a", **options):
    return at, "Node", None, node(name, **options)


def becomes(at, before=None, name="a", **after):
    return at, "Node", node(name, **before or {}), node(name, **after)


NOT_READY = {"ready": False}
CILIUM = {"taints": ["node.cilium.io/agent-not-ready=true:NoExecute"]}
CASES = {
    "nothing": ([], []),
    "a node joins": ([joins(0)], [5]),
    "a burst": ([joins(at, f"n{at}") for at in (0, 3, 6, 9)], [14]),
    "a burst with no end": ([joins(at, f"n{at}") for at in range(0, 30, 2)], [20, 33]),
    "not ready at first": ([joins(0, ready=False), becomes(40, NOT_READY)], [45]),
    "never ready": ([joins(0, ready=False)], []),
    "a start-up taint": ([joins(0, **CILIUM), becomes(30, CILIUM)], [35]),
    "its peer is still starting": (
        [joins(0), joins(0, "b", ready=False), becomes(12, NOT_READY, "b")],
        [17],
    ),
    "its peer never starts": ([joins(0), joins(0, "b", ready=False)], [20]),
    "daemon sets start": (
        [joins(0), (1, "Pod", None, daemon(False)), (50, "Pod", daemon(False), daemon(True))],
        [55],
    ),
    "a daemon set never starts": ([joins(0), (1, "Pod", None, daemon(False))], [120]),
    "a label, despite a broken daemon set": (
        [(0, "Pod", None, daemon(False)), becomes(10, labels={"x": "y"})],
        [15],
    ),
    "a taint": ([becomes(0, taints=["gpu=true:NoSchedule"])], [5]),
    "uncordoned": ([becomes(0, {"cordoned": True})], [5]),
    "cordoned": ([becomes(0, cordoned=True)], []),
    "a heartbeat": ([becomes(0, age="1h")], []),
    "our own taints": (
        [becomes(0, taints=[STEER]), becomes(9, {"taints": [STEER]}, taints=[DRAIN])],
        [],
    ),
    "gone again": ([joins(0), (2, "Node", node(), None)], []),
    "paused, then resumed": (
        [(0, PAUSE_NAME, None, object()), (30, PAUSE_NAME, object(), None)],
        [30],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_when_runs_start(case):
    (events, expected), triggers, runs = CASES[case], Triggers(), []
    for now in range(300):
        for at, *change in events:
            if at == now:
                triggers.notice(*change, now)
        if triggers.due(now):
            triggers.run_starts(now)
            runs.append(now)
    assert runs == expected


def test_a_move_that_another_process_left_is_taken_over_once():
    triggers = Triggers()
    triggers.notice("Node", node(), node(taints=[STEER]), 0)
    assert [triggers.abandoned(now) for now in (19, 20)] == [False, True]
    triggers.run_starts(20)  # and finds the Lease held
    assert [triggers.abandoned(now) for now in (39, 40)] == [False, True]
    triggers.run_ended()
    assert not triggers.abandoned(1000)


@pytest.mark.parametrize("after", [[], [DRAIN]])
def test_a_move_that_ends_is_not_taken_over(after):
    triggers = Triggers()
    triggers.notice("Node", node(), node(taints=[STEER]), 0)
    triggers.notice("Node", node(taints=[STEER]), node(taints=after), 3)
    assert not triggers.abandoned(1000)
