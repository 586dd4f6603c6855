"""Whether a namespace's ResourceQuotas have room for more pods."""

from collections.abc import Iterable

from rebalancer.cluster.objects import Quota, QuotaScope
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.quantities import CPU, MEMORY, amount


def quota_shortfall(
    quotas: Iterable[Quota], spec: PodSpec, also: Iterable[PodSpec], freed: PodSpec | None = None
) -> str:
    """Why the pod would be refused, once `also` are charged and `freed` is not; else ""."""
    for quota in quotas:
        if not _in_scope(quota, spec):
            continue
        others = [other for other in also if _in_scope(quota, other)]
        for name, hard in sorted(quota.spec.hard.items()):
            side, resource = _charged(name)
            if not side:
                continue
            if resource in (CPU, MEMORY) and not spec.resources:
                containers = spec.containers + spec.init_containers
                if any(resource not in getattr(c.resources, side) for c in containers):
                    return f"ResourceQuota {quota.name} needs {name} on every container"
            needed = _charge(spec, side, resource)
            used = amount(resource, quota.status.used.get(name, 0))
            used += sum(_charge(other, side, resource) for other in others)
            used -= _charge(freed, side, resource) if freed and _in_scope(quota, freed) else 0
            if needed and used + needed > amount(resource, hard):
                return f"ResourceQuota {quota.name} has no room for it under {name}: {hard}"
    return ""


def _charged(name: str) -> tuple[str, str]:
    """The side of a pod's resources, and the resource, that a quota's line counts."""
    side, _, resource = name.partition(".")
    if name in ("pods", "count/pods"):
        return "count", "pods"
    if side in ("requests", "limits"):
        return side, resource
    if name in (CPU, MEMORY, "ephemeral-storage") or name.startswith("hugepages-"):
        return "requests", name
    return "", ""


def _charge(spec: PodSpec, side: str, resource: str) -> int:
    return 1 if side == "count" else spec.total(side).get(resource, 0)


def _in_scope(quota: Quota, spec: PodSpec) -> bool:
    scopes = [QuotaScope(name) for name in quota.spec.scopes]
    scopes += quota.spec.scope_selector.match_expressions if quota.spec.scope_selector else ()
    return all(_meets(scope, spec) for scope in scopes)


def _meets(scope: QuotaScope, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is None) == scope.scope_name.startswith("Not")
        case "BestEffort" | "NotBestEffort":
            asks = bool(spec.requests.get(CPU) or spec.requests.get(MEMORY))
            return asks == scope.scope_name.startswith("Not")
        case "PriorityClass":
            return scope.accepts(spec.priority_class_name or None)
    return True  # counting a pod that is out of scope only holds a move back
