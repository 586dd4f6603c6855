"""Real usage by node, kept in step with the moves that are planned."""

from collections import Counter

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, Amounts
from rebalancer.cluster.usage import QUERY, Usage
from rebalancer.scheduler.nodes import Floats, Mask
from rebalancer.scheduler.state import ClusterState

MEASURES = (CPU, MEMORY, QUERY)


class Readings:
    def __init__(self, state: ClusterState, usage: Usage, shifted: dict[str, Counter[str]]) -> None:
        self._state, self._usage = state, usage
        self._inherited: dict[str, Amounts] = {}
        # A node with no reading has NaN, which passes no comparison.
        self.used: Floats = np.array(
            [
                [
                    usage.nodes.get(name, {}).get(measure, np.nan)
                    + (shifted[name][measure] if name in shifted else 0)
                    for name in state.table.names
                ]
                for measure in MEASURES
            ],
            np.float64,
        )

    def measured(self, pod: Pod) -> Amounts | None:
        return self._usage.pods.get(f"{pod.namespace}/{pod.name}")

    def weight(self, pod: Pod) -> Amounts:
        """What it uses, or else requests. Its part of a query goes by its part of the CPU."""
        if inherited := self._inherited.get(pod.uid):
            return inherited
        own, node = self.measured(pod) or {}, self._usage.nodes.get(pod.node, {})
        weight = {r: own.get(r, pod.spec.scored_requests.get(r, 0)) for r in (CPU, MEMORY)}
        if QUERY in node:
            requested = int(self._state.staying_scored[0, self._state.table.index[pod.node]])
            whole = node.get(CPU, requested) if own else requested
            weight[QUERY] = round(node[QUERY] * min(1, weight[CPU] / max(whole, 1)))
        return weight

    def shift(self, old: Pod, new: Pod, weight: Amounts) -> None:
        self._inherited[new.uid] = weight
        index = self._state.table.index
        change = np.array([weight.get(measure, 0) for measure in MEASURES])
        self.used[:, index[old.node]] -= change
        self.used[:, index[new.node]] += change

    def memory_room(self, pod: Pod, ceiling: float) -> Mask | None:
        """The nodes whose real memory use would stay within the ceiling, in per cent."""
        if not self._usage.metrics_api or ceiling >= 100:
            return None
        after = self.used[1] + self.weight(pod)[MEMORY]
        mask: Mask = after <= self._state.allocatable[1] * (ceiling / 100)
        return mask
