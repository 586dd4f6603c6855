"""The cluster as packing sees it: sizes, allowed nodes, and replicas to keep apart."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.scheduler.nodes import Floats, Ints, Mask


@dataclass(eq=False, slots=True)
class PackingPod:
    """A pod that must go elsewhere if its node is to be freed."""

    pod: Pod
    home: int
    size: Ints
    counted: Ints  # its size as the ceiling counts it
    usable: Mask  # the nodes that it could run on, volumes aside; the ceiling holds over these
    kind: int  # the same for pods whose `usable` is
    allowed: Mask  # those that it may be sent to
    replicas: Mapping[Pod, int]  # the home of each of its workload's pods
    alone: bool = False  # no two replicas may share a node
    spot: Mask | None = None  # nodes that it may use only while enough replicas are steady
    steady: int = 0  # how many are enough
    moves: float = 1  # 0 if the autoscaler is to move it; a little more for a larger pod


class Shortage(Enum):
    """What keeps a node, where it is not that one pod has no room."""

    MINIMUM = auto()  # its group is at its least size
    CEILING = auto()
    PINNED = auto()


@dataclass(slots=True)
class PackingProblem:
    capacity: Ints  # (resources, nodes); CPU and memory first
    free: Ints
    slack: Floats  # room under the ceiling, which may be less than none
    kept: Mask  # in use, and able to take pods
    prices: Floats
    zones: Ints
    spot: Mask | None
    pools: list[Mask]  # by node: the nodes of its pool
    groups: Ints  # by node: the autoscaler's group
    spare_nodes: Ints  # by group: how many more it may lose
    pods: Callable[[int], list[PackingPod]]
    pinned: Callable[[int], bool]  # dearer to ask than `pods`, so asked last
    may_move: Callable[[Pod], bool]
    is_easy_to_reach: Callable[[Mask], bool]


def keeps_apart(
    others: Iterable[int], homes: list[int], problem: PackingProblem, open_nodes: Mask
) -> Mask:
    """Of `open_nodes`, those that leave a workload on two nodes and zones, if it was.

    It counts as having been so with the pod on any of `homes`.
    """
    nodes, zones, mask = iter(others), problem.zones, open_nodes
    if (first := next(nodes, None)) is None:
        return mask
    zone, together = zones.item(first), True
    for node in nodes:
        if zones.item(node) != zone:
            return mask
        together &= node == first
    if together and any(home != first for home in homes):
        mask = mask.copy()
        mask[first] = False
    return mask & (zones != zone) if any(zones.item(home) != zone for home in homes) else mask


def is_last_node(home: int, problem: PackingProblem, kept: Mask, usable: Mask) -> Mask | None:
    """The one node that will be left to the pod, or to its pool, if there is just one."""
    for nodes in (usable, problem.pools[home]):
        if np.count_nonzero(left := kept & nodes) == 1:
            return left
    return None
