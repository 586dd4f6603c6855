"""A cluster at one moment, and the store that such moments are taken from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from rebalancer.cluster import objects
from rebalancer.cluster.karpenter import NodeClaim, NodePool
from rebalancer.cluster.kinds import (
    AUTOSCALER_STATUS,
    DEFAULT_HOME,
    MEMORY_NAME,
    PAUSE_NAME,
    Kind,
    kinds,
)
from rebalancer.cluster.memory import Memory, load_memory
from rebalancer.cluster.meta import Meta, Object, OwnerReference
from rebalancer.cluster.owners import Parent
from rebalancer.cluster.pins import PINS_NAME, PinSet
from rebalancer.cluster.pods import Pod, PodFlattener, WirePod
from rebalancer.cluster.podspec import Template
from rebalancer.cluster.rbac import ClusterRoleBinding
from rebalancer.cluster.rollouts import Rollout
from rebalancer.cluster.selectors import LabelSelector
from rebalancer.cluster.sharing import Parts
from rebalancer.cluster.usage import Usage

Key = tuple[str, str]  # namespace ("" if it has none), name
_NO_TEMPLATE = Template()


@dataclass(frozen=True)
class Snapshot:
    """The order of the objects carries no meaning."""

    pods: Mapping[Key, Pod]
    nodes: Mapping[str, objects.Node]
    namespaces: Mapping[str, objects.Namespace]
    deployments: Mapping[Key, objects.Deployment]
    replica_sets: Mapping[Key, objects.PodOwner]
    stateful_sets: Mapping[Key, objects.PodOwner]
    daemon_sets: Mapping[Key, objects.PodOwner]
    replication_controllers: Mapping[Key, objects.ReplicationController]
    budgets: Mapping[Key, objects.Budget]
    hpas: Mapping[Key, objects.Hpa]
    services: Mapping[Key, objects.Service]
    quotas: Mapping[Key, objects.Quota]
    limit_ranges: Mapping[Key, objects.LimitRange]
    claims: Mapping[Key, objects.Claim]
    volumes: Mapping[str, objects.PersistentVolume]
    csi_nodes: Mapping[str, objects.CsiNode]
    attachments: Mapping[str, objects.VolumeAttachment]
    storage_classes: Mapping[str, objects.StorageClass]
    priority_classes: Mapping[str, objects.PriorityClass]
    openshift: objects.OpenShiftScheduler | None
    autoscaler_status: tuple[objects.ConfigMap, ...]  # from each namespace that has one
    paused: bool
    memory: Memory
    missing: frozenset[str] = frozenset()  # `Kind.name`s that could not be read
    usage: Usage | None = None
    version: tuple[int, int] | None = None  # the API server's, where known
    vanished_status: tuple[objects.ConfigMap, ...] = ()  # seen by this process, and since deleted
    pins: PinSet | None = None  # None where pins are not installed
    rollouts: Mapping[Key, Rollout] = field(default_factory=dict)
    node_pools: Mapping[str, NodePool] = field(default_factory=dict)
    node_claims: Mapping[str, NodeClaim] = field(default_factory=dict)
    cluster_role_bindings: Mapping[str, ClusterRoleBinding] = field(default_factory=dict)

    def parent(self, namespace: str, reference: OwnerReference) -> Parent | None:
        """The Deployment or Rollout that a ReplicaSet refers to, if it is there."""
        table = self.rollouts if reference.kind == "Rollout" else self.deployments
        found = table.get((namespace, reference.name))
        return found if found and found.metadata.uid == reference.uid else None

    @classmethod
    def from_objects(cls, documents: Iterable[Mapping[str, Any]]) -> "Snapshot":
        store = Store()
        for document in documents:
            if kind := store.kind_of(document["kind"], document["metadata"]["name"]):
                store.put(kind, [msgspec.convert(document, kind.wire)])
        return store.snapshot()


@dataclass
class Store:
    """The latest version of every object, by `Kind.name` and then by key."""

    home: str = DEFAULT_HOME
    # Kinds that exist but could not be read. One that the server does not have is just empty.
    missing: set[str] = field(default_factory=set)
    version: tuple[int, int] | None = None
    listed: set[str] = field(default_factory=set)  # kinds that a live cluster let us list

    def __post_init__(self) -> None:
        self.kinds = {kind.name: kind for kind in kinds(self.home)}
        self.tables: dict[str, dict[Key, Any]] = {name: {} for name in self.kinds}
        self._flattener = PodFlattener()
        self._statuses_seen: dict[Key, objects.ConfigMap] = {}

    @property
    def pods(self) -> dict[Key, Pod]:
        return self.tables["Pod"]

    def kind_of(self, kind: str, name: str) -> Kind | None:
        """None for an object that plans do not use."""
        found = self.kinds.get(kind) or self.kinds.get(name)
        return found if found and found.kind == kind else None

    def slim(self, wire: Object) -> Any:
        """What is stored for a decoded object: a `Pod` for a pod, else the object itself."""
        if isinstance(wire, WirePod):
            return self._flattener.flatten(wire)
        parts = self._flattener.parts
        if isinstance(wire, objects.Node):
            status = wire.status
            status.images = tuple([parts.one("image", image) for image in status.images])
            status.allocatable = parts.one("quantities", status.allocatable)
        elif isinstance(wire, objects.Deployment):
            wire.spec.strategy = parts.one("strategy", wire.spec.strategy)
            _slim_selector(wire.spec.selector, parts)
        elif isinstance(wire, objects.Service):
            wire.spec.selector = parts.labels(wire.spec.selector)
        elif isinstance(wire, objects.PodOwner):
            _slim_owner(wire, parts)
        elif isinstance(wire, objects.ConfigMap) and wire.name == AUTOSCALER_STATUS:
            self._statuses_seen[wire.namespace, wire.name] = wire
        parts.meta(wire.metadata)
        return wire

    def put(self, kind: Kind, batch: Iterable[Object]) -> None:
        table = self.tables[kind.name]
        for stored in map(self.slim, batch):
            table[stored.namespace, stored.name] = stored
        kind.check_count(len(table))
        if len(self._flattener) > 4 * len(self.pods) + 10_000:
            self._flattener = PodFlattener()  # forget the parts of pods that are long gone

    def clear(self) -> None:
        """Frees its memory now: the traceback of a failed request may keep it alive."""
        for table in self.tables.values():
            table.clear()
        self._flattener = PodFlattener()

    def snapshot(self, usage: Usage | None = None) -> Snapshot:
        def keyed(name: str) -> dict[Key, Any]:
            return self.tables[name].copy()

        def named(name: str) -> dict[str, Any]:
            return {key[1]: value for key, value in self.tables[name].items()}

        statuses, seen = self.tables[AUTOSCALER_STATUS], self._statuses_seen
        # Helm and GitOps install pins without the PinSet, which the first pinned move creates.
        no_pins = PinSet(Meta(PINS_NAME)) if PINS_NAME in self.listed else None
        return Snapshot(
            pods=keyed("Pod"),
            nodes=named("Node"),
            namespaces=named("Namespace"),
            deployments=keyed("Deployment"),
            replica_sets=keyed("ReplicaSet"),
            stateful_sets=keyed("StatefulSet"),
            daemon_sets=keyed("DaemonSet"),
            replication_controllers=keyed("ReplicationController"),
            budgets=keyed("PodDisruptionBudget"),
            hpas=keyed("HorizontalPodAutoscaler"),
            services=keyed("Service"),
            quotas=keyed("ResourceQuota"),
            limit_ranges=keyed("LimitRange"),
            claims=keyed("PersistentVolumeClaim"),
            volumes=named("PersistentVolume"),
            csi_nodes=named("CSINode"),
            attachments=named("VolumeAttachment"),
            storage_classes=named("StorageClass"),
            priority_classes=named("PriorityClass"),
            openshift=named("Scheduler").get("cluster"),
            autoscaler_status=tuple(statuses[key] for key in sorted(statuses)),
            paused=bool(self.tables[PAUSE_NAME]),
            memory=load_memory(named(MEMORY_NAME).get(MEMORY_NAME)),
            missing=frozenset(self.missing),
            usage=usage,
            version=self.version,
            vanished_status=tuple(seen[key] for key in sorted(seen.keys() - statuses.keys())),
            pins=named(PINS_NAME).get(PINS_NAME, no_pins),
            rollouts=keyed("Rollout"),
            node_pools=named("NodePool"),
            node_claims=named("NodeClaim"),
            cluster_role_bindings=named("ClusterRoleBinding"),
        )


def _slim_owner(owner: objects.PodOwner, parts: Parts) -> None:
    meta, spec = owner.metadata, owner.spec
    meta.owner_references = parts.owners(meta.owner_references)
    if spec.replicas or owner.status.replicas:
        parts.meta(spec.template.metadata)
        parts.spec(spec.template.spec)
    else:
        spec.template = _NO_TEMPLATE  # most ReplicaSets are old revisions
    owner.status = parts.one("status", owner.status)
    _slim_selector(spec.selector, parts)


def _slim_selector(selector: LabelSelector | None, parts: Parts) -> None:
    if selector:
        selector.match_labels = parts.labels(selector.match_labels)
