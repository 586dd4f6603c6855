"""Finds soft taints under which the scheduler can only pick a good node."""

import numpy as np

from rebalancer.planner.board import Board
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction

_ROUNDS = 3  # a taint can rescale every node's score, and so call for more taints


def steer(
    board: Board, prediction: Prediction, good: Mask, avoided: Mask, most: int, margin: int
) -> tuple[Mask, Mask] | None:
    """The nodes to have our taint, at most `most` of them anew, and the likely landings then."""
    if not ((likely := prediction.likely(avoided, margin)) & ~good).any():
        return avoided, prediction.likely(avoided) if margin else likely
    if not prediction.steerable:
        return None
    trial = avoided & (~good | board.held)
    for _ in range(_ROUNDS):
        totals = prediction.totals(trial)
        bar = prediction.bar(np.where(good, totals, -1))
        rivals = (totals >= max(bar - margin, 0)) & ~good
        if bar < 0 or not rivals.any():
            return None if bar < 0 else (trial, prediction.likely(trial))
        fresh = rivals & ~trial & board.taintable
        trial = trial | fresh
        if not fresh.any() or np.count_nonzero(trial & ~avoided & ~board.idle) > most:
            return None
    return None
