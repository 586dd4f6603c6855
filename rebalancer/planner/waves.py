"""The planner gives one move at a time, and is told where each landed.

A run tells it the real landings. `make_plan` tells it the predicted ones, so a dry run is the
same plan, not executed.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import msgspec
import numpy as np

from rebalancer.cluster.memory import HotSpell, Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner import handover
from rebalancer.planner.board import Board
from rebalancer.planner.goals.apart import ReplicasApart
from rebalancer.planner.goals.balance import EvenLoad
from rebalancer.planner.goals.consolidate import Consolidation
from rebalancer.planner.goals.preferences import NodePreferences
from rebalancer.planner.goals.retire import Retirement
from rebalancer.planner.goals.rules import HardRules
from rebalancer.planner.landing import Proposal
from rebalancer.planner.limits import Limiter, counts_for
from rebalancer.planner.methods import Methods
from rebalancer.planner.mover import Mover
from rebalancer.planner.plan import HandOver, Hold, Method, Move, Plan, Refusal
from rebalancer.planner.protections import soak_of
from rebalancer.planner.pursuit import Pursuit
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Progress, Request, Verdict
from rebalancer.planner.summary import Summary
from rebalancer.policy.schema import Goal, Policy
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask

_PURSUITS = {
    Goal.RULES: HardRules,
    Goal.PREFERENCES: NodePreferences,
    Goal.APART: ReplicasApart,
    Goal.BALANCE: EvenLoad,
    Goal.RETIRE: Retirement,
}


class Planner:
    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        now: datetime,
        request: Request,
        progress: Progress,
    ) -> None:
        self.board = board = Board(snapshot, policy, now, request, progress)
        self._limiter, methods = Limiter(board), Methods(board)
        self._pursuits: list[Pursuit] = []
        self._consolidation: Consolidation | None = None
        for goal in Goal:
            movers = [
                Mover(board, methods, self._limiter, profile, goal)
                for profile in policy.effective_profiles
                if getattr(profile.goals, goal).enabled and goal in (request.only or Goal)
            ]
            if goal is not Goal.CONSOLIDATE:
                self._pursuits += map(_PURSUITS[goal], movers)
            elif movers and board.onto is None:
                self._consolidation = Consolidation(movers)
                self._pursuits.append(self._consolidation)
        self._proposal: Proposal | None = None
        self._scanned = 0  # the board's count of changes when the goals last looked at everything

    def wave(self, *, capped: bool = True) -> Iterator[Move]:
        """Call `landed` or `abandon` for each move before asking for the next."""
        board = self.board
        board.capped = capped
        yield from self._pass()
        if not board.flight.count and self._scanned != board.changes:
            self._scanned = board.changes
            for pursuit in self._pursuits:
                pursuit.reset()
            yield from self._pass()
        if self._consolidation:
            self._consolidation.remember()
        if capped:
            board.progress.proven.update(workload.id for workload in board.flight.workloads)
        board.progress.waves += capped and bool(board.flight.count)
        board.state.avoided = (board.state.avoided & board.idle) | (board.held & board.taintable)

    def settles_for(self, node: str) -> bool:
        """Whether the move under way keeps a replacement there, although it has tries left."""
        sought = self._proposal.sought if self._proposal else None
        number = self.board.table.index.get(node)
        return sought is None or number is None or bool(sought[number])

    def landed(self, move: Move, new: Pod | None) -> Verdict:
        """`new` is the replacement, once it is bound; None where the move expects none."""
        board, proposal = self.board, self._take()
        old = proposal.case.pod
        if new:
            new = msgspec.structs.replace(new, ready=True, phase="Running", deleting=None)
        self._note_progress(move, old, new)
        self.take_off(move, old, new, proposal.leaves)
        if not new or proposal.likely is None or proposal.good is None:
            return Verdict(predicted=True, good=True)
        node = board.table.index.get(new.node)  # None: it has joined since the snapshot
        imposed = board.admission.rules(old.namespace).node_selector
        verdict = Verdict(
            predicted=node is not None and bool(proposal.likely[node]),
            good=node is None or bool(proposal.good[node]),
            selector_missing=not imposed.items() <= (new.spec.node_selector or {}).items(),
        )
        if verdict.selector_missing:
            why = "the API server did not give its new pod the namespace's node selector"
            memory = board.snapshot.memory.backed_off(
                Subject.NAMESPACE, old.namespace, why, board.now
            )
            board.backoffs[Subject.NAMESPACE] |= memory.active(Subject.NAMESPACE, board.now)
        if not verdict.good:
            self._skip(move, f"its last replacement landed on {new.node}, which is no better")
        return verdict

    def take_off(self, move: Move, old: Pod, new: Pod | None, leaves: Presence | None) -> None:
        board = self.board
        board.swap(old, new, leaves)
        board.changes += 1
        self.count(move, old, new, 1)

    def count(self, move: Move, old: Pod, new: Pod | None, sign: int) -> None:
        board = self.board
        flight, workload = board.flight, board.workloads.of(old)
        flight.count += sign
        flight.workloads[workload] += sign
        flight.sources[board.table.index.get(old.node, -1)] += sign
        if move.method is Method.EVICT:
            flight.evictions[workload] += sign
            for budget in board.budgets(old) if old.ready else ():
                flight.budgets[budget.namespace, budget.name] += sign
        if new and sign > 0:
            flight.arrivals.add(new)
            if old.namespace in board.quotas:
                flight.quota.setdefault(old.namespace, []).append(new.spec)
        elif new:
            flight.arrivals.discard(new)
            if new.spec in flight.quota.get(old.namespace, ()):
                flight.quota[old.namespace].remove(new.spec)

    def abandon(self, move: Move) -> None:
        """The move was not made, or was undone."""
        self._take()
        self.board.flight.count += 1
        self._skip(move, "a move of it was given up in this run")

    @property
    def steering(self) -> frozenset[str]:
        """The nodes that should carry a steering taint now."""
        return frozenset(self.board.table.names_of(self.board.state.avoided & ~self.board.held))

    def holds(self) -> list[Hold]:
        """The nodes that should carry a drain taint now."""
        return self.freed(self.board.held & self.board.policy.methods.steer)

    def freed(self, nodes: Mask) -> list[Hold]:
        board = self.board
        return [
            Hold(
                board.table.names[node],
                board.pool_of[node].name,
                handover.is_emptied(board, node),
                round(float(board.prices[node]), 4),
            )
            for node in nodes.nonzero()[0].tolist()
        ]

    def hand_overs(self) -> list[HandOver]:
        """The temporary PDBs that should exist now."""
        held = self.board.held.nonzero()[0].tolist()
        return handover.hand_overs(
            self.board, [n for n in held if handover.is_emptied(self.board, n)]
        )

    @property
    def hot(self) -> dict[str, HotSpell]:
        """The nodes that read hot. One that has just lost a pod must prove hot anew."""
        board = self.board
        gauges = [pursuit for pursuit in self._pursuits if isinstance(pursuit, EvenLoad)]
        if board.flight.count or not gauges:
            spells = board.snapshot.memory.hot
        else:
            spells = {name: spell for gauge in gauges for name, spell in gauge.spells.hot.items()}
        if board.flight.count:
            return spells
        return {n: spell for n, spell in spells.items() if not board.progress.moves["node", n]}

    @property
    def refusals(self) -> list[Refusal]:
        """Complete once a wave has given no move."""
        return list(dict.fromkeys(r for p in self._pursuits for r in p.refusals.values()))

    def _pass(self) -> Iterator[Move]:
        """A goal gets its turn only when those above it have nothing left for a later wave."""
        if self._consolidation:
            self._consolidation.prepare()
        for pursuit in self._pursuits:
            pursuit.deferred = False
            for proposal in pursuit.moves():
                if self.board.capped and self.board.flight.count >= self._limiter.in_flight:
                    return
                yield self._launch(proposal)
            if pursuit.deferred:
                return

    def _launch(self, proposal: Proposal) -> Move:
        board, pod = self.board, proposal.case.pod
        self._proposal = proposal
        if proposal.holds:
            board.held[board.node_of(pod)] = True
        before = board.state.avoided
        if proposal.avoided is not None:
            board.state.avoided = proposal.avoided
        landings = proposal.likely
        if landings is not None and proposal.sought is not None:
            landings = landings & proposal.sought
        return Move(
            namespace=pod.namespace,
            pod=pod.name,
            uid=pod.uid,
            workload=proposal.case.workload.id,
            goal=proposal.case.goal,
            why=proposal.why,
            method=proposal.method,
            source=pod.node,
            target="" if proposal.target is None else board.table.names[proposal.target],
            landings=0 if landings is None else int(np.count_nonzero(landings)),
            steer=tuple(board.table.names_of(board.state.avoided & ~before & ~board.held)),
            wave=board.progress.waves + 1,
            tries=proposal.tries,
            soak=self._soak(proposal),
        )

    def _soak(self, proposal: Proposal) -> float:
        board = self.board
        if proposal.target is None or proposal.case.workload.id in board.progress.proven:
            return 0
        return soak_of(proposal.case).total_seconds()

    def _take(self) -> Proposal:
        proposal, self._proposal = self._proposal, None
        assert proposal, "no move is under way"
        return proposal

    def _skip(self, move: Move, why: str) -> None:
        self.board.progress.skipped.setdefault(move.workload, Blocked(Reason.BACKOFF, why))

    def _note_progress(self, move: Move, old: Pod, new: Pod | None) -> None:
        board, progress = self.board, self.board.progress
        progress.moves.update(counts_for(old, move.goal))
        progress.departures.add(old.uid)
        if not new:
            return
        progress.arrivals[new.uid] = (*progress.arrivals.get(old.uid, ()), move.goal)
        progress.origins[new.uid] = progress.origins.get(old.uid, old.uid)
        progress.left.setdefault(move.workload, set()).add(old.node)
        progress.reached.setdefault(new.node, set()).add(move.workload)
        if board.readings and old.node in board.table.index:
            weight = board.readings.weight(old)
            progress.shifted.setdefault(old.node, Counter()).subtract(weight)
            progress.shifted.setdefault(new.node, Counter()).update(weight)

    def rehearse(self, move: Move) -> None:
        """Takes it that the move lands on its target."""
        assert self._proposal, "no move is under way"
        pod, target = self._proposal.case.pod, self._proposal.target
        self.landed(move, None if target is None else self.board.imagine(pod, target))


def make_plan(
    snapshot: Snapshot, policy: Policy, now: datetime, request: Request | None = None
) -> Plan:
    planner = Planner(snapshot, policy, now, request or Request(), Progress(now))
    summary, moves = Summary(planner.board), list[Move]()
    while True:
        for move in planner.wave():
            moves.append(move)
            planner.rehearse(move)
        if not planner.board.flight.count:
            break
        summary.time_wave(max(move.soak for move in moves[-planner.board.flight.count :]))
        planner.board.settle()
    freed = planner.freed(planner.board.held)
    return summary.plan(moves, planner.refusals, freed, planner.hand_overs())
