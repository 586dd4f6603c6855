"""Where one pod's replacement would land, how to make that a good node, or why nothing can."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import describe
from rebalancer.planner.board import Board
from rebalancer.planner.images import FOREIGN, runnable
from rebalancer.planner.plan import Method
from rebalancer.planner.protections import Case, volume_text
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.planner.steering import near_the_best, seek, steer
from rebalancer.policy.schema import Goal
from rebalancer.scheduler import filters
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction

# New taints for one move. Where the scheduler samples, a lesser goal is not worth many.
MOST_TAINTS, _SPARING_TAINTS, _FEW_TAINTS = 200, 10, 2
_LESSER = (Goal.APART, Goal.BALANCE, Goal.RETIRE)
# Scores drift by a few points as old pods go, so a bad node that comes this close is steered off.
_DRIFT = 3
SAMPLED = "the scheduler looks at only some nodes of a cluster this large"

Ideal = Callable[[Mask], Mask]  # picks a goal's best among the nodes that serve it


@dataclass(slots=True)
class Proposal:
    case: Case
    why: str
    method: Method = Method.EVICT
    leaves: Presence | None = Presence.TERMINATING  # the old pod, while the new one is scheduled
    target: int | None = None  # None: no replacement is expected
    likely: Mask | None = None
    good: Mask | None = None
    avoided: Mask | None = None
    tries: int = 1  # how many new pods may be made, until one lands on a node of `sought`
    sought: Mask | None = None
    sparing: bool = False  # of taints
    holds: bool = False  # its node is to carry the drain taint


def land(
    proposal: Proposal,
    standing: Standing,
    prediction: Prediction,
    wanted: Mask,
    ideal: Ideal | None,
) -> Blocked | None:
    """Fills in the proposal's landing. To say why nothing fits, the old pod must be vacating."""
    board, goal = standing.board, proposal.case.goal
    proposal.good = wanted & runnable(board, standing.pod)
    good = proposal.good & prediction.feasible & memory_room(board, standing.pod)
    if not np.count_nonzero(good):
        return no_fit(standing, wanted)
    avoided = board.state.avoided
    if goal is Goal.CONSOLIDATE and board.taintable[standing.source]:
        avoided = avoided.copy()
        avoided[standing.source] = True
    if proposal.tries > 1:
        return _redraw(proposal, board, prediction, good, avoided)
    steered, modest = None, prediction.sampled and goal in _LESSER
    if not modest:
        best = standing.best(ideal(good) if ideal else good)
        steered = _steer_to_best(board, prediction, best, good, avoided)
    most = _SPARING_TAINTS if proposal.sparing and prediction.sampled else MOST_TAINTS
    most = _FEW_TAINTS if modest else most
    for margin in (0,) if prediction.sampled else (_DRIFT, 0):
        steered = steered or steer(board, prediction, good, avoided, most, margin)
    if not steered:
        return _bad_landing(board, prediction, good, avoided)
    proposal.avoided, proposal.likely = steered
    proposal.target = prediction.draw(proposal.avoided, board.changes)
    return None


def memory_room(board: Board, pod: Pod) -> Mask:
    ceiling = board.policy.usage.memory_ceiling
    room = board.readings.memory_room(pod, ceiling) if board.readings else None
    return board.table.everywhere if room is None else room


def no_fit(standing: Standing, wanted: Mask) -> Blocked:
    """Why none of the wanted nodes takes it."""
    board, state, pod = standing.board, standing.board.state, standing.newcomer
    if not (count := int(np.count_nonzero(wanted))):
        return Blocked(Reason.NO_GAIN, "no node that is in use and in scope would be better")
    verdicts = filters.verdicts(state, pod)
    limit = board.policy.usage.memory_ceiling
    ceiling = f"with real memory use unknown, or then over usage.memoryCeiling ({limit:g}%)"
    verdicts[ceiling] = memory_room(board, standing.pod)
    verdicts[FOREIGN] = runnable(board, standing.pod)
    tally = filters.tally(verdicts, wanted)
    nodes = "the one better node" if count == 1 else f"the {count} better nodes"
    detail = f"of {nodes}: " + ", ".join(f"{n} {name}" for name, n in tally.items())
    for complaint in tally:
        resource = complaint.removeprefix(filters.SHORT_OF)
        if (row := state.row.get(resource)) is not None:
            free = state.allocatable[row] - state.requested[row]
            near = wanted & standing.eligible & ~verdicts[complaint]
            node = int(np.where(near, free, np.iinfo(np.int64).min).argmax())
            needed = describe(resource, pod.spec.requests.get(resource, 1))
            has = describe(resource, max(0, int(free[node])))
            detail += f"; {state.table.names[node]} has {has} free, and it needs {needed}"
            break
    if any("volume's reach" in complaint for complaint in tally):
        detail += f"; {volume_text(board, standing.pod)}"
    return Blocked(Reason.NO_FIT, detail)


def _redraw(
    proposal: Proposal, board: Board, prediction: Prediction, good: Mask, avoided: Mask
) -> Blocked | None:
    """Lands a pod that can be made again until the scheduler's sample holds a good node."""
    packing = proposal.case.goal is Goal.CONSOLIDATE
    if packing:
        avoided = (avoided | (board.idle & board.taintable)) & (~good | board.held)
    steered = seek(board, prediction, good, avoided, MOST_TAINTS if packing else _FEW_TAINTS)
    if steered is None:
        return _bad_landing(board, prediction, good, avoided)
    proposal.avoided, proposal.likely = steered, prediction.likely(steered)
    proposal.target = int(prediction.totals(steered).argmax())
    proposal.sought = good if packing else good & near_the_best(prediction, steered)
    if packing and good[drawn := prediction.draw(steered, board.changes)]:
        proposal.target = drawn
    return None


def _steer_to_best(
    board: Board, prediction: Prediction, best: Mask, good: Mask, avoided: Mask
) -> tuple[Mask, Mask] | None:
    if not np.count_nonzero(good & ~best):
        return None
    most = _FEW_TAINTS if prediction.sampled else MOST_TAINTS
    steered = steer(board, prediction, best, avoided, most, 0)
    if steered and np.count_nonzero(prediction.likely(steered[0], _DRIFT) & ~good):
        return steer(board, prediction, best, avoided, most, _DRIFT)
    return steered


def _bad_landing(board: Board, prediction: Prediction, good: Mask, avoided: Mask) -> Blocked:
    node = int((prediction.likely(avoided) & ~good).argmax())
    if not prediction.steerable:
        cause = "it tolerates every taint, so it cannot be steered"
    elif not board.taintable[node]:
        cause = "that node may not be tainted"
    elif prediction.sampled:
        cause = SAMPLED
    else:
        cause = "a soft taint does not outweigh its other scores"
    return Blocked(Reason.BAD_LANDING, f"it could land on {board.table.names[node]}: {cause}")
