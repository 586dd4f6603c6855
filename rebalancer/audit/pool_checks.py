"""Pods on the wrong kind of pool."""

from collections.abc import Iterator

from rebalancer.audit.catalogue import APPS_ON_SYSTEM, SYSTEM_ON_APPS
from rebalancer.audit.commands import patch_pods, run, shell, target_of
from rebalancer.audit.platforms import is_system_namespace, lasting_taint, platform_of
from rebalancer.audit.proposals import Diagnosis, NewTaint, Proposal, Step
from rebalancer.audit.survey import Survey
from rebalancer.audit.taints import letting_in
from rebalancer.autoscaler.drain import SYSTEM_NAMESPACE
from rebalancer.autoscaler.pools import Pool
from rebalancer.autoscaler.providers import AKS_MODE, CONTROL_PLANE, POOL_LABELS, provider_pool
from rebalancer.autoscaler.system_pools import has_place_on, in_system_pool
from rebalancer.autoscaler.taints import is_lasting
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import Taint
from rebalancer.policy.schema import Goal
from rebalancer.scheduler.nodes import tolerates
from rebalancer.words import count, some

_ADD_ONS_ONLY = Taint("CriticalAddonsOnly", "NoSchedule", "true")
_APPS_ONLY = Taint("dedicated", "NoSchedule", "apps")


def is_system_pool(survey: Survey, pool: Pool) -> bool:
    return all(in_system_pool(survey.snapshot.nodes[n], survey.policy.pools) for n in pool.nodes)


def check_pools(survey: Survey) -> Iterator[Diagnosis]:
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
    homes = system + [pool for pool in others if _admitted(survey, SYSTEM_NAMESPACE, pool.nodes[0])]
    for pool in (pool for pool in others if pool.autoscaled and homes and pool not in homes):
        add_ons = [pod for pod in _pods_on(survey, pool) if pod.namespace == SYSTEM_NAMESPACE]
        if pods := _could_leave(survey, add_ons, _APPS_ONLY, homes):
            yield SYSTEM_ON_APPS.found(
                f"Pool/{pool.name}",
                f"Autoscaled pool {pool.name} runs {count(len(pods), 'kube-system pod')}",
                [_listed(pods), f"System pools: {some([home.name for home in homes])}"],
                *_send_home(survey, homes, pods),
                _keep_off(survey, pool, _APPS_ONLY, pods),
            )


def _pods_on(survey: Survey, pool: Pool) -> Iterator[Pod]:
    return (pod for name in pool.nodes for pod in survey.on_node[name])


def _admitted(survey: Survey, namespace: str, node: str) -> bool:
    return has_place_on(survey.snapshot.nodes[node], namespace, survey.policy.pools)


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


def _send_home(survey: Survey, system: list[Pool], strays: list[Pod]) -> Iterator[Proposal]:
    """A node selector on the few strays, where a taint would need a toleration on all the rest."""
    homes = frozenset(name for pool in system for name in pool.nodes)
    workloads = [survey.by_id[w.id] for w in survey.workloads_of(strays) if survey.is_patchable(w)]
    usable = homes.intersection(*(survey.eligible(pod.spec) for pod in strays))
    home = max(system, key=lambda pool: len(usable.intersection(pool.nodes)))
    own = survey.snapshot.nodes[home.nodes[0]].labels
    keys = (AKS_MODE, survey.policy.pools.label, *POOL_LABELS)
    labels = ({key: own[key]} for key in keys if key in own)
    selector = next((label for label in labels if survey.labelled(label) <= homes), None)
    if not selector or not workloads:
        return
    # The system pool may get its taint before or after this fix, so they tolerate it either way.
    steps = letting_in(survey, workloads, _ADD_ONS_ONLY)
    by_id = sorted({workload.id: workload for workload in workloads}.items())
    steps += [patch_pods(target_of(workload), nodeSelector=selector) for _, workload in by_id]
    yield Proposal(
        "Give these workloads a node selector for the system pool, and its usual toleration.",
        (*steps,),
        "They can then run nowhere else, so the system pool must keep room for them.",
    )


def _keep_off(survey: Survey, pool: Pool, taint: Taint, strays: list[Pod]) -> Proposal:
    """Tolerations for the workloads that belong there, the taint, and then the moves."""
    leaving = {workload.id for workload in survey.workloads_of(strays)}
    move = run(Goal.RULES, leaving)
    if all(survey.own_taints[name] for name in pool.nodes):
        summary = "The pool's taint came after these pods. Move them off."
        return Proposal(summary, (move,), restarts=len(strays))
    staying = [w for w in survey.workloads_of(_pods_on(survey, pool)) if w.id not in leaving]
    steps = letting_in(survey, staying, taint)
    nodes = [survey.snapshot.nodes[name] for name in pool.nodes]
    shared = [t for t in nodes[0].spec.taints if all(t in node.spec.taints for node in nodes)]
    lasting = provider_pool(nodes[0]) == pool.name and lasting_taint(
        platform_of(nodes[0]), pool.name, taint, [*filter(is_lasting, shared)]
    )
    command = lasting or shell("kubectl", "taint", "nodes", *pool.nodes, str(taint), "--overwrite")
    steps.append(Step(command, NewTaint(taint, frozenset(pool.nodes))))
    summary = f"Taint the pool {taint}, after the workloads that belong there tolerate it."
    if not lasting:
        summary += (
            " Set the taint in the pool's own settings too, for the nodes that it gets later."
        )
    risk = "From then on, only pods with the toleration can start there."
    by_hand = [
        workload.name
        for workload in staying
        if not survey.is_patchable(workload)
        and not all(p.tied_to_node or tolerates(p.spec.tolerations, taint) for p in workload.pods)
    ]
    if by_hand:
        risk += f" These need it at their source: {some(sorted(by_hand))}."
    return Proposal(summary, (*steps, move), risk, len(strays))
