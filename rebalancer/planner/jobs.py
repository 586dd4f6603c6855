"""A spread rule may count Jobs' pods. A move that evens those out is undone when they finish."""

from collections.abc import Callable
from contextlib import ExitStack

from rebalancer.cluster.selectors import matches
from rebalancer.planner.faults import Fault
from rebalancer.planner.standing import Standing

_SPREADS = ("spread", "soft_spread")


def is_skewed_by_jobs(
    standing: Standing, broken: list[Fault], rules: Callable[[Standing], list[Fault]]
) -> bool:
    """Whether all that is `broken` are spread rules, which would hold but for Jobs' pods."""
    board, pod = standing.board, standing.pod
    if any(fault.setting not in _SPREADS for fault in broken):
        return False
    selectors = [rule.label_selector for rule in pod.spec.topology_spread_constraints]
    counted = [
        other
        for job in board.jobs.get(pod.namespace, ())
        for other in job.pods
        if other is not pod and other.node in board.table.index
        if any(selector and matches(selector.compiled(), other.labels) for selector in selectors)
    ]
    if not counted:
        return False
    with ExitStack() as stack:
        for other in counted:
            stack.enter_context(board.state.vacating(other, board.node_of(other), None))
        lasting = rules(Standing(board, pod))
    return not any(f.setting in _SPREADS and f.cost[standing.source] > 0 for f in lasting)
