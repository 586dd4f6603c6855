"""Pods on the wrong kind of pool."""

import re
from collections.abc import Iterator

from rebalancer.audit.catalogue import APPS_ON_SYSTEM, SYSTEM_ON_APPS
from rebalancer.audit.commands import shell, target_of, tolerate, toleration_for
from rebalancer.audit.findings import Finding, Fix
from rebalancer.audit.platforms import is_managed, is_system_namespace, lasting_taint, platform_of
from rebalancer.audit.survey import Survey, template_of
from rebalancer.autoscaler.drain import SYSTEM_NAMESPACE
from rebalancer.autoscaler.pools import Pool
from rebalancer.autoscaler.providers import CONTROL_PLANE, provider_pool
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import Taint
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.scopes import named_in
from rebalancer.scheduler.nodes import tolerates
from rebalancer.words import count, some

_ADD_ONS_ONLY = Taint("CriticalAddonsOnly", "NoSchedule", "true")
_APPS_ONLY = Taint("dedicated", "NoSchedule", "apps")
_SYSTEM_NAME = re.compile(r"(?:^|-)sys(?:tem)?(?:pool)?(?:$|-)")


def is_system_pool(survey: Survey, pool: Pool) -> bool:
    node = survey.snapshot.nodes[pool.nodes[0]]
    return (
        node.labels.get("kubernetes.azure.com/mode") == "system"
        or any(taint.key == _ADD_ONS_ONLY.key for taint in node.spec.taints)
        or _SYSTEM_NAME.search(pool.name) is not None
        or _admitted(survey, SYSTEM_NAMESPACE, node.name)
    )


def check_pools(survey: Survey) -> Iterator[Finding]:
    pools = [pool for pool in survey.pools if pool.name != CONTROL_PLANE]
    system = [pool for pool in pools if is_system_pool(survey, pool)]
    others = [pool for pool in pools if not is_system_pool(survey, pool)]
    for pool in system:
        apps = [pod for pod in _pods_on(survey, pool) if not _belongs(survey, pod)]
        if pods := _could_leave(survey, apps, _ADD_ONS_ONLY, others):
            yield APPS_ON_SYSTEM.found(
                f"Pool/{pool.name}",
                f"System pool {pool.name} runs {count(len(pods), 'application pod')}",
                [_listed(pods), f"Other pools: {some([other.name for other in others])}"],
                _keep_off(survey, pool, _ADD_ONS_ONLY, pods),
            )
    for pool in (pool for pool in others if pool.autoscaled and system):
        add_ons = [pod for pod in _pods_on(survey, pool) if pod.namespace == SYSTEM_NAMESPACE]
        if pods := _could_leave(survey, add_ons, _APPS_ONLY, system):
            yield SYSTEM_ON_APPS.found(
                f"Pool/{pool.name}",
                f"Autoscaled pool {pool.name} runs {count(len(pods), 'kube-system pod')}",
                [_listed(pods), f"System pools: {some([home.name for home in system])}"],
                _keep_off(survey, pool, _APPS_ONLY, pods),
            )


def _pods_on(survey: Survey, pool: Pool) -> Iterator[Pod]:
    return (pod for name in pool.nodes for pod in survey.on_node[name])


def _admitted(survey: Survey, namespace: str, node: str) -> bool:
    """One of the policy's pool rules gives the namespace a place on the node."""
    labels = survey.snapshot.nodes[node].labels
    return any(
        named_in(namespace, rule.only + rule.home_of) and rule.nodes.matches(labels)
        for rule in survey.policy.pools.rules
    )


def _belongs(survey: Survey, pod: Pod) -> bool:
    return is_system_namespace(pod.namespace) or _admitted(survey, pod.namespace, pod.node)


def _could_leave(survey: Survey, pods: list[Pod], taint: Taint, elsewhere: list[Pool]) -> list[Pod]:
    """Those that the other pools would take. One that tolerates its node's taints was let in."""
    nodes = frozenset(name for other in elsewhere for name in other.nodes)
    return [
        pod
        for pod in pods
        if not pod.tied_to_node
        and not all(
            tolerates(pod.spec.tolerations, own) for own in survey.own_taints[pod.node] or [taint]
        )
        and not survey.eligible(pod.spec).isdisjoint(nodes)
    ]


def _listed(pods: list[Pod]) -> str:
    return some(sorted(f"{pod.namespace}/{pod.name}" for pod in pods), 10)


def _keep_off(survey: Survey, pool: Pool, taint: Taint, strays: list[Pod]) -> Fix:
    """Tolerations for the workloads that belong there, the taint, and then the moves."""
    move = shell("rebalancer", "run", "--only", "rules")
    if all(survey.own_taints[name] for name in pool.nodes):
        return Fix("The pool's taint came after these pods. Move them off.", (move,))
    leaving = {workload.id for workload in survey.workloads_of(strays)}
    residents = survey.workloads_of(_pods_on(survey, pool))
    staying: dict[str, Workload] = {w.id: w for w in residents if w.id not in leaving}
    commands, by_hand = [], []
    for _, workload in sorted(staying.items()):
        if tolerates(workload.pods[0].spec.tolerations, taint):
            continue
        if survey.is_patchable(workload) and workload.top and not is_managed(workload.top):
            spec = template_of(workload)
            commands.append(tolerate(target_of(workload), spec, [toleration_for(taint)]))
        else:
            by_hand.append(workload.id)
    node = survey.snapshot.nodes[pool.nodes[0]]
    lasting = provider_pool(node) == pool.name and lasting_taint(
        platform_of(node), pool.name, taint
    )
    commands.append(lasting or shell("kubectl", "taint", "nodes", *pool.nodes, str(taint)))
    summary = f"Taint the pool {taint}, after the workloads that belong there tolerate it."
    if by_hand:
        summary += f" These need the toleration at their source: {some(by_hand)}."
    if not lasting:
        summary += (
            " Set the taint in the pool's own settings too, for the nodes that it gets later."
        )
    return Fix(summary, (*commands, move))
