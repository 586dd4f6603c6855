"""Which nodes are freed for the autoscaler, and what holds those that are not."""

import pytest

from testbed.outcomes import run_once, settle
from testbed.placement import avoids, prefers, spreads
from testbed.world import GPU, POOL, ZONE, World

PACKING_SCHEDULER = {"schedulers": {"default-scheduler": "MostAllocated"}}
SYSTEM = {"namespace": "kube-system"}


@pytest.fixture
def w():
    return World()


def lone_apps(w, node, count, **options):
    for number in range(count):
        w.deployment(f"{node}-app{number}", [node], **options)


def nearly_idle(w, **first):
    """n1 can go, if its pod moves to n2."""
    w.node("n1", **first)
    w.node("n2")
    w.deployment("app", ["n1"], cpu=0.5)
    w.pod("fixed", "n2", cpu=2.5)


@pytest.mark.parametrize("empty", [0, 2])
def test_pod_goes_to_the_full_node_though_the_scheduler_favours_the_emptiest(w, empty):
    nearly_idle(w)
    w.nodes(*(f"empty{number}" for number in range(empty)))
    w.autoscaler(default=1)
    result = settle(w)
    assert result.moves == [("app", "n1", "n2")]
    assert result.held == ["n1"]
    assert [hold.node for hold in result.plan.freed] == ["n1"]
    assert result.plan.monthly_saving == pytest.approx(730 * (4 * 0.031611 + 16 * 0.004237), 0.01)


def test_pod_that_tolerates_every_taint_cannot_be_steered_and_stays(w):
    w.nodes("n1", "n2")
    w.deployment("app", ["n1"], cpu=0.5, tolerations=[{"operator": "Exists"}])
    w.pod("fixed", "n2", cpu=2.5, memory=10)
    w.autoscaler(default=1)
    result = settle(w)
    assert (result.moves, result.held, result.reasons) == ([], [], {"bad-landing"})
    assert settle(w, PACKING_SCHEDULER).moves == [("app", "n1", "n2")]


@pytest.mark.parametrize("policy", [PACKING_SCHEDULER, None], ids=["most", "least"])
def test_moving_onto_an_empty_node_saves_nothing(w, policy):
    w.nodes("n1", "n2", "n3")
    w.deployment("app", ["n1"], cpu=2.4)
    w.pod("fixed", "n2", cpu=3.2)
    w.autoscaler(default=1)
    assert settle(w, policy).moves == []


@pytest.mark.parametrize("namespace", ["kube-system", "apps"])
def test_the_node_with_fewer_pods_is_freed(w, namespace):
    w.nodes("n1", "n2")
    lone_apps(w, "n1", 3, namespace=namespace)
    lone_apps(w, "n2", 1, namespace=namespace)
    w.autoscaler(default=1)
    assert settle(w).moves == [("n2-app0", "n2", "n1")]
    excluded = settle(w, {"scope": {"excludeNamespaces": [namespace]}})
    assert (excluded.moves, excluded.reasons) == ([], {"out-of-scope"})
    assert "n2 n2-app0-" in excluded.text


@pytest.mark.parametrize(
    ("counts", "size", "moves"),
    [
        pytest.param((4, 4), {"cpu": 0.9}, 0, id="two-nodes-worth"),
        pytest.param((2, 2), {"cpu": 0.85}, 2, id="at-the-ceiling"),
        pytest.param((2, 2), {"cpu": 0.86}, 0, id="over-the-ceiling"),
        pytest.param((2, 2), {"memory": 3.5}, 0, id="memory-over-the-ceiling"),
        pytest.param((18, 17), {"cpu": None, "memory": None}, 0, id="no-requests-count"),
        pytest.param((1, 1, 1), {"cpu": 2.1}, 0, id="sums-fit-but-pods-do-not"),
    ],
)
def test_kept_nodes_stay_under_the_ceiling(w, counts, size, moves):
    for number, count in enumerate(counts):
        w.node(f"n{number}")
        lone_apps(w, f"n{number}", count, **size)
    w.autoscaler(default=1)
    result = settle(w)
    assert len(result.moves) == moves
    assert bool(result.held) == bool(moves)


def test_ceiling_is_the_policys_and_is_named(w):
    nearly_idle(w)
    w.autoscaler(default=1)
    result = settle(w, {"goals": {"consolidate": {"ceiling": 70}}})
    assert (result.moves, result.reasons) == ([], {"no-room"})
    assert "70%" in result.text


@pytest.mark.parametrize("other", [{"taints": ["gpu=true"]}, {"cordoned": True}], ids=str)
def test_room_that_the_pods_cannot_use_does_not_count_for_the_ceiling(w, other):
    w.nodes("n1", "n2")
    w.node("big", cpu=64, memory=256, pool="other", **other)
    w.deployment("app", ["n1"], cpu=1)
    w.pod("fixed", "n2", cpu=2.9)
    w.autoscaler(default=1)
    assert settle(w).moves == []


def test_pod_slots_count(w):
    w.nodes("n1", "n2", pods=4)
    lone_apps(w, "n1", 2)
    lone_apps(w, "n2", 3)
    w.autoscaler(default=1)
    result = settle(w)
    assert result.moves == []
    assert {refusal.node for refusal in result.plan.refusals} == {"n1", "n2"}


@pytest.mark.parametrize(
    ("pending", "moves"),
    [
        pytest.param({"age": "7d", "cpu": 64}, 1, id="a-week"),
        pytest.param({"age": "7d", "nodeSelector": {"no": "such"}}, 1, id="a-week-no-node"),
        pytest.param({"age": "1m", "cpu": 3}, 0, id="recent"),
    ],
)
def test_only_a_recent_pending_pod_stops_packing(w, pending, moves):
    nearly_idle(w)
    w.pod("waiting", None, **pending)
    w.autoscaler(default=1)
    result = settle(w)
    assert len(result.moves) == moves
    assert ("apps/waiting is waiting for room" in result.text) == (not moves)


def test_nothing_is_drained_during_a_scale_up(w):
    nearly_idle(w)
    status = w.autoscaler(default=1)["data"]
    status["status"] = status["status"].replace("NoActivity", "InProgress")
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"paused"})


@pytest.mark.parametrize(
    ("holder", "reason"),
    [
        (lambda w: w.pod("x", "n1"), "no-owner"),
        (lambda w: w.job("x", ["n1"]), "owner"),
        (lambda w: w.statefulset("x", ["n1", "n2"]), "stateful"),
        (lambda w: w.deployment("x", ["n1"], strategy="Recreate"), "downtime"),
        (lambda w: w.deployment("x", ["n1"], age="1m"), "young"),
        (lambda w: w.deployment("x", ["n1"], schedulerName="volcano"), "unpredictable"),
        (lambda w: w.deployment("x", ["n1", "n2"], **avoids("x")), "no-fit"),
        (lambda w: w.deployment("x", ["n1"], nodeSelector={"disk": "ssd"}), "no-fit"),
        (lambda w: w.deployment("x", ["n1"], **prefers("disk", "ssd")), "no-fit"),
    ],
)
def test_one_pod_that_stays_holds_the_node_and_is_named(w, holder, reason):
    nearly_idle(w, labels={"disk": "ssd"})
    holder(w)
    w.autoscaler(default=1)
    result = settle(w)
    assert (result.moves, result.held) == ([], [])
    assert [(r.node, r.pod[:1], r.reason) for r in result.plan.refusals] == [("n1", "x", reason)]


def test_node_that_the_autoscaler_would_keep_is_not_emptied(w):
    nearly_idle(w, annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"})
    w.autoscaler(default=1)
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"autoscaler"})


@pytest.mark.parametrize(("cpu", "moves"), [(0.2, 1), (2, 0)])
def test_daemon_sets_hold_a_node_only_if_they_half_fill_it(w, cpu, moves):
    nearly_idle(w)
    w.daemonset("agent", ["n1"], cpu=cpu)
    w.autoscaler(default=1)
    assert len(settle(w).moves) == moves


def test_stateful_pod_under_a_budget_frees_a_node(w):
    w.nodes("n1", "n2", "n3")
    w.statefulset("db", ["n1", "n2"])
    w.pdb("db", maxUnavailable=1)
    w.pod("fixed2", "n2")
    w.pod("fixed3", "n3")
    w.autoscaler(default=1)
    assert settle(w).moves == [("db", "n1", "n3")]


@pytest.mark.parametrize(("minimum", "kept"), [(0, 1), (1, 1), (3, 3), (4, 4), (6, 4)])
def test_group_keeps_its_minimum(w, minimum, kept):
    for number in range(4):
        w.node(f"n{number}")
        lone_apps(w, f"n{number}", 1)
    w.autoscaler(default=minimum)
    result = settle(w)
    assert len(result.layout()) == kept
    assert len(result.moves) == 4 - kept
    assert {refusal.node for refusal in result.plan.refusals} == set(result.layout())
    assert result.reasons == {"pool-minimum" if minimum else "no-room"}


def test_empty_nodes_count_against_the_minimum(w):
    w.nodes("n1", "n2", "n3")
    lone_apps(w, "n1", 1)
    lone_apps(w, "n2", 1)
    w.autoscaler(default=2)
    assert settle(w).moves == []


def test_each_group_has_its_own_minimum_and_pods_change_pool(w):
    for pool in "ab":
        for number in "12":
            w.node(pool + number, pool=pool)
            lone_apps(w, pool + number, 1)
    w.autoscaler(a=0, b=2)
    assert settle(w).held == ["a1", "a2"]


def test_the_dearer_node_is_freed(w):
    w.node("cheap", pool="a")
    w.node("dear", pool="b")
    lone_apps(w, "cheap", 1)
    lone_apps(w, "dear", 3)
    w.autoscaler(a=0, b=0)
    prices = [{"name": "a", "price": 0.1}, {"name": "b", "price": 0.4}]
    assert settle(w).held == ["cheap"]
    assert settle(w, {"pools": {"settings": prices}}).held == ["dear"]


def test_gpu_node_that_runs_no_gpu_pod_is_freed(w):
    w.node("g1", gpu=1, pool="gpu")
    w.node("n1")
    lone_apps(w, "g1", 3)
    lone_apps(w, "n1", 1)
    w.autoscaler(gpu=0, default=0)
    assert settle(w).held == ["g1"]


def test_gpu_pods_are_gathered_without_freeing_nodes(w):
    w.nodes("g1", "g2", gpu=4)
    lone_apps(w, "g1", 2, gpu=1)
    lone_apps(w, "g2", 1, gpu=1)
    w.pod("fixed", "g2")
    w.autoscaler(default=1)
    result = settle(w, {"goals": {"consolidate": {"resources": [GPU]}}})
    assert (result.moves, result.held) == ([("g2-app0", "g2", "g1")], [])
    assert GPU in result.plan.moves[0].why


def test_replicas_stay_on_two_nodes(w):
    w.nodes("n1", "n2", "n3", "n4")
    w.deployment("web", ["n1", "n2"])
    w.pod("fixed3", "n3", cpu=0.1)
    w.pod("fixed4", "n4", cpu=2.5)
    w.autoscaler(default=1)
    assert settle(w).layout("web") == {"n3": 1, "n4": 1}


def test_replicas_share_a_node_only_when_the_pool_goes_to_one(w):
    w.nodes("n1", "n2")
    w.deployment("web", ["n1", "n2"])
    w.autoscaler(default=1)
    assert len(settle(w).layout("web")) == 1


def test_full_second_node_does_not_put_replicas_together(w):
    w.nodes("n1", "n2", "n3")
    w.deployment("web", ["n1", "n2"], cpu=0.5)
    w.pod("fixed2", "n2")
    w.pod("fixed3", "n3", cpu=3.8)
    w.autoscaler(default=1)
    result = settle(w)
    assert result.moves == []
    assert "apart" in result.text


def test_replicas_stay_in_two_zones(w):
    w.nodes("a1", "a2", zone="a")
    w.node("b1", zone="b")
    w.deployment("web", ["a1", "b1"])
    w.pod("fixed1", "a1")
    w.pod("fixed2", "a2")
    w.autoscaler(default=1)
    assert settle(w).moves == []


@pytest.mark.parametrize("hard", [True, False], ids=["hard", "soft"])
def test_declared_zone_spread_gets_no_worse(w, hard):
    for zone in "abc":
        w.node(zone, zone=zone)
    w.deployment("web", ["a", "b", "c"] * 2, **spreads("web", ZONE, hard=hard))
    w.pod("fixed-a", "a")
    w.pod("fixed-b", "b")
    w.autoscaler(default=1)
    result = settle(w)
    assert result.moves == []
    assert "c" in {refusal.node for refusal in result.plan.refusals}


def test_lone_node_of_a_pool_does_not_gather_replicas_that_could_stay_apart(w):
    w.nodes("a1", "a2", pool="a")
    w.node("b1", pool="b")
    w.deployment("web", ["a1", "a2"], cpu=0.5)
    w.pod("fixed-a", "a1")
    w.pod("fixed-b", "b1", cpu=2)
    w.autoscaler(a=1, b=1)
    assert settle(w).layout("web") == {"a1": 1, "b1": 1}


def three_idle_nodes(w):
    w.node("base", cpu=16)
    w.pod("fixed", "base")
    for node, count in (("n1", 2), ("n2", 3), ("n3", 4)):
        w.node(node)
        lone_apps(w, node, count)
    w.autoscaler(default=1)


@pytest.mark.parametrize(
    ("limits", "moves", "held"),
    [
        ({"moves": 0}, 0, []),
        ({"moves": 4}, 2, ["n1"]),
        ({"moves": 5}, 5, ["n1", "n2"]),
        ({"moves": 8, "inFlight": 1}, 5, ["n1", "n2"]),
        ({"perHour": 6}, 5, ["n1", "n2"]),
        ({"moves": 9}, 9, ["n1", "n2", "n3"]),
    ],
    ids=str,
)
def test_caps_free_whole_nodes_or_none(w, limits, moves, held):
    three_idle_nodes(w)
    result = run_once(w, {"limits": limits})
    assert (len(result.moves), result.held) == (moves, held)
    assert len(result.plan.moves) == moves
    limited = {refusal.node for refusal in result.plan.refusals if refusal.reason == "limit"}
    assert limited == {"n1", "n2", "n3"} - set(held)


@pytest.mark.parametrize(
    ("limits", "runs"),
    [({"moves": 1}, 9), ({"perNode": 3}, 2), ({"perNode": 2}, 2), ({"perNamespace": 3}, 3)],
    ids=str,
)
def test_a_cap_slows_the_freeing_of_a_node_but_does_not_forbid_it(w, limits, runs):
    three_idle_nodes(w)
    results = [run_once(w, {"limits": limits})]
    assert "limit" in results[0].reasons
    while results[-1].moves:
        results.append(results[-1].later(minutes=2))
    assert (len(results) - 1, sum(len(result.moves) for result in results)) == (runs, 9)
    assert results[-1].held == ["n1", "n2", "n3"]
    assert not results[-1].layout().keys() & {"n1", "n2", "n3"}


def test_cap_that_rules_out_one_node_leaves_the_other_to_be_freed(w):
    w.node("big", cpu=8)
    w.node("small")
    lone_apps(w, "big", 4)
    lone_apps(w, "small", 1)
    w.autoscaler(default=1)
    assert run_once(w, max_moves=2).moves == [("small-app0", "small", "big")]


def test_pods_are_not_sent_to_a_node_and_then_on_again(w):
    for number in range(8):
        w.node(f"n{number}", zone="ab"[number % 2])
        lone_apps(w, f"n{number}", 2, cpu=0.3)
    w.deployment("web", [f"n{number}" for number in range(8)], cpu=0.2)
    w.autoscaler(default=1)
    result = settle(w)
    assert len(result.layout()) == 2
    assert not {move[1] for move in result.moves} & {move[2] for move in result.moves}


def test_selector_keeps_pods_in_their_pool(w):
    w.nodes("a1", "a2", pool="a")
    w.node("b1", pool="b")
    for node in ("a1", "a2"):
        lone_apps(w, node, 1, nodeSelector={POOL: "a"})
    w.autoscaler(a=0)
    assert [target[0] for _, _, target in settle(w).moves] == ["a"]


def stopped_after_three_moves(w):
    run = run_once(w, {"limits": {"inFlight": 1}}, waves=1)  # one starts while two soak
    assert [source for _, source, _ in run.moves] == ["n1", "n1", "n2"]
    return run


def test_run_cut_short_is_finished_by_the_next(w):
    three_idle_nodes(w)
    first = stopped_after_three_moves(w)
    assert first.held == ["n1", "n2"]
    second = first.later(minutes=2)
    assert [source for _, source, _ in second.moves] == ["n2"] * 2 + ["n3"] * 4


def test_hold_is_kept_then_released_and_packing_backs_off(w):
    nearly_idle(w)
    w.autoscaler(default=1)
    first = settle(w)
    kept = first.later(minutes=20)
    assert kept.run.snapshot.nodes["n1"] == first.run.snapshot.nodes["n1"]
    released = kept.later(minutes=11)
    assert (released.moves, released.held) == ([], [])
    assert [backoff.name for backoff in released.run.snapshot.memory.backoffs] == ["default"]


def test_begun_node_is_released_when_it_can_no_longer_be_freed(w):
    three_idle_nodes(w)
    first = stopped_after_three_moves(w)
    second = first.later(minutes=2, policy={"protections": {"minReplicas": 2}})
    assert (second.moves, second.held) == ([], ["n1"])


def with_dns(w, **options):
    w.nodes("n1", "n2")
    w.pod("fixed", "n2", cpu=2)
    w.deployment("dns", ["n1", "n2"], **SYSTEM | options)
    w.autoscaler(default=1)


def test_system_replicas_are_handed_over_under_a_temporary_budget(w):
    with_dns(w)
    result = settle(w)
    assert (result.moves, result.held) == ([], ["n1"])
    assert result.temporary_budgets == ["rebalancer-dns"]
    kept = result.later(minutes=20)
    assert kept.run.snapshot.budgets == result.run.snapshot.budgets
    expired = kept.later(minutes=11)
    assert (expired.moves, expired.held, expired.temporary_budgets) == ([], [], [])
    assert "backoff" in {refusal.reason for refusal in expired.run.refusals}


@pytest.mark.parametrize(
    ("options", "more", "policy"),
    [
        pytest.param({"volumes": [{"name": "tmp", "emptyDir": {}}]}, None, None, id="storage"),
        pytest.param(
            {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}},
            None,
            None,
            id="annotated",
        ),
        pytest.param({}, lambda w: w.pdb("dns", maxUnavailable=1, **SYSTEM), None, id="own-pdb"),
        pytest.param(
            {},
            lambda w: w.pod("twin", "n2", labels={"app": "dns"}, **SYSTEM),
            None,
            id="selector-takes-in-others",
        ),
        pytest.param({}, None, {"methods": {"handOver": False}}, id="off"),
    ],
)
def test_where_a_temporary_budget_would_not_help_the_pod_is_moved(w, options, more, policy):
    with_dns(w, **options)
    if more:
        more(w)
    result = settle(w, policy)
    assert (result.moves, result.temporary_budgets) == ([("dns", "n1", "n2")], [])


@pytest.mark.parametrize(
    ("options", "policy", "asked"),
    [
        pytest.param({"cpu": 1}, None, {}, id="no-room"),
        pytest.param(avoids("dns"), None, {}, id="must-be-apart"),
        pytest.param({"annotations": {"rebalancer/protect": "true"}}, None, {}, id="protected"),
        pytest.param({"ready": 1}, None, {}, id="the-other-is-unready"),
        pytest.param({}, {"scope": {"excludeNamespaces": ["kube-*"]}}, {}, id="out-of-scope"),
        pytest.param({}, None, {"max_moves": 0}, id="no-moves-allowed"),
        pytest.param({}, {"limits": {"perHour": 0}}, {}, id="none-this-hour"),
    ],
)
def test_no_hand_over(w, options, policy, asked):
    with_dns(w, **options)
    result = settle(w, policy, **asked)
    assert (result.moves, result.held, result.temporary_budgets) == ([], [], [])
    assert "n1" in {refusal.node for refusal in result.plan.refusals}


def test_no_hand_over_of_a_pod_that_the_scheduler_could_not_place(w):
    w.nodes("n1", "n2", "n3")
    w.pod("fixed2", "n2", cpu=2, **SYSTEM)
    w.pod("fixed3", "n3", cpu=1, container={"ports": [{"containerPort": 53, "hostPort": 53}]})
    w.deployment(
        "dns", ["n1", "n2"], container={"ports": [{"containerPort": 53, "hostPort": 53}]}, **SYSTEM
    )
    w.autoscaler(default=1)
    result = settle(w)
    assert (result.held, result.temporary_budgets) == ([], [])
    assert "no-fit" in result.reasons


def test_other_pods_leave_before_the_hand_over(w):
    with_dns(w)
    w.deployment("web", ["n1", "n1"])
    assert run_once(w, waves=1).temporary_budgets == []
    result = settle(w)
    assert (result.layout("web"), result.temporary_budgets) == ({"n2": 2}, ["rebalancer-dns"])
