"""Which pods have so many good nodes to go to that it does not matter how the others land."""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.planner.board import Board
from rebalancer.planner.bookings import Bookings
from rebalancer.planner.landing import memory_room
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.selection import Selection
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import is_steerable

_PLENTY = 5  # nodes of each zone


def with_leeway(selection: Selection, bookings: Bookings, node: int) -> dict[Pod, bool]:
    """Its pods that have plenty of room, each with whether it is also sure to get there."""
    board, allowed = selection.board, selection.allowed(node)
    alike: dict[tuple[int, bool], tuple[Mask, list[Pod]]] = {}
    for pod in allowed:
        reach = eligible(board.state, newcomer := board.newcomer(pod))
        key = (id(reach), _needs_only_room(board, newcomer))
        alike.setdefault(key, (reach, []))[1].append(pod)
    found: dict[Pod, bool] = {}
    zones = board.table.topology(ZONE)
    for (_, plain), (reach, pods) in alike.items():
        roomy = bookings.spare(np.max([board.size(pod) for pod in pods], axis=0))
        roomy &= board.usable & ~board.idle
        for pod in pods:
            roomy &= allowed[pod] & memory_room(board, pod)
        by_zone = [roomy & (zones.domain == zone) for zone in zones.reached(reach).nonzero()[0]]
        if min(map(np.count_nonzero, by_zone), default=0) < _PLENTY:
            continue
        steered = plain and not np.count_nonzero(reach & ~board.taintable)
        seen = steered and all(board.scheduler.fewest_seen(n, reach) >= _PLENTY for n in by_zone)
        for pod in pods:
            found[pod] = seen or (steered and _may_try_again(selection, pod, reach & board.usable))
    return found


def _may_try_again(selection: Selection, pod: Pod, eligible: Mask) -> bool:
    cleared = selection.clear(pod)
    return not isinstance(cleared, Blocked) and cleared[0].tries(cleared[1], eligible) > 0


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
