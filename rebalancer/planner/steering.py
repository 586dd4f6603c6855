"""Finds soft taints under which the scheduler can only pick a good node."""

import numpy as np

from rebalancer.planner.board import Board
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction, among

_ROUNDS = 3  # a taint can rescale every node's score, and so call for more taints
_NEAR = 10  # points of score: a landing this close to the best is not worth another pod


def steer(
    board: Board, prediction: Prediction, good: Mask, avoided: Mask, most: int, margin: int
) -> tuple[Mask, Mask] | None:
    """The nodes to have our taint, at most `most` of them anew, and the likely landings then."""
    likely = prediction.likely(avoided, margin)
    if not (count := np.count_nonzero(bad := likely & ~good)):
        return avoided, prediction.likely(avoided) if margin else likely
    if not prediction.steerable:
        return None
    trial, counted = avoided & (~good | board.held), ~(avoided | board.idle)
    if count > most and np.count_nonzero(bad & counted) > most and not (trial ^ avoided).any():
        return None  # the first round would taint all of these, and more
    for _ in range(_ROUNDS):
        totals = prediction.totals(trial)
        bar = prediction.bar(among(good, totals))
        rivals = (totals >= max(bar - margin, 0)) & ~good
        if bar < 0 or not np.count_nonzero(rivals):
            return None if bar < 0 else (trial, prediction.likely(trial))
        fresh = rivals & ~trial & board.taintable
        trial = trial | fresh
        if not np.count_nonzero(fresh) or np.count_nonzero(trial & counted) > most:
            return None
    return None


def seek(board: Board, prediction: Prediction, good: Mask, avoided: Mask, most: int) -> Mask | None:
    """The nodes to have our taint, at most `most` of them anew, for the best of all to be good.

    Some sample holds that node, and it wins there.
    """

    def rivals() -> Mask:
        totals = prediction.totals(avoided)
        found: Mask = (totals >= among(good, totals).max()) & ~good
        return found

    if not (count := np.count_nonzero(rivals())):
        return avoided
    if not prediction.steerable or count > most:
        return None
    avoided = avoided | (rivals() & board.taintable)
    return None if np.count_nonzero(rivals()) else avoided


def near_the_best(prediction: Prediction, avoided: Mask) -> Mask:
    totals = prediction.totals(avoided)
    best = int(totals.max())
    return totals >= min(best - _NEAR, (best + prediction.bar(totals)) // 2)
