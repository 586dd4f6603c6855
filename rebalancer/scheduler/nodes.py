"""What does not change about the nodes while a plan is made, as one array entry a node."""

from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rebalancer.cluster.marks import TAINT_KEY
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import NodeSelector, NodeTerm, PodSpec, Taint, Toleration
from rebalancer.cluster.selectors import Requirement, Selector, equalities

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
# Scores by node. A total is at most 1,200, and narrow arrays are several times quicker.
Points = NDArray[np.int16]
T = TypeVar("T")

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_MASKS_REMEMBERED = 64
_LONG_LIST = 150


def remembered(known: dict[bytes, T], by_node: Mask | Points, work_out: Callable[[], T]) -> T:
    """For what depends on that array alone, since the same few keep coming back."""
    if (found := known.get(key := by_node.tobytes())) is None:
        if len(known) >= _MASKS_REMEMBERED:
            known.clear()
        found = known[key] = work_out()
    return found


def holding(homes: list[int] | Ints, pods: int, count: int) -> Mask:
    """Of `count` nodes, those that are among `homes` at least this many times."""
    if pods > 1:
        return np.bincount(homes, minlength=count) >= pods
    mask = np.zeros(count, np.bool_)
    mask[homes] = True
    return mask


def without(homes: Ints, node: int) -> Ints:
    """With one fewer on that node."""
    rest = homes.copy()
    rest[(homes == node).argmax()] = homes[-1]
    return rest[:-1]


def take_out(homes: "array[int]", node: int) -> None:
    """The same, in place. `array.remove` makes an object of each entry that it passes."""
    if homes[-1] == node:  # it was only just put there
        homes.pop()
    elif len(homes) < _LONG_LIST:
        homes.remove(node)
    else:
        del homes[(np.frombuffer(homes, np.int64) == node).argmax()]


def least(values: NDArray[Any], nodes: Mask) -> int:
    return lowest(values.take(nodes.nonzero()[0]))


def lowest(values: NDArray[Any]) -> int:
    """Three times as quick as `min`, on arrays of a cluster's size. So is `highest`."""
    return int(values.item(values.argmin()))


def highest(values: NDArray[Any]) -> int:
    return int(values.item(values.argmax()))


@dataclass(frozen=True, slots=True)
class Topology:
    """One label's values, numbered from 1. A node without the label is in domain 0."""

    domain: Ints  # by node
    values: list[str | None]  # by domain
    labelled: Mask
    _reached: dict[bytes, Mask] = field(default_factory=dict)

    def reached(self, nodes: Mask) -> Mask:
        """By domain, whether any of `nodes` is in it."""
        return remembered(self._reached, nodes, lambda: self.tally(nodes.nonzero()[0]) > 0)

    def tally(self, nodes: Ints) -> Ints:
        """By domain, how many of `nodes` are in it."""
        return np.bincount(self.domain.take(nodes), minlength=len(self.values))

    def around(self, nodes: Ints) -> Ints:
        """By node, how many of `nodes` share its domain; 0 where it has none."""
        tally = self.tally(nodes)
        tally[0] = 0
        return tally.take(self.domain)


class NodeTable:
    """Masks are cached and shared between callers: never change one in place."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.names = sorted(nodes)
        self.nodes = [nodes[name] for name in self.names]
        self.index = {name: number for number, name in enumerate(self.names)}
        self.count = len(self.names)
        self.everywhere: Mask = np.ones(self.count, np.bool_)
        self.nowhere: Mask = ~self.everywhere
        self.cordoned = self.where(lambda node: node.spec.unschedulable)
        self._topologies: dict[str, Topology] = {}
        self._masks: dict[object, Mask] = {}
        self._soft: dict[tuple[Toleration, ...], Ints | None] = {}
        # Our own taint comes and goes within a plan, so `ClusterState` keeps it.
        self.taints: dict[Taint, list[int]] = {}
        for number, node in enumerate(self.nodes):
            for taint in node.spec.taints:
                if taint.key != TAINT_KEY or taint.effect != "PreferNoSchedule":
                    timeless = Taint(taint.key, taint.effect, taint.value)
                    self.taints.setdefault(timeless, []).append(number)

    def where(self, test: Callable[[Node], bool]) -> Mask:
        return np.fromiter(map(test, self.nodes), np.bool_, self.count)

    def named(self, names: Iterable[str]) -> Mask:
        mask = self.nowhere.copy()
        for name in names:
            if (node := self.index.get(name)) is not None:
                mask[node] = True
        return mask

    def homes(self, pods: Iterable[Pod]) -> Ints:
        """The node of each pod that is on one of these."""
        index = self.index
        return np.array([index[pod.node] for pod in pods if pod.node in index], np.int64)

    def names_of(self, mask: Mask) -> list[str]:
        return [self.names[number] for number in mask.nonzero()[0].tolist()]

    def cached(self, key: object, build: Callable[[], Mask]) -> Mask:
        if (mask := self._masks.get(key)) is None:
            mask = self._masks[key] = build()
        return mask

    def shared(self, mask: Mask) -> Mask:
        """One copy of all equal masks, so that its id can be a key."""
        return self._masks.setdefault(mask.tobytes(), mask)

    def topology(self, key: str) -> Topology:
        if (found := self._topologies.get(key)) is None:
            numbers: dict[str | None, int] = {None: 0}
            values = [numbers.setdefault(n.labels.get(key), len(numbers)) for n in self.nodes]
            domain = np.array(values, np.int64)
            found = self._topologies[key] = Topology(domain, list(numbers), domain > 0)
        return found

    def meeting(self, requirement: Requirement) -> Mask:
        def build() -> Mask:
            topology = self.topology(requirement.key)
            return np.array([requirement.accepts(v) for v in topology.values])[topology.domain]

        return self.cached(requirement, build)

    def selected(self, selector: Selector) -> Mask:
        mask = self.everywhere
        for requirement in selector:
            mask = mask & self.meeting(requirement)
        return mask

    def in_term(self, term: NodeTerm) -> Mask:
        if not term.match_expressions and not term.match_fields:
            return self.nowhere
        mask = self.selected(term.match_expressions)
        for rule in term.match_fields:
            mask = mask & (self.named(rule.values) == (rule.operator == "In"))
        return mask

    def in_any_term(self, selector: NodeSelector | None) -> Mask:
        if selector is None:
            return self.everywhere
        terms = selector.node_selector_terms or ()
        return self.cached(
            selector, lambda: np.logical_or.reduce([self.nowhere, *map(self.in_term, terms)])
        )

    def affine(self, spec: PodSpec) -> Mask:
        """The nodes that pass the pod's node selector and required node affinity."""
        required = affinity.required if (affinity := spec.node_affinity) else None
        if not spec.node_selector:
            return self.in_any_term(required)
        selector = equalities(spec.node_selector)
        return self.cached(
            (selector, required), lambda: self.selected(selector) & self.in_any_term(required)
        )

    def untolerated(self, tolerations: tuple[Toleration, ...], *, hard: bool) -> list[Taint]:
        return [
            taint
            for taint in self.taints
            if (taint.effect != "PreferNoSchedule") == hard and not tolerates(tolerations, taint)
        ]

    def count_taints(self, taints: Iterable[Taint]) -> Ints:
        counts = np.zeros(self.count, np.int64)
        for taint in taints:
            counts[self.taints[taint]] += 1
        return counts

    def tolerable(self, tolerations: tuple[Toleration, ...]) -> Mask:
        """The nodes with no hard taint that the pod fails to tolerate."""
        return self.cached(
            ("tolerable", tolerations),
            lambda: self.count_taints(self.untolerated(tolerations, hard=True)) == 0,
        )

    def soft_taints(self, tolerations: tuple[Toleration, ...]) -> Ints | None:
        """By node, how many of other people's soft taints count against the pod."""
        if tolerations not in self._soft:
            taints = self.untolerated(tolerations, hard=False)
            self._soft[tolerations] = self.count_taints(taints) if taints else None
        return self._soft[tolerations]

    @cached_property
    def images(self) -> dict[str, tuple[int, list[int]]]:
        """By image name: its size, and the nodes that hold it."""
        found: dict[str, tuple[int, list[int]]] = {}
        for number, node in enumerate(self.nodes):
            for image in node.status.images:
                for name in image.names or ():
                    found.setdefault(name, (image.size_bytes, []))[1].append(number)
        return found


def fair_share(replicas: int, nodes: Mask) -> int:
    """The most replicas that one node holds when they are spread evenly over these."""
    return -(-replicas // max(1, int(np.count_nonzero(nodes))))


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)
