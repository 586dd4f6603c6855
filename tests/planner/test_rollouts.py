"""Which Argo Rollouts surge, and which are left to finish."""

import pytest

from rebalancer.audit.explain import explain
from rebalancer.cluster.workloads import Workloads
from rebalancer.policy.schema import Policy
from testbed.outcomes import settle
from testbed.runs import with_tainted_node

HASH = "rollouts-pod-template-hash"


def misplaced(replicas=1, **options):
    w = with_tainted_node()
    w.rollout("app", ["old"] + ["new"] * (replicas - 1), **options)
    return w


def canary(**fields):
    return {"strategy": {"canary": fields}}


def test_a_healthy_canary_surges():
    result = settle(misplaced())
    assert (result.moves, result.methods) == ([("app", "old", "new")], ["surge"])


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (canary(trafficRouting={}), "has trafficRouting"),
        (canary(stableService="stable"), "Service stable"),
        (canary(maxSurge=0), "maxSurge is 0"),
        ({"strategy": {"blueGreen": {"activeService": "app"}}}, "is not canary"),
        ({"labels": {"pod-template-hash": "copied"}}, "both the labels"),
    ],
)
def test_one_that_cannot_surge_keeps_its_only_pod(options, why):
    result = settle(misplaced(**options))
    assert not result.moves and why in result.text
    assert settle(misplaced(3, **options)).methods == ["evict"]


def test_an_invalid_limit_is_a_reason_and_no_crash():
    assert "strategy is invalid" in settle(misplaced(**canary(maxSurge="lots"))).text


def test_a_service_on_its_hash_bars_a_surge():
    w = misplaced()
    w.service("stable", {HASH: w.pods("app")[0]["metadata"]["labels"][HASH]})
    assert f"selects it by {HASH}" in settle(w).text


def test_one_that_was_not_read_does_not_surge():
    w = misplaced()
    w.remove(w.get("Rollout", "app"))
    assert settle(w).reasons == {"downtime"}


@pytest.mark.parametrize(
    "options",
    [
        {"status": {"phase": "Progressing"}},
        {"status": {"phase": "Degraded"}},
        {"status": {"phase": ""}},
        {"status": {"abort": True}},
        {"status": {"currentPodHash": "newer"}},
        {"status": {"currentPodHash": "newer", "stableRS": "newer"}},
        {"status": {"observedGeneration": "0"}},
        {"status": {"pauseConditions": [{"reason": "CanaryPauseStep"}]}},
        {"spec": {"paused": True}},
    ],
    ids=str,
)
def test_one_that_is_not_settled_is_in_a_rollout(options):
    result = settle(misplaced(3, **options))
    assert (result.moves, result.reasons) == ([], {"rollout"})


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({}, (3, 2)), ({"maxSurge": 5, "maxUnavailable": 0}, (5, 0)), ({"maxSurge": "40"}, (4, 2))],
)
def test_it_has_its_own_limits(limits, expected):
    w = misplaced(10, spec={"minReadySeconds": 7}, **canary(**limits))
    (owner,) = (workload.owner for workload in Workloads(w.snapshot()).all)
    assert (owner.max_surge, owner.max_unavailable, owner.min_ready_seconds) == (*expected, 7)


def test_an_annotation_on_the_rollout_protects_its_pods():
    w = misplaced()
    w.get("Rollout", "app")["metadata"]["annotations"]["rebalancer/protect"] = "true"
    assert settle(w).reasons == {"annotated"}


@pytest.mark.parametrize(
    ("options", "answer", "state"),
    [
        ({}, "to be moved", "Healthy and fully promoted; maxSurge is 1"),
        ({"spec": {"paused": True}}, "held (rollout)", "paused"),
    ],
)
def test_explain_gives_its_state(options, answer, state):
    w = misplaced(**options)
    told = explain(w.snapshot(), Policy(), w.now, "rollout/app")
    assert answer in told.answer and {f.name: f.value for f in told.facts}["Rollout"] == state
