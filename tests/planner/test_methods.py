"""Evict or surge, and how many pods go at once."""

from collections import Counter

import pytest

from rebalancer.executor.flight import Phase
from rebalancer.policy.schema import Goal, Limits, Policy
from testbed.outcomes import settle
from testbed.placement import avoids, prefers
from testbed.simulation import play
from testbed.world import HOST, ZONE, World

NO_SURGE = {"strategy": {"maxSurge": 0, "maxUnavailable": 1}}


def world(replicas, leaving=1, *, pressing=False, kind="deployment", **options):
    """`leaving` of its pods are due to go from n1: for a hard rule, or only for a preference."""
    w = World()
    w.node("n1", taints=["retired=yes"] * pressing, cpu=16)
    w.node("n2", cpu=16)
    homes = ["n1"] * leaving + ["n2"] * (replicas - leaving)
    getattr(w, kind)("x", homes, **({} if pressing else prefers(HOST, "n2")) | options)
    return w


def verdict(w, policy=None):
    result = settle(w, policy, only={Goal.RULES, Goal.PREFERENCES})
    (only,) = {*result.methods, *result.reasons}
    return only


@pytest.mark.parametrize(
    ("replicas", "options", "lesser", "pressing"),
    [
        (1, {}, "surge", "surge"),
        (3, {}, "surge", "surge"),
        (4, {}, "surge", "surge"),
        (2, {"strategy": {"maxUnavailable": 1}}, "surge", "surge"),
        (1, {"strategy": {"maxUnavailable": 1}}, "surge", "surge"),
        (9, {"strategy": {"maxUnavailable": 0}}, "surge", "surge"),
        (1, NO_SURGE, "downtime", "downtime"),
        (2, NO_SURGE, "evict", "evict"),
        (1, {"strategy": "Recreate"}, "downtime", "downtime"),
        (2, {"strategy": "Recreate"}, "evict", "evict"),
        (1, {"kind": "replicaset"}, "downtime", "downtime"),
        (1, {"kind": "statefulset"}, "stateful", "downtime"),
        (2, {"kind": "statefulset"}, "stateful", "evict"),
    ],
    ids=str,
)
def test_method_follows_the_workloads_own_strategy(replicas, options, lesser, pressing):
    assert verdict(world(replicas, **options)) == lesser
    assert verdict(world(replicas, pressing=True, **options)) == pressing


@pytest.mark.parametrize(
    ("replicas", "budget", "surging", "not_surging"),
    [
        (4, {"minAvailable": 3}, "surge", "evict"),
        (4, {"minAvailable": 4}, "surge", "budget"),
        (4, {"minAvailable": 5}, "budget", "budget"),
        (4, {"minAvailable": "75%"}, "surge", "evict"),
        (4, {"minAvailable": "76%"}, "surge", "budget"),
        (4, {"minAvailable": 0}, "surge", "evict"),
        (4, {"maxUnavailable": "1%"}, "surge", "evict"),
        (4, {"maxUnavailable": 0}, "budget", "budget"),
        (1, {"maxUnavailable": 1}, "surge", "downtime"),
        (1, {"minAvailable": "50%"}, "surge", "budget"),
        (4, {"minAvailable": 4, "selector": {}}, "surge", "budget"),
        (4, {"minAvailable": 9, "selector": None}, "surge", "evict"),
        (4, {"minAvailable": 9, "namespace": "other"}, "surge", "evict"),
        # With neither limit, its controller expects no pods, and never allows a disruption.
        (4, {}, "budget", "budget"),
    ],
    ids=str,
)
def test_budget_arithmetic(replicas, budget, surging, not_surging):
    for options, expected in (({}, surging), (NO_SURGE, not_surging)):
        w = world(replicas, pressing=True, **options)
        w.pdb("x", **budget)
        assert verdict(w) == expected


@pytest.mark.parametrize(("ready", "expected"), [(2, "evict"), (1, "surge"), (0, "budget")])
def test_shared_budget_counts_the_other_workloads_pods(ready, expected):
    w = world(4, labels={"tier": "web"}, **(NO_SURGE if ready == 2 else {}))
    w.deployment("other", ["n2", "n2"], labels={"tier": "web"}, ready=ready)
    w.pdb("web", selector={"matchLabels": {"tier": "web"}}, maxUnavailable=1)
    assert settle(w, {"scope": {"podSelector": "app=x"}}).methods == (
        [] if expected == "budget" else [expected]
    )


def test_budget_that_its_controller_cannot_count_allows_nothing():
    w = world(4, labels={"tier": "web"})
    w.job("batch", ["n2"], labels={"tier": "web"})
    w.pdb("web", selector={"matchLabels": {"tier": "web"}}, maxUnavailable=1)
    assert verdict(w) == "budget"


@pytest.mark.parametrize(("most", "expected"), [(5, "evict"), (4, "no-surge")])
def test_workload_at_its_hpas_maximum_keeps_every_pod(most, expected):
    w = world(4, **NO_SURGE)
    w.hpa("x", maximum=most)
    assert verdict(w) == expected


@pytest.mark.parametrize(("pressing", "expected"), [(False, "no-surge"), (True, "evict")])
def test_workload_at_its_hpas_maximum_that_cannot_surge(pressing, expected):
    w = world(4, pressing=pressing, **NO_SURGE)
    w.hpa("x", maximum=4)
    assert verdict(w) == expected


@pytest.mark.parametrize(
    ("replicas", "hard", "used", "lesser", "pressing"),
    [
        (1, {"pods": "2"}, {"pods": "1"}, "surge", "surge"),
        (1, {"pods": "1"}, {"pods": "1"}, "admission", "admission"),
        (4, {"requests.cpu": "450m"}, {"requests.cpu": "400m"}, "admission", "evict"),
        (4, {"requests.cpu": "300m"}, {"requests.cpu": "400m"}, "admission", "admission"),
        (4, {"limits.memory": "9Gi"}, {}, "admission", "admission"),
        (4, {"services": "0"}, {}, "surge", "surge"),
    ],
    ids=str,
)
def test_quota(replicas, hard, used, lesser, pressing):
    for urgent, expected in ((False, lesser), (True, pressing)):
        w = world(replicas, pressing=urgent)
        w.quota(hard, used)
        assert verdict(w) == expected


def hash_of(w):
    return {"pod-template-hash": w.pods("x")[0]["metadata"]["labels"]["pod-template-hash"]}


@pytest.mark.parametrize(
    ("obstacle", "policy", "named"),
    [
        (lambda w: w.service("x", hash_of(w)), None, "selects it by pod-template-hash"),
        (
            lambda w: w.pdb("x", selector={"matchLabels": hash_of(w)}, maxUnavailable=1),
            None,
            "selects it by pod-template-hash",
        ),
        (lambda w: w.replicaset("old", [], labels={"app": "x"}), None, "would adopt it"),
        (lambda w: None, {"methods": {"surge": False}}, "surging is off"),
    ],
    ids=["service", "budget", "adopter", "policy"],
)
def test_where_detaching_would_do_harm_it_is_not_done(obstacle, policy, named):
    for replicas, pressing, expected in (
        (1, True, "downtime"),
        (2, False, "no-surge"),
        (2, True, "evict"),
    ):
        obstacle(w := world(replicas, pressing=pressing))
        assert verdict(w, policy) == expected
        assert expected == "evict" or named in settle(w, policy).text


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ("ReadWriteOnce", "downtime"),
        ("ReadWriteOncePod", "downtime"),
        ("ReadWriteMany", "surge"),
        ("ReadOnlyMany", "surge"),
    ],
)
def test_volume_that_one_node_holds_rules_out_a_surge(access, expected):
    w = world(1, pressing=True, claims=["data"])
    w.volume("data", access=access)
    assert verdict(w) == expected


def test_pod_that_would_keep_its_own_replacement_pending_stays():
    w = World()
    w.node("a1", zone="a", taints=["retired=yes"])
    w.node("a2", zone="a")
    w.node("b1", zone="b")
    w.deployment("x", ["a1", "b1"], **avoids("x", ZONE))
    result = settle(w)
    assert (result.moves, result.reasons) == ([], {"no-fit"})


def widest_wave(result):
    return max(Counter(move.wave for move in result.run.moves).values())


@pytest.mark.parametrize(
    ("replicas", "budget", "options", "at_once"),
    [
        (9, None, {}, 1),
        (19, None, {}, 3),
        (20, None, {}, 4),
        (19, None, {"strategy": {"maxSurge": 0, "maxUnavailable": 5}}, 1),
        (40, {"maxUnavailable": 2}, {"strategy": {"maxSurge": 0}}, 2),
        (40, {"minAvailable": 39}, {"strategy": {"maxSurge": 0}}, 1),
        (20, {"minAvailable": 19}, {}, 4),
        (40, None, NO_SURGE, 1),
        (40, None, {"strategy": {"maxUnavailable": 0, "maxSurge": 1}}, 1),
        (40, None, {"kind": "statefulset"}, 1),
    ],
    ids=str,
)
def test_pods_of_one_workload_in_flight(replicas, budget, options, at_once):
    w = world(replicas, 8, pressing=True, **options)
    if budget:
        w.pdb("x", **budget)
    result = settle(w)
    assert (len(result.moves), widest_wave(result)) == (8, at_once)


@pytest.mark.parametrize(
    ("limit", "policy", "at_once"),
    [
        (lambda w: None, None, 6),
        (lambda w: w.pdb("all", selector={}, maxUnavailable=2), {"methods": {"surge": False}}, 2),
        (lambda w: w.quota({"pods": "27"}, {"pods": "24"}), None, 3),
    ],
    ids=["free", "shared-budget", "quota"],
)
def test_workloads_in_flight_share_budgets_and_quotas(limit, policy, at_once):
    w = world(4, pressing=True)
    for number in range(5):
        w.deployment(f"app{number}", ["n1", "n2", "n2", "n2"])
    limit(w)
    result = settle(w, policy)
    assert (len(result.moves), widest_wave(result)) == (6, at_once)


def test_no_more_new_pods_start_at_once_than_the_policy_allows():
    w = world(4, pressing=True)
    for number in range(5):
        w.deployment(f"app{number}", ["n1", "n2", "n2", "n2"])
    policy = Policy(limits=Limits(in_flight=4, failures=9))
    run = play(w.snapshot(), policy, w.now, start=lambda pod: (10, None))
    starts = [(at[Phase.STARTING], at[Phase.READY]) for at in run.times.values()]
    assert len(starts) == 6
    assert max(sum(began <= now < ready for began, ready in starts) for now, _ in starts) == 4
