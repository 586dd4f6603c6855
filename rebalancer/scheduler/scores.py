"""The default profile's scores: 0 to 100 for each of `nodes`, or None where all would tie."""

import numpy as np
from msgspec.structs import replace

from rebalancer.cluster.podspec import PodSpec
from rebalancer.policy.schema import Scoring
from rebalancer.scheduler.affinity import affinity_score
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Floats, Ints, NodeTable
from rebalancer.scheduler.spread import spread_score
from rebalancer.scheduler.state import ClusterState

TAINT_WEIGHT = 3
_SMALLEST_IMAGE, _LARGEST_IMAGE = 23 * 2**20, 1000 * 2**20


def taint_score(counts: Ints) -> Ints | None:
    """`counts` are each node's soft taints that the pod does not tolerate."""
    most = int(counts.max())
    return 100 - 100 * counts // most if most else None


def preference(table: NodeTable, spec: PodSpec) -> Ints | None:
    """By node: the weights of the preferred node affinity terms that it meets."""
    if not (affinity := spec.node_affinity) or not affinity.preferred:
        return None
    total = np.zeros(table.count, np.int64)
    for choice in affinity.preferred:
        total += choice.weight * table.in_term(choice.preference)
    return total


def node_affinity_score(state: ClusterState, pod: Newcomer, nodes: Ints) -> Ints | None:
    weights = preference(state.table, pod.spec)
    if weights is None or not (most := int(weights[nodes].max())):
        return None
    return 100 * weights[nodes] // most


def allocation_score(state: ClusterState, pod: Newcomer, nodes: Ints, scoring: Scoring) -> Ints:
    capacity = state.allocatable[:2]
    spec = pod.spec
    if spec.resources and state.version <= (1, 34):
        spec = replace(spec, resources=None)  # this score overlooks a newcomer's pod-level requests
    used = np.minimum(state.scored + state.vector(spec.scored_requests)[:2, None], capacity)
    counted = used if scoring is Scoring.MOST_ALLOCATED else capacity - used
    # Dividing floats is several times quicker, and exact at the sizes of real nodes.
    cpu, memory = (100 * counted / state.divisors).astype(np.int64)
    score: Ints = ((cpu + memory) >> 1)[nodes]
    return score


def balance_score(state: ClusterState, pod: Newcomer, nodes: Ints) -> Ints | None:
    request = state.vector(pod.spec.requests)[:2, None]
    if state.version >= (1, 33) and not request.any():
        return None

    def balance(requested: Ints) -> Ints:
        shares: Floats = np.minimum(requested / state.divisors, 1)
        score: Ints = ((1 - np.abs((shares[0] - shares[1]) / 2)) * 100).astype(np.int64)[nodes]
        return score

    after = balance(state.requested[:2] + request)
    if state.version < (1, 36):
        return after
    return 50 + (50 + after - balance(state.requested[:2])) // 2


def image_score(state: ClusterState, pod: Newcomer, nodes: Ints) -> Ints | None:
    table, containers = state.table, pod.spec.containers + pod.spec.init_containers
    total = None
    for container in containers:
        name = container.image
        tagged = name if name.rfind(":") > name.rfind("/") else f"{name}:latest"
        if found := table.images.get(tagged):
            size, holders = found
            total = np.zeros(table.count, np.int64) if total is None else total
            total[holders] += int(size * (len(holders) / table.count))
    if total is None:
        return None
    largest = _LARGEST_IMAGE * len(containers)
    above = np.clip(total[nodes], _SMALLEST_IMAGE, largest) - _SMALLEST_IMAGE
    return 100 * above // (largest - _SMALLEST_IMAGE)


def weighted_scores(
    state: ClusterState, pod: Newcomer, nodes: Ints, scoring: Scoring
) -> dict[str, Ints]:
    """By plugin. TaintToleration is left to the caller, since steering changes it."""
    scores = (
        ("NodeAffinity", 2, node_affinity_score(state, pod, nodes)),
        ("InterPodAffinity", 2, affinity_score(state, pod, nodes)),
        ("PodTopologySpread", 2, spread_score(state, pod, nodes)),
        (scoring.value, 1, allocation_score(state, pod, nodes, scoring)),
        ("BalancedAllocation", 1, balance_score(state, pod, nodes)),
        ("ImageLocality", 1, image_score(state, pod, nodes)),
    )
    return {name: weight * score for name, weight, score in scores if score is not None}
