"""Pool modes, pool rules and node preferences."""

import dataclasses
from datetime import timedelta

import pytest
from msgspec.structs import replace

from testbed.outcomes import outcome, run_once, settle
from testbed.placement import avoids, prefers, spreads
from testbed.world import POOL, ZONE, World

SYSTEM = {"namespace": "kube-system"}
ONLY = {"pools": {"rules": [{"nodes": f"{POOL}=system", "only": ["kube-*"]}]}}
HOME = {"pools": {"rules": [{"nodes": f"{POOL}=system", "homeOf": ["kube-system"]}]}}


def lopsided(status=None, **second):
    """Spreading moves pods from n1 to n2, and packing the other way."""
    w = World()
    w.node("n1")
    w.node("n2", **second)
    for number in range(5):
        w.deployment(f"app{number}", ["n1" if number else "n2"], cpu=0.6)
    if status:
        w.autoscaler(**status)
    return w


def named(**settings):
    return {"pools": {"settings": [{"name": "default", **settings}]}}


@pytest.mark.parametrize(
    ("status", "second", "policy", "mode"),
    [
        pytest.param(None, {}, None, "spread", id="no-autoscaler"),
        pytest.param({"default": 2}, {}, None, "spread", id="at-minimum"),
        pytest.param({"default": 1}, {"age": "50m"}, None, "spread", id="grown"),
        pytest.param({"default": 1}, {"age": "70m"}, None, "pack", id="above-minimum"),
        pytest.param({"default": 1, "age": "16m"}, {}, None, "repair", id="stale"),
        pytest.param(None, {}, named(minNodes=1), "pack", id="told-minimum"),
        pytest.param(None, {}, named(minNodes=2), "spread", id="told-at-minimum"),
        pytest.param({"default": 1}, {}, named(mode="spread"), "spread", id="forced"),
        pytest.param(None, {}, {"pools": {"mode": "repair"}}, "repair", id="all-forced"),
    ],
)
def test_mode_decides_the_direction(status, second, policy, mode):
    result = run_once(lopsided(status, **second), policy)
    assert result.plan.pools[0].mode == mode
    expected = {"spread": [("n1", "n2")], "pack": [("n2", "n1")], "repair": []}[mode]
    assert [move[1:] for move in result.moves] == expected


@pytest.mark.parametrize(
    ("status", "second", "policy", "reason", "text"),
    [
        ({"default": 2}, {}, None, "pool-minimum", "minimum of 2"),
        ({"default": 1}, {"age": "50m"}, None, "pool-mode", "grown in the past hour"),
        ({"default": 1, "age": "16m"}, {}, None, "pool-mode", "16 minutes old"),
        ({"default": 1}, {"cordoned": True}, None, "paused", "n2 is cordoned"),
        ({"default": 1}, {"ready": False}, None, "paused", "not Ready"),
        ({"default": 1}, {}, {"below": {"cpu": 10}}, "out-of-scope", "consolidate.below"),
        ({"default": 1}, {}, {"moreThanNodes": 2}, "out-of-scope", "moreThanNodes"),
    ],
    ids=str,
)
def test_underused_node_that_stays_has_its_true_reason(status, second, policy, reason, text):
    result = run_once(lopsided(status, **second), {"goals": {"consolidate": policy or {}}})
    (refusal,) = (r for r in result.plan.refusals if (r.goal, r.node) == ("consolidate", "n2"))
    assert refusal.reason == reason
    assert text in refusal.detail


def test_pack_pool_parts_replicas_over_kept_nodes_but_not_onto_an_empty_one():
    w = World()
    w.nodes("n1", "n2", "empty")
    w.deployment("web", ["n1"] * 4, cpu=0.5)
    w.pod("fixed1", "n1")
    w.pod("fixed2", "n2")
    w.autoscaler(default=1)
    assert settle(w).layout("web") == {"n1": 2, "n2": 2}


def test_pod_that_breaks_a_rule_goes_to_a_node_that_stays():
    w = World()
    w.node("n1", taints=["retired=yes"])
    w.nodes("n2", "n3", "empty")
    w.deployment("app", ["n1"])
    w.pod("daemon", "n1", tolerations=[{"operator": "Exists"}])
    w.deployment("other", ["n2"])
    w.pod("fixed", "n3", cpu=2)
    w.autoscaler(default=1)
    assert sorted(settle(w).moves) == [("app", "n1", "n3"), ("other", "n2", "n3")]


def system_and_user():
    w = World()
    w.node("s1", pool="system")
    w.nodes("u1", "u2", pool="user")
    w.pod("fixed1", "u1", cpu=2)
    w.pod("fixed2", "u2", cpu=2)
    return w


def test_intruders_are_steered_off_the_system_pool():
    w = system_and_user()
    w.deployment("web", ["s1", "s1"])
    w.deployment("dns", ["s1", "u1"], **SYSTEM)
    w.daemonset("agent", namespace="apps")
    result = settle(w, ONLY)
    assert (result.layout("web"), len(result.moves)) == ({"u1": 1, "u2": 1}, 2)
    assert result.held == []
    assert "only kube-* belong" in result.plan.moves[0].why


def test_system_pods_are_brought_home_and_not_spread_out_again():
    w = system_and_user()
    w.deployment("dns", ["u1", "u2"], **SYSTEM)
    w.deployment("web", ["s1"])
    result = settle(w, HOME | {"protections": {"lift": ["system"]}})
    assert (result.layout("dns"), result.layout("web")) == ({"s1": 2}, {"s1": 1})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cpu": 2.5}, "no-fit"),
        ({"nodeSelector": {POOL: "system"}}, "no-fit"),
        ({"tolerations": [{"operator": "Exists"}]}, "bad-landing"),
    ],
    ids=str,
)
def test_intruder_that_cannot_leave_has_a_reason(options, reason):
    w = system_and_user()
    w.deployment("web", ["s1"], **options)
    result = settle(w, ONLY)
    assert (result.moves, result.reasons) == ([], {reason})


def test_packing_puts_no_pod_on_the_system_pool():
    w = World()
    w.node("s1", pool="system")
    w.nodes("u1", "u2", pool="user")
    w.deployment("dns", ["s1"], **SYSTEM)
    w.deployment("a", ["u1"])
    w.deployment("b", ["u2"])
    w.autoscaler(user=0, system=1)
    for policy in (None, ONLY):
        assert sorted(settle(w, policy).layout().values()) == [1, 2]


def test_no_hand_over_where_the_autoscaler_could_break_a_pool_rule():
    w = World()
    w.nodes("s1", "s2", "s3", pool="system")
    w.node("u1", pool="user")
    w.deployment("dns", ["s1", "s2"], **SYSTEM)
    w.pod("fixed2", "s2", cpu=1, **SYSTEM)
    w.pod("fixed3", "s3", cpu=1, **SYSTEM)
    w.pod("fixed", "u1")
    w.autoscaler(system=1)
    result = settle(w, HOME)
    assert (result.moves, result.temporary_budgets) == ([("dns", "s1", "s3")], [])


def come_back(result, name, node):
    """As after a rollout, an hour on: the scheduler knows nothing of pool rules."""
    snapshot, now = result.run.snapshot, result.run.now + timedelta(hours=1)
    pods = {
        key: replace(pod, node=node, created=now) if pod.labels["app"] == name else pod
        for key, pod in snapshot.pods.items()
    }
    now += timedelta(minutes=10)
    return outcome(dataclasses.replace(snapshot, pods=pods), result.policy, now)


@pytest.mark.parametrize(
    ("policy", "options", "wrong", "cure"),
    [
        (
            ONLY,
            {},
            "s1",
            f"kubectl taint nodes -l {POOL}=system CriticalAddonsOnly=true:NoSchedule",
        ),
        (HOME, SYSTEM, "u1", f"give it a node selector for {POOL}=system"),
    ],
    ids=["intruder", "stray"],
)
def test_pods_that_keep_coming_back_are_left_and_the_cure_is_named(policy, options, wrong, cure):
    w = system_and_user()
    w.deployment("x", [wrong] * 3, **options)
    first = settle(w, policy)
    second = come_back(first, "x", wrong)
    third = come_back(second, "x", wrong)
    goals = [[move.goal for move in one.run.moves] for one in (first, second, third)]
    assert [made.count("rules") for made in goals] == [3, 3, 0]
    assert "keeps-returning" in third.reasons
    assert cure in third.text


SPOT = prefers("capacity", "spot")


def with_spot(*sizes):
    w = World()
    w.node("d1", pool="demand", zone="a")
    for number, cpu in enumerate(sizes, 1):
        w.node(f"s{number}", pool="spot", zone="b", cpu=cpu, labels={"capacity": "spot"})
    return w


@pytest.mark.parametrize(
    ("sizes", "rules", "layout"),
    [
        pytest.param((4, 4), {}, {"s1": 2, "s2": 2}, id="all"),
        pytest.param((2.5,), {}, {"s1": 2, "d1": 2}, id="as-many-as-fit"),
        pytest.param((4, 4), spreads("web", ZONE), {"d1": 2, "s1": 1, "s2": 1}, id="hard-spread"),
        pytest.param((4, 4), spreads("web", ZONE, hard=False), {"s1": 2, "s2": 2}, id="soft"),
    ],
)
def test_pods_go_back_to_spot(sizes, rules, layout):
    w = with_spot(*sizes)
    w.deployment("web", ["d1"] * 4, cpu=1, **SPOT, **rules)
    result = settle(w)
    assert result.layout("web") == layout
    assert len(result.moves) == 4 - layout.get("d1", 0)


def test_pod_goes_straight_to_the_node_that_it_likes_best():
    w = with_spot(4)
    w.node("best", labels={"capacity": "spot", "disk": "ssd"})
    w.pod("fixed", "best", cpu=2)
    choices = [
        prefers(*pair)["affinity"]["nodeAffinity"]
        for pair in (("capacity", "spot"), ("disk", "ssd"))
    ]
    (key,) = choices[0]
    terms = [choices[0][key][0], choices[1][key][0] | {"weight": 5}]
    w.deployment("web", ["d1"], affinity={"nodeAffinity": {key: terms}})
    assert settle(w).moves == [("web", "d1", "best")]


def test_preference_does_not_break_another_pods_rule():
    w = with_spot(4)
    w.deployment("web", ["d1"], **SPOT)
    w.pod("picky", "s1", **avoids("web"))
    assert settle(w).moves == []


@pytest.mark.parametrize(("on", "moves"), [(False, 0), (True, 1)])
def test_soft_taint_is_a_reason_to_leave_only_if_the_policy_says_so(on, moves):
    w = World()
    w.node("n1", taints=["old=yes:PreferNoSchedule"])
    w.node("n2")
    w.deployment("web", ["n1"])
    assert len(settle(w, {"goals": {"preferences": {"softTaints": on}}}).moves) == moves


def test_packing_does_not_overrule_someone_elses_soft_taint():
    w = World()
    w.nodes("n1", "n2")
    w.node("reserved", taints=["batch=yes:PreferNoSchedule"], pool="batch")
    w.pod("fixed", "reserved")
    w.deployment("a", ["n1"])
    w.deployment("b", ["n2"])
    w.autoscaler(default=0)
    assert [target[0] for _, _, target in settle(w).moves] == ["n"]


@pytest.mark.parametrize(
    ("taint", "rules", "moves"),
    [
        ("retired=yes:NoExecute", {}, 1),
        ("node.kubernetes.io/memory-pressure", {}, 0),
        ("DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule", {}, 0),
        ("retired=yes", {"ignoreTaints": ["retired"]}, 0),
        ("retired=yes", {"onlyTaints": ["retired=no"]}, 0),
        ("retired=yes", {"taints": False}, 0),
    ],
    ids=str,
)
def test_which_taints_are_a_reason_to_leave(taint, rules, moves):
    w = World()
    w.node("n1", taints=[taint])
    w.node("n2")
    w.deployment("web", ["n1"])
    assert len(settle(w, {"goals": {"rules": rules}}).moves) == moves
