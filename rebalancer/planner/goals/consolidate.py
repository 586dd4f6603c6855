"""Level 3: empties whole nodes, a batch at a time, for the autoscaler to remove."""

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np

from rebalancer.autoscaler.drain import THRESHOLD, utilisation
from rebalancer.cluster.pods import Pod
from rebalancer.planner import faults
from rebalancer.planner.handover import is_emptied
from rebalancer.planner.landing import Proposal, no_fit
from rebalancer.planner.methods import LATER
from rebalancer.planner.mover import Mover, Permit
from rebalancer.planner.packing import is_last_node, keeps_apart
from rebalancer.planner.pursuit import Pursuit
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.selection import Holder, Selection
from rebalancer.planner.standing import Standing
from rebalancer.policy.schema import Goal
from rebalancer.scheduler.filters import feasible, fits
from rebalancer.scheduler.nodes import Ints, Mask

_REHEARSED_AHEAD = 500  # pods, before the first move: a choice that changes later moves pods twice
_MOST_CHOICES, _MOST_ALONE = 4, 30
_Step = tuple[Pod, Pod, int | None]  # of a rehearsal: a pod, its stand-in, and its booking


class Consolidation(Pursuit):
    def __init__(self, movers: list[Mover]) -> None:
        super().__init__(movers[0])
        self._movers = movers
        self._selection: Selection | None = None
        self._failed: dict[int, Holder] = {}  # nodes that the scheduler model turned down
        self._begun: set[int] = set()
        self._changes = 0  # the board's count after our latest move
        self._bookings: dict[Pod, int] = {}
        self._booked: Ints = np.zeros_like(self.board.state.allocatable)

    def reset(self) -> None:
        super().reset()
        self._selection, self._failed = None, {}

    def prepare(self) -> None:
        """Chooses ahead of the higher goals' moves, so that they avoid the nodes that are to go."""
        board = self.board
        if not self._applies or (self._selection and self._changes == board.changes):
            return
        self._changes = board.changes
        for _ in range(_MOST_CHOICES):
            selection = self._select()
            if selection.resumed or self._passes(selection):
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

    def _passes(self, selection: Selection) -> bool:
        """Rehearses the first nodes of a choice, and gives up those that fail."""
        ahead = np.cumsum(self.board.occupants[selection.order]) <= _REHEARSED_AHEAD
        nodes = [node for node, soon in zip(selection.order, ahead, strict=True) if soon]
        done: list[_Step] = []  # each node sees where the pods of those before it went
        failed = [node for node in nodes if not self._rehearse(selection, node, done)]
        self._take_back(done)
        return not failed

    def _has_work(self) -> bool:
        board, nodes = self.board, self._selection.order if self._selection else []
        return any(board.doomed[n] and not (board.held[n] and is_emptied(board, n)) for n in nodes)

    def moves(self) -> Iterator[Proposal]:
        board, selection = self.board, self._selection
        if selection is None:
            return
        if self._changes != board.changes:
            self.deferred = True  # a higher goal has moved pods, so choose anew
            return
        under_way: list[Pod] = []  # the pods still to leave the begun nodes
        for node in selection.order:
            if not board.doomed[node] or not (pods := self._leaving(selection, node)):
                if board.doomed[node] and selection.whole_nodes and not board.held[node]:
                    board.held[node] = self._rehearse(selection, node)
                continue
            if node not in self._begun:
                if len(under_way) >= self.mover.limiter.in_flight:
                    self.deferred = True
                    break
                if not self._begin(selection, node, under_way + pods):
                    continue
            for pod in pods:
                result = self._propose(selection, pod, rehearsal=False)
                if isinstance(result, Proposal):
                    yield result
                    self._book(pod, None)
                    self._changes = board.changes
                elif result is LATER:
                    self.deferred = True
                    under_way.append(pod)
                else:
                    self._give_up(selection, node, (pod, result))
                    break
        if not self.deferred and not board.flight.count:
            self._explain(selection)
        elif board.flight.count:
            self.deferred = True  # the lower goals count on the nodes that are left

    def remember(self) -> None:
        """Leaves the choice, once begun, to the next wave's planner."""
        board, names = self.board, self.board.table.names
        if self._selection and (self._begun or board.progress.doomed):
            board.progress.doomed = [names[n] for n in self._selection.order if board.doomed[n]]
            board.progress.bookings = {pod.uid: names[at] for pod, at in self._bookings.items()}

    @cached_property
    def _applies(self) -> bool:
        return any(pool.autoscaled and not pool.karpenter for pool in self.board.pools)

    def _select(self, only: int | None = None) -> Selection:
        board = self.board
        board.doomed = board.held.copy()
        selection = self._selection = Selection(self._movers, self._failed, only)
        chosen = board.table.nowhere.copy()
        chosen[selection.order] = True
        for node in (board.held & ~chosen).nonzero()[0].tolist():
            held = selection.holder(node)
            waits = held and held[1].reason in (Reason.WINDOW, Reason.OUT_OF_SCOPE)
            if not (waits or board.snapshot.paused or is_emptied(board, node)):
                self._release(node)
        board.doomed = board.held | chosen
        self._begun &= set(selection.order)
        self._bookings, self._booked[:] = {}, 0
        for pod, target in selection.bookings.items():
            self._book(pod, target)
        return selection

    def _leaving(self, selection: Selection, node: int) -> list[Pod]:
        """The pods that we must move, the largest first."""
        pods = [p for p in selection.tenants(node) if not selection.stays_for_autoscaler(p)]
        return sorted(pods, key=lambda pod: -len(pod.requests) * 2**50 - pod.requests.get("cpu", 0))

    def _begin(self, selection: Selection, node: int, pods: list[Pod]) -> bool:
        """A node is freed whole or not begun. `pods` are all that would then be under way."""
        limit = self.mover.limiter.exceeded(
            pods, Goal.CONSOLIDATE, self.mover.settings.max_per_node
        )
        if limit:
            self._give_up(selection, node, (None, limit))
        elif self._rehearse(selection, node):
            self._begun.add(node)
        return node in self._begun

    def _rehearse(self, selection: Selection, node: int, keep: list[_Step] | None = None) -> bool:
        """Moves all its pods on the board, as the scheduler would. Only those in `keep` stay so."""
        board, avoided = self.board, self.board.state.avoided
        board.state.avoided = avoided | (board.idle & board.taintable)
        done: list[_Step] = []
        holder = None
        handed_over = filter(selection.stays_for_autoscaler, selection.tenants(node))
        for pod in [*self._leaving(selection, node), *handed_over]:
            if isinstance(target := self._landing(selection, pod), Blocked):
                holder = (pod, target)
                break
            done.append((pod, board.imagine(pod, target), self._bookings.get(pod)))
            self._book(pod, None)
            board.swap(pod, done[-1][1])
        if holder or keep is None:
            self._take_back(done)
        else:
            keep += done
        board.state.avoided = avoided
        if holder:
            self._give_up(selection, node, holder)
        return holder is None

    def _take_back(self, done: list[_Step]) -> None:
        for pod, stand_in, booking in reversed(done):
            self.board.swap(stand_in, pod)
            self._book(pod, booking)

    def _landing(self, selection: Selection, pod: Pod) -> int | Blocked:
        """Where we would move it or, if it is handed over, where the autoscaler finds it room."""
        board = self.board
        if not selection.stays_for_autoscaler(pod):
            result = self._propose(selection, pod, rehearsal=True)
            return result if isinstance(result, Blocked) else cast(int, result.target)
        standing, kept = Standing(board, pod), board.usable & ~board.idle
        with board.state.vacating(pod, standing.source, None):
            if not (room := feasible(board.state, standing.newcomer) & kept).any():
                return no_fit(standing, kept)
        booked = self._bookings.get(pod)
        return booked if booked is not None and room[booked] else int(room.argmax())

    def _propose(self, selection: Selection, pod: Pod, *, rehearsal: bool) -> Proposal | Blocked:
        board, cleared = self.board, selection.clear(pod)
        if isinstance(cleared, Blocked):
            return cleared
        mover, permit = cleared
        if rehearsal:
            permit = Permit(permit.case, permit.methods, timeless=True)
        elif blocked := mover.hindrance(permit):
            return blocked
        standing = Standing(board, pod)
        wanted = self._spread_out(selection, standing, mover.targets(standing))
        free = board.state.allocatable - board.state.staying - self._booked
        unbooked = fits(free, board.state.vector(standing.newcomer.spec.requests))
        if (own := self._bookings.get(pod)) is not None:
            unbooked[own] = True
        why = "to free the node"
        if not selection.whole_nodes:
            gathered = ", ".join(mover.profile.goals.consolidate.resources)
            why = f"to gather {gathered} on fewer nodes"
        result = mover.place(permit, standing, wanted & unbooked, why)
        if isinstance(result, Blocked) and result is not LATER and (wanted & ~unbooked).any():
            result = mover.place(permit, standing, wanted, why)  # a begun node comes first
        if isinstance(result, Proposal):
            result.holds, result.good = selection.whole_nodes, wanted
        return result

    def _spread_out(self, selection: Selection, standing: Standing, nodes: Mask) -> Mask:
        """Those that keep its workload on two nodes and zones, and its zone spread."""
        board, source = self.board, standing.source
        index, arrivals = board.table.index, board.progress.arrivals
        siblings = [p for p in standing.workload.pods if p is not standing.pod and p.node in index]
        others = [self._bookings.get(pod, index[pod.node]) for pod in siblings]
        apart = keeps_apart(others, source, selection.fleet, nodes)
        if any(pod in self._bookings or pod.uid in arrivals for pod in siblings):
            # They may have taken its zone, counting on it to go where it is booked.
            booked = self._bookings.get(standing.pod, source)
            apart = keeps_apart(others, booked, selection.fleet, apart)
        if (zone_cost := faults.total(standing.zone_crowds)) is not None:
            apart = apart & standing.no_worse(zone_cost)
        kept = board.usable & ~standing.idle
        last = is_last_node(source, selection.fleet, kept, standing.eligible)
        return apart if last is None else apart | (nodes & last)

    def _book(self, pod: Pod, target: int | None) -> None:
        size = self.board.state.vector(self.board.newcomer(pod).spec.requests)
        if (old := self._bookings.pop(pod, None)) is not None:
            self._booked[:, old] -= size
        if target is not None:
            self._bookings[pod] = target
            self._booked[:, target] += size

    def _give_up(self, selection: Selection, node: int, holder: Holder) -> None:
        self._failed[node] = holder
        self._begun.discard(node)
        for pod in selection.tenants(node):
            self._book(pod, None)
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
