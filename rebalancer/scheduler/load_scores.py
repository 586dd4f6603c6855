"""The two scores that follow from a pod's size and each node's load."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from rebalancer.cluster.podspec import PodSpec
from rebalancer.policy.schema import Scoring
from rebalancer.scheduler.nodes import Floats, Ints, Points
from rebalancer.scheduler.state import ClusterState

_SIZES_REMEMBERED = 256
_FEW = 10  # to score one node in this many again is quicker than to score them all


class LoadScores:
    """Pods come in few sizes, and few nodes change between two pods of one size."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self._known: dict[tuple[int, int, Scoring], tuple[Points, Points, int]] = {}

    def of(self, spec: PodSpec, scoring: Scoring) -> tuple[Points, Points | None]:
        """By node: the allocation score, and the balance score if it applies."""
        state, request = self.state, self.state.vector(spec.requests)
        if spec.resources and state.version <= (1, 34):
            spec = replace(spec, resources=None)  # allocation overlooks pod-level requests
        scored = state.vector(spec.scored_requests)
        key, changed = (id(request), id(scored), scoring), state.changed
        known = self._known.get(key)
        if known and known[2] == len(changed):
            allocation, balance, _ = known
        elif known and (len(changed) - known[2]) * _FEW < state.table.count:
            nodes = np.array(changed[known[2] :], np.int64)
            allocation, balance = known[0].copy(), known[1].copy()
            allocation[nodes], balance[nodes] = self._score(nodes, request, scored, scoring)
        else:
            allocation, balance = self._score(None, request, scored, scoring)
        if len(self._known) >= _SIZES_REMEMBERED:
            self._known.clear()
        self._known[key] = (allocation, balance, len(changed))
        skipped = state.version >= (1, 33) and not np.count_nonzero(request[:2])
        return allocation, None if skipped else balance

    def _score(
        self, nodes: Ints | None, request: Ints, scored: Ints, scoring: Scoring
    ) -> tuple[Points, Points]:
        state = self.state
        arrays: list[Any] = [state.capacity, state.divisors, state.scored, state.requested[:2]]
        capacity, divisors, counted, requested = (
            arrays if nodes is None else [array.take(nodes, axis=1) for array in arrays]
        )
        allocation = _allocation(counted + scored[:2, None], capacity, divisors, scoring)
        balance = _balance(requested + request[:2, None], divisors)
        if state.version >= (1, 36):
            gain = np.subtract(balance, _balance(requested, divisors))
            balance = 50 + (50 + gain) // 2
        return allocation, balance


def _allocation(load: Ints, capacity: Floats, divisors: Floats, scoring: Scoring) -> Points:
    # Dividing floats is several times quicker, and exact at the sizes of real nodes.
    counted = np.minimum(load, capacity)
    if scoring is not Scoring.MOST_ALLOCATED:
        counted = capacity - counted
    counted *= 100.0
    counted /= divisors
    points = counted.astype(np.int16)
    score: Points = (points[0] + points[1]) >> 1
    return score


def _balance(load: Ints, divisors: Floats) -> Points:
    shares = np.minimum(load, divisors)
    shares /= divisors
    score: Points = ((1.0 - np.abs(shares[0] - shares[1]) * 0.5) * 100.0).astype(np.int16)
    return score
