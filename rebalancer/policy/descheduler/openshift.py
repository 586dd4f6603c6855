"""OpenShift's KubeDescheduler, as the policy that its operator would write."""

from typing import Any, Literal

from msgspec.structs import replace

from rebalancer.policy.checks import check
from rebalancer.policy.convert import Converter, Invalid
from rebalancer.policy.descheduler import fields
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.descheduler.profiles import EVICTOR, written_profile
from rebalancer.policy.schema import Count, Names, Scope, Section
from rebalancer.policy.values import Duration

KIND = "KubeDescheduler"
_PROTECTED = ("kube-system", "hypershift", "openshift", "openshift-*")
_LOW_AND_HIGH = {"Low": (10, 30), "Medium": (20, 50), "High": (40, 70), "": (20, 50)}
_UNDERUSED = {"Minimal": 10, "Modest": 20, "Moderate": 30, "": 20}
_SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
# These set how the operator runs, or tune only the profiles for KubeVirt.
_INERT = (
    "logLevel",
    "operatorLogLevel",
    "observedConfig",
    "unsupportedConfigOverrides",
    "image",
    "devEnableSoftTainter",
    "devEnableEvictionsInBackground",
    "devDeviationThresholds",
    "devMigrationCooldown",
    "devMaxMigrationCooldown",
    "devMigrationHistoryWindow",
)


class _Namespaces(Section, frozen=True):
    included: Names = ()
    excluded: Names = ()


class _Customizations(Section, frozen=True):
    pod_lifetime: Duration = Duration(hours=24)
    threshold_priority: int | None = None
    threshold_priority_class_name: str = ""
    namespaces: _Namespaces = _Namespaces()
    dev_low_node_utilization_thresholds: Literal["", "Low", "Medium", "High"] = ""
    dev_high_node_utilization_thresholds: Literal["", "Minimal", "Modest", "Moderate"] = ""
    dev_actual_utilization_profile: str = ""


class _Limits(Section, frozen=True):
    total: Count | None = None
    node: Count | None = None


class _Spec(Section, frozen=True):
    profiles: tuple[
        Literal[
            "AffinityAndTaints",
            "TopologyAndDuplicates",
            "SoftTopologyAndDuplicates",
            "LifecycleAndUtilization",
            "LongLifecycle",
            "DevPreviewLongLifecycle",
            "CompactAndScale",
            "EvictPodsWithLocalStorage",
            "EvictPodsWithPVC",
            "KubeVirtRelieveAndMigrate",
            "DevKubeVirtRelieveAndMigrate",
        ],
        ...,
    ]
    profile_customizations: _Customizations = _Customizations()
    eviction_limits: _Limits = _Limits()
    mode: Literal["Predictive", "Automatic"] = "Predictive"
    management_state: str = ""
    descheduling_interval_seconds: Count | None = None


def operators_policy(resource: dict[str, Any], place: Place) -> tuple[dict[str, Any], Scope]:
    """With the namespaces that it acts on, which a descheduler's policy cannot give as patterns."""

    def unknown(path: str, fix: str) -> None:
        if path.rpartition(".")[2] not in _INERT:
            raise Invalid(path, f"unknown key; {fix}")

    place = place / "spec"
    spec = Converter(on_unknown=unknown).read(resource.get("spec"), _Spec, place.path)
    custom = spec.profile_customizations
    if spec.mode == "Predictive":
        (place / "mode").note(
            "Predictive only reported; for the same, use --dry-run or the chart's dryRun"
        )
    if spec.management_state == "Removed":
        (place / "managementState").note("it was not running; this policy acts once it is run")
    if seconds := spec.descheduling_interval_seconds:
        (place / "deschedulingIntervalSeconds").note(f"left out: use `watch --interval {seconds}s`")
    evictor = {
        "ignorePvcPods": "EvictPodsWithPVC" not in spec.profiles,
        "evictLocalStoragePods": "EvictPodsWithLocalStorage" in spec.profiles,
        "priorityThreshold": {
            "value": custom.threshold_priority,
            "name": custom.threshold_priority_class_name,
        },
    }
    policy = {
        "apiVersion": fields.API_VERSION,
        "maxNoOfPodsToEvictTotal": spec.eviction_limits.total,
        "maxNoOfPodsToEvictPerNode": spec.eviction_limits.node,
        "profiles": [written_profile("default", _strategies(spec, place) | {EVICTOR: evictor})],
    }
    return policy, _scope(custom.namespaces, place / "profileCustomizations.namespaces")


def _strategies(spec: _Spec, place: Place) -> dict[str, Any]:
    names, custom = set(spec.profiles), spec.profile_customizations
    if any("KubeVirt" in name for name in names):
        raise (place / "profiles").fault(
            "the rebalancer does not migrate virtual machines; keep the operator for KubeVirt"
        )
    found: dict[str, Any] = {}
    if "AffinityAndTaints" in names:
        required = ["requiredDuringSchedulingIgnoredDuringExecution"]
        found["RemovePodsViolatingNodeAffinity"] = {"nodeAffinityType": required}
        found["RemovePodsViolatingNodeTaints"] = {}
        found["RemovePodsViolatingInterPodAntiAffinity"] = {}
    if names & {"TopologyAndDuplicates", "SoftTopologyAndDuplicates"}:
        soft = ["ScheduleAnyway"] if "SoftTopologyAndDuplicates" in names else []
        found |= {_SPREAD: {"constraints": ["DoNotSchedule", *soft]}, "RemoveDuplicates": {}}
    if "LifecycleAndUtilization" in names:
        found["PodLifeTime"] = {"maxPodLifeTimeSeconds": int(custom.pod_lifetime.total_seconds())}
    if names & {"LifecycleAndUtilization", "LongLifecycle", "DevPreviewLongLifecycle"}:
        if custom.dev_actual_utilization_profile:
            raise (place / "profileCustomizations.devActualUtilizationProfile").fault(
                "needs the address of Prometheus, which only the operator's ConfigMap has; import "
                "`oc get configmap -n openshift-kube-descheduler-operator cluster -o yaml`"
            )
        low, high = map(_shares, _LOW_AND_HIGH[custom.dev_low_node_utilization_thresholds])
        found["LowNodeUtilization"] = {"thresholds": low, "targetThresholds": high}
        restarts = {"podRestartThreshold": 100, "includingInitContainers": True}
        found["RemovePodsHavingTooManyRestarts"] = restarts
    if "CompactAndScale" in names:
        below = _shares(_UNDERUSED[custom.dev_high_node_utilization_thresholds])
        found["HighNodeUtilization"] = {"thresholds": below}
    return found


def _shares(percent: int) -> dict[str, int]:
    return dict.fromkeys(("cpu", "memory", "pods"), percent)


def _scope(names: _Namespaces, place: Place) -> Scope:
    if names.included:
        (place / "included").note(
            "now limits every goal; the operator balanced other namespaces too"
        )
    scope = Scope(namespaces=names.included, exclude_namespaces=names.excluded)
    try:
        check(scope)
    except Invalid as fault:
        raise place.fault(fault.problem) from None
    return replace(scope, exclude_namespaces=_PROTECTED + names.excluded)
