"""An undo keeps the original pods, under the chart's account. So it does on OpenShift, where that
account may not change a pod's owners."""

import math
from types import SimpleNamespace

import pytest

from rebalancer.cluster.marks import DELETION_COST
from rebalancer.executor.results import Action, Outcome
from testbed import runs
from testbed.chart import install
from testbed.proxy import Fault, FaultProxy
from testbed.runs import first_pod

KEEP = {"metadata": {"annotations": {"rebalancer/protect": "true"}}}
PROTECTED = ("kept-pod", "kept-workload", "kept-namespace")
UNREADY = ("sibling-fails", "sibling-starts", "old-pod-fails")
NEEDED = ("only-new-serves", "budget-needs-new")
LEFT = ("left", "left-and-deleted", "left-and-protected")


def build():
    world = runs.with_tainted_node()
    for app in (
        "plain",
        "deleted",
        "orphaned",
        "annotated",
        "kept-pod",
        "kept-workload",
        "webhook",
    ):
        world.deployment(app, on=["old", "new"])
    world.deployment("kept-namespace", on=["old", "new"], namespace="own")
    for app in (*UNREADY, "budget-needs-new"):
        world.deployment(app, on=["old", "new"], annotations={DELETION_COST: "7"})
    world.deployment("only-new-serves", on=["old"], annotations={DELETION_COST: "7"})
    world.pdb("sibling-fails", minAvailable=1)
    world.pdb("budget-needs-new", minAvailable=2)
    # Or else it would be moved again, as a ReplicaSet of its own.
    world.replicaset_of("orphaned")["metadata"]["annotations"] |= KEEP["metadata"]["annotations"]
    for app in LEFT:
        world.deployment(app, on=["old"], labels={"left": "yes"})
    return world


@pytest.fixture(scope="module", params=["stock", "owners-enforced"])
def undone(request, module_cluster):
    cluster, world, enforced = module_cluster, build(), request.param == "owners-enforced"
    if enforced:
        cluster.restart_apiserver(plugins=["OwnerReferencesPermissionEnforcement"])
    cluster.load(world)
    account = install(cluster, cronJob={"suspend": True})

    def soaking(move):
        app = move.workload.rpartition("/")[2]
        deployment, pods = world.get("Deployment", app), world.pods(app)
        if app == "kept-pod":
            cluster.api.patch(pods[0], KEEP)
        elif app == "kept-workload":
            cluster.api.patch(deployment, KEEP)
        elif app == "kept-namespace":
            cluster.api.patch("/api/v1/namespaces/own", KEEP)
        elif app == "annotated":
            cluster.api.patch(deployment, {"metadata": {"annotations": {"team": "shop"}}})
        elif app in ("deleted", "orphaned"):
            how = "Orphan" if app == "orphaned" else "Background"
            cluster.api.delete(deployment, propagationPolicy=how)
        elif app in UNREADY + NEEDED:
            state = "ContainerCreating" if app == "sibling-starts" else "NotReady"
            cluster.kubelets.set_state(pods[0 if app == "old-pod-fails" else -1], state)
            cluster.api.patch(pods[0], KEEP)

    policy = runs.limited(soak=2, failures=9)
    with FaultProxy(account) as proxy:
        proxy.inject(
            Fault.WEBHOOK, lambda c: runs.is_eviction(c) and "/webhook" in c.path, math.inf
        )
        observer = runs.watching(move_soaking=soaking)
        result = runs.run(proxy, policy, request=runs.matching("!left"), observer=observer)
    cluster.settle()
    yield SimpleNamespace(
        cluster=cluster,
        world=world,
        account=account,
        result=result,
        moves=runs.by_app(result),
        refusals=[call for call in proxy.calls if call.status == 403],
        enforced=enforced,
    )
    if enforced:
        cluster.restart_apiserver()


def names(cluster, app):
    return sorted(pod["metadata"]["name"] for pod in cluster.pods(app))


def originals(world, app):
    return sorted(pod["metadata"]["name"] for pod in world.pods(app))


@pytest.mark.parametrize("app", ["plain", "annotated"])
def test_a_surge_works(undone, app):
    assert [move.outcome for move in undone.moves[app]] == [Outcome.DONE]
    assert undone.cluster.homes(app) == ["new", "new"]


def test_only_the_first_owner_reference_is_refused_and_nothing_is_left(undone):
    assert len(undone.refusals) == undone.enforced
    assert (runs.marks(undone.cluster), undone.result.exit_code) == ([], 0)


@pytest.mark.parametrize("app", PROTECTED)
def test_a_protection_added_in_mid_surge_undoes_it(undone, app):
    (move,) = undone.moves[app]
    assert (move.outcome, move.failed) == (Outcome.UNDONE, False)
    assert "rebalancer/protect" in move.detail
    assert names(undone.cluster, app) == originals(undone.world, app)


def test_a_webhook_that_says_not_now_undoes_it_and_that_is_no_failure(undone):
    (move,) = undone.moves["webhook"]
    assert (move.outcome, move.failed) == (Outcome.UNDONE, False)
    assert "another zone is down" in move.detail
    assert names(undone.cluster, "webhook") == originals(undone.world, "webhook")


@pytest.mark.parametrize("app", UNREADY)
def test_an_original_that_is_not_ready_outlasts_an_undo(undone, app):
    (move,) = undone.moves[app]
    assert move.outcome is Outcome.UNDONE
    assert names(undone.cluster, app) == originals(undone.world, app)
    assert app not in undone.cluster.record.outages


@pytest.mark.parametrize("app", NEEDED)
def test_a_new_pod_that_cannot_be_spared_stays_with_its_own_cost_and_that_is_reported(undone, app):
    (move,) = undone.moves[app]
    assert move.outcome is Outcome.DISPLACED
    assert f"deleted {originals(undone.world, app)[-1]} (not Ready)" in move.detail
    costs = [pod["metadata"]["annotations"][DELETION_COST] for pod in undone.cluster.pods(app)]
    assert costs == ["7"] * len(undone.world.pods(app))
    assert app not in undone.cluster.record.outages


def test_the_old_pod_goes_with_its_deployment_unless_that_orphans_its_pods(undone):
    assert undone.cluster.pods("deleted") == []
    assert names(undone.cluster, "orphaned") == originals(undone.world, "orphaned")


def test_the_next_run_recovers_what_one_without_the_lease_has_left(undone):
    cluster, world, ready = undone.cluster, undone.world, []
    with FaultProxy(undone.account) as proxy:

        def soaking(move):
            ready.append(move)
            if len(ready) == len(LEFT):
                proxy.inject(Fault.ERROR, lambda call: call.is_lease, math.inf)

        observer, request = runs.watching(move_soaking=soaking), runs.matching("left")
        lost = runs.run(
            proxy,
            runs.limited(soak=30),
            request=request,
            observer=observer,
            timing=runs.BRIEF_LEASE,
        )
    assert [move.outcome for move in lost.moves] == [Outcome.STRANDED] * len(LEFT)
    cluster.api.delete(world.get("Deployment", "left-and-deleted"))
    cluster.api.patch(world.get("Deployment", "left-and-protected"), KEEP)
    cluster.settle()

    result = runs.run(undone.account, request=request)

    assert {change.mark.name: change.action for change in result.changes} == {
        first_pod("left"): Action.FINISHED,
        first_pod("left-and-protected"): Action.PUT_BACK,
    }
    assert [cluster.homes(app) for app in LEFT] == [["new"], [], ["old"]]
    assert (runs.marks(cluster), result.exit_code) == ([], 0)
