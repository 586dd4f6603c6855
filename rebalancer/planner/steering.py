"""Finds soft taints under which the scheduler can only pick a good node."""

import numpy as np

from rebalancer.planner.board import Board
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction, among

_ROUNDS = 3  # a taint can rescale every node's score, and so call for more taints
_MOST_RIVALS = 2
_NEAR = 10  # points of score: a landing this close to the best is not worth another pod


def steer(
    board: Board, prediction: Prediction, good: Mask, avoided: Mask, most: int, margin: int
) -> tuple[Mask, Mask] | None:
    """The nodes to have our taint, at most `most` of them anew, and the likely landings then."""
    if not np.count_nonzero((likely := prediction.likely(avoided, margin)) & ~good):
        return avoided, prediction.likely(avoided) if margin else likely
    if not prediction.steerable:
        return None
    trial = avoided & (~good | board.held)
    for _ in range(_ROUNDS):
        totals = prediction.totals(trial)
        bar = prediction.bar(among(good, totals))
        rivals = (totals >= max(bar - margin, 0)) & ~good
        if bar < 0 or not np.count_nonzero(rivals):
            return None if bar < 0 else (trial, prediction.likely(trial))
        fresh = rivals & ~trial & board.taintable
        trial = trial | fresh
        if not np.count_nonzero(fresh) or np.count_nonzero(trial & ~avoided & ~board.idle) > most:
            return None
    return None


def seek(
    board: Board, prediction: Prediction, good: Mask, avoided: Mask
) -> tuple[Mask, Mask] | None:
    """For a pod that can be made again until the scheduler's sample holds a good node.

    Gives the nodes to have our taint, and the landings to settle for. The best of all nodes must
    be good: some sample holds it, and it wins there.
    """
    totals = prediction.totals(avoided)
    rivals = (totals >= among(good, totals).max()) & ~good
    if rivals.any():
        if not prediction.steerable or np.count_nonzero(rivals) > _MOST_RIVALS:
            return None
        avoided = avoided | (rivals & board.taintable)
        totals = prediction.totals(avoided)
        if ((totals >= among(good, totals).max()) & ~good).any():
            return None
    best = int(totals.max())
    return avoided, good & (totals >= min(best - _NEAR, (best + prediction.bar(totals)) // 2))
