"""Whether an urgent surge may start while an evicted pod still waits for its replacement.

The scheduler knows nothing of a pod that has yet to be made, and would give its place away. An
eviction cannot be undone, so the surge goes first only if that cannot happen, wherever it lands.
"""

import dataclasses
from collections.abc import Mapping

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import matches
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.executor.flight import Flight
from rebalancer.planner.move import Move
from rebalancer.planner.plan import Method
from rebalancer.scheduler.filters import feasible
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState


def can_overtake(move: Move) -> bool:
    """It makes one new pod, and is undone if that lands badly."""
    is_surge = move.method is Method.SURGE and move.preconditions.target is not None
    return move.urgent and is_surge and move.placement.tries == 1


def leaves_their_places(
    snapshot: Snapshot, move: Move, new: Pod, unbound: Mapping[Flight, Pod]
) -> bool:
    """`new` and the pods of `unbound` are the expected replacements, each on its target.

    `snapshot` must not hold the real ones. This runs in a thread, beside the moves.
    """
    if not all(pod.node in snapshot.nodes for pod in (new, *unbound.values())):
        return False
    for flight, expected in unbound.items():
        if _changes_steering(move, flight.move) or _counts_in_spread(new, expected):
            return False
    evicted = {flight.move.uid for flight in unbound if flight.move.method is Method.EVICT}
    now = ClusterState(snapshot)
    pods = {key: pod for key, pod in snapshot.pods.items() if pod.uid not in evicted}
    later, index = ClusterState(dataclasses.replace(snapshot, pods=pods)), now.table.index

    open_now = _open_to(now, new)
    if not open_now[index[new.node]]:
        return False  # the plan counts on the room of a pod that is still stopping
    reachable = open_now | _open_to(later, new)
    if move.placement.pin:
        reachable = reachable & now.table.named(move.placement.pin)
    for expected in unbound.values():
        node = index[expected.node]
        # Its node looks emptier than the plan thinks, so it may draw the new pod.
        misleads = reachable[node] and expected.node not in move.acceptable
        if misleads or not _open_to(later, expected)[node]:
            return False
        later.add(expected, node)
    return not (reachable & ~_open_to(later, new)).any()


def _open_to(state: ClusterState, pod: Pod) -> Mask:
    return feasible(state, Replacement(pod.namespace, pod.labels, pod.spec))


def _changes_steering(move: Move, earlier: Move) -> bool:
    if earlier.placement.pin:
        return False
    needed, tainted = ({*one.placement.steering, *one.placement.holds} for one in (earlier, move))
    return not needed <= tainted or earlier.target in tainted - needed


def _counts_in_spread(new: Pod, expected: Pod) -> bool:
    """Unlike the other rules, a topology spread binds only the pod that declares it."""
    return new.namespace == expected.namespace and any(
        rule.hard and rule.label_selector and matches(rule.label_selector.compiled(), new.labels)
        for rule in expected.spec.topology_spread_constraints
    )
