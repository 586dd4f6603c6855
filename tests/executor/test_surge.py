"""Lone replicas leave a tainted node, all in one run, and something befalls each on the way."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from rebalancer.executor.results import Outcome
from testbed import runs
from testbed.proxy import FaultProxy
from testbed.runs import first_pod
from testbed.shapes import app_of, is_ready
from testbed.world import World

NEW_IMAGE = {"template": {"spec": {"containers": [{"name": "main", "image": "app:2"}]}}}
EDITS = {
    "scaled-up": {"replicas": 3},
    "scaled-down": {"replicas": 1},
    "scaled-to-zero": {"replicas": 0},
    "re-applied": {"replicas": 1},
    "rolled-out": NEW_IMAGE,
    "rolled-out-boldly": NEW_IMAGE,
}
BOLD = {"maxSurge": 1, "maxUnavailable": 1}


def build():
    world = World()
    world.node("old", taints=["retired:NoSchedule"], labels={"disk": "fast"})
    world.node("new", cpu=16)
    world.node("fast", pool="fast", labels={"disk": "fast"}, taints=["fast:NoSchedule"])
    plain = ("plain", "budgeted", "deleted", "never-ready", "replacement-killed", "frozen")
    for name in (*plain, "scaled-up", "scaled-to-zero", "re-applied", "rolled-out"):
        world.deployment(name, on=["old"])
    world.deployment("rolled-out-boldly", on=["old"], strategy=BOLD)
    world.deployment("scaled-down", on=["old", "new"])
    world.deployment("slow", on=["old"], spec={"minReadySeconds": 3})
    world.deployment("over-quota", on=["old"], namespace="tight")
    fast = {"nodeSelector": {"disk": "fast"}, "tolerations": [{"key": "fast"}]}
    world.deployment("no-room", on=["old"], **fast)
    world.pdb("budgeted", minAvailable=1)
    return world


@pytest.fixture(scope="module", params=["fast-controllers", "default-rate-limit"])
def surged(request, module_cluster):
    cluster, world, lagging = module_cluster, build(), request.param == "default-rate-limit"
    cluster.load(world, default_rate_limit=lagging)
    # The new version is the slower to start, so the old pod has to outlast its ReplicaSet.
    cluster.kubelets.start_delay = lambda pod: 3 if "app:2" in str(pod["spec"]) else 2
    cluster.kubelets.starts = lambda pod: app_of(pod) != "never-ready"

    def landed(move, node):
        app = move.workload.rpartition("/")[2]
        if app in edits:
            cluster.api.patch(world.get("Deployment", app), {"spec": edits.pop(app)})
        elif app == "deleted":
            cluster.api.delete(world.get("Deployment", app))
        elif app == "frozen":
            cluster.api.create(World().pdb(app, maxUnavailable=0))
        elif app == "replacement-killed":
            (new,) = (pod for pod in cluster.pods(app) if pod["metadata"]["name"] != move.pod)
            cluster.api.delete(new)

    def before_write(call):
        if runs.is_detaching(call) and "over-quota" in call.path:
            quota = cluster.api.create(World().quota({"pods": "1"}, namespace="tight"))
            cluster.wait_for(lambda: cluster.api.get(quota)["status"].get("used"))
        elif runs.is_detaching(call) and "no-room" in call.path:
            cluster.api.patch("/api/v1/nodes/fast", {"spec": {"unschedulable": True}})

    edits = dict(EDITS)
    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.before_write = before_write
        result = runs.run(
            proxy,
            runs.limited(start_timeout=14 if lagging else 7, failures=9),
            observer=runs.watching(move_landed=landed),
            timing=replace(runs.QUICK, retry=0.3),
        )
    cluster.settle(quiet=2 if lagging else 0.6)
    by_app = {one.move.workload.rpartition("/")[2]: one for one in reversed(result.moves)}
    return SimpleNamespace(cluster=cluster, result=result, first=by_app, calls=proxy.calls)


def test_nothing_is_left_and_only_what_its_owner_removed_went_down(surged):
    assert runs.marks(surged.cluster) == []
    assert surged.result.marks == []
    assert surged.cluster.record.outages == {"scaled-to-zero", "deleted"}
    assert surged.result.exit_code == 0


@pytest.mark.parametrize("app", ["plain", "budgeted", "re-applied", "slow"])
def test_the_old_pod_leaves_by_eviction_once_the_new_one_serves(surged, app):
    assert runs.outcomes(surged.result)[app] == [Outcome.DONE]
    assert surged.first[app].predicted
    assert surged.cluster.homes(app) == ["new"]
    assert first_pod(app) in surged.cluster.record.evicted


def test_min_ready_seconds_are_waited_for(surged):
    assert surged.first["slow"].seconds >= 2 + 3


@pytest.mark.parametrize(
    ("app", "replicas"),
    [("scaled-up", 3), ("scaled-down", 1), ("scaled-to-zero", 0), ("deleted", 0)],
)
def test_a_new_size_is_respected(surged, app, replicas):
    assert surged.cluster.homes(app) == ["new"] * replicas
    assert not surged.first[app].failed


@pytest.mark.parametrize("app", ["rolled-out", "rolled-out-boldly"])
def test_no_old_version_outlives_a_rollout(surged, app):
    (pod,) = surged.cluster.pods(app)
    assert pod["spec"]["containers"][0]["image"] == "app:2"
    assert is_ready(pod)
    assert first_pod(app) in surged.cluster.record.evicted


@pytest.mark.parametrize(
    ("app", "why"),
    [
        ("never-ready", "no replacement became Ready"),
        ("over-quota", "exceeded quota"),
        ("no-room", "unschedulable"),
        ("replacement-killed", "was deleted"),
    ],
)
def test_a_surge_that_cannot_work_is_undone_and_backed_off(surged, app, why):
    assert runs.outcomes(surged.result)[app] == [Outcome.UNDONE]
    assert why in surged.first[app].detail
    (pod,) = surged.cluster.pods(app)
    assert pod["metadata"]["name"] == first_pod(app)
    assert [owner["kind"] for owner in pod["metadata"]["ownerReferences"]] == ["ReplicaSet"]
    backed_off = [backoff.name for backoff in runs.memory(surged.cluster).backoffs]
    assert surged.first[app].move.workload in backed_off


def test_a_budget_that_means_never_is_not_got_round(surged):
    assert runs.outcomes(surged.result)["frozen"] == [Outcome.UNDONE]
    assert surged.cluster.homes("frozen") == ["old"]
    assert not surged.cluster.record.disruptions["frozen"]


def test_a_surge_is_one_dry_run_one_patch_one_eviction_and_one_event(surged):
    writes = [c for c in surged.calls if c.is_write and "plain" in f"{c.path} {c.body}"]
    kinds = [call.path.rpartition("/")[2] for call in writes if "configmaps" not in call.path]
    assert kinds == ["eviction", first_pod("plain"), "eviction", "events"]
    assert writes[0].query == {"dryRun": "All"}
    event = next(call for call in writes if call.path.endswith("/events"))
    assert event.status == 201
    assert (event.body["regarding"]["kind"], event.body["reason"]) == ("Deployment", "Moved")
