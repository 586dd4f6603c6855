"""Placement rules in few words. Each returns keyword arguments for a `World` builder."""

from testbed.api import Obj
from testbed.shapes import HOST


def _term(key: str, values: tuple[str, ...]) -> Obj:
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def prefers(key: str, *values: str) -> Obj:
    choice = {"weight": 100, "preference": _term(key, values)}
    rule = {"preferredDuringSchedulingIgnoredDuringExecution": [choice]}
    return {"affinity": {"nodeAffinity": rule}}


def requires(key: str, *values: str) -> Obj:
    terms = {"nodeSelectorTerms": [_term(key, values)]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


def avoids(app: str, key: str = HOST, *, hard: bool = True) -> Obj:
    return _neighbours("podAntiAffinity", app, key, hard)


def follows(app: str, key: str = HOST, *, hard: bool = True) -> Obj:
    return _neighbours("podAffinity", app, key, hard)


def _neighbours(kind: str, app: str, key: str, hard: bool) -> Obj:
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}
    when = "required" if hard else "preferred"
    entry = term if hard else {"weight": 100, "podAffinityTerm": term}
    return {"affinity": {kind: {f"{when}DuringSchedulingIgnoredDuringExecution": [entry]}}}


def spreads(app: str, *keys: str, hard: bool = True, **more: object) -> Obj:
    rule = {
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": app}},
    }
    return {"topologySpreadConstraints": [rule | {"topologyKey": key} | more for key in keys]}
