"""Room that is set aside for the pods of the nodes to be freed."""

from collections.abc import Mapping

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.board import Board
from rebalancer.scheduler.filters import fits
from rebalancer.scheduler.nodes import Ints, Mask


class Bookings:
    def __init__(self, board: Board, targets: Mapping[Pod, int]) -> None:
        self._board, names = board, board.table.names
        self._booked: dict[Pod, tuple[int, Ints]] = {
            pod: (node, board.size(pod)) for pod, node in targets.items()
        }
        self.by_uid = {pod.uid: names[node] for pod, node in targets.items()}
        self._rest = board.state.allocatable.copy()
        if targets:
            nodes, sizes = map(np.array, zip(*self._booked.values(), strict=True))
            for rest, taken in zip(self._rest, sizes.T, strict=True):
                np.subtract.at(rest, nodes, taken)

    def get(self, pod: Pod) -> int | None:
        booking = self._booked.get(pod)
        return None if booking is None else booking[0]

    def book(self, pod: Pod, node: int | None) -> None:
        if old := self._booked.pop(pod, None):
            self._rest[:, old[0]] += old[1]
            del self.by_uid[pod.uid]
        if node is not None:
            size = self._board.size(pod)
            self._booked[pod], self.by_uid[pod.uid] = (node, size), self._board.table.names[node]
            self._rest[:, node] -= size

    def spare(self, size: Ints, taken: Ints) -> Mask:
        """The nodes with this much room that is neither `taken` nor booked."""
        return fits(self._rest - taken, size)
