"""What a pod's PodDisruptionBudget and its namespace's quota allow."""

from rebalancer.cluster.budgets import desired_healthy, means_never, rule_text
from rebalancer.cluster.objects import Budget
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler.quota import quota_shortfall


def budget_of(candidate: Candidate) -> Budget | Blocked | None:
    """The one PDB that its eviction is charged to, or why no eviction can ever pass."""
    pod = candidate.pod
    if pod.phase != "Running" or not (budgets := candidate.facts.budgets(pod)):
        return None
    if len(budgets) > 1:
        names = " and ".join(budget.name for budget in budgets)
        return Blocked(Reason.BUDGET_OVERLAP, f"{names} overlap, so every eviction fails")
    if means_never(budget := budgets[0]):
        return Blocked(Reason.BUDGET, f"PDB {budget.name} has {rule_text(budget)}")
    if budget.spec.min_available is None and budget.spec.max_unavailable is None:
        return Blocked(Reason.BUDGET, f"PDB {budget.name} sets no limit, so it allows nothing")
    return budget


def spare(budget: Budget, workload: Workload) -> int:
    """Healthy pods beyond what it asks. Its status lags by seconds, so we count too."""
    status = budget.status
    if any(condition.reason == "SyncFailed" for condition in status.conditions):
        return -1
    # A status that is ahead of its owner's size still counts a pod that has just left.
    shared = status.expected_pods > workload.replicas
    expected = status.expected_pods if shared else workload.replicas
    healthy = status.current_healthy if shared else workload.ready
    return max(healthy, workload.ready) - desired_healthy(budget, expected)


def allows_unready_eviction(budget: Budget, workload: Workload) -> bool:
    if budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
        return True
    over = spare(budget, workload)
    return over > 0 or (over == 0 and budget.status.desired_healthy > 0)


def exhausted(budget: Budget, no_surge: str = "") -> Blocked:
    detail = f"PDB {budget.name} ({rule_text(budget)}) allows no disruption"
    return Blocked(Reason.BUDGET, detail + f", and it cannot surge: {no_surge}" * bool(no_surge))


def no_quota(
    candidate: Candidate, *, extra: int = 0, once_gone: bool = False, in_flight: bool = False
) -> str:
    """Why its namespace has no room for its replacement and `extra` more like it, or "".

    A terminating pod counts too, so any move but a StatefulSet's needs room for one more.
    """
    sim, pod = candidate.sim, candidate.pod
    if not (quotas := candidate.facts.quotas.get(pod.namespace)):
        return ""
    spec, gone = sim.replacement(pod).spec, once_gone or candidate.workload.owner.keeps_names
    others = [spec] * extra + (sim.flight.new_pods(pod.namespace) if in_flight else [])
    return quota_shortfall(quotas, spec, others, pod.spec if gone else None)
