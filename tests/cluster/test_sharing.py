"""Objects share their equal parts, and lose nothing by it."""

from datetime import UTC, datetime
from itertools import product

import msgspec
from msgspec.structs import astuple

from rebalancer.cluster.pods import PodFlattener, PodStatus, WirePod
from rebalancer.cluster.podspec import Volume
from testbed.world import World


def status_at(second):
    def at(offset):
        return datetime(2026, 5, 4, 9, offset, second, tzinfo=UTC).isoformat()

    conditions = [
        {"type": "PodScheduled", "status": "True", "lastTransitionTime": at(1)},
        {"type": "example.com/gate", "status": "False", "reason": "Waiting"},
        {"type": "Ready", "status": "True", "lastTransitionTime": at(3)},
    ]
    return {"phase": "Running", "startTime": at(2), "conditions": conditions}


def flattened(flattener, **parts):
    return flattener.flatten(msgspec.convert({"metadata": {"name": "web"}, **parts}, WirePod))


def test_replicas_share_a_status_but_keep_their_own_times():
    flattener = PodFlattener()
    pods = [flattened(flattener, status=status_at(second)) for second in (10, 20)]
    assert pods[0].packed_status is pods[1].packed_status
    for pod, second in zip(pods, (10, 20), strict=True):
        assert pod.status == msgspec.convert(status_at(second), PodStatus)
        assert pod.ready_changed == datetime(2026, 5, 4, 9, 3, second, tzinfo=UTC)


def test_a_workload_has_its_labels_and_containers_once():
    world = World()
    world.nodes("n1")
    world.deployment("web", on=["n1", "n1"])
    snapshot = world.snapshot()
    (replica_set,), (pod, _) = snapshot.replica_sets.values(), snapshot.pods.values()
    template = replica_set.spec.template
    assert pod.labels is template.metadata.labels is replica_set.spec.selector.match_labels
    assert pod.spec.containers is template.spec.containers


def test_dropping_a_volume_leaves_a_shared_container_alone():
    flattener = PodFlattener()
    containers = [{"name": "main", "volumeMounts": [{"name": "files", "mountPath": "/files"}]}]
    volumes = [{"name": "files", "emptyDir": {}}]
    first = flattened(flattener, spec={"containers": containers, "volumes": volumes})
    wire = first.as_wire()
    wire.spec.volumes = (Volume("files"),)
    assert not flattener.flatten(wire).spec.containers[0].volume_mounts
    assert [mount.name for mount in first.spec.containers[0].volume_mounts] == ["files"]


def test_a_pod_takes_nothing_from_a_neighbour_that_differs():
    def running(**more):
        return status_at(10) | {"containerStatuses": [{"name": "main", **more}]}

    owner = {"kind": "ReplicaSet", "name": "web", "controller": True}
    changes = [
        {"namespace": "other"},
        {"labels": {"app": "web"}},
        {"annotations": {"rebalancer/keep": "true"}},
        {"ownerReferences": [owner]},
        {"deletionTimestamp": "2026-05-04T10:00:00Z"},
    ]
    variants = [{"metadata": {"name": "web", **change}, "status": running()} for change in changes]
    variants += [
        {"status": running(), "spec": {"nodeName": "n1"}},
        {"status": running(), "spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}]}},
        {"status": running()},
        {"status": running(imageID="sha256:1")},
        {"status": running(restartCount=1)},
        {"status": running(restartCount=1) | status_at(20)},
        {"status": running() | {"phase": "Failed"}},
    ]
    for first, second in product(variants, repeat=2):
        flattener = PodFlattener()
        flattened(flattener, **first)
        alone = flattened(PodFlattener(), **second)
        assert astuple(flattened(flattener, **second)) == astuple(alone)
