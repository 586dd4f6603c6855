"""The parts of a pod's spec that decide where it can run."""

import re
from functools import cached_property

from msgspec import field

from rebalancer.cluster.meta import Meta, Wire
from rebalancer.cluster.quantities import CPU, MEMORY, Amounts, Quantities, in_units, nanos
from rebalancer.cluster.selectors import LabelSelector, Requirement

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")  # as tolerations compare them: no + or leading 0
# What the scheduler's load score assumes of a container that requests nothing.
_ASSUMED: Quantities = {CPU: "100m", MEMORY: "200Mi"}


class Taint(Wire, frozen=True, gc=False):  # type: ignore[misc]
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Wire, frozen=True, gc=False):  # type: ignore[misc]
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            numeric = _DECIMAL.fullmatch(self.value) and _DECIMAL.fullmatch(taint.value)
            bound = Requirement(self.key, self.operator, (self.value,))
            return bool(numeric) and bound.accepts(taint.value)
        return self.operator == "Exists" or (
            self.operator in ("", "Equal") and self.value == taint.value
        )


class NodeTerm(Wire, frozen=True, gc=False):  # type: ignore[misc]
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Wire, frozen=True, gc=False):  # type: ignore[misc]
    node_selector_terms: tuple[NodeTerm, ...] | None = None


class NodePreference(Wire, frozen=True, gc=False):  # type: ignore[misc]
    weight: int
    preference: NodeTerm = NodeTerm()


class NodeAffinity(Wire, frozen=True, gc=False):  # type: ignore[misc]
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[NodePreference, ...] = field(default=(), name=_PREFERRED)


class PodTerm(Wire, gc=False):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodTerm(Wire, gc=False):
    weight: int
    pod_affinity_term: PodTerm


class PodAffinity(Wire, gc=False):
    required: tuple[PodTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] = field(default=(), name=_PREFERRED)


class Affinity(Wire, gc=False):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Wire, gc=False):
    topology_key: str
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()

    @property
    def hard(self) -> bool:
        return self.when_unsatisfiable == "DoNotSchedule"


class Resources(Wire, gc=False):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(Wire, gc=False):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Mount(Wire, gc=False):
    name: str
    mount_path: str = ""
    sub_path: str = ""
    read_only: bool = False


class Present(Wire, frozen=True, gc=False):  # type: ignore[misc]
    """A part of which it only matters that it is there."""


class Capabilities(Wire, frozen=True, gc=False):  # type: ignore[misc]
    drop: tuple[str, ...] | None = None


class SecurityContext(Wire, frozen=True, gc=False):  # type: ignore[misc]
    privileged: bool | None = None
    run_as_non_root: bool | None = None
    allow_privilege_escalation: bool | None = None
    capabilities: Capabilities | None = None
    seccomp_profile: Present | None = None


class Container(Wire, gc=False):
    name: str = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()
    restart_policy: str = ""
    readiness_probe: Present | None = None
    security_context: SecurityContext | None = None


class VolumeSource(Wire, gc=False):
    """The few fields that matter, of any kind of volume."""

    medium: str = ""
    path: str = ""
    claim_name: str = ""
    driver: str = ""
    volume_handle: str = ""
    read_only: bool = False


class Volume(Wire, gc=False):
    name: str
    empty_dir: VolumeSource | None = None
    host_path: VolumeSource | None = None
    persistent_volume_claim: VolumeSource | None = None
    ephemeral: VolumeSource | None = None
    csi: VolumeSource | None = None
    gce_persistent_disk: VolumeSource | None = None
    aws_elastic_block_store: VolumeSource | None = None
    azure_disk: VolumeSource | None = None
    rbd: VolumeSource | None = None
    iscsi: VolumeSource | None = None
    nfs: VolumeSource | None = None
    azure_file: VolumeSource | None = None
    cephfs: VolumeSource | None = None
    glusterfs: VolumeSource | None = None
    flex_volume: VolumeSource | None = None

    @property
    def inline_share(self) -> VolumeSource | None:
        """Storage that is named without a claim, and that two nodes can mount at once."""
        share = self.nfs or self.azure_file or self.cephfs or self.glusterfs
        return share or self.flex_volume or self.csi

    @property
    def inline_disk(self) -> bool:
        cloud = self.gce_persistent_disk or self.aws_elastic_block_store or self.azure_disk
        return bool(cloud or self.rbd or self.iscsi)

    @property
    def holds_data(self) -> bool:
        """False of tokens, ConfigMaps and Secrets, which are the same on any node."""
        local = self.empty_dir or self.host_path or self.ephemeral
        return bool(local or self.persistent_volume_claim or self.inline_share or self.inline_disk)


class Named(Wire, gc=False):
    name: str = ""


class GroupReference(Wire, gc=False):
    """A pod's `schedulingGroup`, or the `workloadRef` that came before it."""

    pod_group_name: str = ""
    pod_group: str = ""
    name: str = ""


class PodSpec(Wire, dict=True):
    """Replicas share one of these, so what is derived from it is worked out once."""

    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    security_context: SecurityContext | None = None
    os: Named | None = None
    priority: int = 0
    priority_class_name: str = ""
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: GroupReference | None = None
    workload_ref: GroupReference | None = None
    resource_claims: tuple[Named, ...] = ()
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int | None = None

    @cached_property
    def requests(self) -> Amounts:
        return self.total("requests")

    @cached_property
    def scored_requests(self) -> Amounts:
        """Requests, with the scheduler's default for each container that has none."""
        for container in self.containers + self.init_containers:
            if not container.resources.requests.keys() >= _ASSUMED.keys():
                return self.total("requests", _ASSUMED)
        return self.requests

    @cached_property
    def host_ports(self) -> tuple[Port, ...]:
        running = self.containers + tuple(c for c in self.init_containers if c.restart_policy)
        return tuple([port for container in running for port in container.ports if port.host_port])

    @property
    def claims(self) -> list[str]:
        return [c.claim_name for v in self.volumes if (c := v.persistent_volume_claim)]

    @property
    def node_affinity(self) -> NodeAffinity | None:
        return self.affinity and self.affinity.node_affinity  # type: ignore[return-value]

    def total(self, side: str, assumed: Quantities | None = None) -> Amounts:
        """The pod's `requests` or `limits`: the most that it needs at any stage of its life."""
        running: Amounts = {}
        peak: Amounts = {}
        for index, container in enumerate(self.init_containers + self.containers):
            own = getattr(container.resources, side)
            stays = index >= len(self.init_containers) or container.restart_policy == "Always"
            for resource, quantity in (assumed | own if assumed else own).items():
                needed = running.get(resource, 0) + nanos(quantity)
                if stays:
                    running[resource] = needed
                if needed >= peak.get(resource, 0):
                    peak[resource] = needed
        if self.resources:
            peak |= {r: nanos(q) for r, q in getattr(self.resources, side).items()}
        for resource, quantity in (self.overhead or {}).items():
            peak[resource] = peak.get(resource, 0) + nanos(quantity)
        return {resource: in_units(resource, value) for resource, value in peak.items()}


class Template(Wire):
    metadata: Meta = field(default_factory=Meta)
    spec: PodSpec = field(default_factory=PodSpec)
