"""The cluster as the scheduler sees it. A plan changes it, one pod at a time."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rebalancer.cluster.marks import taint_mark
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, PODS, Amounts, amounts
from rebalancer.cluster.selectors import Selector, SelectorIndex, equalities
from rebalancer.cluster.snapshot import Key, Snapshot
from rebalancer.scheduler.census import Census, Presence
from rebalancer.scheduler.nodes import Ints, NodeTable, take_out
from rebalancer.scheduler.replacement import Replacement

LATEST_VERSION = (1, 34)  # assumed where the server's is unknown
# Far above any real node, and low enough that sums and percentages stay within int64.
_LARGEST = 2**53
_STAYING = Presence.STAYING


@dataclass(slots=True)
class _Entry:
    """How like pods are entered in the state."""

    pod: Pod  # one of them, which keeps the ids in its key from being used again
    footprint: Ints
    twice: Ints  # for both halves of a column: what is held, and what stays
    lists: list[list["array[int]"] | None]  # of the census, by presence
    attached: bool  # it has ports or volumes


class ClusterState:
    """Resource arrays have one row a resource (CPU, memory, pods, the rest), one column a node."""

    def __init__(
        self,
        snapshot: Snapshot,
        pods: Iterable[Pod] | None = None,
        table: NodeTable | None = None,
    ) -> None:
        """`pods` are the snapshot's; it is quicker if replicas come together."""
        self.snapshot = snapshot
        self.version = snapshot.version or LATEST_VERSION
        self.table = table = table or NodeTable(snapshot.nodes)
        offered = [amounts(node.status.allocatable) for node in table.nodes]
        others = sorted({name for room in offered for name, size in room.items() if size})
        self.resources = list(dict.fromkeys([CPU, MEMORY, PODS, *others]))
        self.row = {name: row for row, name in enumerate(self.resources)}
        self.allocatable: Ints = np.array(
            [[min(room.get(name, 0), _LARGEST) for room in offered] for name in self.resources],
            np.int64,
        )
        self.capacity = self.allocatable[:2].astype(np.float64)  # of CPU and memory
        self.divisors = np.maximum(self.capacity, 1)
        # Our soft taint, by node, as the snapshot has it.
        self.avoided = table.where(lambda node: taint_mark(node) is not None)
        self.residents: list[dict[Pod, None]] = [{} for _ in table.names]  # those staying
        self.pending: list[Pod] = []
        self.changed = array("i")  # the node of each pod that has come or gone, in turn
        self.ports: dict[tuple[str, int], Counter[tuple[int, str]]] = {}
        self.claim_users: dict[Key, list[int]] = {}
        self.claims_on: list[Counter[Key]] = [Counter() for _ in table.names]
        self.census = Census(snapshot.namespaces, {key[0] for key in snapshot.pods})
        self._vectors: dict[object, Ints] = {}
        self._vectors_by_id: dict[int, tuple[Ints, Amounts]] = {}  # which keeps the id its own
        self.spread_rules: dict[object, Any] = {}  # kept here by `spread.declared`
        self._default_selectors: dict[Replacement, Selector] = {}
        self._entries: dict[tuple[int, int, int, str], _Entry] = {}
        self._load(snapshot.pods.values() if pods is None else pods)

    def vector(self, requests: Amounts) -> Ints:
        """One pod's requests, by row. Resources that no node offers are left out."""
        if (known := self._vectors_by_id.get(id(requests))) is not None:
            return known[0]
        key = tuple(requests.items())
        if (vector := self._vectors.get(key)) is None:
            sizes = [1 if r == PODS else min(requests.get(r, 0), _LARGEST) for r in self.resources]
            vector = self._vectors[key] = np.array(sizes, np.int64)
        self._vectors_by_id[id(requests)] = (vector, requests)
        return vector

    def footprint(self, pod: Pod) -> Ints:
        """Its requests, then the CPU and memory that the load score counts for it."""
        return self._entry(pod).footprint

    def scored_by_node(self, pods: list[Pod]) -> Ints:
        """The CPU and memory that the load score counts for those of these that are bound."""
        bound = [pod for pod in pods if pod.node in self.table.index]
        sums = np.zeros((self.table.count, 2), np.int64)
        if bound:
            np.add.at(
                sums, self.table.homes(bound), np.array([*map(self.footprint, bound)])[:, -2:]
            )
        return sums.T

    def add(self, pod: Pod, node: int, presence: Presence = _STAYING) -> None:
        entry = self._entry(pod)
        if presence is _STAYING:
            self._columns[node] += entry.twice
            self.residents[node][pod] = None
        else:
            self._held_columns[node] += entry.footprint
        self.changed.append(node)
        for listed in entry.lists[presence] or self._lists(entry, presence):
            listed.append(node)
        if entry.attached:
            self._attach(pod, node, 1)

    def remove(self, pod: Pod, node: int, presence: Presence = _STAYING) -> None:
        entry = self._entry(pod)
        if presence is _STAYING:
            self._columns[node] -= entry.twice
            del self.residents[node][pod]
        else:
            self._held_columns[node] -= entry.footprint
        self.changed.append(node)
        for listed in entry.lists[presence] or self._lists(entry, presence):
            take_out(listed, node)
        if entry.attached:
            self._attach(pod, node, -1)

    def vacate(self, pod: Pod, node: int, presence: Presence | None) -> None:
        """The pod starts to leave; with no presence, it is gone before its replacement comes."""
        if presence is None:
            self.remove(pod, node)
        else:
            del self.residents[node][pod]
            self._staying_columns[node] -= self._relist(pod, node, _STAYING, presence)

    @contextmanager
    def vacating(self, pod: Pod, node: int, presence: Presence | None) -> Iterator[None]:
        self.vacate(pod, node, presence)
        try:
            yield
        finally:
            if presence is None:
                self.add(pod, node)
            else:
                self.residents[node][pod] = None
                self._staying_columns[node] += self._relist(pod, node, presence, _STAYING)

    @cached_property
    def services(self) -> SelectorIndex[Selector]:
        index: SelectorIndex[Selector] = SelectorIndex()
        for service in self.snapshot.services.values():
            if selector := equalities(service.spec.selector):
                index.add(service.namespace, selector, selector)
        return index

    def default_selector(self, pod: Replacement) -> Selector:
        """The pods that the scheduler spreads it from, if it has no constraints of its own."""
        if (selector := self._default_selectors.get(pod)) is None:
            services = self.services.matching(pod.namespace, pod.labels)
            selector = self._default_selectors[pod] = sum(services, pod.owner_selector)
        return selector

    @cached_property
    def nominated(self) -> list[tuple[Pod, int]]:
        """Pods that wait for room which preemption has promised them."""
        wanted = ((pod, pod.status.nominated_node_name) for pod in self.pending)
        return [(pod, self.table.index[name]) for pod, name in wanted if name in self.table.index]

    def _entry(self, pod: Pod) -> _Entry:
        key = (id(pod.requests), id(pod.spec), id(pod.labels), pod.namespace)
        if (entry := self._entries.get(key)) is None:
            held, scored = pod.requests, pod.scored_requests
            sizes = (*held.items(), scored.get(CPU, 0), scored.get(MEMORY, 0))
            if (twice := self._vectors.get(sizes)) is None:
                real = self.vector(held)
                counted = np.maximum(real, self.vector(scored))[:2]
                twice = self._vectors[sizes] = np.concatenate([real, counted] * 2)
            attached = bool(pod.spec.volumes or pod.spec.host_ports)
            entry = _Entry(pod, twice[: len(twice) // 2], twice, [None, None, None], attached)
            self._entries[key] = entry
        return entry

    def _lists(self, entry: _Entry, presence: Presence) -> list["array[int]"]:
        lists = entry.lists[presence] = self.census.places_of(entry.pod, presence)
        return lists

    def _relist(self, pod: Pod, node: int, before: Presence, after: Presence) -> Ints:
        """Returns its footprint."""
        entry = self._entry(pod)
        for listed in entry.lists[before] or self._lists(entry, before):
            take_out(listed, node)
        for listed in entry.lists[after] or self._lists(entry, after):
            listed.append(node)
        return entry.footprint

    def _attach(self, pod: Pod, node: int, change: int) -> None:
        for port in pod.spec.host_ports:
            users = self.ports.setdefault((port.protocol, port.host_port), Counter())
            users[node, port.host_ip or "0.0.0.0"] += change
        if not pod.spec.volumes:
            return
        ephemeral = [f"{pod.name}-{v.name}" for v in pod.spec.volumes if v.ephemeral]
        for name in pod.spec.claims + ephemeral:
            self.claims_on[node][pod.namespace, name] += change
            nodes = self.claim_users.setdefault((pod.namespace, name), [])
            nodes.append(node) if change > 0 else nodes.remove(node)

    def _load(self, pods: Iterable[Pod]) -> None:
        """`add` for every pod, with the sums done in bulk."""
        index, residents = self.table.index, self.residents
        nodes: list[int] = []
        footprints: list[Ints] = []
        starts: list[int] = []  # where each run of like pods begins in `nodes`
        terminating: list[tuple[Pod, int]] = []
        like: Pod | None = None
        lists: list[array[int]] = []
        attached = False
        for pod in pods:
            if pod.phase in ("Succeeded", "Failed"):
                continue
            if (node := index.get(pod.node)) is None:
                if not pod.node and not pod.deleting:
                    self.pending.append(pod)
                continue
            if pod.deleting:
                terminating.append((pod, node))
                continue
            if not (
                like
                and pod.spec is like.spec
                and pod.labels is like.labels
                and pod.requests is like.requests
                and pod.namespace == like.namespace
            ):
                like, entry = pod, self._entry(pod)
                lists, attached = self._lists(entry, _STAYING), entry.attached
                footprints.append(entry.footprint)
                starts.append(len(nodes))
            nodes.append(node)
            residents[node][pod] = None
            for listed in lists:
                listed.append(node)
            if attached:
                self._attach(pod, node, 1)
        both = np.zeros((2 * (len(self.resources) + 2), self.table.count), np.int64)
        self._held, self._staying = np.split(both, 2)
        # To take a column anew for each change costs as much as the change.
        self._columns = list(both.T)
        self._held_columns, self._staying_columns = list(self._held.T), list(self._staying.T)
        if nodes:
            at, runs = np.array(nodes), np.diff([*starts, len(nodes)])
            for total, sizes in zip(self._staying, np.array(footprints).T, strict=True):
                np.add.at(total, at, np.repeat(sizes, runs))
        self._held[:] = self._staying
        # What the scheduler counts now, and what is left once the leaving pods have gone.
        self.requested, self.scored = self._held[:-2], self._held[-2:]
        self.staying, self.staying_scored = self._staying[:-2], self._staying[-2:]
        for pod, node in terminating:
            self.add(pod, node, Presence.TERMINATING)
