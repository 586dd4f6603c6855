"""Pods. They are most of a cluster, so they are flattened and share what they can."""

from datetime import UTC, datetime, timedelta
from sys import intern

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from rebalancer.cluster.meta import Condition, Meta, Object, OwnerReference, Wire
from rebalancer.cluster.podspec import Container, PodSpec, Resources
from rebalancer.cluster.quantities import CPU, MEMORY, Amounts, Quantities, nanos
from rebalancer.cluster.sharing import Parts

LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
RECENT_RESTART = timedelta(minutes=10)


class StateDetail(Wire, gc=False):
    reason: str = ""
    exit_code: int | None = None
    finished_at: datetime | None = None


class ContainerState(Wire, gc=False):
    waiting: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(Wire, gc=False):
    name: str = ""
    image_id: str = field(default="", name="imageID")  # moved to `Pod.image_ids`
    restart_count: int = 0
    state: ContainerState | None = None
    last_state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: Quantities | None = None


class PodStatus(Wire, gc=False):
    phase: str = "Pending"
    reason: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()


class WirePod(Object):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


_MIRROR = "kubernetes.io/config.mirror"
_encode = msgspec.msgpack.Encoder().encode
_decode_status = msgspec.msgpack.Decoder(PodStatus).decode
_decode_times = msgspec.msgpack.Decoder(list[datetime | None]).decode


class Pod(Struct, eq=False, gc=False):
    """Never change one in place: its labels, annotations and spec are shared with other pods."""

    name: str
    namespace: str
    uid: str
    resource_version: str
    labels: dict[str, str]
    annotations: dict[str, str]
    owners: tuple[OwnerReference, ...]
    owner: OwnerReference | None  # the controller among them
    tied_to_node: bool  # a DaemonSet's or a static pod: it comes and goes with its node
    created: datetime
    deleting: datetime | None
    node: str
    spec: PodSpec
    requests: Amounts  # what it holds on its node, which a resize can make more than its spec
    phase: str
    ready: bool  # and not being deleted
    ready_changed: datetime
    packed_status: bytes  # without its times
    packed_times: bytes  # the status's start time, and then that of each condition
    restarted: datetime | None = None  # when one of its containers last did
    image_ids: dict[str, str] = {}  # what each container runs, once it is pulled; never saved

    @property
    def status(self) -> PodStatus:
        status = _decode_status(self.packed_status)
        status.start_time, *times = _decode_times(self.packed_times)
        for condition, time in zip(status.conditions, times, strict=True):
            condition.last_transition_time = time
        return status

    @property
    def scored_requests(self) -> Amounts:
        """What the scheduler's load score counts for it, once it is bound."""
        spec = self.spec if self.requests is self.spec.requests else _held(self.spec, self.status)
        if spec.resources and spec.resources.requests and {CPU, MEMORY} <= spec.requests.keys():
            return spec.requests  # with pod-level requests, only a missing resource is assumed
        return spec.scored_requests

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def unschedulable(self) -> bool:
        return not self.node and any(c.reason == "Unschedulable" for c in self.status.conditions)

    def as_wire(self) -> WirePod:
        """Flattening this gives an equal pod."""
        meta = Meta(
            name=self.name,
            namespace=self.namespace,
            uid=self.uid,
            resource_version=self.resource_version,
            creation_timestamp=self.created,
            deletion_timestamp=self.deleting,
            labels=self.labels,
            annotations=self.annotations,
            owner_references=self.owners,
        )
        return WirePod(meta, replace(self.spec, node_name=self.node), self.status)


class _Common(Struct, gc=False):
    """What replicas have in common."""

    namespace: str
    labels: dict[str, str]
    annotations: dict[str, str]
    owners: tuple[OwnerReference, ...]
    owner: OwnerReference | None
    tied_to_node: bool
    spec: PodSpec
    requests: Amounts
    phase: str
    packed_status: bytes
    image_ids: dict[str, str]
    restarted: list[ContainerStatus]


class PodFlattener:
    """Turns wire pods into `Pod`s, giving equal parts one identity."""

    def __init__(self) -> None:
        self.parts = Parts()
        self._likeness = b""  # of the last pod
        self._common: _Common

    def __len__(self) -> int:
        return len(self.parts)

    def flatten(self, wire: WirePod) -> Pod:
        """It takes the wire pod apart, so that cannot be used again."""
        meta, spec, status = wire.metadata, wire.spec, wire.status
        node, spec.node_name = intern(spec.node_name), ""
        if spec.volumes:
            _drop_dataless_volumes(spec)
        if node and spec.affinity and (owner := meta.controller) and owner.kind == "DaemonSet":
            spec.affinity.node_affinity = None  # it only names the pod's own node
        ready, ready_changed = None, None
        times, status.start_time = [status.start_time], None
        for condition in status.conditions:
            if condition.type == "Ready" and ready is None:
                ready, ready_changed = condition.status == "True", condition.last_transition_time
            times.append(condition.last_transition_time)
            condition.last_transition_time = None
        # Replicas are listed side by side, and most are now the same as the one before.
        likeness = _encode(
            (meta.namespace, meta.labels, meta.annotations, meta.owner_references, spec, status)
        )
        if likeness != self._likeness:
            self._common, self._likeness = self._share(meta, spec, status), likeness
        common, created = self._common, meta.creation_timestamp or LONG_AGO
        ready_changed = ready_changed or created
        return Pod(
            meta.name,
            common.namespace,
            meta.uid or f"{meta.namespace}/{meta.name}",
            meta.resource_version,
            common.labels,
            common.annotations,
            common.owners,
            common.owner,
            common.tied_to_node,
            created,
            meta.deletion_timestamp,
            node,
            common.spec,
            common.requests,
            common.phase,
            ready is True and not meta.deletion_timestamp,
            ready_changed,
            common.packed_status,
            bytes(memoryview(_encode(times))),  # a copy drops the encoder's spare room
            _last_restart(common.restarted, ready_changed) if common.restarted else None,
            common.image_ids,
        )

    def _share(self, meta: Meta, spec: PodSpec, status: PodStatus) -> _Common:
        parts, image_ids, restarted = self.parts, {}, []
        meta.owner_references = parts.owners(meta.owner_references)
        spec, owner = parts.one("spec", spec, parts.spec), meta.controller
        for container in status.container_statuses + status.init_container_statuses:
            if container.image_id:
                image_ids[container.name], container.image_id = container.image_id, ""
            if container.restart_count:
                restarted.append(container)
        return _Common(
            intern(meta.namespace or "default"),
            parts.labels(meta.labels),
            parts.one("annotations", meta.annotations),
            meta.owner_references,
            owner,
            bool(owner and owner.kind in ("DaemonSet", "Node")) or _MIRROR in meta.annotations,
            spec,
            _held(spec, status).requests,
            intern(status.phase),
            parts.encoded(status),
            parts.one("image ids", image_ids),
            restarted,
        )


def available(pod: Pod, min_ready_seconds: float, now: datetime) -> bool:
    """Whether it can be relied on to serve while a sibling is taken down."""
    if not pod.ready or (pod.restarted and now - pod.restarted < RECENT_RESTART):
        return False
    # A node's clock may be ahead of ours, so the times are compared only when it matters.
    return not min_ready_seconds or (now - pod.ready_changed).total_seconds() >= min_ready_seconds


def _last_restart(containers: list[ContainerStatus], ready_changed: datetime) -> datetime:
    """The kubelet forgets when a container ended once that is collected."""
    ends = (one.last_state and one.last_state.terminated for one in containers)
    return max((end and end.finished_at) or ready_changed for end in ends)


def _drop_dataless_volumes(spec: PodSpec) -> None:
    """The token volume has a random name, which would make every replica's spec differ."""
    spec.volumes = tuple([volume for volume in spec.volumes if volume.holds_data])
    names = {volume.name for volume in spec.volumes}

    def with_those(container: Container) -> Container:
        mounts = tuple([mount for mount in container.volume_mounts if mount.name in names])
        return replace(container, volume_mounts=mounts)  # a template may share the container

    spec.containers = tuple(map(with_those, spec.containers))
    spec.init_containers = tuple(map(with_those, spec.init_containers))


def _held(spec: PodSpec, status: PodStatus) -> PodSpec:
    """During an in-place resize a container holds the larger of its old and new requests."""
    if not status.container_statuses or not status.container_statuses[0].resources:
        return spec
    actual = {s.name: s for s in status.container_statuses + status.init_container_statuses}
    infeasible = any(c.reason == "Infeasible" for c in status.conditions)

    def resized(container: Container) -> Container:
        seen, asked = actual.get(container.name), container.resources.requests
        if not seen or not seen.resources:
            return container
        had = (seen.resources.requests, seen.allocated_resources or seen.resources.requests)
        if had == (asked, asked):
            return container
        largest = larger_of(*had) if infeasible else larger_of(asked, *had)
        return replace(container, resources=Resources(largest))

    containers = tuple(map(resized, spec.containers))
    inits = tuple(resized(c) if c.restart_policy else c for c in spec.init_containers)
    if (containers, inits) == (spec.containers, spec.init_containers):
        return spec
    return replace(spec, containers=containers, init_containers=inits)


def larger_of(*choices: Quantities) -> Quantities:
    """The largest quantity given for each resource."""
    resources = sorted({resource for choice in choices for resource in choice})
    return {r: max((c[r] for c in choices if r in c), key=nanos) for r in resources}
