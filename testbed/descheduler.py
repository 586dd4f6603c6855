"""Writes descheduler policies for tests to import."""

from typing import Any

from testbed.api import Obj

_BALANCE = ("RemoveDuplicates", "LowNode", "HighNode", "RemovePodsViolatingTopology")


def profile(name: str = "old", /, **plugins: Obj) -> Obj:
    """profile(DefaultEvictor={...}, PodLifeTime={...}), with each strategy enabled."""
    points: Obj = {}
    for plugin in plugins:
        if plugin != "DefaultEvictor":
            point = "balance" if plugin.startswith(_BALANCE) else "deschedule"
            points.setdefault(point, {"enabled": []})["enabled"].append(plugin)
    configs = [{"name": plugin, "args": args} for plugin, args in plugins.items()]
    return {"name": name, "pluginConfig": configs, "plugins": points}


def descheduler_policy(*profiles: Obj, **top_level: Any) -> Obj:
    head = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    return head | {"profiles": list(profiles)} | top_level
