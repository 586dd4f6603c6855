"""Which PodDisruptionBudgets select a pod, and what they can ever allow."""

from collections.abc import Iterable

from rebalancer.cluster.objects import Budget, scaled
from rebalancer.cluster.selectors import Labels, SelectorIndex


class BudgetIndex:
    def __init__(self, budgets: Iterable[Budget]) -> None:
        self._index: SelectorIndex[Budget] = SelectorIndex()
        for budget in budgets:
            self.add(budget)

    def add(self, budget: Budget) -> None:
        if budget.spec.selector:  # with none at all, it selects no pod
            self._index.add(budget.namespace, budget.spec.selector.compiled(), budget)

    def selecting(self, namespace: str, labels: Labels) -> list[Budget]:
        found = self._index.matching(namespace, labels)
        return sorted(found, key=lambda budget: budget.name) if len(found) > 1 else found


def desired_healthy(budget: Budget, expected: int) -> int:
    spec = budget.spec
    if spec.max_unavailable is not None:
        return max(0, expected - scaled(spec.max_unavailable, expected, round_up=True))
    return scaled(spec.min_available or 0, expected, round_up=True)


def means_never(budget: Budget) -> bool:
    """Its owner wants no disruption at all, however many pods there are."""
    return budget.spec.max_unavailable in (0, "0%") or budget.spec.min_available == "100%"


def is_current(budget: Budget) -> bool:
    """Until its controller has seen it, the API server refuses every eviction."""
    return budget.status.observed_generation >= budget.metadata.generation


def rule_text(budget: Budget) -> str:
    if budget.spec.max_unavailable is not None:
        return f"maxUnavailable: {budget.spec.max_unavailable}"
    return f"minAvailable: {budget.spec.min_available}"
