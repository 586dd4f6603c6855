"""A spread rule may count Jobs' pods. A move that evens those out is undone when they finish."""

from collections.abc import Callable
from contextlib import ExitStack

from rebalancer.cluster.selectors import matches
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.cost.violations import Rule, Violation

_SPREADS = (Rule.SPREAD, Rule.SOFT_SPREAD)


def is_skewed_by_jobs(
    cost: PlacementCost, broken: list[Violation], rules: Callable[[PlacementCost], list[Violation]]
) -> bool:
    """Whether all that is `broken` are spread rules, which would hold but for Jobs' pods."""
    sim, pod = cost.sim, cost.pod
    if any(violation.rule not in _SPREADS for violation in broken):
        return False
    selectors = [rule.label_selector for rule in pod.spec.topology_spread_constraints]
    counted = [
        other
        for job in sim.jobs.get(pod.namespace, ())
        for other in job.pods
        if other is not pod and other.node in sim.table.index
        if any(selector and matches(selector.compiled(), other.labels) for selector in selectors)
    ]
    if not counted:
        return False
    with ExitStack() as stack:
        for other in counted:
            stack.enter_context(sim.state.vacating(other, sim.node_of(other), None))
        lasting = rules(PlacementCost(sim, pod))
    return not any(f.rule in _SPREADS and f.cost[cost.source] > 0 for f in lasting)
