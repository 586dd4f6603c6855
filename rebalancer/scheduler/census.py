"""Where the pods that match a selector are, and whose affinity terms match a pod."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from msgspec import Struct

from rebalancer.cluster.marks import HASH_LABELS
from rebalancer.cluster.objects import Namespace
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import PodAffinity, PodSpec, PodTerm
from rebalancer.cluster.selectors import Labels, Selector, SelectorIndex, matches
from rebalancer.scheduler.nodes import Ints


class Presence(IntEnum):
    """A count up to one of these includes those before it."""

    STAYING = 0
    DETACHED = 1  # still counts for topology spread
    TERMINATING = 2  # still holds its room, its ports and its affinity


class Places:
    """The node of each pod in some set."""

    __slots__ = ("by_presence",)

    def __init__(self) -> None:
        self.by_presence = (array("q"), array("q"), array("q"))


def gather(found: list[Places], up_to: Presence) -> Ints:
    nodes = array("q")
    for places in found:
        for listed in places.by_presence[: up_to + 1]:
            nodes += listed
    return np.frombuffer(nodes, np.int64)


class Term(Struct, frozen=True, cache_hash=True, gc=False):
    """A pod affinity or anti-affinity term, with its namespaces resolved."""

    topology_key: str
    namespaces: frozenset[str]
    selector: Selector
    attracts: bool
    weight: int  # 0: required

    def selects(self, namespace: str, labels: Labels) -> bool:
        return namespace in self.namespaces and matches(self.selector, labels)


_Group = tuple[Labels, Places]


@dataclass(slots=True)
class _Query:
    """Groups are only ever added, so a selector is tried once on each."""

    candidates: list[_Group]
    tried: int = 0
    found: list[Places] = field(default_factory=list)


@dataclass(slots=True)
class _Residents:
    """The pods of one namespace, grouped by their labels."""

    groups: list[_Group] = field(default_factory=list)
    by_labels: dict[frozenset[tuple[str, str]], Places] = field(default_factory=dict)
    by_label: dict[tuple[str, str], list[_Group]] = field(default_factory=dict)
    queries: dict[Selector, _Query] = field(default_factory=dict)

    def places(self, labels: Labels) -> Places:
        if (places := self.by_labels.get(key := frozenset(labels.items()))) is None:
            places = self.by_labels[key] = Places()
            self.groups.append(group := (labels, places))
            for label in key:
                self.by_label.setdefault(label, []).append(group)
        return places

    def matching(self, selector: Selector) -> list[Places]:
        if (query := self.queries.get(selector)) is None:
            narrowest = self.groups
            for r in selector:
                if r.operator == "In" and len(r.values) == 1:
                    groups = self.by_label.setdefault((r.key, r.values[0]), [])
                    narrowest = groups if len(groups) < len(narrowest) else narrowest
            query = self.queries[selector] = _Query(narrowest)
        if query.tried < len(query.candidates):
            new, query.tried = query.candidates[query.tried :], len(query.candidates)
            query.found += [places for labels, places in new if matches(selector, labels)]
        return query.found


class Census:
    def __init__(self, namespaces: Mapping[str, Namespace], known: set[str]) -> None:
        self._namespace_labels = {name: {"kubernetes.io/metadata.name": name} for name in known}
        self._namespace_labels |= {name: ns.metadata.labels for name, ns in namespaces.items()}
        self._selected_namespaces: dict[Selector, frozenset[str]] = {}
        self._residents: dict[str, _Residents] = {}
        # A spec or a set of labels is kept so that its id stays its own.
        self._terms: dict[tuple[int, str], tuple[PodSpec, list[Term]]] = {}
        self._holders: dict[Term, Places] = {}
        self._holder_index: SelectorIndex[Term] = SelectorIndex()
        self._selecting: dict[tuple[int, str], tuple[Labels, list[Term]]] = {}

    def places_of(self, pod: Pod, presence: Presence) -> list["array[int]"]:
        """Every list that the pod's node is entered in."""
        labels = pod.labels
        if presence is Presence.DETACHED:
            labels = {key: value for key, value in labels.items() if key not in HASH_LABELS}
        if (residents := self._residents.get(pod.namespace)) is None:
            residents = self._residents[pod.namespace] = _Residents()
        lists = [residents.places(labels).by_presence[presence]]
        for term in self.terms(pod.namespace, pod.spec) if pod.spec.affinity else ():
            if (holders := self._holders.get(term)) is None:
                holders = self._holders[term] = Places()
                self._holder_index.add("", term.selector, term)
                self._selecting.clear()
            lists.append(holders.by_presence[presence])
        return lists

    def nodes(self, namespace: str, selector: Selector, up_to: Presence) -> Ints:
        """The node of each pod that matches."""
        residents = self._residents.get(namespace)
        return gather(residents.matching(selector) if residents else [], up_to)

    def nodes_for(self, terms: list[Term], up_to: Presence) -> Ints:
        """The node of each pod that all the terms select."""
        namespaces, selector = terms[0].namespaces, terms[0].selector
        for term in terms[1:]:
            namespaces, selector = namespaces & term.namespaces, selector + term.selector
        found = [
            places
            for namespace in namespaces
            if (residents := self._residents.get(namespace))
            for places in residents.matching(selector)
        ]
        return gather(found, up_to)

    def holders(self, namespace: str, labels: Labels, up_to: Presence) -> list[tuple[Term, Ints]]:
        """The terms of other pods that select such a pod, each with those pods' nodes."""
        if not self._holders:
            return []
        if (known := self._selecting.get(key := (id(labels), namespace))) is None:
            terms = [
                t for t in self._holder_index.matching("", labels) if namespace in t.namespaces
            ]
            known = self._selecting[key] = (labels, terms)
        return [(term, at) for term in known[1] if len(at := gather([self._holders[term]], up_to))]

    def terms(self, namespace: str, spec: PodSpec) -> list[Term]:
        if not spec.affinity:
            return []
        if (known := self._terms.get((id(spec), namespace))) is None:
            terms = self._compile(namespace, spec.affinity.pod_affinity, attracts=True)
            terms += self._compile(namespace, spec.affinity.pod_anti_affinity, attracts=False)
            known = self._terms[id(spec), namespace] = (spec, terms)
        return known[1]

    def _compile(self, namespace: str, rules: PodAffinity | None, *, attracts: bool) -> list[Term]:
        if rules is None:
            return []
        weighted = [(0, term) for term in rules.required]
        weighted += [(choice.weight, choice.pod_affinity_term) for choice in rules.preferred]
        return [
            Term(
                term.topology_key,
                self._namespaces_of(namespace, term),
                term.label_selector.compiled() if term.label_selector else (),
                attracts,
                weight,
            )
            for weight, term in weighted
        ]

    def _namespaces_of(self, own: str, term: PodTerm) -> frozenset[str]:
        if term.label_selector is None:
            return frozenset()  # it selects no pod
        if term.namespace_selector is None:
            return frozenset(term.namespaces or (own,))
        selector = term.namespace_selector.compiled()
        if (selected := self._selected_namespaces.get(selector)) is None:
            selected = self._selected_namespaces[selector] = frozenset(
                name for name, labels in self._namespace_labels.items() if matches(selector, labels)
            )
        return selected.union(term.namespaces) if term.namespaces else selected
