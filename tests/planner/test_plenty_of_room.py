"""Pods that seem to have plenty of room, yet cannot go: their node must not be begun."""

import dataclasses

from msgspec.structs import replace

from rebalancer.planner.planner import Planner, make_plan
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Policy
from testbed.messy import NOW
from testbed.world import World

PACKING = Request(only=frozenset({Goal.CONSOLIDATE}))


def kept_node(w, name, cores, zone="a"):
    w.node(name, cpu=16, memory=64, zone=zone)
    w.statefulset(f"pin-{name}", [name], cpu=cores, memory=4 * cores)


def idle_node(w, name):
    w.node(name, cpu=16, memory=64, zone="a")
    for number in range(3):
        w.deployment(f"{name}-{number}", [name], cpu=0.5, memory=0.5)


def test_a_refused_eviction_keeps_the_other_nodes_of_that_workload_whole():
    w, idle = World(NOW), [f"idle{number}" for number in range(5)]
    for number in range(10):
        kept_node(w, f"kept{number}", 4)
    for name in idle:
        idle_node(w, name)
    w.deployment("refused", idle, cpu=0.1, memory=0.1)
    w.autoscaler(default=1)
    planner, sources = Planner(Policy(), PACKING, w.now), set()
    planner.observe(w.snapshot(), w.now)
    while move := planner.next_move():
        sources.add(move.source)
        if move.workload.endswith("/refused"):
            planner.skip(move.workload, Blocked(Reason.BUDGET, "its eviction was refused"))
            planner.ended(move, made=False)
        else:
            planner.landed(move, planner.imagine(move, move.target))
    assert len(sources) == 1


def test_no_node_is_begun_whose_pod_needs_too_many_taints_to_keep_its_zone():
    w = World(NOW)
    for number in range(230):
        kept_node(w, f"a{number:03}", 12, "a")
        kept_node(w, f"b{number:03}", 2, "b")
    for number in range(4):
        idle_node(w, name := f"idle{number}")
        w.deployment(f"pair{number}", [name, f"b{number:03}"], cpu=0.1, memory=0.1)
    w.autoscaler(default=1)
    plan = make_plan(w.snapshot(), Policy(), w.now, PACKING)
    assert {move.source for move in plan.moves} == {hold.node for hold in plan.freed}
    assert len(plan.freed) == 3


def test_room_that_terminating_pods_still_hold_is_not_counted():
    w = World(NOW)
    for number in range(8):
        kept_node(w, name := f"kept{number}", 1)
        w.deployment(f"old{number}", [name], cpu=14.9 if number else 13.9, memory=1)
    idle_node(w, "idle")
    w.autoscaler(default=1)
    snapshot = w.snapshot()
    old = {k: replace(p, deleting=w.now) for k, p in snapshot.pods.items() if "old" in p.name}
    snapshot = dataclasses.replace(snapshot, pods={**snapshot.pods, **old})
    plan = make_plan(snapshot, Policy(), w.now, PACKING)
    assert not plan.moves
    assert Reason.NO_FIT in {refusal.reason for refusal in plan.refusals if refusal.node == "idle"}
