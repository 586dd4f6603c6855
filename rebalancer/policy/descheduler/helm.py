"""The values of the descheduler's Helm chart."""

import json
from typing import Any

from rebalancer.policy.convert import at, shown
from rebalancer.policy.descheduler.fields import API_VERSION
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.descheduler.strategies import STRATEGIES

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
    if "profiles" not in policy:
        (place / POLICY).note("names no profiles, so the chart's own is imported")
        policy = policy | {"profiles": [_chart_profile()]}
    return {"apiVersion": values.get(VERSION) or API_VERSION} | policy


def _chart_profile() -> dict[str, Any]:
    protections = {"defaultDisabled": ["PodsWithLocalStorage"], "extraEnabled": ["PodsWithPVC"]}
    configs = _CHART_STRATEGIES | {"DefaultEvictor": {"podProtections": protections}}
    plugins: dict[str, dict[str, list[str]]] = {}
    for name in _CHART_STRATEGIES:
        plugins.setdefault(STRATEGIES[name].extension_point, {"enabled": []})["enabled"].append(
            name
        )
    entries = [{"name": name, "args": args} for name, args in configs.items()]
    return {"name": "default", "pluginConfig": entries, "plugins": plugins}
