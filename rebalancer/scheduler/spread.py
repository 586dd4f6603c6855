"""PodTopologySpread: its filter, its score, and how far pods are beyond a constraint."""

import math
from dataclasses import dataclass

import numpy as np

from rebalancer.cluster.podspec import HOSTNAME, ZONE, SpreadConstraint
from rebalancer.cluster.selectors import Selector, matches
from rebalancer.scheduler.admission import label_key_requirements
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Ints, Mask, Topology
from rebalancer.scheduler.state import ClusterState

_SYSTEM_DEFAULTS = (
    SpreadConstraint(HOSTNAME, 3, "ScheduleAnyway"),
    SpreadConstraint(ZONE, 5, "ScheduleAnyway"),
)
_NO_NODES: Ints = np.zeros(0, np.int64)


@dataclass(frozen=True, slots=True)
class Spread:
    """One constraint, with the pods that it counts."""

    constraint: SpreadConstraint
    topology: Topology
    eligible: Mask  # the nodes whose pods count
    pods: Ints  # the node of each pod that matches, eligible or not
    counts_itself: bool

    def tally(self) -> Ints:
        return self.topology.tally(self.pods[self.eligible[self.pods]])

    def domains(self, within: Mask | None = None) -> Mask:
        """By domain: whether it has an eligible node."""
        return self.topology.reached(self.eligible if within is None else self.eligible & within)

    def floor(self, counts: Ints) -> int:
        """The smallest of the domains' counts, as the filter takes it."""
        return int(counts.min()) if len(counts) >= self.constraint.min_domains else 0

    def excess(self, within: Mask | None = None) -> int:
        """How many pods are beyond `maxSkew`."""
        tally = self.tally()
        counts = tally[self.domains(within) | (tally > 0)]
        return int(np.maximum(counts - self.floor(counts) - self.constraint.max_skew, 0).sum())

    def added_excess(self, within: Mask | None = None) -> Ints:
        """By node: the change in `excess` if one more pod went there."""
        tally = self.tally()
        domains = self.domains(within) | (tally > 0)
        counts = tally[domains]
        limit = (floor := self.floor(counts)) + self.constraint.max_skew
        change = (tally >= limit).astype(np.int64)
        lowest = domains & (tally == floor)
        if len(counts) >= self.constraint.min_domains and np.count_nonzero(lowest) == 1:
            change[lowest] = -np.count_nonzero(counts > limit)  # it lifts the floor for them all
        return change[self.topology.domain] * (self.eligible & self.counts_itself)


def declared(state: ClusterState, pod: Newcomer, up_to: Presence, *, hard: bool) -> list[Spread]:
    constraints = [c for c in pod.spec.topology_spread_constraints if c.hard == hard]
    labelled = state.table.everywhere
    for constraint in constraints:
        labelled = labelled & state.table.topology(constraint.topology_key).labelled
    spreads = []
    for constraint in constraints:
        selector = None
        if constraint.label_selector:
            selector = constraint.label_selector.compiled()
            selector += label_key_requirements(pod.labels, constraint.match_label_keys)
        eligible = labelled
        if constraint.node_affinity_policy == "Honor":
            eligible = eligible & state.table.affine(pod.spec)
        if constraint.node_taints_policy == "Honor":
            eligible = eligible & state.table.tolerable(pod.spec.tolerations)
        spreads.append(
            Spread(
                constraint,
                state.table.topology(constraint.topology_key),
                eligible,
                state.census.nodes(pod.namespace, selector, up_to) if selector else _NO_NODES,
                selector is not None and matches(selector, pod.labels),
            )
        )
    return spreads


def within_skew(state: ClusterState, pod: Newcomer) -> Mask | None:
    if not pod.spec.topology_spread_constraints:
        return None
    mask = state.table.everywhere
    for spread in declared(state, pod, Presence.DETACHED, hard=True):
        tally = spread.tally()
        limit = spread.floor(tally[spread.domains()]) + spread.constraint.max_skew
        allowed = tally + spread.counts_itself <= limit
        allowed[0] = False
        mask = mask & allowed[spread.topology.domain]
    return mask


def spread_score(state: ClusterState, pod: Newcomer, nodes: Ints) -> Ints | None:
    scored = None  # of `nodes`, those that have every key; the defaults do without
    if pod.spec.topology_spread_constraints:
        spreads = declared(state, pod, Presence.DETACHED, hard=False)
        if spreads:
            scored = np.logical_and.reduce([s.topology.labelled[nodes] for s in spreads])
    else:
        spreads = _defaults(state, pod)
    if not spreads:
        return None
    ranked = nodes if scored is None else nodes[scored]
    if not len(ranked):
        return None
    raw = np.zeros(state.table.count)
    for spread in spreads:
        topology, slack = spread.topology, spread.constraint.max_skew - 1
        if spread.constraint.topology_key == HOSTNAME:
            counts = np.bincount(spread.pods, minlength=state.table.count)
            raw += (counts * math.log(len(ranked) + 2) + slack) * topology.labelled
        else:
            size = np.count_nonzero(topology.tally(ranked))
            points = spread.tally() * math.log(size + 2) + slack
            points[0] = 0
            raw += points[topology.domain]
    rounded = (raw[ranked] + 0.5).astype(np.int64)
    most, least = int(rounded.max()), int(rounded.min())
    score = 100 * (most + least - rounded) // most if most else np.full(len(ranked), 100)
    if scored is None:
        return score
    whole = np.zeros(len(nodes), np.int64)
    whole[scored] = score
    return whole


def _defaults(state: ClusterState, pod: Newcomer) -> list[Spread]:
    selector: Selector = pod.owner_selector
    for service in state.services.matching(pod.namespace, pod.labels) if state.services else ():
        selector += service
    if not selector:
        return []
    pods = state.census.nodes(pod.namespace, selector, Presence.DETACHED)
    eligible = state.table.affine(pod.spec)
    return [
        Spread(constraint, state.table.topology(constraint.topology_key), eligible, pods, True)
        for constraint in _SYSTEM_DEFAULTS
    ]
