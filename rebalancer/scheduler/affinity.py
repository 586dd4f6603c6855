"""InterPodAffinity: its filters and its score."""

from collections.abc import Iterator

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.scheduler.census import Presence, Term
from rebalancer.scheduler.nodes import Ints, Mask, Points, least
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState


def encounters(
    state: ClusterState, pod: Replacement, up_to: Presence
) -> Iterator[tuple[Term, Ints]]:
    """The pod's own terms, and others' that select it, each with the other party's nodes.

    Its own required affinity is left out: those terms only count together.
    """
    for term in state.census.terms(pod.namespace, pod.spec):
        if term.weight or not term.attracts:
            yield term, state.census.nodes_for([term], up_to)
    yield from state.census.holders(pod.namespace, pod.labels, up_to)


def company(state: ClusterState, term: Term, pod: Pod) -> Ints:
    """By node: how many others that the term selects a replica of the pod has beside it there."""
    near = state.table.topology(term.topology_key)
    tally = near.tally(state.census.nodes_for([term], Presence.STAYING))
    return tally.take(near.domain) - term.selects(pod.namespace, pod.labels)


def conflicts(state: ClusterState, pod: Replacement, up_to: Presence) -> Ints | None:
    """By node: the pods that required anti-affinity, of either party, keeps it apart from."""
    total = None
    for term, nodes in encounters(state, pod, up_to):
        if not term.attracts and not term.weight:
            near = state.table.topology(term.topology_key).around(nodes)
            total = near if total is None else total + near
    return total


def without_conflict(state: ClusterState, pod: Replacement) -> Mask | None:
    found = conflicts(state, pod, Presence.TERMINATING)
    return None if found is None else found == 0


def affinity_is_skipped(state: ClusterState, pod: Replacement) -> bool:
    """The scheduler skips the filter if the pod has no hard term and no bound pod repels it."""
    if any(not term.weight for term in state.census.terms(pod.namespace, pod.spec)):
        return False
    allowed = without_conflict(state, pod)
    return allowed is None or bool(allowed.all())


def near_companions(
    state: ClusterState, pod: Replacement, up_to: Presence = Presence.TERMINATING
) -> Mask | None:
    terms = [t for t in state.census.terms(pod.namespace, pod.spec) if t.attracts and not t.weight]
    if not terms:
        return None
    companions = state.census.nodes_for(terms, up_to)
    topologies = [state.table.topology(term.topology_key) for term in terms]
    first_of_its_kind = not any(t.labelled[companions].any() for t in topologies) and all(
        term.selects(pod.namespace, pod.labels) for term in terms
    )
    masks = [t.labelled if first_of_its_kind else t.around(companions) > 0 for t in topologies]
    mask: Mask = np.logical_and.reduce(masks)
    return mask


def affinity_score(state: ClusterState, pod: Replacement, feasible: Mask) -> Points | None:
    total = None
    for term, others in encounters(state, pod, Presence.TERMINATING):
        # Another pod's required affinity counts 1, and required anti-affinity nothing.
        if weight := (term.weight or 1) if term.attracts else -term.weight:
            points = weight * state.table.topology(term.topology_key).around(others)
            total = points if total is None else total + points
    if total is None:
        return None
    total = (total - least(total, feasible)) * feasible
    return (100 * (total / span)).astype(np.int16) if (span := int(total.max())) else None
