"""Room that was made once is kept, or each job of a queue would need the same moves again."""

from datetime import timedelta

from rebalancer.planner.facts import Facts
from rebalancer.scheduler.nodes import Mask

GOAL = "pending"
_KEPT_FOR = timedelta(hours=24)


def cleared_lately(facts: Facts) -> Mask:
    """The nodes on which an earlier run of the past day made room."""
    return facts.table.cached(
        "cleared for a Pending pod",
        lambda: facts.table.named(
            landing.source
            for landing in facts.snapshot.memory.landings
            if landing.goal == GOAL and facts.now - _KEPT_FOR < landing.at < facts.started
        ),
    )
