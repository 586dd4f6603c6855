"""The goal `drain`: nodes that it is asked to empty, and drains that others have begun."""

import pytest

from rebalancer.planner.plan import NEW_NODE
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Protection, Scope
from rebalancer.policy.values import Query
from testbed.outcomes import app, policy_of, settle
from testbed.world import World

CORDONED = {"cordoned": True}
DELETED = {"taints": ["ToBeDeletedByClusterAutoscaler=1:NoSchedule"]}
DISRUPTED = {"taints": ["karpenter.sh/disrupted:NoSchedule"]}
DATA = {
    "volumes": [{"name": "data", "emptyDir": {}}],
    "container": {"volumeMounts": [{"name": "data", "mountPath": "/var/lib/postgresql/data"}]},
}
KEEP = {"annotations": {"rebalancer/protect": "true"}}


def two_nodes(**first):
    world = World()
    world.node("n1", **first)
    world.node("n2")
    world.daemonset("agent")
    return world


def with_held_pod(budget=None, **first):
    world = two_nodes(**first)
    world.deployment("lone", ["n1"])
    world.pdb("lone", **budget or {"minAvailable": 1})
    return world


def unasked(world, policy=None):
    return settle(world, policy, only={"drain"})


def asked(world, policy=None, nodes=("n1",), lift=(), **request):
    request = Request(only={"drain"}, drain=frozenset(nodes), lift=frozenset(lift), **request)
    return make_plan(world.snapshot(), policy_of(policy), world.now, request)


@pytest.mark.parametrize("state", [CORDONED, DELETED, DISRUPTED])
def test_a_lone_replica_that_holds_up_a_drain_is_surged_by_default(state):
    result = settle(with_held_pod(**state))
    assert (result.moves, result.methods) == ([("lone", "n1", "n2")], ["surge"])
    assert result.run.moves[0].goal == "drain"


def test_so_is_one_on_a_node_whose_deletion_a_finalizer_holds():
    world = with_held_pod()
    world.get("Node", "n1")["metadata"]["deletionTimestamp"] = world.ago("1m")
    assert unasked(world).moves == [("lone", "n1", "n2")]


@pytest.mark.parametrize("kind", ["deployment", "pod", "job"])
def test_a_node_that_is_only_cordoned_is_left_alone(kind):
    world = with_held_pod(**CORDONED)
    getattr(world, kind)("other", "n1" if kind == "pod" else ["n1"])
    result = unasked(world)
    assert (result.moves, result.reasons) == ([], set())


def test_on_a_node_that_is_being_deleted_the_other_pods_are_left_to_the_drainer():
    world = with_held_pod(**DELETED)
    world.deployment("other", ["n1", "n2"])
    assert unasked(world).moves == [("lone", "n1", "n2")]


@pytest.mark.parametrize("state", [{"terminating": True}, {"phase": "Succeeded"}])
def test_pods_that_are_going_or_finished_do_not_hide_a_drain(state):
    world = with_held_pod(**CORDONED)
    world.pod("other", "n1", **state)
    assert unasked(world).moves == [("lone", "n1", "n2")]


@pytest.mark.parametrize(("age", "moves"), [("1m", 1), ("1d", 0)])
def test_nor_does_a_pod_that_came_back_after_its_eviction(age, moves):
    world = with_held_pod(**CORDONED)
    world.get("Node", "n1")["spec"]["taints"][0]["timeAdded"] = world.ago("2m")
    world.deployment("tolerant", ["n1"], age=age, tolerations=[{"operator": "Exists"}])
    assert len(unasked(world).moves) == moves


@pytest.mark.parametrize("budget", [{"maxUnavailable": 0}, {"minAvailable": "100%"}])
def test_never_means_never(budget):
    world = with_held_pod(budget, **CORDONED)
    for plan in (unasked(world).plan, asked(world, lift=Protection)):
        assert (plan.moves, [r.reason for r in plan.refusals]) == ([], ["budget"])


def test_every_pod_of_a_full_budget_is_surged_in_turn():
    world = two_nodes(**CORDONED)
    world.deployment("strict", ["n1", "n1"])
    world.pdb("strict", minAvailable=2)
    result = unasked(world)
    assert [(move.method, move.wave) for move in result.plan.moves] == [("surge", 1), ("surge", 2)]


def test_a_drain_that_waits_for_a_starting_pod_needs_no_help():
    world = two_nodes(**CORDONED)
    world.deployment("web", ["n1", "n2"], ready=1)
    world.pdb("web", minAvailable=1)
    assert unasked(world).moves == []


def test_a_held_pod_that_cannot_surge_has_a_reason():
    world = two_nodes(**CORDONED)
    world.statefulset("db", ["n1"])
    world.pdb("db", minAvailable=1)
    result = unasked(world)
    assert (result.moves, result.reasons) == ([], {"budget"})


def test_the_policy_can_turn_off_the_help_but_not_a_drain_that_is_asked_for():
    world, policy = with_held_pod(**CORDONED), {"goals": {"drain": {"enabled": False}}}
    assert unasked(world, policy).moves == []
    assert len(asked(world, policy).moves) == 1


def test_each_pod_moves_once_and_to_no_node_that_is_drained_too():
    world = two_nodes()
    world.node("n3", cpu=64, memory=256)
    world.deployment("web", ["n1", "n1", "n3"], age="1m")
    world.statefulset("db", ["n1", "n2", "n2"])
    world.deployment("dns", ["n3"], namespace="kube-system")
    result = settle(world, only={"drain"}, drain=frozenset({"n1", "n3"}))
    assert [target for _, _, target in result.moves] == ["n2"] * 5
    assert result.layout("agent") == {"n1": 1, "n2": 1}
    assert {app(m) for m in result.run.moves if m.method == "evict"} == {"db"}


def test_caps_and_windows_do_not_bind_it():
    world = two_nodes()
    world.deployment("web", ["n1"] * 3)
    closed = [{"cron": "0 0 29 2 *", "duration": "1m"}]
    policy = {"limits": {"moves": 1, "perNode": 1}, "goals": {"drain": {"windows": closed}}}
    assert len(asked(world, policy).moves) == 3


def test_a_pod_selector_narrows_it():
    world = with_held_pod()
    world.pod("bare", "n1")
    plan = asked(world, scope=Scope(pod_selector=Query("app=lone")))
    assert ([*map(app, plan.moves)], plan.refusals) == (["lone"], [])


@pytest.mark.parametrize(
    ("build", "reason", "lift", "harm"),
    [
        (lambda w: w.deployment("x", ["n1"], **DATA), "local-data", ["local-data"], "is lost"),
        (lambda w: w.pod("x", "n1"), "no-owner", ["bare", "downtime"], "nothing replaces it"),
        (lambda w: w.job("x", ["n1"]), "owner", ["owner", "downtime"], "cut short"),
        (lambda w: w.statefulset("x", ["n1"]), "downtime", ["downtime"], "it is down"),
        (lambda w: w.deployment("x", ["n1"], **KEEP), "annotated", ["annotated"], ""),
    ],
)
def test_what_would_be_harmed_stays_until_the_harm_is_accepted(build, reason, lift, harm):
    world = two_nodes()
    build(world)
    plan = asked(world)
    assert (plan.moves, [refusal.reason for refusal in plan.refusals]) == ([], [reason])
    (move,) = asked(world, lift=lift).moves
    assert harm in move.harm
    assert bool(harm) == bool(move.harm)


def test_accepting_downtime_causes_none_where_a_surge_will_do():
    (move,) = asked(with_held_pod(), lift=["downtime"]).moves
    assert (move.method, move.harm) == ("surge", "")


@pytest.mark.parametrize(
    ("grows", "priority", "waits"), [(True, 0, True), (False, 0, False), (True, 10, False)]
)
def test_a_surge_waits_for_a_node_if_one_can_come_and_it_preempts_nobody(grows, priority, waits):
    world = two_nodes()
    world.priority_class("own", priority)
    world.deployment("lone", ["n1"], cpu=2, priorityClassName="own", priority=priority)
    world.deployment("big", ["n2"], cpu=3)
    if grows:
        world.autoscaler(default=1)
    plan = asked(world)
    assert [(move.method, move.target) for move in plan.moves] == [("surge", NEW_NODE)] * waits
    assert [refusal.reason for refusal in plan.refusals] == ["no-fit"] * (not waits)
