"""Turns a goal's wish for one pod into a move that is safe and will land well, or a refusal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.planner.board import Board
from rebalancer.planner.handover import is_handed_over
from rebalancer.planner.landing import Ideal, Proposal, land
from rebalancer.planner.limits import Limiter
from rebalancer.planner.methods import LATER, Methods
from rebalancer.planner.plan import Method
from rebalancer.planner.protections import Case, protection
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.policy.schema import Goal, GoalSettings, Profile
from rebalancer.policy.windows import is_open
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask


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
        if (agreed := board.request.agreed) and not (
            pod.node in agreed.nodes and is_handed_over(board, pod)
        ):
            hop = len(board.progress.arrivals.get(pod.uid, ()))
            first = board.progress.origins.get(pod.uid, pod.uid)
            allowed = agreed.methods.get(first, [])[hop : hop + 1]
            # A surge does less harm than the eviction that was agreed to.
            methods = [m for m in methods if m in allowed or (allowed and m is Method.SURGE)]
            if not methods:
                return Blocked(Reason.NOT_AGREED, "the plan that was confirmed has no such move")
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

    def place(
        self,
        permit: Permit,
        standing: Standing,
        wanted: Mask,
        why: str,
        ideal: Ideal | None = None,
    ) -> Proposal | Blocked:
        """`wanted` are the `targets` that serve the goal; `ideal` picks the best among such."""
        blocked, prediction = LATER, None
        for proposal in self._ways(permit, standing, why):
            if proposal.method is not permit.methods[0] is Method.SURGE and (
                blocked.reason is not Reason.NO_FIT
            ):
                continue  # a pod that can surge is evicted only if no node fits the surge
            if not permit.timeless and self._must_wait(permit, proposal):
                return LATER
            if prediction is None or standing.minds_neighbours:
                with self.board.state.vacating(standing.pod, standing.source, proposal.leaves):
                    prediction = self.board.scheduler.predict(standing.newcomer)
                    refusal = land(proposal, standing, prediction, wanted, ideal)
            else:
                refusal = land(proposal, standing, prediction, wanted, ideal)
            if refusal is None:
                return LATER if not permit.timeless and self._too_bold(proposal) else proposal
            blocked = refusal
            if (
                refusal.reason is Reason.NO_FIT
                and not standing.newcomer.spec.topology_spread_constraints
            ):
                break  # only topology spread tells one method from another
        return blocked

    def tries(self, permit: Permit, eligible: Mask) -> int:
        """How many new pods a surge may make until one lands well; 0 if that is no option."""
        nodes, sample = int(np.count_nonzero(eligible)), self.board.scheduler.sample
        # Each sample starts where the last one ended, so this many see every node, twice over.
        tries = 2 * -(-nodes // sample)
        return tries if nodes > sample and self.methods.may_redraw(permit.case, tries) else 0

    def _too_bold(self, way: Proposal) -> bool:
        caution = self.board.caution
        if caution.surge_only and way.method is not Method.SURGE:
            return True
        if not caution.nodes or way.likely is None:
            return False
        return bool((way.likely & self.board.table.named(caution.nodes)).any())

    def _must_wait(self, permit: Permit, way: Proposal) -> bool:
        """`hindrance` has answered only for one try of the first method."""
        methods, case = self.methods, permit.case
        if way.tries > 1 and not methods.has_quota_for(case, way.tries, in_flight=True):
            return True
        return way.method is not permit.methods[0] and methods.busy(case, way.method)

    def _ways(self, permit: Permit, standing: Standing, why: str) -> Iterator[Proposal]:
        def way(method: Method, tries: int = 1, *, sparing: bool = False) -> Proposal:
            leaves: Presence | None = Presence.TERMINATING
            if method is Method.SURGE:
                leaves = Presence.DETACHED
            elif standing.workload.controller_kind == "StatefulSet":
                leaves = None  # the new pod has the same name, so it waits for the old
            return Proposal(permit.case, why, method, leaves, tries=tries, sparing=sparing)

        # For load, how cool the node is matters; for the other goals any good one will do.
        early = self.goal is Goal.BALANCE
        if self.goal is Goal.CONSOLIDATE and self.board.scheduler.samples:
            # There are thousands of these moves, and only a rare sample calls for many taints.
            early = True
            yield way(permit.methods[0], sparing=True)
        if early and (tries := self.tries(permit, standing.eligible)):
            yield way(Method.SURGE, tries)
        yield from map(way, permit.methods)
        if not early and (tries := self.tries(permit, standing.eligible)):
            yield way(Method.SURGE, tries)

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
