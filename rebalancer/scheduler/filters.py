"""The default profile's filters. Each gives the nodes that pass, or None if it does not apply."""

from collections.abc import Callable
from functools import reduce
from operator import and_

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import PODS
from rebalancer.scheduler.affinity import affinity_is_skipped, near_companions, without_conflict
from rebalancer.scheduler.nodes import CORDON, Ints, Mask, tolerates
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.spread import within_skew
from rebalancer.scheduler.state import ClusterState
from rebalancer.scheduler.volumes import claims_unused, volumes_in_reach, within_volume_limits

Filter = Callable[[ClusterState, Replacement], Mask | None]


def node_name(state: ClusterState, pod: Replacement) -> Mask | None:
    return state.table.named([pod.spec.node_name]) if pod.spec.node_name else None


def uncordoned(state: ClusterState, pod: Replacement) -> Mask | None:
    return None if tolerates(pod.spec.tolerations, CORDON) else ~state.table.cordoned


def taints(state: ClusterState, pod: Replacement) -> Mask | None:
    return state.table.tolerable(pod.spec.tolerations)


def node_affinity(state: ClusterState, pod: Replacement) -> Mask | None:
    return state.table.affine(pod.spec)


def free_ports(state: ClusterState, pod: Replacement) -> Mask | None:
    if not (ports := pod.spec.host_ports):
        return None
    mask = state.table.everywhere.copy()
    for port in ports:
        own = port.host_ip or "0.0.0.0"
        for (node, address), users in state.ports.get((port.protocol, port.host_port), {}).items():
            if users and (own == address or "0.0.0.0" in (own, address)):
                mask[node] = False
    return mask


def fits(free: Ints, request: Ints) -> Mask:
    """`free` is (resources, nodes). An overcommitted resource only matters to pods that ask."""
    asked = [free[row] >= size for row, size in enumerate(request.tolist()) if size]
    mask: Mask = reduce(and_, asked) if asked else np.ones(free.shape[1], np.bool_)
    return mask


def room(state: ClusterState, pod: Replacement) -> dict[str, Mask]:
    """For each resource that the pod asks for, the nodes that have enough of it."""
    requested = state.requested
    if state.nominated:
        requested = requested.copy()
        for waiting, node in _nominees(state, pod):
            requested[:, node] += state.vector(waiting.requests)
    found = {}
    for resource, needed in ({PODS: 1} | pod.spec.requests).items():
        if needed:
            row = state.row.get(resource)
            found[resource] = (
                state.table.nowhere
                if row is None
                else state.allocatable[row] - requested[row] >= min(needed, 2**62)
            )
    return found


# Each is named for what is wrong with a node that fails it.
_FIXED: dict[str, Filter] = {
    "not the node that it names": node_name,
    "cordoned": uncordoned,
    "tainted": taints,
    "not selected": node_affinity,
}
OUT_OF_REACH = "out of its volume's reach"
_CLAIM_IN_USE = "its ReadWriteOncePod claim is in use"
_VOLUMES: dict[str, Filter] = {
    OUT_OF_REACH: volumes_in_reach,
    _CLAIM_IN_USE: claims_unused,
    "at the limit of attached volumes": within_volume_limits,
}
_ANTI_AFFINITY = "against pod anti-affinity"
_NEIGHBOURS: dict[str, Filter] = {
    "host port in use": free_ports,
    "against its topology spread": within_skew,
    "against its pod affinity": near_companions,
    _ANTI_AFFINITY: without_conflict,
}
SHORT_OF = "short of "


def eligible(state: ClusterState, pod: Replacement) -> Mask:
    """The nodes that it could use if they were empty. Pods with like constraints share a mask."""
    spec = pod.spec
    selector = tuple(spec.node_selector.items()) if spec.node_selector else ()
    key = ("eligible", spec.node_name, spec.tolerations, selector, spec.node_affinity)
    mask = state.table.cached(key, lambda: passing(state, _run(_FIXED, state, pod)))
    in_reach = volumes_in_reach(state, pod) if spec.volumes else None
    return mask if in_reach is None else mask & in_reach


def verdicts(state: ClusterState, pod: Replacement) -> dict[str, Mask]:
    """Every filter that applies, by the name of its complaint, with the nodes that pass it."""
    return _run(_FIXED, state, pod) | _changing(state, pod)


def feasible(state: ClusterState, pod: Replacement) -> Mask:
    return eligible(state, pod) & passing(state, _changing(state, pod))


def passing(state: ClusterState, found: dict[str, Mask]) -> Mask:
    mask = state.table.everywhere
    for passed in found.values():
        mask = mask & passed
    return mask


def tally(found: dict[str, Mask], among: Mask) -> dict[str, int]:
    """How many of the nodes each filter is the first to turn away."""
    counts = {}
    for complaint, passed in found.items():
        if failed := int(np.count_nonzero(among & ~passed)):
            counts[complaint], among = failed, among & passed
    return counts


def _changing(state: ClusterState, pod: Replacement) -> dict[str, Mask]:
    found = _among_pods(state, pod)
    if state.nominated:
        found["promised to a pod that it cannot run beside"] = _beside_nominees(state, pod)
    return found | {SHORT_OF + resource: mask for resource, mask in room(state, pod).items()}


def _among_pods(state: ClusterState, pod: Replacement) -> dict[str, Mask]:
    found = _run(_VOLUMES, state, pod) if pod.spec.volumes else {}
    return found | _run(_NEIGHBOURS, state, pod)


def _nominees(state: ClusterState, pod: Replacement) -> list[tuple[Pod, int]]:
    """The waiting pods that count, for this one, as already on their promised nodes."""
    return [
        (waiting, node)
        for waiting, node in state.nominated
        if waiting.spec.priority >= pod.spec.priority and waiting.spec is not pod.spec
    ]


def _beside_nominees(state: ClusterState, pod: Replacement) -> Mask:
    """A node must also pass with its own nominees in place, and no other node's."""
    mask, nominees = state.table.everywhere.copy(), _nominees(state, pod)
    for node in {node for waiting, node in nominees if _may_clash(state, pod, waiting)}:
        promised = [waiting for waiting, at in nominees if at == node]
        for waiting in promised:
            state.add(waiting, node)
        found = _among_pods(state, pod)
        for waiting in promised:
            state.remove(waiting, node)
        # A filter that the scheduler skipped, for lack of work, does not see the nominees.
        found.pop(_CLAIM_IN_USE, None)
        if affinity_is_skipped(state, pod):
            found.pop(_ANTI_AFFINITY, None)
        mask[node] = passing(state, found)[node]
    return mask


def _may_clash(state: ClusterState, pod: Replacement, waiting: Pod) -> bool:
    """A quick test that spares most pods a second run of the filters."""
    mine, theirs = pod.spec, waiting.spec
    spreads = any(constraint.hard for constraint in mine.topology_spread_constraints)
    return bool(
        (mine.host_ports and theirs.host_ports)
        or (mine.claims and theirs.volumes)
        or (spreads and pod.namespace == waiting.namespace)
        or any(
            not term.attracts and not term.weight and term.selects(other.namespace, other.labels)
            for one, other in ((pod, waiting), (waiting, pod))
            for term in state.census.terms(one.namespace, one.spec)
        )
    )


def _run(filters: dict[str, Filter], state: ClusterState, pod: Replacement) -> dict[str, Mask]:
    return {name: mask for name, test in filters.items() if (mask := test(state, pod)) is not None}
