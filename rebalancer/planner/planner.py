"""The planner gives one move at a time, and is told where each landed and when it ended."""

import dataclasses
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from rebalancer.cluster.memory import HotSpell
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner import waves
from rebalancer.planner.limits import in_flight
from rebalancer.planner.move import Caution, Move, NodeSet, Placement, Preconditions
from rebalancer.planner.plan import HandOver, Hold, MoveSummary, Refusal
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.request import Progress, Request
from rebalancer.planner.waves import make_plan
from rebalancer.policy.schema import Goal, Policy
from rebalancer.scheduler.census import Presence

__all__ = ["Planner", "in_flight", "make_plan"]


@dataclasses.dataclass
class _UnderWay:
    move: Move
    old: Pod
    new: Pod | None
    leaves: Presence | None


class Planner:
    """One for a whole run. Call `observe` first."""

    def __init__(self, policy: Policy, request: Request, started: datetime) -> None:
        self.policy = policy  # a change counts from the next `observe`
        self._request, self._progress = request, Progress(started)
        self._under_way: dict[str, _UnderWay] = {}
        self._moves: Iterator[MoveSummary] | None = None
        self._restart = False

    def observe(self, snapshot: Snapshot, now: datetime) -> None:
        """Starts again from the cluster as it is. Not between `next_move` and `landed`."""
        if self._moves and self._inner._consolidation:
            self._advance(Caution(surge_only=True, nodes=frozenset(self._names)))
            self._inner._consolidation.remember()
        pods, budgets = dict(snapshot.pods), dict(snapshot.budgets)
        for one in self._under_way.values():
            if one.new:
                pods.pop((one.new.namespace, one.new.name), None)
            pods[one.old.namespace, one.old.name] = one.old
            for was in self._inner.board.budgets(one.old):
                if found := budgets.get(key := (was.namespace, was.name)):
                    budgets[key] = replace(found, status=was.status)
        snapshot = dataclasses.replace(snapshot, pods=pods, budgets=budgets)
        self._inner: waves.Planner = waves.Planner(
            snapshot, self.policy, now, self._request, self._progress
        )
        self._names: tuple[str, ...] = tuple(self._inner.board.table.names)
        self._moves = None
        for one in self._under_way.values():
            self._inner.take_off(one.move, one.old, one.new, one.leaves)

    def next_move(self, caution: Caution | None = None) -> Move | None:
        """None if nothing can start until a move ends, or if nothing is left.

        Follow it with `landed`, or with `ended` if no replacement was bound.
        """
        inner = self._inner
        if self._restart and self._moves:
            self._advance(Caution(surge_only=True, nodes=frozenset(self._names)))
            self._moves = None
        self._restart = False
        self._moves = self._moves or inner.wave(capped=False)
        if (summary := self._advance(caution or Caution())) is None:
            self._moves = None
            return None
        return self._complete(summary)

    def _advance(self, caution: Caution) -> MoveSummary | None:
        self._inner.board.caution = caution
        return next(self._moves, None) if self._moves else None

    def landed(self, move: Move, new: Pod | None) -> None:
        """`new` is the replacement, once it is bound; None where the move expects none."""
        proposal = self._inner._proposal
        assert proposal
        self._inner.landed(move, new)
        pods = proposal.case.workload.pods
        new = next((pod for pod in pods if new and pod.uid == new.uid), None)
        self._under_way[move.uid] = _UnderWay(move, proposal.case.pod, new, proposal.leaves)

    def ended(self, move: Move, made: bool) -> None:
        """`made`: the old pod has gone. If not, `skip` its workload or `observe` again."""
        board = self._inner.board
        self._restart = True
        if (one := self._under_way.pop(move.uid, None)) is None:
            self._inner._proposal, self._moves = None, None
            return
        self._inner.count(move, one.old, one.new, -1)
        for entry in [entry for entry in board.flight.leaving if entry[0] is one.old]:
            board.flight.leaving.remove(entry)
            board.state.remove(*entry)
        if made:
            self._progress.proven.add(move.workload)
            self._progress.waves = max(self._progress.waves, move.wave)
        elif one.new:
            board.swap(one.new, one.old)

    def skip(self, workload: str, blocked: Blocked) -> None:
        """Leaves the workload, by id, alone for the rest of the run."""
        self._progress.skipped[workload] = blocked

    @property
    def steering(self) -> frozenset[str]:
        """The nodes that should carry a steering taint now."""
        return self._inner.steering

    def holds(self) -> list[Hold]:
        """The nodes that should carry a hold now. One is `emptied` once its moves have ended."""
        return self._inner.holds()

    def hand_overs(self) -> list[HandOver]:
        """The temporary PDBs that should exist now."""
        return self._inner.hand_overs()

    @property
    def hot(self) -> dict[str, HotSpell]:
        """The nodes that read hot, for the memory."""
        return self._inner.hot

    @property
    def refusals(self) -> list[Refusal]:
        """Complete once no move is under way and `next_move` has given none."""
        return self._inner.refusals

    def imagine(self, move: Move, node: str) -> Pod:
        """The replacement that is expected, once it is Ready on that node."""
        board = self._inner.board
        return board.imagine(move.preconditions.pod, board.table.index[node])

    def _complete(self, summary: MoveSummary) -> Move:
        board, proposal, names = self._inner.board, self._inner._proposal, self._names
        assert proposal
        pod, workload, target = proposal.case.pod, proposal.case.workload, proposal.target
        namespace, nowhere = board.snapshot.namespaces.get(pod.namespace), board.table.nowhere
        waiting = (other.uid for other in board.state.pending if other.unschedulable)
        residents = () if target is None else board.state.residents[target]
        return Move(
            **{name: getattr(summary, name) for name in MoveSummary.__struct_fields__},
            owner=workload.owner,
            acceptable=NodeSet.of(names, nowhere if proposal.good is None else proposal.good),
            likely=NodeSet.of(names, nowhere if proposal.likely is None else proposal.likely),
            placement=Placement(
                NodeSet.of(names, board.state.avoided & ~board.held),
                NodeSet.of(names, board.held & board.policy.methods.steer),
                proposal.tries,
                None if proposal.sought is None else NodeSet.of(names, proposal.sought),
            ),
            preconditions=Preconditions(
                pod,
                frozenset(p.uid for p in workload.pods if p.ready and p is not pod),
                namespace.metadata.annotations if namespace else {},
                None if target is None else board.table.nodes[target],
                frozenset(other.uid for other in residents),
                frozenset(waiting) if summary.goal is Goal.CONSOLIDATE else None,
                board.admission.rules(pod.namespace).node_selector,
            ),
            must_leave=summary.goal is Goal.RULES,
        )
