"""Where the scheduler samples, a surge can make new pods until a sample holds a good node."""

import numpy as np

from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.placement.proposal import Landing
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction, among

_NEAR = 10  # points of score: a landing this close to the best is not worth another pod


def tries_for(nodes: int, sample: int) -> int:
    """Each sample starts where the last one ended, so this many see every node twice."""
    return 2 * -(-nodes // sample) if nodes > sample else 0


def retry(
    candidate: Candidate, prediction: Prediction, good: Mask, tainted: Mask, tries: int, most: int
) -> Landing | None:
    """Taints up to `most` bad nodes that outscore every good one, so that the best is good."""
    sim, frees_node = candidate.sim, candidate.motive.frees_node
    taintable = sim.facts.taintable

    def rivals() -> Mask:
        totals = prediction.totals(tainted)
        found: Mask = (totals >= among(good, totals).max()) & ~good
        return found

    if frees_node:
        tainted = (tainted | (sim.idle & taintable)) & (~good | sim.draining)
    if count := np.count_nonzero(rivals()):
        if not prediction.steerable or count > most:
            return None
        tainted = tainted | (rivals() & taintable)
        if np.count_nonzero(rivals()):
            return None
    totals, sought = prediction.totals(tainted), good
    target = int(totals.argmax())
    if not frees_node:
        best = int(totals[target])
        sought = good & (totals >= min(best - _NEAR, (best + prediction.bar(totals)) // 2))
    elif good[drawn := prediction.draw(tainted, sim.progress.moves[()])]:
        target = drawn
    return Landing(target, prediction.likely(tainted), tainted, tries, sought)
