"""A landing that the scheduler finds by itself, or with soft taints on the nodes that are bad."""

import numpy as np

from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Mask, Points
from rebalancer.scheduler.predict import Prediction, among

# New taints for one move. The last two apply only where the scheduler samples.
MOST_TAINTS, SOME_TAINTS, FEW_TAINTS = 200, 10, 2
_ROUNDS = 3  # a taint can rescale every node's score, and so call for more taints
# Scores drift by a few points as old pods go, so a bad node that comes this close is steered off.
_DRIFT = 3

Steered = tuple[Mask, Mask]  # the nodes that carry our taint, and the likely landings then


def unaided(prediction: Prediction, best: Mask, good: Mask, tainted: Mask) -> Mask | None:
    """The likely landings, if they are all among the best, and no bad node comes close."""
    if np.count_nonzero((likely := prediction.likely(tainted)) & ~best):
        return None
    return None if np.count_nonzero(prediction.likely(tainted, _DRIFT) & ~good) else likely


def steer_to_good(
    sim: Simulation, prediction: Prediction, good: Mask, tainted: Mask, most: int
) -> Steered | None:
    for margin in (0,) if prediction.sampled else (_DRIFT, 0):
        if steered := _steer(sim, prediction, good, tainted, most, margin):
            return steered
    return None


def steer_to_best(
    sim: Simulation, prediction: Prediction, best: Mask, good: Mask, tainted: Mask
) -> Steered | None:
    if not np.count_nonzero(good & ~best):
        return None
    most = FEW_TAINTS if prediction.sampled else MOST_TAINTS
    steered = _steer(sim, prediction, best, tainted, most, 0)
    if steered and np.count_nonzero(prediction.likely(steered[0], _DRIFT) & ~good):
        return _steer(sim, prediction, best, tainted, most, _DRIFT)
    return steered


def _steer(
    sim: Simulation, prediction: Prediction, good: Mask, tainted: Mask, most: int, margin: int
) -> Steered | None:
    """With at most `most` new taints, no bad node comes within `margin` points of winning."""
    bad = ~good

    def contest(avoided: Mask) -> tuple[Points, int, Mask]:
        """With no rival, the bar among the good nodes is the bar among them all."""
        totals = prediction.totals(avoided)
        bar = prediction.bar(among(good, totals))
        return totals, bar, (totals >= max(bar - margin, 0)) & bad

    totals, bar, rivals = contest(tainted)
    if not np.count_nonzero(rivals):
        return tainted, totals >= max(bar, 0)
    if not prediction.steerable:
        return None
    trial, counted = tainted & (bad | sim.draining), ~(tainted | sim.idle)
    changed = np.count_nonzero(trial ^ tainted)
    for _ in range(_ROUNDS):
        if changed:
            totals, bar, rivals = contest(trial)
        if bar < 0 or not np.count_nonzero(rivals):
            return None if bar < 0 else (trial, totals >= bar)
        fresh = rivals & ~trial & sim.facts.taintable
        trial, changed = trial | fresh, np.count_nonzero(fresh)
        if not changed or np.count_nonzero(trial & counted) > most:
            return None
    return None
