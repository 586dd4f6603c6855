"""What a drain may move now, what it waits for, and what it gives up on."""

from datetime import timedelta

import pytest

from rebalancer.control.drain_outlook import Order, outlook
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Protection
from testbed.outcomes import policy_of
from testbed.world import World


def two_nodes():
    world = World()
    world.nodes("n1", "n2")
    world.daemonset("agent")
    world.pod("ended", "n1", phase="Succeeded")
    return world


def order(**request):
    return Order(Request(only={"drain"}, drain=frozenset({"n1"}), **request))


def look(world, asked=None, policy=None):
    return outlook(world.snapshot(), policy_of(policy), world.now, asked or order())


def quorum(ready, **budget):
    def build(world):
        world.statefulset("x", ["n1", "n2", "n2"], ready=ready)
        world.pdb("x", **budget)

    return build


def short_web(**budget):
    def build(world):
        world.deployment("x", ["n1", "n2"], ready=1)
        world.pdb("x", **budget)

    return build


KEEP = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
CASES = {
    "a bare pod": (lambda w: w.pod("x", "n1"), "no-owner", False, "--force"),
    "a job": (lambda w: w.job("x", ["n1"]), "owner", False, "--force"),
    "a lone set": (lambda w: w.statefulset("x", ["n1"]), "downtime", False, "--force"),
    "keep": (lambda w: w.deployment("x", ["n1"], **KEEP), "annotated", False, "--allow annotated"),
    "stopping": (lambda w: w.pod("x", "n1", terminating=True), None, True, ""),
    "a short set": (quorum(2, maxUnavailable=1), "budget", True, ""),
    "a budget that is short": (short_web(minAvailable=2), "budget", True, ""),
    "a budget that is full": (quorum(3, minAvailable=3), "budget", False, ""),
    "a budget that asks too much": (short_web(minAvailable=3), "budget", False, ""),
    "a budget that means never": (short_web(maxUnavailable=0), "budget", False, ""),
    "a soak with no end": (
        lambda w: w.deployment("x", ["n1"], annotations={"rebalancer/soak": "2h"}),
        *("limit", False, ""),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_holds_a_pod(case):
    (build, *expected), world = CASES[case], two_nodes()
    build(world)
    seen = look(world)
    assert seen.plan.moves == []
    assert [[one.reason, one.passes, one.flag] for one in seen.left] == [expected]


def test_a_pod_outside_the_policys_scope_is_left_and_not_forgotten():
    world = two_nodes()
    world.deployment("x", ["n1"])
    (left,) = look(world, policy={"scope": {"excludeNamespaces": ["apps"]}}).left
    assert (left.reason, left.passes) == ("out-of-scope", False)


def test_a_confirmed_drain_makes_new_moves_only_if_they_do_no_harm():
    world, asked = two_nodes(), order(lift=frozenset({Protection.BARE, Protection.DOWNTIME}))
    world.pod("shown", "n1")
    confirmed = asked.confirmed(look(world, asked).plan.moves)
    world.pod("late", "n1")
    world.deployment("harmless", ["n1"])
    seen = look(world, confirmed)
    assert sorted(move.pod.partition("-")[0] for move in seen.plan.moves) == ["harmless", "shown"]
    assert [(one.pod, one.reason, one.passes) for one in seen.left] == [
        ("late", "not-agreed", False)
    ]


def test_it_moves_other_rebalancers_but_not_the_pod_that_it_runs_in():
    world = two_nodes()
    world.deployment("us", ["n1", "n1"], labels={"app.kubernetes.io/name": "rebalancer"})
    own, other = (pod["metadata"]["name"] for pod in world.pods("us"))
    seen = look(world, order(lift=frozenset({Protection.SELF}), own_pod=("apps", own)))
    assert [move.pod for move in seen.plan.moves] == [other]
    assert [(one.pod, one.reason) for one in seen.left] == [(own, "self")]


@pytest.mark.parametrize(("seconds", "left"), [(0, 1), (60, 0), (600, 1)])
def test_a_pod_that_never_stops_counts_as_gone_only_if_that_was_asked(seconds, left):
    world = two_nodes()
    world.pod("x", "n1", terminating=True)["metadata"]["deletionTimestamp"] = world.ago("5m")
    asked = Order(order().request, patience_for_deleted=timedelta(seconds=seconds))
    assert len(look(world, asked).left) == left
