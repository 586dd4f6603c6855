"""The default profile's scores: 0 to 100 by node, or None where all would tie.

A score means nothing where the node is not `feasible`.
"""

import numpy as np

from rebalancer.cluster.podspec import PodSpec
from rebalancer.policy.schema import Scoring
from rebalancer.scheduler.affinity import affinity_score
from rebalancer.scheduler.load_scores import LoadScores
from rebalancer.scheduler.nodes import Ints, Mask, NodeTable, Points, highest
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.spread import spread_score
from rebalancer.scheduler.state import ClusterState

TAINT_WEIGHT = 3
_SMALLEST_IMAGE, _LARGEST_IMAGE = 23 * 2**20, 1000 * 2**20


def taint_score(counts: Points) -> Points | None:
    """`counts` are each node's soft taints that the pod does not tolerate."""
    most = highest(counts)
    return 100 - 100 * counts // most if most else None


def preference(table: NodeTable, spec: PodSpec) -> Ints | None:
    """By node: the weights of the preferred node affinity terms that it meets."""
    if not (affinity := spec.node_affinity) or not affinity.preferred:
        return None
    total = np.zeros(table.count, np.int64)
    for choice in affinity.preferred:
        total += choice.weight * table.in_term(choice.preference)
    return total


def node_affinity_score(state: ClusterState, pod: Replacement, feasible: Mask) -> Points | None:
    weights = preference(state.table, pod.spec)
    if weights is None or not (most := int((weights * feasible).max())):
        return None
    return (100 * weights // most).astype(np.int16)


def image_score(state: ClusterState, pod: Replacement) -> Points | None:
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
    above = np.clip(total, _SMALLEST_IMAGE, largest) - _SMALLEST_IMAGE
    score: Points = (100 * above // (largest - _SMALLEST_IMAGE)).astype(np.int16)
    return score


def weighted_scores(
    load: LoadScores, pod: Replacement, feasible: Mask, scoring: Scoring
) -> dict[str, Points]:
    """By plugin. TaintToleration is left to the caller, since steering changes it."""
    state, (allocation, balance) = load.state, load.of(pod.spec, scoring)
    scores = (
        ("NodeAffinity", 2, node_affinity_score(state, pod, feasible)),
        ("InterPodAffinity", 2, affinity_score(state, pod, feasible)),
        ("PodTopologySpread", 2, spread_score(state, pod, feasible)),
        (str(scoring), 1, allocation),
        ("BalancedAllocation", 1, balance),
        ("ImageLocality", 1, image_score(state, pod)),
    )
    return {
        name: score if weight == 1 else weight * score
        for name, weight, score in scores
        if score is not None
    }
