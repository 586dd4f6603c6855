"""Which pods have so many good nodes to go to that it does not matter how the others land."""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.planner.board import Board
from rebalancer.planner.bookings import Bookings
from rebalancer.planner.landing import memory_room
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import is_steerable

_PLENTY = 5  # nodes of each zone, in any sample that the scheduler takes


def with_leeway(board: Board, bookings: Bookings, allowed: dict[Pod, Mask]) -> dict[Pod, bool]:
    """Those with plenty of room, each with whether it is also sure to be steered there.

    `allowed` are the pods of one node, each with the nodes that it may be sent to.
    """
    alike: dict[tuple[int, bool], tuple[Mask, list[Pod]]] = {}
    for pod in allowed:
        reach = eligible(board.state, newcomer := board.newcomer(pod))
        key = (id(reach), _needs_only_room(board, newcomer))
        alike.setdefault(key, (reach, []))[1].append(pod)
    found: dict[Pod, bool] = {}
    for (_, plain), (reach, pods) in alike.items():
        roomy = bookings.spare(np.max([board.size(pod) for pod in pods], axis=0))
        roomy &= board.usable & ~board.idle
        for pod in pods:
            roomy &= allowed[pod] & memory_room(board, pod)
        if _is_plenty(board, roomy, reach):
            found |= dict.fromkeys(pods, plain and not (reach & ~board.taintable).any())
    return found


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


def _is_plenty(board: Board, roomy: Mask, reach: Mask) -> bool:
    zones = board.table.topology(ZONE)
    each = (roomy & (zones.domain == zone) for zone in zones.reached(reach).nonzero()[0])
    return min((board.scheduler.fewest_seen(nodes, reach) for nodes in each), default=0) >= _PLENTY
