"""Which pods have so many good nodes to go to that it does not matter how the others land."""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.planner.board import Board
from rebalancer.planner.bookings import Bookings
from rebalancer.planner.fleet import keeps_apart
from rebalancer.planner.landing import MOST_TAINTS, memory_room
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.selection import Selection
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import is_steerable

_PLENTY = 5  # nodes of each zone


class Leeway:
    """As of each node's latest review."""

    def __init__(self, selection: Selection, bookings: Bookings) -> None:
        self._selection, self._board, self._bookings = selection, selection.board, bookings
        self._sure: dict[Pod, bool] = {}  # for the pods that have room
        self._may_retry: dict[tuple[int, bool], bool] = {}

    def has_room(self, pod: Pod) -> bool:
        return pod in self._sure

    def is_sure(self, pod: Pod) -> bool:
        """Whether it has plenty of room, and can also be steered there."""
        return self._sure.get(pod, False)

    def review(self, node: int) -> None:
        board, allowed = self._board, self._selection.allowed(node)
        alike: dict[tuple[int, bool], tuple[Mask, list[Pod]]] = {}
        skipped = board.progress.skipped
        for pod in allowed:
            self._sure.pop(pod, None)
            if skipped and board.workloads.of(pod).id in skipped:
                continue  # one of its moves was refused after the node was chosen
            reach = eligible(board.state, newcomer := board.newcomer(pod))
            key = (id(reach), _needs_only_room(board, newcomer))
            alike.setdefault(key, (reach, []))[1].append(pod)
        for (_, plain), (reach, pods) in alike.items():
            self._judge({pod: allowed[pod] for pod in pods}, node, reach, plain=plain)

    def _judge(self, pods: dict[Pod, Mask], node: int, reach: Mask, *, plain: bool) -> None:
        board = self._board
        good = in_use = board.usable & ~board.idle
        for pod, allowed in pods.items():
            good = good & allowed & memory_room(board, pod)
        largest = np.max([board.size(pod) for pod in pods], axis=0)
        roomy = good & self._bookings.spare(largest, board.state.requested)
        roomy[[awaited for _, awaited in board.state.nominated]] = False
        zones = board.table.topology(ZONE)
        by_zone = [roomy & (zones.domain == zone) for zone in zones.reached(reach).nonzero()[0]]
        if min(map(np.count_nonzero, by_zone), default=0) < _PLENTY:
            return
        steered = plain and not np.count_nonzero(reach & ~board.taintable)
        seen = steered and all(board.scheduler.fewest_seen(n, reach) >= _PLENTY for n in by_zone)
        most_rivals, good = int(np.count_nonzero(reach & in_use)), good & reach
        for pod in pods:
            sure = seen or (steered and self._may_try_again(pod, reach))
            if sure and most_rivals > MOST_TAINTS:
                apart = self._apart(pod, node, good)
                sure = most_rivals - int(np.count_nonzero(apart)) <= MOST_TAINTS
            self._sure[pod] = sure

    def _apart(self, pod: Pod, node: int, nodes: Mask) -> Mask:
        """Those that it may have to keep to, should it be the last of its replicas to leave."""
        homes = self._board.homes(self._board.workloads.of(pod)).tolist()
        others = (home for home in homes if home != node)
        return keeps_apart(others, [node], self._selection.fleet, nodes)

    def _may_try_again(self, pod: Pod, reach: Mask) -> bool:
        key = (id(self._board.newcomer(pod)), pod.ready)  # like replicas share one
        if key not in self._may_retry:
            if isinstance(cleared := self._selection.clear(pod), Blocked):
                return False
            self._may_retry[key] = cleared[0].tries(cleared[1], reach & self._board.usable) > 0
        return self._may_retry[key]


def _needs_only_room(board: Board, pod: Newcomer) -> bool:
    """No other pod bars it from a node, and no score of its own outweighs our taint."""
    census, spec = board.state.census, pod.spec
    return not (
        spec.topology_spread_constraints
        or spec.host_ports
        or spec.claims
        or (spec.node_affinity and spec.node_affinity.preferred)
        or census.terms(pod.namespace, spec)
        or any(census.holders(pod.namespace, pod.labels, Presence.TERMINATING))
        or board.table.soft_taints(spec.tolerations) is not None
        or not is_steerable(spec)
    )
