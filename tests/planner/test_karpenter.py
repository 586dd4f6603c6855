"""Karpenter's nodes are unblocked only where it would then remove them."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PINS_NAME, PinSet
from rebalancer.planner.plan import NEW_NODE
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from testbed.outcomes import app, outcome, policy_of
from testbed.timeline import Timeline
from testbed.world import World

MONDAY_NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
EXEMPT = "karpenter.sh/do-not-disrupt"


@pytest.fixture
def w():
    return World(MONDAY_NOON)


def held(w, name, node, cpu=0.3, **options):
    w.deployment(name, [node], cpu=cpu, **options)
    w.pdb(name, minAvailable=1)


def underused(w, **options):
    w.nodes("n1", "n2")
    held(w, "lone", "n1")
    w.pod("fixed", "n2", cpu=2)
    w.karpenter(**options)
    return w


def pinned(w):
    return replace(w.snapshot(), pins=PinSet(Meta(PINS_NAME)))


def plan_of(w, policy=None, **request):
    return make_plan(pinned(w), policy_of(policy), w.now, Request(**request))


def moves(plan):
    return [(app(move), move.source, move.target) for move in plan.moves]


def said(plan):
    return "\n".join(refusal.detail for refusal in plan.refusals)


def test_a_lone_held_pod_is_surged_and_nothing_is_tainted(w):
    result = outcome(pinned(underused(w)), Policy(), w.now)
    assert (result.moves, result.methods, result.held) == ([("lone", "n1", "n2")], ["surge"], [])
    assert result.later(minutes=10).moves == result.later(hours=25).moves == []


def test_without_pins_a_pod_that_would_land_on_its_own_node_stays(w):
    plan = make_plan(underused(w).snapshot(), Policy(), w.now)
    assert not plan.moves and "it could land on n1: that node may not be tainted" in said(plan)


def budget(nodes, **more):
    return {"budgets": [{"nodes": "100%"}, {"nodes": nodes, **more}]}


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"consolidationPolicy": "WhenEmpty"}, "consolidationPolicy: WhenEmpty"),
        ({"consolidateAfter": "Never"}, "consolidateAfter: Never"),
        ({"spec": {"replicas": 2}}, "is static"),
        (budget("0"), "no Underutilized node"),
        (budget("0%", reasons=["Underutilized"]), "no Underutilized node"),
        (budget("0", reasons=["Empty"]), "no Empty node"),
        (budget("0", schedule="0 9 * * mon-fri", duration="8h"), "no Underutilized node"),
        (budget("0", schedule="@daily", duration="12h1m0s"), "no Underutilized node"),
        (budget("5", schedule="never o'clock", duration="1h"), "no Underutilized node"),
        (budget("many"), "no Underutilized node"),
        (budget("0", reasons=["Drifted"]), ""),
        (budget("0", schedule="0 9 * * sat,sun", duration="8h"), ""),
        (budget("0", schedule="@daily", duration="12h"), ""),
        (budget("1%"), ""),
        ({"budgets": []}, ""),
        ({"consolidationPolicy": "Balanced"}, ""),
    ],
)
def test_the_node_pool_decides(w, settings, why):
    plan = plan_of(underused(w, **settings))
    assert len(plan.moves) == (not why) and why in said(plan)


def annotate(obj, value="true"):
    obj["metadata"]["annotations"][EXEMPT] = value


def two_budgets(w):
    w.deployment("twice", ["n1", "n2"])
    w.pdb("twice", maxUnavailable=1)
    w.pdb("twice", name="again", maxUnavailable=1)


def never(w):
    w.deployment("never", ["n1"])
    w.pdb("never", maxUnavailable=0)


def unready_node(w):
    w.node("n3", ready=False, pool=None, labels=w.get("Node", "n2")["metadata"]["labels"])
    w.make("karpenter.sh/v1", "NodeClaim", "n3", status={"nodeName": "n3"})


IN_THE_WAY = {
    "no NodePool": (lambda w: w.remove(w.get("NodePool", "general")), "NodePool was not read"),
    "no NodeClaim": (lambda w: w.remove(w.get("NodeClaim", "n1")), "no NodeClaim"),
    "node exempt": (lambda w: annotate(w.get("Node", "n1")), "the node is annotated"),
    "pod exempt": (lambda w: annotate(w.pod("job", "n1")), "apps/job is annotated"),
    "pod exempt a while": (lambda w: annotate(w.pod("job", "n1"), "25h"), "apps/job is annotated"),
    "agent exempt": (lambda w: w.daemonset("a", annotations={EXEMPT: "true"}), "is annotated"),
    "not consolidatable": (
        lambda w: w.get("NodeClaim", "n1")["status"].update(conditions=[]),
        "consolidateAfter of 0s",
    ),
    "budget spent": (unready_node, "allow 1 at a time, with 1 already"),
    "cannot surge": (lambda w: held(w, "old", "n1", 0.1, strategy="Recreate"), "is Recreate"),
    "PDB means never": (never, "maxUnavailable: 0"),
    "two PDBs": (two_budgets, "overlap"),
    "the rest is stuck": (
        lambda w: w.deployment("stuck", ["n1"], nodeSelector={"kubernetes.io/hostname": "n1"}),
        "has no other place",
    ),
    "not all fit at once": (
        lambda w: (w.deployment("rest", ["n1"], cpu=1), w.pod("more", "n2", cpu=0.8)),
        "has no other place",
    ),
}


@pytest.mark.parametrize("case", IN_THE_WAY)
def test_nothing_is_begun_if_the_node_would_stay(w, case):
    change, why = IN_THE_WAY[case]
    change(underused(w))
    plan = plan_of(w)
    assert not plan.moves and why in said(plan)


@pytest.mark.parametrize("value", ["23h", "false", "soon"])
def test_a_lapsed_or_unreadable_do_not_disrupt_keeps_no_node(w, value):
    annotate(underused(w).pod("job", "n1"), value)
    assert moves(plan_of(w)) == [("lone", "n1", "n2")]


def test_only_the_held_pods_are_moved(w):
    held(underused(w), "other", "n1")
    w.deployment("free", ["n1"], cpu=0.2)
    assert sorted(moves(plan_of(w))) == [("lone", "n1", "n2"), ("other", "n1", "n2")]
    assert not plan_of(w, max_moves=0).moves


def test_balanced_keeps_a_node_with_too_many_pods_for_its_price(w):
    w.nodes("n1", "n2", "n3", "n4")
    held(w, "lone", "n1")
    w.deployment("tiny", ["n1"] * 12, cpu=0.01, memory="10Mi")
    for node in ("n2", "n3", "n4"):
        w.pod(node, node, cpu=2)
    pool = w.karpenter(consolidationPolicy="Balanced")
    assert "Balanced" in said(plan_of(w, only=frozenset({"drain"})))
    del pool["spec"]["disruption"]["consolidationPolicy"]
    assert len(plan_of(w, only=frozenset({"drain"})).moves) == 1


def test_replicas_are_not_put_on_one_node_for_a_saving(w):
    w.nodes("n1", "n2")
    w.deployment("pair", ["n1", "n2"], cpu=0.3)
    w.pdb("pair", minAvailable=2)
    w.karpenter()
    assert not plan_of(w).moves


def test_a_node_that_karpenter_cannot_disrupt_is_the_first_choice(w):
    w.nodes("n1", "n2", "n3")
    held(w, "lone", "n1")
    w.pod("plain", "n2", cpu=2.2)
    annotate(w.pod("exempt", "n3", cpu=3))
    w.karpenter()
    assert moves(plan_of(w)) == [("lone", "n1", "n3")]


def drifting(w, drifted=("n1",), cpu=0.3, **options):
    w.nodes("n1", "n2")
    held(w, "lone", "n1", cpu)
    w.pod("first", "n1", cpu=2.2)
    w.pod("second", "n2", cpu=3)
    w.karpenter(drifted=drifted, **options)
    return w


@pytest.mark.parametrize(
    "settings", [{}, {"consolidateAfter": "Never"}, {"spec": {"replicas": 2}}], ids=str
)
def test_a_drifted_node_is_unblocked_though_the_rest_does_not_fit(w, settings):
    plan = plan_of(drifting(w, **settings))
    assert (moves(plan), plan.freed) == ([("lone", "n1", "n2")], [])


def test_replicas_that_leave_a_drifted_node_are_parted_on_the_way(w):
    w.nodes("n1", "n2", "n3")
    w.deployment("pair", ["n1", "n1"])
    w.pdb("pair", minAvailable=2)
    w.pod("large", "n2", cpu=2.5)
    w.pod("small", "n3")
    w.karpenter(drifted=["n1"])
    assert moves(plan_of(w)) == [("pair", "n1", "n2"), ("pair", "n1", "n3")]


def test_drift_has_its_own_budget(w):
    assert "no Drifted node" in said(plan_of(drifting(w, **budget("0", reasons=["Drifted"]))))


def test_with_a_grace_period_no_pod_keeps_a_drifted_node(w):
    drifting(w).get("NodeClaim", "n1")["spec"]["terminationGracePeriod"] = "1h"
    plan = plan_of(w)
    assert (plan.moves, plan.refusals) == ([], [])


def test_when_every_node_is_drifted_a_pod_goes_to_one_only_for_a_drain(w):
    plan = plan_of(drifting(w, ("n1", "n2")))
    assert not plan.moves and "would land on a drifted node" in said(plan)
    assert ("lone", "n1", "n2") in moves(plan_of(w, drain=frozenset({"n1"})))


@pytest.mark.parametrize(
    ("spec", "waits"), [({}, True), ({"replicas": 2}, False), ({"limits": {"cpu": "3"}}, False)]
)
def test_a_pod_that_fits_no_node_waits_for_a_new_one_if_the_pool_can_grow(w, spec, waits):
    plan = plan_of(drifting(w, ("n1", "n2"), cpu=1.2, spec=spec))
    assert moves(plan) == [("lone", "n1", NEW_NODE)] * waits


def many_underused(w, **options):
    w.nodes("full", cpu=8)
    w.pod("fixed", "full", cpu=4)
    for number in range(5):
        w.node(f"n{number}")
        held(w, f"app{number}", f"n{number}", 0.2 + number / 10)
    w.karpenter(**options)
    return w


@pytest.mark.parametrize(("nodes", "at_once"), [("10%", 1), ("34%", 3), ("2", 2), ("100%", 5)])
def test_no_more_nodes_are_unblocked_than_karpenter_may_take_at_once(w, nodes, at_once):
    result = outcome(pinned(many_underused(w, **budget(nodes))), Policy(), w.now)
    assert [target for _, _, target in result.moves] == ["full"] * at_once
    assert result.later(minutes=10).moves == []


@pytest.mark.parametrize("seed", range(8))
def test_over_days_each_pod_moves_at_most_once(w, seed):
    life = Timeline(w, seed)
    for number in range(9):
        w.node(f"n{number}")
        for index in range(life.random.randint(1, 3)):
            held(w, f"app{number}-{index}", f"n{number}", life.random.choice([0.1, 0.3, 0.6, 0.9]))
    w.karpenter(**budget(life.random.choice(["1", "30%", "100%"])))
    life.snapshot = pinned(w)
    for _ in range(40):
        life.rebalance()
        for node in set(life.snapshot.nodes) - {pod.node for pod in life.snapshot.pods.values()}:
            life.remove_node(node)
        life.wait(hours=life.random.choice([0.2, 1, 25]))
    moved = [app(move) for _, move in life.moves]
    assert len(moved) == len(set(moved))
    assert len(life.snapshot.nodes) <= 5
