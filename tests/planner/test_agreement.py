"""A plan that is approved can be made again within its own bounds."""

from dataclasses import replace

from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Agreement, Request
from rebalancer.policy.schema import Policy
from testbed.world import World


def test_a_capped_plan_still_begins_on_its_node_and_moves_no_other_pod():
    world = World()
    world.nodes("a", "b")
    world.pod("fixed", on="b", cpu=1)
    for number in range(5):
        world.deployment(f"app{number}", ["a"], cpu=0.2)
    world.autoscaler(default=1)
    capped = Request(only=frozenset({"consolidate"}), max_moves=2)
    approved = make_plan(world.snapshot(), Policy(), world.now, capped)
    assert (len(approved.moves), approved.freed) == (2, [])
    for cap in (2, None):
        bound = replace(capped, max_moves=cap, agreed=Agreement.to(approved))
        again = make_plan(world.snapshot(), Policy(), world.now, bound)
        assert ([m.uid for m in again.moves], again.freed) == ([m.uid for m in approved.moves], [])
