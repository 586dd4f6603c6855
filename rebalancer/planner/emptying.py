"""Moves the pods off a chosen node: first in a rehearsal, then one by one in earnest."""

from collections.abc import Iterator, Sequence
from typing import cast

from rebalancer.cluster.pods import Pod
from rebalancer.planner import faults
from rebalancer.planner.bookings import Bookings
from rebalancer.planner.fleet import is_last_node, keeps_apart
from rebalancer.planner.landing import Proposal, no_fit
from rebalancer.planner.leeway import Leeway
from rebalancer.planner.methods import LATER
from rebalancer.planner.mover import Permit
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.selection import Holder, Selection
from rebalancer.planner.standing import Standing
from rebalancer.scheduler.filters import feasible
from rebalancer.scheduler.nodes import Mask

Step = tuple[Pod, Pod, int | None]  # of a rehearsal: a pod, its stand-in, and its booking


class Emptying:
    """For the nodes of one selection."""

    def __init__(self, selection: Selection) -> None:
        self.selection, self._board = selection, selection.board
        self.bookings = Bookings(selection.board, selection.bookings)
        self._leeway = Leeway(selection, self.bookings)

    def leaving(self, node: int) -> list[Pod]:
        """The pods that we must move, the largest first."""
        selection = self.selection
        pods = [p for p in selection.tenants(node) if not selection.stays_for_autoscaler(p)]
        return sorted(pods, key=lambda pod: -len(pod.requests) * 2**50 - pod.requests.get("cpu", 0))

    def rehearse(
        self, node: int, keep: list[Step] | None = None, waiting: Sequence[Pod] = ()
    ) -> Holder | None:
        """Moves its pods on the board, as the scheduler would, and gives any that cannot go.

        They are put back, unless all can go and `keep` takes the steps. Pods that are sure of a
        good landing are left out. Their replicas that are `waiting` on begun nodes go first.
        """
        board, selection, avoided = self._board, self.selection, self._board.state.avoided
        board.state.avoided = avoided | (board.idle & board.taintable)
        handed_over = filter(selection.stays_for_autoscaler, selection.tenants(node))
        pods = [*self.leaving(node), *handed_over]
        if selection.whole_nodes:
            self._leeway.review(node)
        pods = [pod for pod in pods if not self._leeway.is_sure(pod)]
        workloads = set(map(board.workloads.of, pods))
        done: list[Step] = []
        for pod in waiting if workloads else ():
            if board.workloads.of(pod) in workloads:
                self._try(pod, done)
        holder = next(((pod, why) for pod in pods if (why := self._try(pod, done))), None)
        if holder or keep is None:
            self.take_back(done)
        else:
            keep += done
        board.state.avoided = avoided
        return holder

    def is_fickle(self, pod: Pod) -> bool:
        """Soft anti-affinity can come to outweigh our taint, whatever a rehearsal showed."""
        terms = self._board.state.census.terms(pod.namespace, pod.spec)
        return any(term.weight and not term.attracts for term in terms) if terms else False

    def take_back(self, done: list[Step]) -> None:
        for pod, stand_in, booking in reversed(done):
            self._board.swap(stand_in, pod)
            self.bookings.book(pod, booking)

    def propose(self, pod: Pod, *, rehearsal: bool = False) -> Proposal | Blocked:
        board, selection = self._board, self.selection
        if isinstance(cleared := selection.clear(pod), Blocked):
            return cleared
        mover, permit = cleared
        if rehearsal:
            permit = Permit(permit.case, permit.methods, timeless=True)
        elif blocked := mover.hindrance(permit):
            return blocked
        standing = Standing(board, pod)
        wanted = self._spread_out(standing, mover.targets(standing))
        unbooked = self.bookings.spare(board.size(pod), board.state.staying)
        if (own := self.bookings.get(pod)) is not None:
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

    def _try(self, pod: Pod, done: list[Step]) -> Blocked | None:
        if isinstance(target := self._landing(pod), Blocked):
            return target
        done.append((pod, self._board.imagine(pod, target), self.bookings.get(pod)))
        self.bookings.book(pod, None)
        self._board.swap(pod, done[-1][1])
        return None

    def _landing(self, pod: Pod) -> int | Blocked:
        """Where we would move it or, if it is handed over, where the autoscaler finds it room."""
        board = self._board
        if not self.selection.stays_for_autoscaler(pod):
            result = self.propose(pod, rehearsal=True)
            return result if isinstance(result, Blocked) else cast(int, result.target)
        standing, kept = Standing(board, pod), board.usable & ~board.idle
        with board.state.vacating(pod, standing.source, None):
            if not (room := feasible(board.state, standing.newcomer) & kept).any():
                return no_fit(standing, kept)
        booked = self.bookings.get(pod)
        return booked if booked is not None and room[booked] else int(room.argmax())

    def _spread_out(self, standing: Standing, nodes: Mask) -> Mask:
        """Those that keep its workload on two nodes and zones, and its zone spread."""
        board, fleet, source = self._board, self.selection.fleet, standing.source
        index, arrivals, bookings = board.table.index, board.progress.arrivals, self.bookings
        pod = standing.pod

        def siblings() -> Iterator[Pod]:
            return (
                other
                for other in standing.workload.pods
                if other is not pod and other.node in index
            )

        def whereabouts(other: Pod) -> int:
            # With room to spare they can give way. The scheduler too goes by where they are now,
            # and to steer it off a whole zone takes many taints.
            booked = None if self._leeway.has_room(pod) else bookings.get(other)
            return index[other.node] if booked is None else booked

        homes = [source]
        if (own := bookings.get(pod)) is not None and any(
            bookings.get(other) is not None or other.uid in arrivals for other in siblings()
        ):
            homes.append(own)  # they may have taken its zone, counting on it to go there
        apart = keeps_apart(map(whereabouts, siblings()), homes, fleet, nodes)
        if (zone_cost := faults.total(standing.zone_crowds)) is not None:
            apart = apart & standing.no_worse(zone_cost)
        last = is_last_node(source, fleet, board.usable & ~standing.idle, standing.eligible)
        return apart if last is None else apart | (nodes & last)
