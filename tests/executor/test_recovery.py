"""Detached pods, taints and PDBs that an earlier run has left."""

from datetime import UTC, datetime, timedelta

from rebalancer.executor.results import Action, Ending
from testbed import runs
from testbed.runs import first_pod
from testbed.shapes import app_of, is_ready
from testbed.world import World

FOREIGN = {"key": "theirs", "effect": "NoExecute", "timeAdded": "2024-01-01T00:00:00Z"}
BROKEN = {"template": {"spec": {"containers": [{"name": "main", "image": "broken"}]}}}


def in_minutes(minutes):
    return datetime.now(UTC) + timedelta(minutes=minutes)


def our_taint(purpose, minutes):
    return f"rebalancer/avoid={purpose}-{in_minutes(minutes).timestamp():.0f}:PreferNoSchedule"


def detach(cluster, world, app, minutes):
    pod, deployment = (
        cluster.api.get(world.get("Pod", first_pod(app))),
        world.get("Deployment", app),
    )
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": app}
    marks = {
        "rebalancer/detached": pod["metadata"]["labels"]["pod-template-hash"],
        "rebalancer/expires": in_minutes(minutes).isoformat(),
    }
    owners = [*pod["metadata"]["ownerReferences"], owner | {"uid": deployment["metadata"]["uid"]}]
    change = {"labels": {"pod-template-hash": None}, "annotations": marks}
    cluster.api.patch(pod, {"metadata": change | {"ownerReferences": owners}})
    cluster.wait_for(lambda: len(cluster.pods(app)) == 2)


def names(cluster, app):
    return [pod["metadata"]["name"] for pod in cluster.pods(app)]


def actions(result):
    return {change.mark.name: change.action for change in result.changes}


def test_a_paused_run_finishes_waits_for_or_puts_back_each_detached_pod(cluster):
    world = World()
    world.node("n1")
    world.node("n2", taints=[our_taint("steer", 5), FOREIGN])
    world.node("n3", taints=[our_taint("drain", -1)])
    for app in ("available", "young", "never-ready"):
        world.deployment(app, on=["n1"])
    world.make("v1", "ConfigMap", "rebalancer-pause", "kube-system")
    cluster.load(world)
    cluster.kubelets.start_delay = lambda pod: 3 if app_of(pod) == "young" else 0.1
    for app, minutes in (("available", -5), ("never-ready", -5), ("young", 5)):
        detach(cluster, world, app, minutes)
    cluster.wait_for(lambda: all(map(is_ready, cluster.pods("available"))))

    result = runs.run(cluster)

    assert (result.ending, result.exit_code, result.moves) == (Ending.PAUSED, 0, [])
    assert actions(result) == {
        first_pod("available"): Action.FINISHED,
        first_pod("young"): Action.FINISHED,
        first_pod("never-ready"): Action.PUT_BACK,
        "n2": Action.REMOVED,
        "n3": Action.REMOVED,
    }
    assert names(cluster, "never-ready") == [first_pod("never-ready")]
    assert runs.marks(cluster) == []
    assert cluster.api.get("/api/v1/nodes/n2")["spec"]["taints"] == [FOREIGN]
    assert not cluster.record.outages
    assert not cluster.record.not_by_eviction


def test_an_old_version_stays_only_while_it_is_the_last_ready_pod(cluster):
    world = World()
    world.node("n1")
    deployment = world.deployment("web", on=["n1"], strategy={"maxUnavailable": 1})
    cluster.load(world)
    cluster.kubelets.starts = lambda pod: False
    detach(cluster, world, "web", -5)
    cluster.api.patch(deployment, {"spec": BROKEN})
    cluster.wait_for(lambda: not cluster.api.get(world.replicaset_of("web"))["spec"]["replicas"])

    stuck = runs.run(cluster)

    assert (stuck.exit_code, actions(stuck)) == (1, {first_pod("web"): Action.FAILED})
    assert [mark.name for mark in stuck.marks] == [first_pod("web")]
    assert runs.cleanup(cluster).exit_code == 1

    cluster.kubelets.starts = lambda pod: True
    cluster.kubelets.reconsider()
    cluster.settle()
    mended = runs.run(cluster)

    assert (mended.exit_code, actions(mended)) == (0, {first_pod("web"): Action.FINISHED})
    assert not cluster.record.outages


def test_a_newer_memory_stops_moves_but_neither_recovery_nor_cleanup(cluster):
    world = runs.with_tainted_node()
    world.node("steered", taints=[our_taint("steer", 5)])
    world.node("held", taints=[our_taint("drain", 5)])
    world.deployment("web", on=["old"])
    data = {"memory.json": '{"version": 2}'}
    world.make("v1", "ConfigMap", "rebalancer-memory", "kube-system", data=data)
    cluster.load(world)

    result = runs.run(cluster)

    assert (result.exit_code, result.moves) == (1, [])
    assert "format version 2" in result.why
    assert runs.marks(cluster) == ["taint held"]
    assert runs.cleanup(cluster).exit_code == 0
    assert runs.marks(cluster) == []
    assert cluster.api.get(runs.MEMORY)["data"] == data


def test_cleanup_undoes_all_that_is_ours_and_nothing_else(cluster):
    world = World()
    world.node("n1", taints=["theirs=1:PreferNoSchedule", our_taint("drain", 20)])
    world.deployment("never-ready", on=["n1"])
    world.deployment("dns", on=["n1", "n1"], namespace="kube-system")
    world.pdb("never-ready", minAvailable=1)
    ours = world.pdb("dns", name="ours", namespace="kube-system", maxUnavailable=1)["metadata"]
    ours["labels"] = {"rebalancer/temporary": "true"}
    ours["annotations"] = {"rebalancer/expires": in_minutes(20).isoformat()}
    cluster.load(world)
    detach(cluster, world, "never-ready", 5)

    preview = runs.cleanup(cluster, dry_run=True)
    assert sorted(mark.kind for mark in preview.found) == ["detached-pod", "pdb", "taint"]
    assert len(runs.marks(cluster)) == 3

    done = runs.cleanup(cluster)
    assert (done.exit_code, done.marks, runs.marks(cluster)) == (0, [], [])
    assert {change.mark for change in done.changes} == set(preview.found)
    assert names(cluster, "never-ready") == [first_pod("never-ready")]
    assert [t["key"] for t in cluster.api.get("/api/v1/nodes/n1")["spec"]["taints"]] == ["theirs"]
    assert len(cluster.api.items("/apis/policy/v1/poddisruptionbudgets")) == 1
