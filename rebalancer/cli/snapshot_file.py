"""The snapshot file: a header, and a typed list for each kind, cut down to what plans use."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from rebalancer.cluster.kinds import AUTOSCALER_STATUS, MEMORY_NAME, PAUSE_NAME, Kind, kinds
from rebalancer.cluster.memory import DATA_KEY, Memory
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.pins import PINS_NAME
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.usage import Usage

KIND = "ClusterSnapshot"
VERSION = 1
_BATCH = 2000
_encode = msgspec.json.Encoder().encode


class Header(Struct, rename="camel", kw_only=True):
    api_version: str = "rebalancer/v1"
    kind: str = KIND
    version: int = VERSION
    taken: Annotated[datetime, msgspec.Meta(tz=True)]
    server_version: tuple[int, int] | None = None
    state_namespace: str
    missing: list[str] = []
    usage: Usage | None = None


def encode_snapshot(snapshot: Snapshot, taken: datetime, home: str) -> Iterator[bytes]:
    """JSON with one object a line, in pieces."""
    header = Header(
        taken=taken,
        server_version=snapshot.version,
        state_namespace=home,
        missing=sorted(snapshot.missing),
        usage=snapshot.usage,
    )
    yield _encode(header)[:-1] + b',"items":['
    for position, kind in enumerate(kinds(home)):
        opening = _encode({"apiVersion": kind.api_version, "kind": f"{kind.kind}List"})[:-1]
        yield (b",\n" if position else b"\n") + opening + b',"items":['
        objects = _objects(snapshot, kind)
        for start in range(0, len(objects), _BATCH):
            batch = objects[start : start + _BATCH]
            lines = map(_encode, map(Pod.as_wire, batch) if kind.kind == "Pod" else batch)
            yield (b",\n" if start else b"\n") + b",\n".join(lines)
        yield b"]}"
    yield b"]}\n"


def is_snapshot(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return KIND.encode() in file.read(100)
    return False


def _objects(snapshot: Snapshot, kind: Kind) -> list[Any]:
    named = Meta(kind.only, kind.namespace)
    if kind.name == MEMORY_NAME:
        stored = ConfigMap(named, {DATA_KEY: _encode(snapshot.memory).decode()})
        return [stored] if snapshot.memory != Memory() else []
    if kind.name == PAUSE_NAME:
        return [ConfigMap(named)] if snapshot.paused else []
    if kind.name == AUTOSCALER_STATUS:
        return list(snapshot.autoscaler_status)
    if kind.name == PINS_NAME:
        return [snapshot.pins] if snapshot.pins else []
    if kind.kind == "Scheduler":
        return [snapshot.openshift] if snapshot.openshift else []
    table = getattr(snapshot, _TABLES[kind.kind])
    if kind.kind == "ClusterRoleBinding":  # one for a person is often named after them
        table = {name: one for name, one in table.items() if one.binds_service_account}
    return [table[key] for key in sorted(table)]


_TABLES = {
    "Pod": "pods",
    "Node": "nodes",
    "Namespace": "namespaces",
    "Deployment": "deployments",
    "ReplicaSet": "replica_sets",
    "StatefulSet": "stateful_sets",
    "DaemonSet": "daemon_sets",
    "ReplicationController": "replication_controllers",
    "PodDisruptionBudget": "budgets",
    "HorizontalPodAutoscaler": "hpas",
    "Service": "services",
    "ResourceQuota": "quotas",
    "LimitRange": "limit_ranges",
    "PersistentVolumeClaim": "claims",
    "PersistentVolume": "volumes",
    "CSINode": "csi_nodes",
    "VolumeAttachment": "attachments",
    "StorageClass": "storage_classes",
    "PriorityClass": "priority_classes",
    "Rollout": "rollouts",
    "NodePool": "node_pools",
    "NodeClaim": "node_claims",
    "ClusterRoleBinding": "cluster_role_bindings",
}
