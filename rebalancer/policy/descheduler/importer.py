"""A whole descheduler policy, as one of ours."""

from typing import Any

from msgspec.structs import replace

from rebalancer.policy.checks import check
from rebalancer.policy.convert import Converter, Invalid, shown
from rebalancer.policy.descheduler import fields, helm, legacy, openshift
from rebalancer.policy.descheduler.place import Place
from rebalancer.policy.descheduler.profiles import import_profile
from rebalancer.policy.schema import (
    Goal,
    Goals,
    Limits,
    Methods,
    Mode,
    Policy,
    Pools,
    Profile,
    Prometheus,
    Scope,
    UsageSettings,
)


def is_descheduler(document: dict[str, Any]) -> bool:
    profiles = document.get("profiles")
    return (
        document.get("kind") in ("DeschedulerPolicy", openshift.KIND)
        or str(document.get("apiVersion")).startswith("descheduler/")
        or helm.is_values(document)
        or ("apiVersion" not in document and "strategies" in document)
        or (
            "apiVersion" not in document
            and isinstance(profiles, list)
            and any(isinstance(profile, dict) and "plugins" in profile for profile in profiles)
        )
    )


def import_policy(document: dict[str, Any], notes: list[str]) -> Policy:
    """Adds to `notes` a line for each field that is left out or means something else here."""
    place = Place("", notes)
    if document.get("kind") == openshift.KIND:
        document, scope = openshift.operators_policy(document, place)
        return replace(_import(document, place), scope=scope)
    if helm.is_values(document):
        document, place = helm.policy_in_values(document, place), place / helm.POLICY
    is_old = "strategies" in document and not document.get("apiVersion")
    if is_old or document.get("apiVersion") == legacy.API_VERSION:
        document = legacy.upgraded(document, place)
    return _import(document, place)


def _import(document: dict[str, Any], place: Place) -> Policy:
    old = _read(document, place)
    queries: list[str] = []
    profiles = [
        profile
        for index, entry in enumerate(old.profiles)
        for profile in import_profile(entry, place / f"profiles[{index}]", queries)
    ]
    if old.eviction_failure_event_notification is not None:
        (place / "evictionFailureEventNotification").note(
            "not needed: every refusal and failure is in the run's report and metrics"
        )
    packs = any(profile.goals.consolidate.enabled for profile in profiles)
    policy = Policy(
        scope=Scope(node_selector=old.node_selector),
        pools=Pools(mode=_mode(profiles, packs, place)),
        methods=Methods(hand_over=not packs),  # it lets the autoscaler evict what was excluded
        limits=Limits(
            moves=old.max_no_of_pods_to_evict_total,
            per_node=old.max_no_of_pods_to_evict_per_node,
            per_namespace=old.max_no_of_pods_to_evict_per_namespace,
            grace_period_seconds=old.grace_period_seconds,
        ),
        usage=UsageSettings(prometheus=_prometheus(old, queries, place)),
    )
    if not profiles:
        (place / "profiles").note("no strategy is enabled, so this policy moves nothing")
        off = {goal.value: replace(getattr(Goals(), goal), enabled=False) for goal in Goal}
        return replace(policy, goals=replace(Goals(), **off))
    place.notes.append(
        "the rebalancer's own protections hold too, such as for running Jobs, StatefulSets, "
        "kube-system and new pods; `rebalancer plan` names each, and how to lift it"
    )
    return _with_profiles(policy, profiles)


def _read(document: dict[str, Any], place: Place) -> fields.DeschedulerPolicy:
    version = document.get("apiVersion") or fields.API_VERSION
    if version != fields.API_VERSION:
        raise Invalid(
            "apiVersion",
            f"{shown(version)} cannot be imported; write it as {fields.API_VERSION}, with profiles",
        )

    def ignored(path: str, fix: str) -> None:
        hint = f" ({fix})" if fix.endswith("?") else ""
        Place(path, place.notes).note(f"left out: the descheduler ignores this key{hint}")

    return Converter(on_unknown=ignored).read(document, fields.DeschedulerPolicy, place.path)


def _mode(profiles: list[Profile], packs: bool, place: Place) -> Mode | None:
    """The descheduler never asked the autoscaler whether to spread or to pack."""
    spreads = any(profile.goals.balance.enabled for profile in profiles)
    if spreads and packs:
        (place / "profiles").note(
            "LowNodeUtilization and HighNodeUtilization would undo each other: pools that the "
            "autoscaler can shrink are packed, and the rest are spread; pools.settings can choose"
        )
        return None
    return Mode.SPREAD if spreads else Mode.PACK if packs else None


def _prometheus(
    old: fields.DeschedulerPolicy, queries: list[str], place: Place
) -> Prometheus | None:
    not_needed = "not needed: the metrics API is read wherever it exists"
    if old.metrics_collector:
        (place / "metricsCollector").note(not_needed)
    found = None
    for index, provider in enumerate(old.metrics_providers):
        where = place / f"metricsProviders[{index}]"
        if provider.source == "KubernetesMetrics":
            where.note(not_needed)
        elif found or not queries or not provider.prometheus:
            where.note("left out: no enabled strategy reads from it")
        else:
            found = Prometheus(provider.prometheus.url, queries[0])
            try:
                check(found)
            except Invalid as fault:
                raise (where / "prometheus" / fault.path).fault(fault.problem) from None
            (where / "prometheus.authToken").note(
                "no token is sent, as Secrets are never read; if Prometheus wants one, "
                "mount it and set usage.prometheus.tokenFile"
            )
    if queries and not found:
        raise (place / "metricsProviders").fault(
            "has no Prometheus, which LowNodeUtilization reads; add one with prometheus.url"
        )
    return found


def _with_profiles(policy: Policy, profiles: list[Profile]) -> Policy:
    """Says once what all profiles share."""
    shared = profiles[0].protections
    if shared and all(profile.protections == shared for profile in profiles):
        policy = replace(policy, protections=shared)
        profiles = [replace(profile, protections=None) for profile in profiles]
    if len(profiles) == 1:
        scope = replace(profiles[0].scope, node_selector=policy.scope.node_selector)
        return replace(policy, scope=scope, goals=profiles[0].goals)
    named: dict[str, Profile] = {}
    for profile in profiles:
        name, number = profile.name, 1
        while name in named:
            name = f"{profile.name}-{(number := number + 1)}"
        named[name] = replace(profile, name=name)
    return replace(policy, profiles=tuple(named.values()))
