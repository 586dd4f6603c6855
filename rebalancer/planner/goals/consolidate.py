"""Level 3: empties whole nodes, a batch at a time, for the autoscaler to remove."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rebalancer.autoscaler.drain import THRESHOLD, utilisation
from rebalancer.cluster.pods import Pod
from rebalancer.planner.emptying import Emptying, Step
from rebalancer.planner.handover import is_emptied
from rebalancer.planner.landing import Proposal
from rebalancer.planner.methods import LATER
from rebalancer.planner.mover import Mover
from rebalancer.planner.pursuit import Pursuit
from rebalancer.planner.reasons import Reason
from rebalancer.planner.selection import Holder, Selection
from rebalancer.policy.schema import Goal

_REHEARSED_AHEAD = 500  # pods, before the first move: a choice that changes later moves pods twice
_MOST_CHOICES, _MOST_ALONE = 4, 30


class Consolidation(Pursuit):
    def __init__(self, movers: list[Mover]) -> None:
        super().__init__(movers[0])
        self._movers = movers
        self._emptying: Emptying | None = None
        self._failed: dict[int, Holder] = {}  # nodes that the scheduler model turned down
        self._begun: set[int] = set()
        self._changes = -1  # the board's count after our latest move
        self._done = False  # it has nothing left, and looks again only after the lower goals
        # How many pods of a resumed choice are checked again: more than a wave gets through.
        self._horizon: float = max(_REHEARSED_AHEAD, 2 * self.mover.limiter.in_flight)

    def reset(self) -> None:
        super().reset()
        self._emptying, self._failed, self._changes, self._done = None, {}, -1, False

    def prepare(self) -> None:
        """Marks the nodes that are to go ahead of the higher goals' moves, which avoid them."""
        board = self.board
        if board.progress.foreseen is not None and self._applies:  # while they have moves
            board.doomed = board.held | board.table.named(board.progress.foreseen)
        elif self._is_active and self._changes != board.changes:
            self._choose()

    def moves(self) -> Iterator[Proposal]:
        board = self.board
        if not self._is_active:
            return
        if self._changes != board.changes and board.flight.count:
            self.deferred = True  # a higher goal has moved pods, so choose anew
            return
        board.progress.foreseen = None
        if self._changes != board.changes:
            self._choose()
        assert self._emptying
        yield from self._empty_nodes(self._emptying)

    def remember(self) -> None:
        """Leaves the choice to the next wave's planner. A small one is made anew until begun."""
        board, progress = self.board, self.board.progress
        if self._emptying:
            nodes = [node for node in self._emptying.selection.order if board.doomed[node]]
            large = board.occupants[nodes].sum() > _REHEARSED_AHEAD
            if self._begun or progress.doomed or large:
                progress.doomed = [board.table.names[node] for node in nodes]
                progress.bookings = self._emptying.bookings.by_uid
        if self._is_active and board.flight.count and self._changes != board.changes:
            progress.foreseen = board.table.names_of(board.doomed & ~board.held)

    @property
    def _is_active(self) -> bool:
        return self._applies and not self._done

    @cached_property
    def _applies(self) -> bool:
        return any(pool.autoscaled and not pool.karpenter for pool in self.board.pools)

    def _empty_nodes(self, emptying: Emptying) -> Iterator[Proposal]:
        board, selection = self.board, emptying.selection
        under_way: list[Pod] = []  # the pods still to leave the begun nodes
        for node in selection.order:
            if not board.doomed[node] or (board.held[node] and not board.occupants[node]):
                continue
            pods = emptying.leaving(node)
            if pods and node not in self._begun and len(under_way) >= self.mover.limiter.in_flight:
                self.deferred = True
                break
            if node in selection.unchecked:
                self._changes = -1
                yield from self.moves()
                return
            if not pods and selection.whole_nodes and not board.held[node]:
                board.held[node] = self._rehearse(emptying, node)
            if pods and (node in self._begun or self._begin(emptying, node, under_way)):
                yield from self._empty(emptying, node, pods, under_way)
        if not self.deferred and not board.flight.count:
            self._explain(selection)
            self._done = not selection.order
        elif board.flight.count:
            self.deferred = True  # the lower goals count on the nodes that are left

    def _empty(
        self, emptying: Emptying, node: int, pods: list[Pod], waiting: list[Pod]
    ) -> Iterator[Proposal]:
        """Any that may yet have to stay go first, and the rest wait for them."""
        fickle, held_up = set(filter(emptying.is_fickle, pods)), False
        for pod in sorted(pods, key=lambda pod: pod not in fickle):
            result = LATER if held_up and pod not in fickle else emptying.propose(pod)
            if isinstance(result, Proposal):
                yield result
                emptying.bookings.book(pod, None)
                self._changes = self.board.changes
            elif result is LATER:
                self.deferred = True
                held_up |= pod in fickle
                waiting.append(pod)
            else:
                self._give_up(emptying, node, (pod, result))
                return

    def _choose(self) -> None:
        self._changes = self.board.changes
        for _ in range(_MOST_CHOICES):
            emptying = self._select()
            if emptying.selection.resumed or self._passes(emptying):
                break
        # A node may have failed only because of the others that were to go with it.
        failed = self._failed
        for node in sorted(failed)[:_MOST_ALONE]:
            if self._has_work():
                return
            self._failed = {other: why for other, why in failed.items() if other != node}
            self._passes(self._select(only=node))
            failed = failed | self._failed if node in self._failed else self._failed
        if not self._has_work() and failed:
            self._failed = failed
            self._passes(self._select())

    def _passes(self, emptying: Emptying) -> bool:
        """Rehearses the first nodes of a choice, and gives up those that fail."""
        order = emptying.selection.order
        ahead = np.cumsum(self.board.occupants[order]) <= _REHEARSED_AHEAD
        nodes = [node for node, soon in zip(order, ahead, strict=True) if soon]
        done: list[Step] = []  # each node sees where the pods of those before it went
        failed = [node for node in nodes if not self._rehearse(emptying, node, done)]
        emptying.take_back(done)
        return not failed

    def _has_work(self) -> bool:
        board, nodes = self.board, self._emptying.selection.order if self._emptying else []
        return any(board.doomed[n] and not (board.held[n] and is_emptied(board, n)) for n in nodes)

    def _select(self, only: int | None = None) -> Emptying:
        board = self.board
        board.doomed, self._emptying = board.held.copy(), None
        selection = Selection(self._movers, self._failed, only, self._horizon)
        self._horizon = np.inf  # a planner that chooses twice is there for more than one wave
        chosen = board.table.nowhere.copy()
        chosen[selection.order] = True
        for node in (board.held & ~chosen).nonzero()[0].tolist():
            held = selection.holder(node)
            waits = held and held[1].reason in (Reason.WINDOW, Reason.OUT_OF_SCOPE)
            if not (waits or board.snapshot.paused or is_emptied(board, node)):
                self._release(node)
        board.doomed = board.held | chosen
        self._begun &= set(selection.order)
        self._emptying = Emptying(selection)
        return self._emptying

    def _begin(self, emptying: Emptying, node: int, under_way: list[Pod]) -> bool:
        """A node is freed whole or not begun."""
        pods, settings = under_way + emptying.leaving(node), self.mover.settings
        limit = self.mover.limiter.exceeded(pods, Goal.CONSOLIDATE, settings.max_per_node)
        if holder := (None, limit) if limit else emptying.rehearse(node, waiting=under_way):
            self._give_up(emptying, node, holder)
        else:
            self._begun.add(node)
        return holder is None

    def _rehearse(self, emptying: Emptying, node: int, keep: list[Step] | None = None) -> bool:
        if holder := emptying.rehearse(node, keep):
            self._give_up(emptying, node, holder)
        return holder is None

    def _give_up(self, emptying: Emptying, node: int, holder: Holder) -> None:
        self._failed[node] = holder
        self._begun.discard(node)
        for pod in emptying.selection.tenants(node):
            emptying.bookings.book(pod, None)
        self._release(node)

    def _release(self, node: int) -> None:
        board = self.board
        board.state.avoided = board.state.avoided.copy()
        board.held[node] = board.doomed[node] = board.state.avoided[node] = False

    def _explain(self, selection: Selection) -> None:
        """Says what holds each underused node of an autoscaled pool."""
        board, state = self.board, self.board.state
        in_scope = np.logical_or.reduce([mover.reach.sources for mover in self._movers])
        for node in (in_scope & ~board.idle & (board.occupants > 0)).nonzero()[0].tolist():
            pool, name = board.pool_of[node], board.table.names[node]
            if not pool.autoscaled or pool.karpenter or not selection.tenants(node):
                continue
            requested = dict(zip(state.resources, state.staying[:, node].tolist(), strict=True))
            used = utilisation(board.table.nodes[node], requested)
            if used >= THRESHOLD and node not in self._failed:
                continue
            pod, blocked = self._failed.get(node) or selection.why_it_stays(node)
            self.refuse(pod or name, f"the node is {used:.0%} used, and stays", blocked)
