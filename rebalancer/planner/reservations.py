"""Room that is set aside for pods that have yet to move."""

from collections.abc import Callable, Mapping

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.scheduler.filters import fits
from rebalancer.scheduler.nodes import Ints, Mask


class Reservations:
    def __init__(
        self, allocatable: Ints, size_of: Callable[[Pod], Ints], nodes: Mapping[Pod, int]
    ) -> None:
        self.nodes, self._size_of = dict(nodes), size_of
        self._unreserved = allocatable.copy()
        self._columns = list(self._unreserved.T)
        if nodes:
            at, sizes = np.array([*nodes.values()]), np.array([*map(size_of, nodes)])
            for rest, taken in zip(self._unreserved, sizes.T, strict=True):
                np.subtract.at(rest, at, taken)

    def set(self, pod: Pod, node: int | None) -> None:
        if (old := self.nodes.pop(pod, None)) is not None:
            self._columns[old] += self._size_of(pod)
        if node is not None:
            self.nodes[pod] = node
            self._columns[node] -= self._size_of(pod)

    def spare(self, size: Ints, taken: Ints) -> Mask:
        """The nodes with this much room that is neither `taken` nor reserved."""
        return fits(self._unreserved - taken, size)

    def spare_cpu(self, nodes: Ints, taken: Ints) -> Ints:
        spare: Ints = self._unreserved[0].take(nodes) - taken[0].take(nodes)
        return spare
