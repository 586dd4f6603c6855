"""Caps, windows, the pause switch, scopes, --only and --onto."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from rebalancer.cluster.kinds import DEFAULT_HOME, PAUSE_NAME
from rebalancer.errors import InputError
from rebalancer.policy.schema import Goal, Scope
from testbed.outcomes import run_once, settle
from testbed.placement import prefers
from testbed.world import HOST, World

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def misplaced():
    """Eight pods are due to move: two of each of two namespaces, on each of two nodes."""
    w = World(NOON)
    w.nodes("n1", "n2", taints=["retired=yes"])
    w.node("n3")
    for namespace in ("red", "blue"):
        w.deployment(namespace, ["n1", "n2"] * 2, namespace=namespace)
    return w


@pytest.mark.parametrize(
    ("policy", "asked", "moves", "named"),
    [
        ({}, {"max_moves": 0}, 0, "--max-moves is 0"),
        ({"limits": {"moves": 5}}, {"max_moves": 3}, 3, "--max-moves is 3"),
        ({"limits": {"moves": 3}}, {"max_moves": 5}, 3, "limits.moves is 3"),
        ({"limits": {"perNode": 1}}, {}, 2, "limits.perNode is 1"),
        ({"limits": {"perNamespace": 3}}, {}, 6, "limits.perNamespace is 3"),
        ({"goals": {"rules": {"maxPerNode": 3}}}, {}, 6, "goals.rules.maxPerNode is 3"),
    ],
    ids=str,
)
def test_caps_on_a_run(policy, asked, moves, named):
    result = run_once(misplaced(), policy, **asked)
    assert len(result.moves) == len(result.plan.moves) == moves
    assert result.text.count(named) == 8 - moves


@pytest.mark.parametrize(
    ("limit", "moves"), [("perHour", 2), ("perNodePerHour", 4), ("perNamespacePerHour", 4)]
)
def test_hourly_caps_hold_over_runs(limit, moves):
    first = run_once(misplaced(), {"limits": {limit: 2}})
    assert len(first.moves) == moves
    second = first.later(minutes=30)
    assert (second.moves, second.reasons) == ([], {"limit"})
    assert len(second.later(minutes=31).moves) == moves


@pytest.mark.parametrize(
    ("window", "moves"),
    [
        ({"cron": "0 11 * * *", "duration": "2h"}, 8),
        ({"cron": "0 22 * * *", "duration": "6h"}, 0),
        ({"cron": "0 20 * * *", "duration": "2h", "timeZone": "Asia/Tokyo"}, 8),
        ({"cron": "0 11 * * 6", "duration": "2h"}, 0),
    ],
    ids=str,
)
def test_windows(window, moves):
    result = settle(misplaced(), {"goals": {"rules": {"windows": [window]}}}, only={Goal.RULES})
    assert (len(result.moves), result.reasons) == (moves, set() if moves else {"window"})


def packable():
    w = World(NOON)
    w.nodes("n1", "n2", "n3")
    w.deployment("web", ["n1"], cpu=0.2)
    w.deployment("dns", ["n2", "n3"], namespace="kube-system")
    w.deployment("api", ["n3"] * 4 + ["n2"], cpu=0.5)
    w.pod("fixed", "n3")
    w.autoscaler(default=1)
    return w


def test_closed_window_pauses_packing_and_does_not_start_spreading():
    night = {"goals": {"consolidate": {"windows": [{"cron": "0 22 * * *", "duration": "6h"}]}}}
    result = run_once(packable(), night)
    assert (result.moves, result.held, result.temporary_budgets) == ([], [], [])
    assert {r.node for r in result.plan.refusals if r.reason == "window"} == {"n1", "n2"}
    assert result.later(hours=11).held == ["n1", "n2"]


@pytest.mark.parametrize("build", [misplaced, packable])
def test_pause_switch_stops_moves_and_new_marks(build):
    w = build()
    w.make("v1", "ConfigMap", PAUSE_NAME, DEFAULT_HOME)
    result = settle(w)
    assert (result.moves, result.plan.freed, result.plan.hand_overs) == ([], [], [])
    assert "paused" in result.reasons
    assert "pause switch" in result.plan.notes[0]


@pytest.mark.parametrize(
    ("scope", "asked", "expected"),
    [
        ({"namespaces": ["r*"]}, None, {"red": 4}),
        ({"excludeNamespaces": ["red"]}, None, {"blue": 4}),
        ({"podSelector": "app!=red"}, None, {"blue": 4}),
        ({"namespaceSelector": "kubernetes.io/metadata.name=red"}, None, {"red": 4}),
        ({"nodeSelector": f"{HOST} in (n1,n3)"}, None, {"red": 2, "blue": 2}),
        ({"targetSelector": f"{HOST}=n1"}, None, {}),
        ({"excludeOwnerKinds": ["ReplicaSet"]}, None, {}),
        ({}, ("red",), {"red": 4}),
        ({"excludeNamespaces": ["red"]}, ("red",), {}),
    ],
    ids=str,
)
def test_scopes(scope, asked, expected):
    result = settle(misplaced(), {"scope": scope}, scope=Scope(namespaces=asked or ()))
    assert Counter(name for name, _, _ in result.moves) == Counter(expected)


def with_work_for_every_goal():
    w = World()
    for goal in (str(goal) for goal in Goal if goal is not Goal.RETIRE):
        w.node(f"{goal}1", pool=goal, labels={"goal": goal}, taints=["x=y"] * (goal == "rules"))
        w.node(f"{goal}2", pool=goal, labels={"goal": goal})

    def add(goal, name, homes, **options):
        w.deployment(name, [goal + n for n in homes], nodeSelector={"goal": goal}, **options)

    add("rules", "a", "1")
    add("drain", "held", "1")
    w.pdb("held", minAvailable=1)
    w.get("Node", "drain1")["spec"]["unschedulable"] = True
    add("pending", "h", "1", cpu=2)
    add("pending", "i", "2", cpu=2)
    w.deployment("waiting", [None], cpu=3, nodeSelector={"goal": "pending"})
    add("preferences", "b", "1", **prefers(HOST, "preferences2"))
    add("consolidate", "c", "1")
    add("consolidate", "d", "2")
    add("apart", "e", "11")
    add("balance", "f", "1", cpu=1)
    add("balance", "g", "1", cpu=1)
    w.autoscaler(consolidate=1)
    return w


@pytest.mark.parametrize("goal", [goal for goal in Goal if goal is not Goal.RETIRE])
def test_only_and_disabling_choose_the_goals(goal):
    w = with_work_for_every_goal()
    assert [move.goal for move in settle(w, only={goal}).run.moves] == [goal]
    rest = settle(w, {"goals": {goal: {"enabled": False}}})
    assert {move.goal for move in rest.run.moves} == set(Goal) - {goal, Goal.RETIRE}


def grown(autoscaled=False):
    w = World()
    w.nodes("n1", "n2", "idle")
    w.node("fresh", age="10m", labels={"batch": "2"})
    for number in range(8):
        w.deployment(f"app{number}", [f"n{number % 2 + 1}"], cpu=0.8)
    if autoscaled:
        w.autoscaler(default=1)
    return w


@pytest.mark.parametrize("autoscaled", [False, True])
@pytest.mark.parametrize(
    ("onto", "targets"),
    [
        ("new", {"fresh"}),
        ("idle", {"idle"}),
        ("batch=2", {"fresh"}),
        ("idle, fresh", {"idle", "fresh"}),
    ],
)
def test_onto_fills_the_named_nodes_only(onto, targets, autoscaled):
    result = settle(grown(autoscaled), onto=onto)
    assert {target for _, _, target in result.moves} == targets
    assert all(result.layout()[node] == 2 for node in targets)


def test_onto_a_new_pool_draws_pods_from_the_old():
    w = World()
    w.node("n1", pool="old")
    w.node("m1", pool="new")
    for number in range(4):
        w.deployment(f"app{number}", ["n1"], cpu=0.8)
    assert settle(w).moves == []
    assert settle(w, onto="m1").layout() == {"n1": 2, "m1": 2}


@pytest.mark.parametrize("onto", ["nosuch", "idle,nosuch", "batch=3", "a in ("])
def test_onto_that_names_nothing_is_bad_input(onto):
    with pytest.raises(InputError, match="--onto"):
        settle(grown(), onto=onto)


def test_onto_new_without_a_new_node_moves_nothing():
    result = settle(misplaced(), onto="new")
    assert result.moves == []
    assert "No node has joined" in result.plan.notes[0]
