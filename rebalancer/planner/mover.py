"""Turns a goal's wish for one pod into a move that is safe and will land well, or a refusal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import describe
from rebalancer.planner.board import Board
from rebalancer.planner.images import FOREIGN, runnable
from rebalancer.planner.limits import Limiter
from rebalancer.planner.methods import LATER, Methods
from rebalancer.planner.plan import Method
from rebalancer.planner.protections import Case, protection, volume_text
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.planner.steering import seek, steer
from rebalancer.policy.schema import Goal, GoalSettings, Profile
from rebalancer.policy.windows import is_open
from rebalancer.scheduler import filters
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask

# New taints for one move. Where the scheduler samples, a lesser goal is not worth many.
_MOST_TAINTS, _FEW_TAINTS = 200, 2
# Scores drift by a few points as old pods go, so a bad node that comes this close is steered off.
_DRIFT = 3
SAMPLED = "the scheduler looks at only some nodes of a cluster this large"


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
    holds: bool = False  # its node is to carry the drain taint


@dataclass(slots=True)
class Permit:
    """Nothing stands in the way of a pod's going, if a good node is found."""

    case: Case
    methods: list[Method]
    timeless: bool = False  # for a rehearsal: the moves under way do not count


class Mover:
    """For one goal of one profile."""

    def __init__(
        self, board: Board, methods: Methods, limiter: Limiter, profile: Profile, goal: Goal
    ) -> None:
        self.board, self.methods, self.limiter = board, methods, limiter
        self.profile, self.goal = profile, goal
        self.settings: GoalSettings = getattr(profile.goals, goal)
        self.reach = board.reach(profile.scope, self.settings.scope)
        self.protections = profile.protections or board.policy.protections
        self.closed: Blocked | None = None
        if board.snapshot.paused:
            self.closed = Blocked(Reason.PAUSED, "the pause switch is set")
        elif not is_open(self.settings.windows, board.now):
            self.closed = Blocked(Reason.WINDOW, f"no window of goals.{goal} is open")

    def clear(self, pod: Pod) -> Permit | Blocked:
        """Whether it could go at all, leaving aside the caps and the moves under way."""
        board = self.board
        if not self.reach.covers(pod):
            return Blocked(Reason.OUT_OF_SCOPE, "it is outside the scope")
        case = Case.of(board, pod, self.goal, self.protections)
        if blocked := protection(case):
            return blocked
        if pod.node in board.table.index and not pod.finished and not pod.tied_to_node:
            newcomer = board.newcomer(pod)
            if newcomer.refused:
                return Blocked(Reason.ADMISSION, newcomer.refused)
            if doubt := board.scheduler.doubt(newcomer):
                return Blocked(Reason.UNPREDICTABLE, doubt)
        methods = self.methods.choose(case)
        if isinstance(methods, Blocked):
            return methods
        return self._not_now(case) or Permit(case, methods)

    def permit(self, pod: Pod) -> Permit | Blocked:
        """Whether it can go now. `LATER` means that it can in a later wave."""
        permit = self.clear(pod)
        return permit if isinstance(permit, Blocked) else self.hindrance(permit) or permit

    def hindrance(self, permit: Permit) -> Blocked | None:
        if blocked := self.limiter.exceeded(
            [permit.case.pod], self.goal, self.settings.max_per_node
        ):
            return blocked
        return LATER if self.methods.busy(permit.case, permit.methods[0]) else None

    def targets(self, standing: Standing) -> Mask:
        return standing.harmless(self.goal) & self.reach.targets

    def memory_room(self, pod: Pod) -> Mask:
        board, ceiling = self.board, self.board.policy.usage.memory_ceiling
        room = board.readings.memory_room(pod, ceiling) if board.readings else None
        return board.table.everywhere if room is None else room

    def place(
        self,
        permit: Permit,
        standing: Standing,
        wanted: Mask,
        why: str,
        ideal: Callable[[Mask], Mask] | None = None,
    ) -> Proposal | Blocked:
        """`wanted` are the `targets` that serve the goal; `ideal` picks the best among such."""
        blocked = LATER
        for method, tries in self._ways(permit, standing):
            checked = method is permit.methods[0] or permit.timeless
            if not checked and self.methods.busy(permit.case, method):
                return LATER
            leaves = Presence.DETACHED if method is Method.SURGE else Presence.TERMINATING
            proposal = Proposal(permit.case, why, method, leaves, tries=tries)
            if standing.workload.controller_kind == "StatefulSet":
                proposal.leaves = None  # the new pod has the same name, so it waits for the old
            with self.board.state.vacating(standing.pod, standing.source, proposal.leaves):
                if (refusal := self._land(proposal, standing, wanted, ideal)) is None:
                    return proposal
            blocked = refusal
            if (
                refusal.reason is Reason.NO_FIT
                and not standing.newcomer.spec.topology_spread_constraints
            ):
                break  # only topology spread tells one method from another
        return blocked

    def _ways(self, permit: Permit, standing: Standing) -> Iterator[tuple[Method, int]]:
        """Each method, with the number of replacements that it may make."""
        scheduler = self.board.scheduler
        nodes = int(np.count_nonzero(standing.eligible))
        # Each sample starts where the last one ended, so this many see every node, twice over.
        tries = 2 * -(-nodes // scheduler.sample)

        def redraws() -> bool:
            return nodes > scheduler.sample and self.methods.may_redraw(permit.case, tries)

        # For load, how cool the node is matters; for the other goals any good one will do.
        if self.goal is Goal.BALANCE and redraws():
            yield Method.SURGE, tries
        yield from ((method, 1) for method in permit.methods)
        if self.goal is not Goal.BALANCE and redraws():
            yield Method.SURGE, tries

    def _not_now(self, case: Case) -> Blocked | None:
        board = self.board
        node = board.table.index.get(case.pod.node)
        if node is not None and (pool := board.pool_of[node]).paused:
            return Blocked(Reason.PAUSED, f"pool {pool.name} is paused: {pool.paused}")
        ignored = board.backoffs[Subject.NAMESPACE].get(case.pod.namespace)
        if ignored and board.admission.rules(case.pod.namespace).node_selector:
            return Blocked(Reason.SELECTOR_NOT_ENFORCED, ignored.why)
        skipped = board.progress.skipped
        return self.closed or (skipped.get(case.workload.id) if skipped else None)

    def _land(
        self,
        proposal: Proposal,
        standing: Standing,
        wanted: Mask,
        ideal: Callable[[Mask], Mask] | None,
    ) -> Blocked | None:
        board = self.board
        prediction = board.scheduler.predict(standing.newcomer)
        suited = runnable(board, standing.pod)
        good = wanted & prediction.feasible & self.memory_room(standing.pod) & suited
        if not good.any():
            return self.no_fit(standing, wanted)
        wanted = wanted & suited
        avoided = board.state.avoided
        if self.goal is Goal.CONSOLIDATE and board.taintable[standing.source]:
            avoided = avoided.copy()
            avoided[standing.source] = True
        if proposal.tries > 1:
            sought = seek(board, prediction, good, avoided)
            if sought:
                proposal.avoided, proposal.sought = sought
                proposal.likely, proposal.good = prediction.likely(proposal.avoided), wanted
                proposal.target = int(prediction.totals(proposal.avoided).argmax())
                return None
            node = int((prediction.likely(avoided) & ~good).argmax())
            return Blocked(
                Reason.BAD_LANDING, f"it could land on {board.table.names[node]}: {SAMPLED}"
            )
        lesser = self.goal in (Goal.APART, Goal.BALANCE, Goal.RETIRE)
        most = _FEW_TAINTS if prediction.sampled and lesser else _MOST_TAINTS
        steered = None
        if most == _MOST_TAINTS:
            best = standing.best(ideal(good) if ideal else good)
            if not np.array_equal(best, good):
                extra = _FEW_TAINTS if prediction.sampled else _MOST_TAINTS
                steered = steer(board, prediction, best, avoided, extra, 0)
                if steered and (prediction.likely(steered[0], _DRIFT) & ~good).any():
                    steered = steer(board, prediction, best, avoided, extra, _DRIFT)
        for margin in (0,) if prediction.sampled else (_DRIFT, 0):
            steered = steered or steer(board, prediction, good, avoided, most, margin)
        if steered:
            proposal.avoided, proposal.likely = steered
            proposal.good = wanted
            proposal.target = prediction.draw(proposal.avoided, board.changes)
            return None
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

    def no_fit(self, standing: Standing, wanted: Mask) -> Blocked:
        """Why none of the wanted nodes takes it."""
        state, pod = self.board.state, standing.newcomer
        if not (count := int(np.count_nonzero(wanted))):
            return Blocked(Reason.NO_GAIN, "no node that is in use and in scope would be better")
        verdicts = filters.verdicts(state, pod)
        limit = self.board.policy.usage.memory_ceiling
        ceiling = f"with real memory use unknown, or then over usage.memoryCeiling ({limit:g}%)"
        verdicts[ceiling] = self.memory_room(standing.pod)
        verdicts[FOREIGN] = runnable(self.board, standing.pod)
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
            detail += f"; {volume_text(self.board, standing.pod)}"
        return Blocked(Reason.NO_FIT, detail)
