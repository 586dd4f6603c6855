"""What the checks ask of a cluster, each thing worked out once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from rebalancer.audit.platforms import Platform, platform_of
from rebalancer.autoscaler import drain
from rebalancer.autoscaler.pools import HOURS_A_MONTH, status_of
from rebalancer.autoscaler.taints import is_lasting
from rebalancer.cluster.meta import Meta, OwnerReference
from rebalancer.cluster.objects import Hpa, Namespace, PodOwner
from rebalancer.cluster.pods import LONG_AGO, Pod
from rebalancer.cluster.podspec import PodSpec, Taint, Toleration
from rebalancer.cluster.quantities import Amounts
from rebalancer.cluster.selectors import equalities, selector_text
from rebalancer.cluster.snapshot import Key, Snapshot
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.eligibility.methods import Methods
from rebalancer.planner.facts import Facts
from rebalancer.planner.plan import Plan
from rebalancer.planner.planner import make_plan
from rebalancer.planner.progress import Progress
from rebalancer.planner.request import Request
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Goal, Policy
from rebalancer.scheduler.admission import NODE_SELECTOR, OPENSHIFT_NODE_SELECTOR, Admission
from rebalancer.scheduler.nodes import Ints, Mask, NodeTable
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.volumes import bound_volume, reach


@dataclass(frozen=True, slots=True)
class Fence:
    """The node selector that a namespace adds to its pods."""

    labels: dict[str, str]
    annotation: str  # the one that sets it, or would override it
    inherited: bool  # from OpenShift's cluster-wide default
    by_openshift: bool

    @property
    def source(self) -> str:
        return "The cluster's defaultNodeSelector" if self.inherited else self.annotation

    def __str__(self) -> str:
        return selector_text(equalities(self.labels))


def template_of(workload: Workload) -> PodSpec:
    assert workload.controller
    return workload.controller.spec.template.spec


def demands(spec: PodSpec) -> str:
    """Its node selector and required node affinity, in kubectl's syntax."""
    required = spec.node_affinity and spec.node_affinity.required
    terms = (required and required.node_selector_terms) or ()
    either = " or ".join(selector_text(t.match_expressions + t.match_fields) for t in terms)
    return " and ".join(filter(None, [selector_text(equalities(spec.node_selector or {})), either]))


class Survey:
    def __init__(self, snapshot: Snapshot, policy: Policy, now: datetime) -> None:
        self.snapshot, self.policy, self.now = snapshot, policy, now
        self.facts = facts = Facts(snapshot, policy, now, Request(), now)
        self.sim = sim = Simulation(facts, Progress())
        self.workloads, self.pools, self.budgets_of = sim.workloads, facts.pools, facts.budgets
        self._admission, self._state = facts.admission, sim.state
        self._table = table = sim.table
        self.pool_of = dict(zip(table.names, facts.pool_of, strict=True))
        self.on_node = dict(zip(table.names, self._state.residents, strict=True))
        self._sets: dict[tuple[int, ...], frozenset[str]] = {}
        self._plans: dict[Goal, Plan] = {}
        self._new_pods: dict[Workload, Replacement] = {}
        # The taints that come and go with a node's health say nothing of how it was set up.
        hard = table.untolerated((), hard=True)
        self._passing = tuple(
            Toleration(key, "Exists") for key in {t.key for t in hard if not is_lasting(t)}
        )
        self._in_service = ~table.cordoned & table.where(lambda node: node.ready)
        self.own_taints: dict[str, list[Taint]] = {name: [] for name in table.names}
        for taint in hard:
            for number in table.taints[taint] if is_lasting(taint) else ():
                self.own_taints[table.names[number]].append(taint)

    def plan_for(self, goal: Goal) -> Plan:
        """What `rebalancer run --only GOAL` would do."""
        if goal not in self._plans:
            request = Request(frozenset({goal}))
            self._plans[goal] = make_plan(self.snapshot, self.policy, self.now, request)
        return self._plans[goal]

    # Nodes

    def selected(self, spec: PodSpec) -> frozenset[str]:
        return self._names(self._table.affine(spec))

    def labelled(self, labels: dict[str, str]) -> frozenset[str]:
        return self.selected(PodSpec(node_selector=labels))

    def eligible(self, spec: PodSpec, *, in_service: bool = False) -> frozenset[str]:
        """The nodes that it selects, and whose lasting taints it tolerates."""
        table = self._table
        masks = [table.affine(spec), table.tolerable(spec.tolerations + self._passing)]
        return self._names(*masks, self._in_service if in_service else table.everywhere)

    def eligible_mask(self, spec: PodSpec) -> Mask:
        return self._table.affine(spec) & self._table.tolerable(spec.tolerations + self._passing)

    @property
    def table(self) -> NodeTable:
        return self._table

    def _names(self, first: Mask, *others: Mask) -> frozenset[str]:
        key = (id(first), *map(id, others))  # the table keeps its masks
        if (names := self._sets.get(key)) is None:
            for mask in others:
                first = first & mask
            names = self._sets[key] = frozenset(self._table.names_of(first))
        return names

    def allocatable(self, nodes: Iterable[str]) -> Amounts:
        return self._total(self._state.allocatable, nodes)

    def requests_on(self, nodes: Iterable[str]) -> Amounts:
        return self._total(self._state.staying, nodes)

    def _total(self, rows: Ints, nodes: Iterable[str]) -> Amounts:
        sums = rows[:, [self._table.index[name] for name in nodes]].sum(axis=1)
        return dict(zip(self._state.resources, sums.tolist(), strict=True))

    def most_room(self, resource: str) -> Ints:
        """By node: what it would have free with only its DaemonSets' and static pods on it."""
        row = self._state.row.get(resource)
        return np.zeros(self._table.count, np.int64) if row is None else self._bare_room[row]

    @cached_property
    def _bare_room(self) -> Ints:
        room = self._state.allocatable.copy()
        for node, pods in enumerate(self._state.residents):
            for pod in (pod for pod in pods if pod.tied_to_node):
                room[:, node] -= self._state.vector(pod.requests)
        return room

    def utilisation(self, node: str) -> float:
        return drain.utilisation(self.snapshot.nodes[node], self.requests_on([node]))

    def monthly_cost(self, nodes: Iterable[str]) -> float:
        numbers = [self._table.index[name] for name in nodes]
        return HOURS_A_MONTH * float(self.facts.prices[numbers].sum())

    @cached_property
    def _platforms(self) -> set[Platform]:
        return set(map(platform_of, self._table.nodes))

    @property
    def is_openshift(self) -> bool:
        return bool(self.snapshot.openshift) or Platform.OPENSHIFT in self._platforms

    @property
    def manager(self) -> str:
        """Who manages the add-ons, to start a sentence with."""
        return min(self._platforms - {Platform.OTHER}, default="The cluster's installer")

    @cached_property
    def grows_from_zero(self) -> bool:
        """An autoscaler could add a kind of node that the cluster has none of now."""
        groups = status_of(self.snapshot).groups
        return any(not g.size for g in groups) or any(pool.karpenter for pool in self.pools)

    # Namespaces

    def fence(self, namespace: str) -> Fence | None:
        if not (labels := self._admission.rules(namespace).node_selector):
            return None
        found = self.snapshot.namespaces.get(namespace)
        own = found.metadata.annotations if found else {}
        key = NODE_SELECTOR if NODE_SELECTOR in own else OPENSHIFT_NODE_SELECTOR
        return Fence(labels, key, key not in own, self.is_openshift)

    def malformed_annotations(self, name: str) -> dict[str, str]:
        def breaks(key: str, value: str) -> bool:
            alone = {name: Namespace(Meta(name, annotations={key: value}))}
            return bool(Admission(replace(self.snapshot, namespaces=alone)).rules(name).broken)

        if not self._admission.rules(name).broken:
            return {}
        annotations = self.snapshot.namespaces[name].metadata.annotations
        return {key: value for key, value in annotations.items() if breaks(key, value)}

    def default_tolerations(self, namespace: str) -> tuple[Toleration, ...]:
        return self._admission.rules(namespace).tolerations

    # Workloads

    @cached_property
    def by_id(self) -> dict[str, Workload]:
        """Also those that want pods and have none. Of a rollout, the newest revision."""
        snapshot = self.snapshot
        known = {id(workload.controller) for workload in self.workloads.all}
        found = [workload for workload in self.workloads.all if workload.kind != "Pod"]
        for kind, owners in (
            ("ReplicaSet", snapshot.replica_sets),
            ("StatefulSet", snapshot.stateful_sets),
            ("DaemonSet", snapshot.daemon_sets),
        ):
            for owner in owners.values():
                if owner.spec.replicas and id(owner) not in known:
                    found.append(self._without_pods(kind, owner))
        found.sort(
            key=lambda w: (w.controller and w.controller.metadata.creation_timestamp) or LONG_AGO
        )
        return {workload.id: workload for workload in found}

    def _without_pods(self, kind: str, owner: PodOwner) -> Workload:
        reference = OwnerReference(kind, owner.name, owner.metadata.uid)
        workload = Workload(owner.namespace, kind, owner.name, reference, owner)
        if kind == "ReplicaSet" and (parent := owner.metadata.controller):
            workload.kind, workload.name = parent.kind, parent.name
            workload.parent = self.snapshot.parent(owner.namespace, parent)
        return workload

    @cached_property
    def in_namespace(self) -> dict[str, list[Workload]]:
        found = defaultdict(list)
        for _, workload in sorted(self.by_id.items()):
            found[workload.namespace].append(workload)
        return found

    @staticmethod
    def is_patchable(workload: Workload) -> bool:
        """A change to its template reaches its pods."""
        rolls = workload.kind in ("Deployment", "StatefulSet", "DaemonSet")
        return rolls and workload.controller is not None

    def patchable(self, namespace: str, *, daemon_sets: bool = True) -> list[Workload]:
        found = filter(self.is_patchable, self.in_namespace.get(namespace, []))
        return [workload for workload in found if daemon_sets or workload.kind != "DaemonSet"]

    def new_pod(self, workload: Workload) -> Replacement:
        """The next pod that it would get."""
        if (known := self._new_pods.get(workload)) is None:
            if workload.pods:
                known = self._admission.replacement(workload.pods[0], workload)
            else:
                spec, refused = self._admission.admit(workload.namespace, template_of(workload))
                known = Replacement(workload.namespace, {}, spec, refused=refused)
            self._new_pods[workload] = known
        return known

    def no_surge(self, pod: Pod) -> str:
        """Why no extra pod could start before this one goes, or ""."""
        return self._methods.no_surge(pod)

    @cached_property
    def _methods(self) -> Methods:
        return Methods(self.sim)

    def in_reach(self, workload: Workload) -> Mask:
        """The nodes that can mount its next pod's bound volumes."""
        nodes = self._table.everywhere
        for claim in self.new_pod(workload).spec.claims:
            if volume := bound_volume(self.snapshot, (workload.namespace, claim)):
                nodes = nodes & reach(self._table, volume)
        return nodes

    def homes(self, workload: Workload, spec: PodSpec) -> Mask:
        """The nodes that would take its pod with that spec, given room and good health."""
        return self.eligible_mask(spec) & self.in_reach(workload)

    def workloads_of(self, pods: Iterable[Pod]) -> list[Workload]:
        return list(dict.fromkeys(map(self.workloads.of, pods)))

    def pods_of_daemon_set(self, daemon_set: PodOwner) -> list[Pod]:
        workload = self.by_id.get(f"{daemon_set.namespace}/DaemonSet/{daemon_set.name}")
        return workload.pods if workload else []

    @cached_property
    def daemon_requests(self) -> dict[str, list[tuple[PodOwner, Counter[str]]]]:
        """By pool, what each DaemonSet holds there."""
        found = defaultdict(list)
        for daemon_set in self.snapshot.daemon_sets.values():
            held: dict[str, Counter[str]] = defaultdict(Counter)
            for pod in self.pods_of_daemon_set(daemon_set):
                if pool := self.pool_of.get(pod.node):
                    for resource, amount in pod.requests.items():
                        held[pool.name][resource] += amount
            for name, requests in held.items():
                found[name].append((daemon_set, requests))
        return found

    @cached_property
    def hpas(self) -> dict[str, Hpa]:
        """By workload id."""
        targets = ((hpa, hpa.spec.scale_target_ref) for hpa in self.snapshot.hpas.values())
        return {f"{hpa.namespace}/{ref.kind}/{ref.name}": hpa for hpa, ref in targets}

    # Budgets

    @cached_property
    def covered(self) -> dict[Key, list[Pod]]:
        """By budget, the pods that it selects."""
        found: dict[Key, list[Pod]] = {}
        for workload in self.workloads.all if self.snapshot.budgets else ():
            for pod in workload.pods:
                for budget in self.budgets_of(pod):
                    found.setdefault((pod.namespace, budget.name), []).append(pod)
        return found
