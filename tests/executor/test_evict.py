"""Evictions, in one run: each workload meets another answer of the API server, or a late change."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from rebalancer.executor.results import Outcome
from rebalancer.policy.schema import Policy, Protection, Protections
from testbed import runs
from testbed.api import path_of
from testbed.proxy import Fault, FaultProxy
from testbed.runs import first_pod
from testbed.shapes import app_of
from testbed.world import World

FAULTS = {
    "lost-reply": Fault.LOST_REPLY,
    "timed-out": Fault.LATE_TIMEOUT,
    "dropped": Fault.DROP,
    "server-error": Fault.ERROR,
    "shed": Fault.SHED,
    "forbidden": Fault.FORBIDDEN,
}
LATE = ("new-budget", "two-budgets", "vanishes", "sibling-fails", "edited", "scaled-up")
UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}


@pytest.fixture(scope="module")
def evicted(module_cluster):
    cluster, world = module_cluster, runs.with_tainted_node()
    for app in (*FAULTS, *LATE, "plain", "never-ready"):
        world.deployment(app, on=["old", "new"], strategy=runs.EVICTS)
    world.deployment("stuck", on=["old", "new"], strategy=runs.EVICTS)
    world.statefulset("db", on=["old", "new"])
    world.job("batch", on=["old", "new"])
    cluster.load(world)
    cluster.kubelets.stop_delay = lambda pod: 3600 if app_of(pod) == "stuck" else 0.3

    def add_budget(app, name):
        budget = cluster.api.create(World().pdb(app, name=name, minAvailable=2))
        cluster.wait_for(lambda: cluster.api.get(budget)["status"].get("observedGeneration"))

    def before_write(call):
        if not runs.is_eviction(call):
            return
        app = app_of(world.get("Pod", call.body["metadata"]["name"]))
        if app == "new-budget":
            add_budget(app, "first")
        elif app == "two-budgets":
            add_budget(app, "one")
            add_budget(app, "other")
        elif app == "vanishes":
            cluster.api.delete(world.get("Pod", first_pod("vanishes")), gracePeriodSeconds=0)
        elif app == "scaled-up":
            cluster.api.patch(world.get("Deployment", app), {"spec": {"replicas": 4}})

    def started(move):
        """The move is planned, and has yet to be checked."""
        if move.workload.endswith("/sibling-fails"):
            cluster.api.patch(f"{path_of(world.pods('sibling-fails')[1])}/status", UNREADY)
        elif move.workload.endswith("/edited"):
            cluster.api.patch(world.get("Deployment", "edited"), {"spec": {"replicas": 1}})

    policy = Policy(
        limits=runs.limited(start_timeout=4).limits,
        protections=Protections(lift=(Protection.OWNER,)),
    )
    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.before_write = before_write
        for app, fault in FAULTS.items():
            proxy.inject(
                fault, lambda call, app=app: call.path.endswith(f"/{first_pod(app)}/eviction")
            )
        timing, observer = replace(runs.QUICK, longest_stop=2), runs.watching(move_started=started)
        result = runs.run(proxy, policy, timing=timing, observer=observer)
    by_app = {one.move.workload.rpartition("/")[2]: one for one in result.moves}
    return SimpleNamespace(cluster=cluster, result=result, last=by_app, calls=proxy.calls)


@pytest.mark.parametrize(
    "app", ["plain", "lost-reply", "timed-out", "dropped", "server-error", "shed", "db", "batch"]
)
def test_the_pod_is_evicted_once_and_its_replacement_found(evicted, app):
    assert runs.outcomes(evicted.result)[app] == [Outcome.DONE]
    assert (evicted.last[app].landed, evicted.cluster.homes(app)) == ("new", ["new", "new"])
    assert evicted.cluster.record.disruptions[app] == 1


def test_a_stateful_set_replaces_its_pod_under_the_same_name(evicted):
    assert evicted.last["db"].replacement == "db-0"


@pytest.mark.parametrize(
    ("app", "why"),
    [
        ("new-budget", "refused the eviction"),
        ("two-budgets", "several PodDisruptionBudgets"),
        ("forbidden", "missing permission"),
        ("sibling-fails", "stopped being Ready"),
    ],
)
def test_a_pod_that_may_not_go_stays_and_that_is_no_failure(evicted, app, why):
    assert runs.outcomes(evicted.result)[app] == [Outcome.SKIPPED]
    assert why in evicted.last[app].detail
    assert not evicted.last[app].failed
    assert evicted.cluster.homes(app) == ["new", "old"]


@pytest.mark.parametrize("app", ["vanishes", "edited"])
def test_a_workload_that_has_changed_is_not_touched_on_the_old_plan(evicted, app):
    assert runs.outcomes(evicted.result)[app][0] is Outcome.SKIPPED


def test_a_scale_up_at_the_same_moment_is_no_failure(evicted):
    assert runs.outcomes(evicted.result)["scaled-up"] == [Outcome.DONE]
    assert evicted.cluster.homes("scaled-up") == ["new"] * 4


def test_only_a_replacement_that_never_starts_backs_its_workload_off(evicted):
    assert runs.outcomes(evicted.result)["never-ready"] == [Outcome.UNREADY]
    memory = runs.memory(evicted.cluster)
    assert [backoff.name for backoff in memory.backoffs] == ["apps/Deployment/never-ready"]
    assert ("apps/Deployment/plain", "old", "new") in [
        (landing.workload, landing.source, landing.target) for landing in memory.landings
    ]
    assert evicted.result.exit_code == 0


def test_a_pod_that_never_stops_does_not_hold_the_run(evicted):
    assert runs.outcomes(evicted.result)["stuck"] == [Outcome.DONE]
    assert any(f"{first_pod('stuck')} was still stopping" in note for note in evicted.result.notes)


def test_every_eviction_names_its_pod_by_uid_and_none_causes_an_outage(evicted):
    evictions = list(filter(runs.is_eviction, evicted.calls))
    assert evictions
    assert all(call.body["deleteOptions"]["preconditions"]["uid"] for call in evictions)
    assert not evicted.cluster.record.outages
