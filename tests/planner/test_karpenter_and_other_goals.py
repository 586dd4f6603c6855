"""The other goals keep off the nodes that Karpenter is to remove, and the plan counts them."""

from dataclasses import replace

import pytest

from rebalancer.audit.audit import audit
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PINS_NAME, PinSet
from rebalancer.planner.planner import make_plan
from rebalancer.policy.schema import Policy
from testbed.outcomes import outcome, policy_of
from testbed.world import World


def pinned(w):
    return replace(w.snapshot(), pins=PinSet(Meta(PINS_NAME)))


def with_a_held_pod():
    w = World()
    w.nodes("n1", "n2")
    w.deployment("lone", ["n1"], cpu=0.3)
    w.pdb("lone", minAvailable=1)
    w.deployment("rest", ["n1"], cpu=0.3)
    w.pod("fixed", "n2", cpu=2)
    w.karpenter()
    return w


def test_the_plan_and_the_audit_say_what_is_saved():
    w, policy = (
        with_a_held_pod(),
        policy_of({"pools": {"settings": [{"name": "general", "price": 1}]}}),
    )
    plan = make_plan(pinned(w), policy, w.now)
    assert ([hold.node for hold in plan.freed], plan.monthly_saving) == (["n1"], 730)
    costs = {f.id: f.monthly_cost for f in audit(pinned(w), policy, w.now).findings}
    assert costs["karpenter-blocked"] == 730


def test_no_goal_refills_an_unblocked_node():
    w = with_a_held_pod()
    w.deployment("web", ["n2", "n2"])
    result = outcome(pinned(w), Policy(), w.now)
    assert result.moves == [("lone", "n1", "n2")]
    assert result.later(minutes=10).moves == []


@pytest.mark.parametrize("drifted", [[], ["n2"]])
@pytest.mark.parametrize("taints", [[], ["retired:NoSchedule"]], ids=["apart", "rules"])
def test_no_goal_sends_a_pod_to_a_drifted_node(drifted, taints):
    w = World()
    w.node("n1", taints=taints)
    w.node("n2")
    w.deployment("web", ["n1", "n1"])
    w.pod("fixed", "n2")
    w.karpenter(drifted=drifted)
    assert bool(make_plan(pinned(w), Policy(), w.now).moves) == (not drifted)
