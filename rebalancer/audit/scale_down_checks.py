"""Underused nodes that the cluster autoscaler will not remove."""

from collections.abc import Iterator
from datetime import timedelta
from math import ceil

from rebalancer.audit.budget_checks import never_allows, unblock
from rebalancer.audit.catalogue import AT_MINIMUM, BLOCKED
from rebalancer.audit.commands import annotate, annotate_pods, kubectl, shell, target_of
from rebalancer.audit.platforms import Platform, is_managed, lower_minimum, platform_of
from rebalancer.audit.pool_checks import is_system_pool
from rebalancer.audit.proposals import Diagnosis, LowerMinimum, NewBudget, Proposal, Step
from rebalancer.audit.survey import Survey
from rebalancer.autoscaler import drain
from rebalancer.autoscaler.drain import Cause, Obstacle
from rebalancer.autoscaler.pools import Group, Pool
from rebalancer.cluster.marks import is_detached, is_temporary
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.objects import Budget, BudgetSpec, Deployment, PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, PODS
from rebalancer.cluster.selectors import selector_text
from rebalancer.cluster.workloads import Workload
from rebalancer.words import count, some

_SYSTEM_GRACE = timedelta(hours=1)
_STUCK_AFTER = timedelta(hours=1)


def check_scale_down(survey: Survey) -> Iterator[Diagnosis]:
    nodes = survey.snapshot.nodes
    for pool in survey.pools:
        for group in [] if pool.karpenter else pool.groups:
            idle = [name for name in group.nodes if survey.utilisation(name) < drain.THRESHOLD]
            if len(group.nodes) > group.minimum:
                for name in idle:
                    yield from _blocked(survey, name)
            elif idle and group.scalable and not is_system_pool(survey, pool):
                yield from _at_minimum(survey, pool, group, idle, platform_of(nodes[idle[0]]))


def obstacles(survey: Survey, node: str) -> list[tuple[Pod, Obstacle]]:
    """What this cluster's autoscaler will not drain, as far as its provider and release tell."""
    lenient = platform_of(survey.snapshot.nodes[node]) in (Platform.GKE, Platform.AKS)
    waived = (Cause.LOCAL_STORAGE,) if lenient else ()
    recent_release = (survey.snapshot.version or (0, 0)) >= (1, 33)
    found = []
    for pod in survey.on_node[node]:
        if pod.tied_to_node:
            continue
        budgets = survey.budgets_of(pod)
        unguarded = pod.namespace == drain.SYSTEM_NAMESPACE and not budgets and pod.owner
        if unguarded and recent_release and survey.now - pod.created > _SYSTEM_GRACE:
            continue
        workload = survey.workloads.of(pod)
        if obstacle := drain.pod_obstacle(pod, workload, budgets, survey.now, waived):
            found.append((pod, obstacle))
    return found


def _blocked(survey: Survey, name: str) -> Iterator[Diagnosis]:
    lasting = [(pod, o) for pod, o in obstacles(survey, name) if lasts(survey, pod, o)]
    evidence = [f"{pod.namespace}/{pod.name}: {obstacle.detail}" for pod, obstacle in lasting]
    fixes = [cure(survey, pod, obstacle) for pod, obstacle in lasting]
    if drain.is_pinned(survey.snapshot.nodes[name]):
        evidence.insert(0, f"The node is annotated {drain.SCALE_DOWN_DISABLED}")
        fixes.insert(0, unpin(name))
    if fixes:
        yield BLOCKED.found(
            f"Node/{name}",
            f"Node {name} is {survey.utilisation(name):.0%} requested, and cannot be removed",
            evidence,
            Proposal.of_parts(fixes),
            cause="Idle nodes that the autoscaler cannot drain",
        )


def lasts(survey: Survey, pod: Pod, obstacle: Obstacle) -> bool:
    """A budget that is spent just now, or a move under way, needs no one's attention."""
    if obstacle.cause is not Cause.BUDGET:
        return not is_detached(pod) and not pod.deleting
    budgets = [budget for budget in survey.budgets_of(pod) if not is_temporary(budget)]
    stuck = any(
        not other.ready and survey.now - other.ready_changed > _STUCK_AFTER
        for budget in budgets
        for other in survey.covered.get((budget.namespace, budget.name), [])
    )
    return len(budgets) > 1 or stuck or any(never_allows(survey, budget) for budget in budgets)


def unpin(node: str) -> Proposal:
    command = annotate(("", "Node", node), drain.SCALE_DOWN_DISABLED, None)
    return Proposal("Remove the node's annotation.", (command,))


def cure(survey: Survey, pod: Pod, obstacle: Obstacle) -> Proposal:
    workload, budgets = survey.workloads.of(pod), survey.budgets_of(pod)

    def annotated(key: str, value: str | None) -> tuple[Step]:
        if survey.is_patchable(workload):
            return (annotate_pods(target_of(workload), key, value),)
        return (annotate((pod.namespace, "Pod", pod.name), key, value),)

    if obstacle.cause is Cause.BUDGET:
        if len(budgets) > 1:
            return Proposal("Give each pod one PDB; see pdb-overlap.")
        if never_allows(survey, budgets[0]):
            return unblock(survey, budgets[0])
        return Proposal(f"Get the pods of PDB {budgets[0].name} Ready.")
    if workload.top and is_managed(workload.top):
        return Proposal(
            f"{survey.manager} manages {workload.name}: change it in the add-on's settings."
        )
    name = workload.name
    if obstacle.cause is Cause.SYSTEM and survey.is_patchable(workload):
        return Proposal(
            f"Add a PDB for {name}, which lets the autoscaler drain a kube-system pod.",
            (_new_budget(survey, workload),),
            "Its only pod is then down while it restarts." if workload.replicas == 1 else "",
        )
    match obstacle.cause:
        case Cause.ANNOTATED:
            return Proposal(
                f"If {name} may restart, remove its safe-to-evict annotation.",
                annotated(drain.SAFE_TO_EVICT, None),
                "The work that its pods are doing may then be cut short.",
            )
        case Cause.LOCAL_STORAGE:
            listed, local = pod.annotations.get(drain.SAFE_VOLUMES, ""), drain.local_volumes(pod)
            return Proposal(
                f"If {name} can do without its local data, say so.",
                annotated(drain.SAFE_VOLUMES, ",".join(filter(None, [listed, *local]))),
                f"The data in {some(local)} is lost whenever the autoscaler evicts a pod.",
            )
        case Cause.OWNER_GONE:
            return Proposal(f"Delete the pods of {name}, which is gone, if they are not needed.")
    return Proposal(
        f"If {name} may be stopped, mark it safe to evict.",
        annotated(drain.SAFE_TO_EVICT, "true"),
        "Its owner has to start it again." if pod.owner else "It may then be stopped for good.",
    )


def _new_budget(survey: Survey, workload: Workload) -> Step:
    top, namespace, name = (
        workload.deployment or workload.controller,
        workload.namespace,
        workload.name,
    )
    assert isinstance(top, Deployment | PodOwner) and top.spec.selector
    while (namespace, name) in survey.snapshot.budgets:
        name += "-drain"
    selector = f"--selector={selector_text(top.spec.selector.compiled())}"
    create = shell(
        "kubectl", "-n", namespace, "create", "pdb", name, selector, "--max-unavailable=1"
    )
    # Each node that the workload keeps has this fix.
    exists = kubectl("get", (namespace, "PodDisruptionBudget", name))
    budget = Budget(Meta(name, namespace), BudgetSpec(top.spec.selector, max_unavailable=1))
    return Step(f"{exists} 2>/dev/null || {create}", NewBudget(budget, workload.id))


def _at_minimum(
    survey: Survey, pool: Pool, group: Group, idle: list[str], platform: Platform
) -> Iterator[Diagnosis]:
    size, nodes = survey.allocatable(group.nodes), len(group.nodes)
    held = survey.requests_on(group.nodes)
    ceiling = survey.policy.goals.consolidate.ceiling / 100
    judged = [resource for resource in size if resource in (CPU, MEMORY, PODS) or held[resource]]
    load = max(held[resource] / max(1, size[resource]) for resource in judged)
    # Two nodes are the least that survive the loss of one, unless other groups see to that.
    needed = max(ceil(load * nodes / max(ceiling, 0.01)), 1 if pool.groups[1:] else 2)
    if needed >= nodes:
        return
    command = lower_minimum(platform, pool.name, group.name, needed)
    yield AT_MINIMUM.found(
        f"Pool/{pool.name}",
        f"Group {group.name} is at its minimum of {group.minimum}, and {needed} would do",
        [f"{count(len(idle), 'node')} under 50% requested: {some(idle)}"],
        Proposal(
            f"Lower the minimum to {needed}, unless the spare nodes are meant as headroom.",
            (
                Step(
                    command, LowerMinimum(pool.name, frozenset(group.nodes), group.minimum - needed)
                ),
            ),
        ),
    )
