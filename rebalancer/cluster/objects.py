"""Every kind of object but pods, cut down to the fields that are used."""

import re
from datetime import datetime
from functools import lru_cache

from msgspec import field

from rebalancer.cluster.meta import Condition, Object, Wire, find_condition
from rebalancer.cluster.pods import LONG_AGO
from rebalancer.cluster.podspec import Named, NodeSelector, Taint, Template, VolumeSource
from rebalancer.cluster.quantities import Quantities
from rebalancer.cluster.selectors import LabelSelector, Requirement, Selector, equalities

IntOrPercent = int | str
_INT_OR_PERCENT = re.compile(r"(?P<number>[0-9]+)(?P<percent>%?)")


@lru_cache(maxsize=4096, typed=True)
def scaled(value: IntOrPercent, total: int, *, round_up: bool) -> int:
    if not (found := _INT_OR_PERCENT.fullmatch(str(value))):
        raise ValueError(f"{str(value)[:40]!r} is not a count or a percentage, such as 1 or 25%")
    if not found["percent"]:
        return int(found["number"])
    hundredths = int(found["number"]) * total
    return -(-hundredths // 100) if round_up else hundredths // 100


class NodeSpec(Wire):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    provider_id: str = field(default="", name="providerID")


class Image(Wire, gc=False):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeInfo(Wire):
    kubelet_version: str = ""
    os_image: str = ""


class NodeStatus(Wire):
    allocatable: Quantities = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    node_info: NodeInfo = field(default_factory=NodeInfo)


class Node(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def created(self) -> datetime:
        return self.metadata.creation_timestamp or LONG_AGO

    @property
    def ready(self) -> bool:
        condition = find_condition(self.status.conditions, "Ready")
        return condition is not None and condition.status == "True"


class Namespace(Object):
    pass


class RollingUpdate(Wire, gc=False):
    max_surge: IntOrPercent = "25%"
    max_unavailable: IntOrPercent = "25%"


class Strategy(Wire, gc=False):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class OwnerStatus(Wire, gc=False):
    observed_generation: int = 0
    replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""
    conditions: tuple[Condition, ...] = ()


class DeploymentSpec(Wire, gc=False):
    replicas: int = 1
    selector: LabelSelector | None = None
    strategy: Strategy = field(default_factory=Strategy)
    min_ready_seconds: int = 0
    paused: bool = False


class Deployment(Object):
    """Its template is left out: a replacement is made from its ReplicaSet's."""

    spec: DeploymentSpec = field(default_factory=DeploymentSpec)
    status: OwnerStatus = field(default_factory=OwnerStatus)


class OwnerSpec(Wire):
    replicas: int = 1
    selector: LabelSelector | None = None
    template: Template = field(default_factory=Template)
    min_ready_seconds: int = 0
    update_strategy: Strategy | None = None
    pod_management_policy: str = "OrderedReady"


class PodOwner(Object):
    """A ReplicaSet, StatefulSet or DaemonSet."""

    spec: OwnerSpec = field(default_factory=OwnerSpec)
    status: OwnerStatus = field(default_factory=OwnerStatus)

    @property
    def selector(self) -> Selector:
        return self.spec.selector.compiled() if self.spec.selector else ()


class ControllerSpec(Wire):
    replicas: int = 1
    selector: dict[str, str] = {}
    template: Template = field(default_factory=Template)
    min_ready_seconds: int = 0


class ReplicationController(Object):
    spec: ControllerSpec = field(default_factory=ControllerSpec)
    status: OwnerStatus = field(default_factory=OwnerStatus)

    @property
    def selector(self) -> Selector:
        return equalities(self.spec.selector)


class BudgetSpec(Wire, gc=False):
    selector: LabelSelector | None = None
    min_available: IntOrPercent | None = None
    max_unavailable: IntOrPercent | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Wire, gc=False):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    conditions: tuple[Condition, ...] = ()


class Budget(Object):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)


class ScaleTarget(Wire):
    kind: str = ""
    name: str = ""


class MetricTarget(Wire):
    type: str = ""


class MetricSource(Wire):
    name: str = ""  # of a resource, such as memory
    target: MetricTarget | None = None


class HpaMetric(Wire):
    type: str = ""
    resource: MetricSource | None = None
    container_resource: MetricSource | None = None
    object: MetricSource | None = None
    external: MetricSource | None = None


class HpaSpec(Wire):
    metrics: tuple[HpaMetric, ...] = ()
    scale_target_ref: ScaleTarget = field(default_factory=ScaleTarget)
    min_replicas: int = 1
    max_replicas: int = 1


class Hpa(Object):
    spec: HpaSpec = field(default_factory=HpaSpec)


class ServiceSpec(Wire):
    selector: dict[str, str] = {}
    external_traffic_policy: str = ""


class Service(Object):
    spec: ServiceSpec = field(default_factory=ServiceSpec)


class ClaimSpec(Wire):
    access_modes: tuple[str, ...] = ()
    volume_name: str = ""
    storage_class_name: str | None = None


class Phase(Wire):
    phase: str = ""


class Claim(Object):
    """A PersistentVolumeClaim."""

    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: Phase = field(default_factory=Phase)


class VolumeAffinity(Wire):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Wire):
    node_affinity: VolumeAffinity | None = None
    csi: VolumeSource | None = None
    local: VolumeSource | None = None
    host_path: VolumeSource | None = None
    aws_elastic_block_store: VolumeSource | None = None
    azure_disk: VolumeSource | None = None
    gce_persistent_disk: VolumeSource | None = None


class PersistentVolume(Object):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)


class VolumeCount(Wire):
    count: int | None = None


class CsiDriver(Named):
    allocatable: VolumeCount | None = None


class CsiNodeSpec(Wire):
    drivers: tuple[CsiDriver, ...] | None = None


class CsiNode(Object):
    spec: CsiNodeSpec = field(default_factory=CsiNodeSpec)


class AttachmentSource(Wire):
    persistent_volume_name: str = ""


class AttachmentSpec(Wire):
    node_name: str = ""
    source: AttachmentSource = field(default_factory=AttachmentSource)


class VolumeAttachment(Object):
    spec: AttachmentSpec = field(default_factory=AttachmentSpec)


class StorageClass(Object):
    provisioner: str = ""


class QuotaScope(Wire):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        return Requirement(self.scope_name, self.operator, self.values).accepts(value)


class QuotaScopes(Wire):
    match_expressions: tuple[QuotaScope, ...] = ()


class QuotaSpec(Wire):
    hard: Quantities = {}
    scopes: tuple[str, ...] = ()
    scope_selector: QuotaScopes | None = None


class QuotaStatus(Wire):
    used: Quantities = {}


class Quota(Object):
    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)


class Limit(Wire):
    type: str = ""
    min: Quantities = {}
    max: Quantities = {}
    default: Quantities = {}
    default_request: Quantities = {}
    max_limit_request_ratio: Quantities = {}


class LimitRangeSpec(Wire):
    limits: tuple[Limit, ...] | None = None


class LimitRange(Object):
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


class PriorityClass(Object):
    value: int = 0


class ConfigMap(Object):
    data: dict[str, str] = {}


class OpenShiftSchedulerSpec(Wire):
    default_node_selector: str = ""
    profile: str = ""


class OpenShiftScheduler(Object):
    spec: OpenShiftSchedulerSpec = field(default_factory=OpenShiftSchedulerSpec)
