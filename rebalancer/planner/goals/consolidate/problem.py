"""The cluster as packing sees it: sizes, allowed nodes, and replicas to keep apart."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from msgspec import Struct

from rebalancer.cluster.pods import Pod
from rebalancer.scheduler.nodes import Floats, Ints, Mask


class PackingPod(Struct, eq=False, gc=False):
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
    loads: list[list[int]]  # by node: the CPU and memory that those pods count for, at least
    usable: Callable[[int], Mask]  # by node: the nodes that its first pod can use
    pinned: Callable[[int], bool]  # it must stay, whatever room there is
    may_move: Callable[[Pod], bool]
    is_easy_to_reach: Callable[[Mask], bool]


def barred_by_replicas(
    others: Iterable[int], homes: list[int], problem: PackingProblem
) -> tuple[int | None, int | None]:
    """The node and the zone, if any, that would leave a workload on one where it was on two.

    It counts as having been so with the pod on any of `homes`.
    """
    nodes, zones = iter(others), problem.zones
    if (first := next(nodes, None)) is None:
        return None, None
    zone, together = zones.item(first), True
    for node in nodes:
        if zones.item(node) != zone:
            return None, None
        together &= node == first
    barred_node = barred_zone = None
    for home in homes:
        barred_node = first if together and home != first else barred_node
        barred_zone = zone if zones.item(home) != zone else barred_zone
    return barred_node, barred_zone


def keeps_apart(
    others: Iterable[int], homes: list[int], problem: PackingProblem, open_nodes: Mask
) -> Mask:
    """Of `open_nodes`, those that `barred_by_replicas` leaves."""
    node, zone = barred_by_replicas(others, homes, problem)
    if zone is not None:
        elsewhere: Mask = problem.zones != zone
        return open_nodes & elsewhere
    if node is not None:
        open_nodes = open_nodes.copy()
        open_nodes[node] = False
    return open_nodes


def is_last_node(home: int, problem: PackingProblem, kept: Mask, usable: Mask) -> Mask | None:
    """The one node that will be left to the pod, or to its pool, if there is just one."""
    for nodes in (usable, problem.pools[home]):
        if np.count_nonzero(left := kept & nodes) == 1:
            return left
    return None
