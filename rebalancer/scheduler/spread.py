"""PodTopologySpread: its filter, its score, and how far pods are beyond a constraint."""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np
from msgspec import Struct

from rebalancer.cluster.podspec import HOSTNAME, ZONE, SpreadConstraint
from rebalancer.cluster.selectors import Selector, matches
from rebalancer.scheduler.admission import label_key_requirements
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import (
    Floats,
    Ints,
    Mask,
    NodeTable,
    Points,
    Topology,
    highest,
    lowest,
)
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState

_SYSTEM_DEFAULTS = (
    SpreadConstraint(HOSTNAME, 3, "ScheduleAnyway"),
    SpreadConstraint(ZONE, 5, "ScheduleAnyway"),
)
_WIDEST_SKEW = 10**6  # a wider one scores the same, and would overflow
_NO_NODES: Ints = np.zeros(0, np.int64)


class Spread(Struct, frozen=True, gc=False):
    """One constraint, with the pods that it counts."""

    constraint: SpreadConstraint
    topology: Topology
    eligible: Mask  # the nodes whose pods count
    pods: Ints  # the node of each pod that matches, eligible or not
    counts_itself: bool

    def tally(self) -> Ints:
        pods, eligible = self.pods, self.eligible
        everywhere = np.count_nonzero(eligible) == len(eligible)
        return self.topology.tally(pods if everywhere else pods.compress(eligible.take(pods)))

    def domains(self, within: Mask | None = None) -> Mask:
        """By domain: whether it has an eligible node."""
        return self.topology.reached(self.eligible if within is None else self.eligible & within)

    def floor(self, counts: Ints) -> int:
        """The smallest of the domains' counts, as the filter takes it."""
        return lowest(counts) if len(counts) >= self.constraint.min_domains else 0

    def excess(self, within: Mask | None = None) -> Ints:
        """By domain: how many pods are beyond `maxSkew`."""
        tally = self.tally()
        floor = self.floor(tally[self.domains(within) | (tally > 0)])
        return np.maximum(tally - floor - self.constraint.max_skew, 0)

    def overfull(self, within: Mask | None = None) -> Mask:
        """The nodes of the domains that have such pods."""
        return (self.excess(within) > 0).take(self.topology.domain)

    def added_excess(self, within: Mask | None = None) -> Ints:
        """By node: the change in `excess` if one more pod went there."""
        tally = self.tally()
        domains = self.domains(within) | (tally > 0)
        counts = tally[domains]
        limit = (floor := self.floor(counts)) + self.constraint.max_skew
        change = (tally >= limit).astype(np.int64)
        emptiest = domains & (tally == floor)
        if len(counts) >= self.constraint.min_domains and np.count_nonzero(emptiest) == 1:
            change[emptiest] = -np.count_nonzero(counts > limit)  # it lifts the floor for them all
        return change.take(self.topology.domain) * (self.eligible & self.counts_itself)


def declared(state: ClusterState, pod: Replacement, up_to: Presence, *, hard: bool) -> list[Spread]:
    if not pod.spec.topology_spread_constraints:
        return []
    key = (id(pod.spec), id(pod.labels), hard)
    if (known := state.spread_rules.get(key)) is None:
        known = state.spread_rules[key] = (pod, list(_rules(state.table, pod, hard=hard)))
    return [
        Spread(
            rule.constraint,
            rule.topology,
            rule.eligible,
            state.census.nodes(pod.namespace, selector, up_to) if selector else _NO_NODES,
            rule.counts_itself,
        )
        for rule, selector in known[1]
    ]


def _rules(table: NodeTable, pod: Replacement, *, hard: bool) -> Iterator[tuple[Spread, Selector]]:
    """Each with no pods yet, and with what selects them."""
    constraints = [c for c in pod.spec.topology_spread_constraints if c.hard == hard]
    labelled = table.everywhere
    for constraint in constraints:
        labelled = labelled & table.topology(constraint.topology_key).labelled
    for constraint in constraints:
        selector = None
        if constraint.label_selector:
            selector = constraint.label_selector.compiled()
            selector += label_key_requirements(pod.labels, constraint.match_label_keys)
        eligible = labelled
        if constraint.node_affinity_policy == "Honor":
            eligible = eligible & table.affine(pod.spec)
        if constraint.node_taints_policy == "Honor":
            eligible = eligible & table.tolerable(pod.spec.tolerations)
        counts_itself = selector is not None and matches(selector, pod.labels)
        topology = table.topology(constraint.topology_key)
        yield (
            Spread(constraint, topology, table.shared(eligible), _NO_NODES, counts_itself),
            selector or (),
        )


def within_skew(state: ClusterState, pod: Replacement) -> Mask | None:
    if not pod.spec.topology_spread_constraints:
        return None
    mask = state.table.everywhere
    for spread in declared(state, pod, Presence.DETACHED, hard=True):
        tally = spread.tally()
        limit = spread.floor(tally[spread.domains()]) + spread.constraint.max_skew
        allowed = tally + spread.counts_itself <= limit
        allowed[0] = False
        mask = mask & allowed.take(spread.topology.domain)
    return mask


def spread_score(state: ClusterState, pod: Replacement, feasible: Mask) -> Points | None:
    ranked = feasible  # those that have every key; the defaults do without
    if pod.spec.topology_spread_constraints:
        spreads = declared(state, pod, Presence.DETACHED, hard=False)
        for spread in spreads:
            ranked = ranked & spread.topology.labelled
    else:
        spreads = _defaults(state, pod)
    if not spreads or not (count := int(np.count_nonzero(ranked))):
        return None
    raw = reduce(np.add, [_crowding(spread, ranked, count) for spread in spreads])
    rounded = (raw + 0.5).astype(np.int32) * ranked
    if not (most := highest(rounded)):
        return ranked * np.int16(100)
    below = (most - rounded) * ranked
    score: Points = (100 * (below + (most - highest(below))) // most).astype(np.int16)
    return score if ranked is feasible else score * ranked


def _crowding(spread: Spread, ranked: Mask, count: int) -> Floats:
    topology, slack = spread.topology, float(min(spread.constraint.max_skew - 1, _WIDEST_SKEW))
    if spread.constraint.topology_key == HOSTNAME:
        pods = np.bincount(spread.pods, minlength=len(ranked))
        points: Floats = np.multiply(pods, math.log(count + 2))
        points += slack
        points *= topology.labelled
        return points
    points = spread.tally() * math.log(np.count_nonzero(topology.reached(ranked)) + 2) + slack
    points[0] = 0
    return points.take(topology.domain)


def _defaults(state: ClusterState, pod: Replacement) -> list[Spread]:
    if not (selector := state.default_selector(pod)):
        return []
    pods = state.census.nodes(pod.namespace, selector, Presence.DETACHED)
    eligible = state.table.affine(pod.spec)
    return [
        Spread(constraint, state.table.topology(constraint.topology_key), eligible, pods, True)
        for constraint in _SYSTEM_DEFAULTS
    ]
