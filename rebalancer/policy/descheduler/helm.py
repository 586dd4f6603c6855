"""The values of the descheduler's Helm chart."""

import json
from typing import Any

from rebalancer.policy.convert import at, shown
from rebalancer.policy.descheduler import legacy
from rebalancer.policy.descheduler.fields import API_VERSION
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.descheduler.profiles import EVICTOR, written_profile

POLICY, VERSION = "deschedulerPolicy", "deschedulerPolicyAPIVersion"
# Keys that our own chart's values never have.
_TELLTALES = {POLICY, VERSION, "schedule", "deschedulingInterval", "cmdOptions", "leaderElection"}
_LOADS = ("cpu", "memory", "pods")
# What the chart runs when the values name no profiles.
_CHART_STRATEGIES: dict[str, dict[str, Any]] = {
    "RemoveDuplicates": {},
    "RemovePodsViolatingTopologySpreadConstraint": {},
    "RemovePodsViolatingNodeTaints": {},
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    },
    "RemovePodsHavingTooManyRestarts": {
        "podRestartThreshold": 100,
        "includingInitContainers": True,
    },
    "LowNodeUtilization": {
        "thresholds": dict.fromkeys(_LOADS, 20),
        "targetThresholds": dict.fromkeys(_LOADS, 50),
    },
}


def is_values(document: dict[str, Any]) -> bool:
    return "apiVersion" not in document and bool(_TELLTALES & document.keys())


def policy_in_values(values: dict[str, Any], place: Place) -> dict[str, Any]:
    policy = values.get(POLICY, {})
    if not isinstance(policy, dict):
        raise (place / POLICY).fault(
            f"is {shown(policy)}, so these values hold no policy; give the ConfigMap that it reads"
        )
    if "{{" in json.dumps(policy):
        raise (place / POLICY).fault("holds a {{ template }}; give the output of helm template")
    options = values.get("cmdOptions")
    if isinstance(options, dict) and options.get("dry-run", False) not in (False, "false"):
        (place / "cmdOptions.dry-run").note(
            "the descheduler only reported; for the same, use --dry-run or the chart's dryRun"
        )
    if values.get("suspend"):
        (place / "suspend").note("the descheduler was not running; this policy acts once it is run")
    others = [at("", key) for key in values if key not in (POLICY, VERSION, "USER-SUPPLIED VALUES")]
    if others:
        place.note(
            f"{', '.join(others)}: left out: these say how the descheduler was installed; "
            "set their like in the rebalancer's chart"
        )
    has_strategies = policy.get("strategies") is not None
    stated = values.get(VERSION) or policy.get("apiVersion")
    is_old = has_strategies and not policy.get("profiles")
    version = stated or (legacy.API_VERSION if is_old else API_VERSION)
    if has_strategies and version == API_VERSION and (is_old or not stated):
        raise (place / POLICY / "strategies").fault(
            "charts from 0.30 on ignore these and run profiles, so it is unclear what ran; "
            f"to import them, remove any profiles and set {VERSION} to {legacy.API_VERSION}"
        )
    if version == legacy.API_VERSION:
        policy = policy | {"strategies": _old_strategies(policy, place / POLICY / "strategies")}
    elif "profiles" not in policy:
        (place / POLICY).note("names no profiles, so the chart's own is imported")
        policy = policy | {"profiles": [_chart_profile()]}
    return {"apiVersion": version} | policy


def merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """As Helm lays values over others: mappings are merged, and all else is replaced."""
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def _old_strategies(policy: dict[str, Any], place: Place) -> dict[str, Any]:
    """Charts up to 0.29 had strategies of their own, which fill in those that the values name."""
    charts = {
        name: {"enabled": True, "params": legacy.as_parameters(name, args)}
        for name, args in _CHART_STRATEGIES.items()
    }
    if "strategies" not in policy:
        place.note("names none, so the chart's own are imported")
        return charts
    given = place.mapping(policy["strategies"])
    if unnamed := [name for name in charts if name not in given]:
        place.note(
            f"{', '.join(unnamed)}: not named, so these stay off, though the chart ran them by "
            "default; to keep them, import its ConfigMap or `helm get values --all`"
        )
    return merged({name: charts[name] for name in given if name in charts}, given)


def _chart_profile() -> dict[str, Any]:
    protections = {"defaultDisabled": ["PodsWithLocalStorage"], "extraEnabled": ["PodsWithPVC"]}
    return written_profile(
        "default", _CHART_STRATEGIES | {EVICTOR: {"podProtections": protections}}
    )
