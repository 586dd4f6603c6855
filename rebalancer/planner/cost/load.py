"""Load in per cent of allocatable, by requests or by real usage."""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, PODS, is_gpu
from rebalancer.cluster.usage import QUERY
from rebalancer.planner.readings import MEASURES, Readings
from rebalancer.scheduler.nodes import Floats
from rebalancer.scheduler.state import ClusterState


class Gauge:
    """Arrays have one row for each of `resources`. A node with no reading has NaN."""

    def __init__(
        self,
        state: ClusterState,
        resources: list[str] | None = None,
        readings: Readings | None = None,
    ) -> None:
        """With `readings`, what they measure is read from them, and the rest from requests."""
        self._state, self._readings = state, readings
        named = resources or [r for r in state.resources if r in (CPU, MEMORY, PODS) or is_gpu(r)]
        self.resources = [r for r in named if r in state.row or (r == QUERY and readings)]
        self._rows = [state.row.get(resource, 0) for resource in self.resources]
        self._read = [
            (row, MEASURES.index(resource))
            for row, resource in enumerate(self.resources)
            if readings and resource in MEASURES
        ]
        capacity = state.allocatable[self._rows].astype(np.float64)
        if QUERY in self.resources:
            capacity[self.resources.index(QUERY)] = 1000
        # Points of load for one unit, by resource and node.
        self.scale: Floats = np.divide(
            100, capacity, out=np.zeros_like(capacity), where=capacity > 0
        )

    def shares(self) -> Floats:
        used = self._state.staying[self._rows].astype(np.float64)
        if self._readings:
            for row, measure in self._read:
                used[row] = self._readings.used[measure]
        return used * self.scale

    def loads(self) -> Floats:
        """By node: its fullest resource."""
        loads: Floats = self.shares().max(axis=0, initial=0)
        return loads

    def weights(self, pods: list[Pod]) -> Floats:
        """In units, with one column a pod."""
        weights = np.array([self._state.footprint(pod) for pod in pods], np.float64).T[self._rows]
        if self._readings:
            for column, pod in enumerate(pods):
                used = self._readings.weight(pod)
                for row, measure in self._read:
                    weights[row, column] = used.get(MEASURES[measure], 0)
        return weights
