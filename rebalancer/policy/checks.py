"""What a policy's types cannot say: settings that contradict each other, or would do nothing."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import singledispatch
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from rebalancer.cluster.quantities import CPU, MEMORY, PODS
from rebalancer.cluster.usage import QUERY
from rebalancer.policy import schema
from rebalancer.policy.convert import Invalid, at, nearest, shown, suggest
from rebalancer.policy.values import http_url

PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
STATES = (
    *PHASES,
    *("NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError", "Evicted"),
    *("PodInitializing", "ContainerCreating", "ImagePullBackOff", "CrashLoopBackOff"),
    *("CreateContainerConfigError", "ErrImagePull", "CreateContainerError", "InvalidImageName"),
    *("OOMKilled", "Error", "Completed", "DeadlineExceeded", "ContainerCannotRun", "StartError"),
)
_RESOURCES = (CPU, MEMORY, PODS, "ephemeral-storage")
_OTHER_RESOURCE = re.compile(r"[a-z0-9.-]+/[\w.-]+|hugepages-\w+", re.ASCII)
NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_NAMESPACE_PATTERN = re.compile(r"[a-z0-9*?-]{1,63}")
TAINT = re.compile(r"[\w./-]+(=[\w.-]*)?", re.ASCII)
KIND = re.compile(r"[A-Z][A-Za-z0-9]*")
INDIRECT_OWNERS = {"Deployment": "ReplicaSet", "CronJob": "Job"}


@singledispatch
def check(section: object) -> None:
    """Raises `Invalid`, with a path inside the section. Its own sections are already checked."""


def _each(key: str, names: Iterable[str], syntax: re.Pattern[str], wanted: str) -> None:
    for name in names:
        if not syntax.fullmatch(name):
            raise Invalid(key, f"{shown(name)} is not {wanted}")


def _namespaces(key: str, names: Iterable[str]) -> None:
    _each(key, names, _NAMESPACE_PATTERN, "a namespace; write a list such as [shop, team-*]")


def _resources(key: str, names: Iterable[str], known: tuple[str, ...] = _RESOURCES) -> None:
    for name in names:
        if name not in known and not _OTHER_RESOURCE.fullmatch(name):
            fix = suggest({"gpu": "nvidia.com/gpu"}.get(name, name), (*known, "nvidia.com/gpu"))
            raise Invalid(at(key, name), f"unknown resource; {fix}")


def _positive(key: str, length: timedelta) -> None:
    if not length:
        raise Invalid(key, "must be longer than 0; write one such as 10m")


def _unique(key: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise Invalid(key, f"each needs a name of its own, and {count} have {shown(name)}")


@check.register
def _scope(scope: schema.Scope) -> None:
    _namespaces("namespaces", scope.namespaces)
    _namespaces("excludeNamespaces", scope.exclude_namespaces)
    kinds = {"ownerKinds": scope.owner_kinds, "excludeOwnerKinds": scope.exclude_owner_kinds}
    for key, names in kinds.items():
        _each(key, names, KIND, "a kind; write a list such as [Job, StatefulSet]")
        for indirect, direct in INDIRECT_OWNERS.items():
            if indirect in names:
                raise Invalid(key, f"a {indirect} does not own its pods directly; write {direct}")


@check.register
def _window(window: schema.Window) -> None:
    example = '"0 9 * * 1-5" is 09:00 on weekdays'
    if len(window.cron.split()) != 5:
        raise Invalid("cron", f"{shown(window.cron)} does not have five fields; {example}")
    try:
        CronSim(window.cron, datetime(2000, 1, 1, tzinfo=UTC))
    except (CronSimError, ValueError) as error:
        raise Invalid(
            "cron", f"{str(error).lower()[:60]} in {shown(window.cron)}; {example}"
        ) from None
    _positive("duration", window.duration)
    try:
        ZoneInfo(window.time_zone)
    except (KeyError, ValueError, OSError):
        near = nearest(window.time_zone, available_timezones(), cutoff=0.6)
        fix = f"did you mean {near}?" if near else "use a name such as Europe/Berlin"
        raise Invalid("timeZone", f"{shown(window.time_zone)} is not a time zone; {fix}") from None


@check.register
def _taints(goal: schema.Rules | schema.Preferences) -> None:
    wanted = "a taint; write key or key=value, with no effect"
    _each("onlyTaints", goal.only_taints, TAINT, wanted)
    _each("ignoreTaints", goal.ignore_taints, TAINT, wanted)


@check.register
def _consolidate(goal: schema.Consolidate) -> None:
    _resources("below", goal.below)
    _resources("resources", goal.resources)
    _percentage("ceiling", goal.ceiling)


def _percentage(key: str, value: float) -> None:
    if 0 < value < 1:
        raise Invalid(key, f"is in per cent; write {value * 100:g}, not {value:g}")


@check.register
def _thresholds(thresholds: schema.Thresholds) -> None:
    low, high = thresholds.low, thresholds.high
    _resources("low", low, (*_RESOURCES, QUERY))
    _resources("high", high, (*_RESOURCES, QUERY))
    if not low or low.keys() != high.keys():
        raise Invalid("", "low and high must name the same resources, such as {cpu: 20}")
    for resource in low:
        if low[resource] > high[resource] and not thresholds.relative:
            raise Invalid(f"low.{resource}", f"is above high ({high[resource]:g}); lower it")


@check.register
def _balance(goal: schema.Balance) -> None:
    if goal.stop > goal.start:
        raise Invalid("stop", f"{goal.stop:g} is above start ({goal.start:g}); lower it")
    named = set(goal.thresholds.low) if goal.thresholds else set()
    if goal.source == "prometheus" and named - {QUERY}:
        raise Invalid("thresholds", f"Prometheus gives one figure a node; name only {QUERY}")
    if goal.source != "prometheus" and QUERY in named:
        raise Invalid("source", f"thresholds on {QUERY} need Prometheus; set it to prometheus")


@check.register
def _condition(condition: schema.PodCondition) -> None:
    if condition == schema.PodCondition():
        raise Invalid("", "would match every pod; set type, status, reason or olderThan")


@check.register
def _retire_rule(rule: schema.RetireRule) -> None:
    listed = rule.states or rule.reasons or rule.exit_codes or rule.conditions
    if not listed and rule.older_than is None and rule.restarts is None:
        tests = "olderThan, restarts, states, reasons, exitCodes or conditions"
        raise Invalid("", f"has no test, so it would retire every pod; set {tests}")
    for state in rule.states:
        if state not in STATES:
            near = nearest(state, STATES)
            fix = f"did you mean {near}?" if near else "list other reasons under reasons"
            raise Invalid("states", f"{shown(state)} is not a known state; {fix}")


@check.register
def _pool_rule(rule: schema.PoolRule) -> None:
    if not rule.nodes:
        raise Invalid("nodes", "is empty, so it would match every node; write one such as pool=a")
    if not rule.only and not rule.home_of:
        raise Invalid("", "says nothing of its nodes; list namespaces under only or homeOf")
    _namespaces("only", rule.only)
    _namespaces("homeOf", rule.home_of)


@check.register
def _pools(pools: schema.Pools) -> None:
    _unique("settings", (pool.name for pool in pools.settings))


@check.register
def _limits(limits: schema.Limits) -> None:
    _positive("deadline", limits.deadline)
    _positive("startTimeout", limits.start_timeout)


@check.register
def _prometheus(prometheus: schema.Prometheus) -> None:
    if not http_url(prometheus.url):  # not quoted: it may hold a password
        raise Invalid("url", "is not a URL; write one such as http://prometheus.monitoring:9090")
    if not prometheus.query:
        raise Invalid("query", "is empty; write PromQL that gives 0 to 1 for each node")


@check.register
def _usage(usage: schema.UsageSettings) -> None:
    _positive("maxAge", usage.max_age)
    _percentage("memoryCeiling", usage.memory_ceiling)


@check.register
def _policy(policy: schema.Policy) -> None:
    _each("stateNamespace", [policy.state_namespace], NAMESPACE, "the name of a namespace")
    _unique("profiles", (profile.name for profile in policy.profiles))
    if policy.profiles and policy.goals != schema.Goals():
        raise Invalid("goals", "has no effect beside profiles; move it into each profile")
    for profile in policy.effective_profiles:
        if profile.goals.balance.source == "prometheus" and not policy.usage.prometheus:
            raise Invalid("usage.prometheus", "is missing, and balance reads it; set url and query")
