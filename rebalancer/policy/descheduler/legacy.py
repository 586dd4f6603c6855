"""A descheduler/v1alpha1 policy, with `strategies`, rewritten as v1alpha2."""

from typing import Any

from rebalancer.policy.convert import Converter, at, suggest
from rebalancer.policy.descheduler import fields
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.descheduler.profiles import EVICTOR, written_profile
from rebalancer.policy.descheduler.strategies import STRATEGIES
from rebalancer.policy.schema import Section

API_VERSION = "descheduler/v1alpha1"
_EVICTOR_FLAGS = (
    "evictLocalStoragePods",
    "evictSystemCriticalPods",
    "evictDaemonSetPods",
    "evictFailedBarePods",
    "ignorePvcPods",
)
_SELECTING = ("namespaces", "labelSelector")
_UTILIZATION = "nodeResourceUtilizationThresholds"
# The parameters that each strategy read, and the one whose own keys became its arguments.
_PARAMETERS: dict[str, tuple[tuple[str, ...], str]] = {
    "RemoveDuplicates": (("namespaces",), "removeDuplicates"),
    "LowNodeUtilization": (("namespaces",), _UTILIZATION),
    "HighNodeUtilization": (("namespaces",), _UTILIZATION),
    "RemovePodsViolatingTopologySpreadConstraint": ((*_SELECTING, "includeSoftConstraints"), ""),
    "RemovePodsViolatingNodeAffinity": ((*_SELECTING, "nodeAffinityType"), ""),
    "RemovePodsViolatingNodeTaints": (
        (*_SELECTING, "includePreferNoSchedule", "excludedTaints", "includedTaints"),
        "",
    ),
    "RemovePodsViolatingInterPodAntiAffinity": (_SELECTING, ""),
    "RemovePodsHavingTooManyRestarts": (_SELECTING, "podsHavingTooManyRestarts"),
    "RemoveFailedPods": (_SELECTING, "failedPods"),
    "PodLifeTime": (_SELECTING, "podLifeTime"),
}
_KNOWN = sorted({key for flat, group in _PARAMETERS.values() for key in (*flat, group) if key})


class _Strategy(Section, frozen=True):
    enabled: bool = False
    weight: int = 0
    params: dict[str, Any] = {}


class _Switch(Section, frozen=True):
    include_soft_constraints: bool = False


def upgraded(policy: dict[str, Any], place: Place) -> dict[str, Any]:
    """Strategies that protect the same pods share a profile."""
    if policy.get("profiles"):
        raise (place / "profiles").fault(f"{API_VERSION} has none; use {fields.API_VERSION}")
    flags = {key: policy[key] for key in _EVICTOR_FLAGS if key in policy}
    profiles: list[dict[str, Any]] = []
    for name, entry in (place / "strategies").mapping(policy.get("strategies")).items():
        where = place / at("strategies", name)
        strategy = Converter().read(entry, _Strategy, where.path)
        if not strategy.enabled:
            continue
        if name not in STRATEGIES:
            raise where.fault(f"is not a strategy; {suggest(name, STRATEGIES)}")
        params = {key: value for key, value in strategy.params.items() if value is not None}
        evictor = flags | _take_evictor_settings(params)
        if not (shared := next((each for each in profiles if each[EVICTOR] == evictor), None)):
            profiles.append(shared := {EVICTOR: evictor})
        shared[name] = _arguments(name, params, where / "params")
    (place / "strategies").note("converted to profiles; other notes use the names of v1alpha2")
    rest = {key: value for key, value in policy.items() if key not in ("strategies", *flags)}
    written = [written_profile("default", plugins) for plugins in profiles]
    return rest | {"apiVersion": fields.API_VERSION, "profiles": written}


def _take_evictor_settings(params: dict[str, Any]) -> dict[str, Any]:
    params.pop("nodeFit", None)  # Every move is checked for that.
    names = {"thresholdPriority": "value", "thresholdPriorityClassName": "name"}
    threshold = {new: params.pop(old) for old, new in names.items() if old in params}
    return {"priorityThreshold": threshold}


def _arguments(name: str, params: dict[str, Any], place: Place) -> dict[str, Any]:
    flat, group = _PARAMETERS[name]
    args = dict((place / group).mapping(params.get(group)))
    for key, value in params.items():
        if key in flat:
            args[key] = value
        elif key not in _KNOWN:
            raise (place / at("", key)).fault(f"unknown key; {suggest(key, _KNOWN)}")
        elif key != group:
            (place / key).note(f"left out: {name} did not read it")
    if group == _UTILIZATION:
        args["evictableNamespaces"] = args.pop("namespaces", None)
    if name == "HighNodeUtilization" and args.pop("targetThresholds", None):
        (place / group / "targetThresholds").note(f"left out: {name} did not read it")
    if "includeSoftConstraints" in args:
        switch = {"includeSoftConstraints": args.pop("includeSoftConstraints")}
        if Converter().read(switch, _Switch, place.path).include_soft_constraints:
            args["constraints"] = ["DoNotSchedule", "ScheduleAnyway"]
    if phases := args.pop("podStatusPhases", None):
        if args.get("states"):
            raise (place / group).fault("has both states and podStatusPhases; keep states")
        args["states"] = phases
    return args


def as_parameters(name: str, args: dict[str, Any]) -> dict[str, Any]:
    """A strategy's arguments, placed as v1alpha1 had them."""
    group = _PARAMETERS[name][1]
    return {group: args} if group else args
