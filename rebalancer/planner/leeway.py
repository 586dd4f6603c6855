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


def with_leeway(selection: Selection, bookings: Bookings, node: int) -> dict[Pod, bool]:
    """Its pods that have plenty of room, each with whether it is also sure to get there."""
    board, allowed = selection.board, selection.allowed(node)
    skipped, in_use = board.progress.skipped, board.usable & ~board.idle
    alike: dict[tuple[int, bool], tuple[Mask, list[Pod]]] = {}
    for pod in allowed:
        if skipped and board.workloads.of(pod).id in skipped:
            continue  # one of its moves was refused after the node was chosen
        reach = eligible(board.state, newcomer := board.newcomer(pod))
        key = (id(reach), _needs_only_room(board, newcomer))
        alike.setdefault(key, (reach, []))[1].append(pod)
    found: dict[Pod, bool] = {}
    zones = board.table.topology(ZONE)
    for (_, plain), (reach, pods) in alike.items():
        largest = np.max([board.size(pod) for pod in pods], axis=0)
        roomy, good = bookings.spare(largest, board.state.requested), in_use
        roomy[[awaited for _, awaited in board.state.nominated]] = False
        for pod in pods:
            good = good & allowed[pod] & memory_room(board, pod)
        roomy &= good
        by_zone = [roomy & (zones.domain == zone) for zone in zones.reached(reach).nonzero()[0]]
        if min(map(np.count_nonzero, by_zone), default=0) < _PLENTY:
            continue
        steered = plain and not np.count_nonzero(reach & ~board.taintable)
        seen = steered and all(board.scheduler.fewest_seen(n, reach) >= _PLENTY for n in by_zone)
        most_rivals = int(np.count_nonzero(reach & in_use))
        for pod in pods:
            sure = seen or (steered and _may_try_again(selection, pod, reach & board.usable))
            if sure and most_rivals > MOST_TAINTS:
                apart = _apart(selection, pod, node, good & reach)
                sure = most_rivals - int(np.count_nonzero(apart)) <= MOST_TAINTS
            found[pod] = sure
    return found


def _apart(selection: Selection, pod: Pod, node: int, nodes: Mask) -> Mask:
    """Those that it may have to keep to, should it be the last of its replicas to leave."""
    board = selection.board
    homes = board.homes(board.workloads.of(pod)).tolist()
    return keeps_apart((home for home in homes if home != node), [node], selection.fleet, nodes)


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
