"""The descheduler's ten strategies, as settings of our goals."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from rebalancer.cluster.usage import QUERY
from rebalancer.policy import checks
from rebalancer.policy.convert import shown
from rebalancer.policy.descheduler import fields
from rebalancer.policy.descheduler.evictor import ALWAYS_FITS
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.schema import (
    Consolidate,
    Goal,
    Names,
    PodCondition,
    Protection,
    RetireRule,
    Scope,
    Section,
    Thresholds,
)
from rebalancer.policy.values import Duration

_REPLICATED = {"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"}


@dataclass(frozen=True)
class Part:
    """What one strategy asks of one goal."""

    goal: Goal
    scope: Scope
    settings: dict[str, Any]
    lift: tuple[Protection, ...] = ()
    query: str = ""  # for Prometheus


class Inert(Exception):
    """The strategy could never match a pod."""


def _matchable(names: Names, syntax: re.Pattern[str], place: Place, *, only: bool = False) -> Names:
    """Drops the names that the descheduler, which compares them exactly, never matched."""
    kept = tuple(n for n in names if syntax.fullmatch(n) and n not in checks.INDIRECT_OWNERS)
    for name in names:
        if name not in kept:
            direct = checks.INDIRECT_OWNERS.get(name)
            why = f"such pods belong to a {direct}" if direct else "it compares names exactly"
            place.note(
                f"{shown(name)} is left out: it matched nothing in the descheduler, as {why}"
            )
    if only and names and not kept:
        raise Inert
    return kept


def _namespaces(names: fields.Filter, place: Place) -> Scope:
    return Scope(
        namespaces=_matchable(names.include, checks.NAMESPACE, place / "include", only=True),
        exclude_namespaces=_matchable(names.exclude, checks.NAMESPACE, place / "exclude"),
    )


def _scope(args: fields.Selecting, place: Place) -> Scope:
    scope = _namespaces(args.namespaces, place / "namespaces")
    return replace(scope, pod_selector=args.label_selector)


def _evictable(args: fields.Utilization, place: Place) -> Scope:
    names = fields.Filter(exclude=args.evictable_namespaces.exclude)
    return _namespaces(names, place / "evictableNamespaces")


def _without_kinds(scope: Scope, kinds: Names, place: Place) -> Scope:
    return replace(scope, exclude_owner_kinds=_matchable(kinds, checks.KIND, place))


def _seconds(count: int | None) -> Duration | None:
    return None if count is None else Duration(seconds=count)


def _duplicates(args: fields.Duplicates, place: Place) -> Iterator[Part]:
    scope = _namespaces(args.namespaces, place / "namespaces")
    scope = _without_kinds(scope, args.exclude_owner_kinds, place / "excludeOwnerKinds")
    yield Part(Goal.APART, scope, {"fair_share": True})


def _low_utilization(args: fields.LowUtilization, place: Place) -> Iterator[Part]:
    metrics, limit = args.metrics_utilization, args.eviction_limits.node
    source, query = "requests", ""
    if metrics.source == "Prometheus":
        source, query = "prometheus", metrics.prometheus.query
        limit = 1 if limit is None else limit
        if not query:
            raise (place / "metricsUtilization.prometheus.query").fault("is required; add it")
    elif metrics.source or metrics.metrics_server:
        source = "metrics"
    if metrics.prometheus.query and not query:
        (place / "metricsUtilization.prometheus").note("left out: the source is not Prometheus")
    if source != "requests":
        (place / "metricsUtilization").note(
            "a spike moves nothing: a node must read hot for the whole of usage.sustain"
        )
    low, high = (
        {QUERY if name == "MetricResource" else name: share for name, share in side.items()}
        for side in (args.thresholds, args.target_thresholds)
    )
    thresholds = Thresholds(low, high, args.use_deviation_thresholds, args.number_of_nodes)
    settings = {"thresholds": thresholds, "source": source, "max_per_node": limit}
    yield Part(Goal.BALANCE, _evictable(args, place), settings, query=query)


def _high_utilization(args: fields.HighUtilization, place: Place) -> Iterator[Part]:
    if not args.thresholds:
        raise (place / "thresholds").fault("is empty; name a resource, such as cpu: 20")
    resources = tuple(args.thresholds) if args.eviction_modes else ()
    if not resources:
        place.note(
            "a node is emptied whole or not at all, and the rest are filled to at most "
            f"{Consolidate().ceiling}% (goals.consolidate.ceiling)"
        )
    settings = {
        "below": args.thresholds,
        "more_than_nodes": args.number_of_nodes,
        "resources": resources,
    }
    yield Part(Goal.CONSOLIDATE, _evictable(args, place), settings)


def _topology_spread(args: fields.TopologySpread, place: Place) -> Iterator[Part]:
    scope = _scope(args, place)
    if args.topology_balance_node_fit is not None:
        (place / "topologyBalanceNodeFit").note(ALWAYS_FITS)
    if "DoNotSchedule" in args.constraints or not args.constraints:
        yield Part(Goal.RULES, scope, {"spread": True})
    if "ScheduleAnyway" in args.constraints:
        yield Part(Goal.APART, scope, {"soft_spread": True})


def _node_affinity(args: fields.NodeAffinity, place: Place) -> Iterator[Part]:
    if not args.node_affinity_type:
        raise Inert
    scope = _scope(args, place)
    for kind in args.node_affinity_type:
        goal = Goal.RULES if kind.startswith("required") else Goal.PREFERENCES
        yield Part(goal, scope, {"node_affinity": True})


def _node_taints(args: fields.NodeTaints, place: Place) -> Iterator[Part]:
    scope = _scope(args, place)
    if args.included_taints == ():  # unlike its other lists, this one is not "any" when empty
        raise Inert
    only = _matchable(args.included_taints or (), checks.TAINT, place / "includedTaints", only=True)
    ignored = _matchable(args.excluded_taints, checks.TAINT, place / "excludedTaints")
    chosen = {"only_taints": only, "ignore_taints": ignored}
    yield Part(Goal.RULES, scope, {"taints": True, **chosen})
    if args.include_prefer_no_schedule:
        yield Part(Goal.PREFERENCES, scope, {"soft_taints": True, **chosen})


def _anti_affinity(args: fields.Selecting, place: Place) -> Iterator[Part]:
    yield Part(Goal.RULES, _scope(args, place), {"pod_anti_affinity": True})


def _retire(rule: RetireRule, lift: tuple[Protection, ...] = ()) -> Part:
    return Part(Goal.RETIRE, Scope(), {"rules": (rule,)}, lift)


def _restarts(args: fields.Restarts, place: Place) -> Iterator[Part]:
    yield _retire(
        RetireRule(
            scope=_scope(args, place),
            restarts=args.pod_restart_threshold,
            states=args.states,
            init_containers=args.including_init_containers,
        )
    )


def _failed_pods(args: fields.FailedPods, place: Place) -> Iterator[Part]:
    scope = _scope(args, place)
    yield _retire(
        RetireRule(
            scope=_without_kinds(scope, args.exclude_owner_kinds, place / "excludeOwnerKinds"),
            older_than=_seconds(args.min_pod_lifetime_seconds or None),
            states=("Failed",),
            reasons=args.reasons,
            exit_codes=args.exit_codes,
            init_containers=args.including_init_containers,
        )
    )


def _life_time(args: fields.LifeTime, place: Place) -> Iterator[Part]:
    scope = _without_kinds(
        _scope(args, place), args.owner_kinds.exclude, place / "ownerKinds.exclude"
    )
    kinds = _matchable(
        args.owner_kinds.include, checks.KIND, place / "ownerKinds.include", only=True
    )
    rule = RetireRule(
        scope=replace(scope, owner_kinds=kinds),
        older_than=_seconds(args.max_pod_life_time_seconds),
        states=args.states,
        exit_codes=args.exit_codes,
        conditions=tuple(
            PodCondition(
                c.type, c.status, c.reason, _seconds(c.min_time_since_last_transition_seconds)
            )
            for c in args.conditions
        ),
        init_containers=args.including_init_containers,
        ephemeral_containers=args.including_ephemeral_containers,
    )
    # Naming a kind that we protect is a wish to have its pods retired.
    yield _retire(rule, (Protection.OWNER,) if set(kinds) - _REPLICATED else ())


@dataclass(frozen=True)
class Strategy:
    extension_point: str
    args: type[Section]
    parts: Callable[[Any, Place], Iterator[Part]]


STRATEGIES = {
    "RemoveDuplicates": Strategy("balance", fields.Duplicates, _duplicates),
    "LowNodeUtilization": Strategy("balance", fields.LowUtilization, _low_utilization),
    "HighNodeUtilization": Strategy("balance", fields.HighUtilization, _high_utilization),
    "RemovePodsViolatingTopologySpreadConstraint": Strategy(
        "balance", fields.TopologySpread, _topology_spread
    ),
    "RemovePodsViolatingNodeAffinity": Strategy("deschedule", fields.NodeAffinity, _node_affinity),
    "RemovePodsViolatingNodeTaints": Strategy("deschedule", fields.NodeTaints, _node_taints),
    "RemovePodsViolatingInterPodAntiAffinity": Strategy(
        "deschedule", fields.Selecting, _anti_affinity
    ),
    "RemovePodsHavingTooManyRestarts": Strategy("deschedule", fields.Restarts, _restarts),
    "RemoveFailedPods": Strategy("deschedule", fields.FailedPods, _failed_pods),
    "PodLifeTime": Strategy("deschedule", fields.LifeTime, _life_time),
}
