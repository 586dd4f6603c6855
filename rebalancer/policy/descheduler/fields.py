"""The shape of a descheduler/v1alpha2 policy."""

from typing import Any, Literal

from msgspec import field

from rebalancer.policy.schema import Count, Names, Percent, Positive, Section
from rebalancer.policy.values import Duration, Query

API_VERSION = "descheduler/v1alpha2"
MetricsSource = Literal["KubernetesMetrics", "Prometheus"]


class Filter(Section, frozen=True):
    include: Names = ()
    exclude: Names = ()


class Named(Section, frozen=True):
    name: str


class ClaimConfig(Section, frozen=True):
    protected_storage_classes: tuple[Named, ...] = ()


class ProtectionConfig(Section, frozen=True):
    claims: ClaimConfig = field(default=ClaimConfig(), name="PodsWithPVC")


class PodProtections(Section, frozen=True):
    default_disabled: tuple[
        Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"],
        ...,
    ] = ()
    extra_enabled: tuple[
        Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...
    ] = ()
    config: ProtectionConfig = ProtectionConfig()


class PriorityThreshold(Section, frozen=True):
    value: int | None = None
    name: str = ""


class Evictor(Section, frozen=True):
    node_selector: Query = Query()
    label_selector: Query = Query()
    namespace_label_selector: Query = Query()
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool | None = None
    min_replicas: Count = 0
    min_pod_age: Duration | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = PodProtections()
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")


class Selecting(Section, frozen=True):
    namespaces: Filter = Filter()
    label_selector: Query = Query()


class Duplicates(Section, frozen=True):
    namespaces: Filter = Filter()
    exclude_owner_kinds: Names = ()


class NodeAffinity(Selecting, frozen=True, kw_only=True):
    node_affinity_type: tuple[
        Literal[
            "requiredDuringSchedulingIgnoredDuringExecution",
            "preferredDuringSchedulingIgnoredDuringExecution",
        ],
        ...,
    ]


class NodeTaints(Selecting, frozen=True):
    include_prefer_no_schedule: bool = False
    included_taints: Names | None = None
    excluded_taints: Names = ()


class TopologySpread(Selecting, frozen=True):
    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool | None = None


class Restarts(Selecting, frozen=True, kw_only=True):
    pod_restart_threshold: Positive
    including_init_containers: bool = False
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()


class FailedPods(Selecting, frozen=True):
    exclude_owner_kinds: Names = ()
    min_pod_lifetime_seconds: Count = 3600
    reasons: Names = ()
    exit_codes: tuple[int, ...] = ()
    including_init_containers: bool = False


class Condition(Section, frozen=True):
    type: str = ""
    status: Literal["", "True", "False", "Unknown"] = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Count | None = None


class LifeTime(Selecting, frozen=True):
    owner_kinds: Filter = Filter()
    max_pod_life_time_seconds: Count | None = None
    states: Names = ()
    conditions: tuple[Condition, ...] = ()
    exit_codes: tuple[int, ...] = ()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False


class Excluded(Section, frozen=True):
    exclude: Names = ()


class Utilization(Section, frozen=True):
    thresholds: dict[str, Percent]
    number_of_nodes: Count = 0
    evictable_namespaces: Excluded = Excluded()


class HighUtilization(Utilization, frozen=True):
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()


class PrometheusQuery(Section, frozen=True):
    query: str = ""


class MetricsUtilization(Section, frozen=True):
    source: MetricsSource | None = None
    metrics_server: bool = False
    prometheus: PrometheusQuery = PrometheusQuery()


class EvictionLimits(Section, frozen=True):
    node: Count | None = None


class LowUtilization(Utilization, frozen=True, kw_only=True):
    target_thresholds: dict[str, Percent]
    use_deviation_thresholds: bool = False
    metrics_utilization: MetricsUtilization = MetricsUtilization()
    eviction_limits: EvictionLimits = EvictionLimits()


class PluginSet(Section, frozen=True):
    enabled: Names = ()
    disabled: Names = ()


class Plugins(Section, frozen=True):
    deschedule: PluginSet = PluginSet()
    balance: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    preevictionfilter: PluginSet = PluginSet()
    presort: PluginSet = PluginSet()
    sort: PluginSet = PluginSet()


class PluginConfig(Section, frozen=True):
    name: str
    args: Any = None


class Profile(Section, frozen=True):
    name: str = ""
    plugin_config: tuple[PluginConfig, ...] = ()
    plugins: Plugins = Plugins()


class SecretReference(Section, frozen=True):
    namespace: str = ""
    name: str = ""


class AuthToken(Section, frozen=True):
    secret_reference: SecretReference | None = None


class PrometheusServer(Section, frozen=True):
    url: str = ""
    auth_token: AuthToken = AuthToken()


class MetricsProvider(Section, frozen=True):
    source: MetricsSource
    prometheus: PrometheusServer | None = None


class MetricsCollector(Section, frozen=True):
    enabled: bool = False


class DeschedulerPolicy(Section, frozen=True):
    api_version: str = API_VERSION
    kind: Literal["DeschedulerPolicy"] = "DeschedulerPolicy"
    profiles: tuple[Profile, ...] = ()
    node_selector: Query = Query()
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    max_no_of_pods_to_evict_total: Count | None = None
    grace_period_seconds: Count | None = None
    eviction_failure_event_notification: bool | None = None
    metrics_collector: MetricsCollector | None = None
    metrics_providers: tuple[MetricsProvider, ...] = ()
