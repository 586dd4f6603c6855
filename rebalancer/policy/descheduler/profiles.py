"""One descheduler profile, as one or more of ours."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, replace

from rebalancer.policy.checks import check
from rebalancer.policy.convert import Converter, Invalid, nearest, plain, shown
from rebalancer.policy.descheduler import fields
from rebalancer.policy.descheduler.evictor import evictor_protections, evictor_scope
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.descheduler.strategies import STRATEGIES, Inert, Part
from rebalancer.policy.schema import Goal, Goals, GoalSettings, Profile

EVICTOR = "DefaultEvictor"
Configs = dict[str, tuple[Any, Place]]


def written_profile(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A profile as the descheduler's policy has it, from the arguments of each plugin."""
    plugins: dict[str, dict[str, list[str]]] = {}
    for plugin in arguments:
        point = "filter" if plugin == EVICTOR else STRATEGIES[plugin].extension_point
        plugins.setdefault(point, {"enabled": []})["enabled"].append(plugin)
    entries = [{"name": plugin, "args": args} for plugin, args in arguments.items()]
    return {"name": name, "pluginConfig": entries, "plugins": plugins}


def import_profile(old: fields.Profile, place: Place, queries: list[str]) -> Iterator[Profile]:
    """Adds the profile's Prometheus query, if any, to `queries`."""
    configs = _configs(old, place)
    args, where = configs.pop(EVICTOR, (None, place))
    evictor = Converter().read(args, fields.Evictor, where.path)
    scope, protections = evictor_scope(evictor, where), evictor_protections(evictor, where)

    parts = []
    for name, listed in _enabled(old.plugins, place / "plugins").items():
        if name not in configs:
            raise listed.fault(
                f"the descheduler cannot run {name} without an entry; "
                f"add `- name: {name}` to pluginConfig"
            )
        parts += _parts(name, *configs.pop(name), queries)
    for _, where in configs.values():
        where.note("left out: it is not one of the descheduler's strategies enabled under plugins")

    for group in _groups(parts):
        lift = tuple(dict.fromkeys(protections.lift + group[0].lift))
        goals = {goal.value: _settings(goal, group) for goal in Goal}
        yield Profile(
            old.name or "default",
            scope,
            replace(protections, lift=lift),
            replace(Goals(), **goals),
        )


def _configs(old: fields.Profile, place: Place) -> Configs:
    configs: Configs = {}
    for index, entry in enumerate(old.plugin_config):
        name = entry.name if entry.name.isalnum() else shown(entry.name)
        if entry.name in configs:
            (place / f"pluginConfig[{index}]").note(f"left out: only the first {name} was read")
        else:
            configs[entry.name] = entry.args, place / f"pluginConfig[{name}].args"
    return configs


def _enabled(plugins: fields.Plugins, place: Place) -> dict[str, Place]:
    enabled = {}
    for point, listed in asdict(plugins).items():
        if listed.disabled:
            (place / point / "disabled").note("left out: the descheduler ignores this list")
        where = place / point / "enabled"
        for name in listed.enabled:
            near = nearest(name, [*STRATEGIES, EVICTOR], cutoff=0.8)
            if point in ("presort", "sort"):
                where.note(f"{shown(name)} is left out: the descheduler ignores this list")
            elif near and near != name:
                raise where.fault(f"{shown(name)} is not a plugin; did you mean {near}?")
            elif point in ("filter", "preevictionfilter"):
                if name != EVICTOR:
                    raise where.fault(
                        f"cannot tell which pods {shown(name)} protects; "
                        "remove it, and say the same with scope or protections"
                    )
            elif name not in STRATEGIES:
                where.note(f"{shown(name)} is left out: it is not one of the ten strategies")
            elif (right := STRATEGIES[name].extension_point) != point:
                raise where.fault(f"the descheduler cannot run {name} here; list it under {right}")
            else:
                enabled[name] = where
    return enabled


def _parts(name: str, args: Any, place: Place, queries: list[str]) -> list[Part]:
    strategy = STRATEGIES[name]
    try:
        parts = list(strategy.parts(Converter().read(args, strategy.args, place.path), place))
    except Inert:
        place.note("left out: it could not match any pod")
        return []
    for part in parts:
        settings = _settings(part.goal, [part])
        try:
            Converter(check).read(plain(settings), type(settings))
        except Invalid as fault:
            raise place.fault(f"as goals.{part.goal}.{fault}") from None
        if part.query and queries and part.query != queries[0]:
            place.note("left out: a policy has one Prometheus query; put this in a second policy")
            return []
        if part.query:
            queries.append(part.query)
    return parts


def _groups(parts: list[Part]) -> list[list[Part]]:
    """A profile has one scope for each goal, so strategies that differ there are kept apart."""
    groups: list[list[Part]] = []
    for part in parts:
        for group in groups:
            same_goal = [other for other in group if other.goal == part.goal]
            if group[0].lift == part.lift and all(other.scope == part.scope for other in same_goal):
                group.append(part)
                break
        else:
            groups.append([part])
    return groups


def _settings(goal: Goal, group: list[Part]) -> GoalSettings:
    """The goal with every switch off but those that a strategy asks for."""
    settings: GoalSettings = getattr(Goals(), goal)
    parts = [part for part in group if part.goal == goal]
    if not parts:
        return settings if goal == Goal.RETIRE else replace(settings, enabled=False)
    values: dict[str, Any] = {key: False for key, on in asdict(settings).items() if on is True}
    for part in parts:
        values |= part.settings
    if goal == Goal.RETIRE:
        values["rules"] = tuple(rule for part in parts for rule in part.settings["rules"])
    return replace(settings, **values | {"enabled": True, "scope": parts[0].scope})
