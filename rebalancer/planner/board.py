"""Everything that the goals share: the cluster as the plan leaves it so far, and its indexes."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter

import msgspec
import numpy as np

from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.autoscaler.pools import Pool, find_pools, hourly_price
from rebalancer.autoscaler.providers import is_virtual
from rebalancer.cluster.budgets import BudgetIndex
from rebalancer.cluster.marks import Purpose, taint_mark
from rebalancer.cluster.memory import Landing, Subject
from rebalancer.cluster.objects import Budget, Quota, Service
from rebalancer.cluster.pods import Pod, available
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.selectors import SelectorIndex, equalities
from rebalancer.cluster.snapshot import Key, Snapshot
from rebalancer.cluster.workloads import Workload, Workloads
from rebalancer.planner.move import Caution
from rebalancer.planner.readings import Readings
from rebalancer.planner.request import Progress, Request
from rebalancer.planner.scopes import Reach, resolve_onto
from rebalancer.policy.schema import Mode, Policy, Scope
from rebalancer.scheduler.admission import Admission
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Floats, Ints, Mask, without
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.state import ClusterState

_NO_RETURN_FOR = timedelta(hours=24)


@dataclass
class Flight:
    """What the moves of the current wave have taken up."""

    count: int = 0
    workloads: Counter[Workload] = field(default_factory=Counter)
    evictions: Counter[Workload] = field(default_factory=Counter)
    budgets: Counter[Key] = field(default_factory=Counter)
    quota: dict[str, list[PodSpec]] = field(default_factory=dict)  # by namespace
    arrivals: set[Pod] = field(default_factory=set)
    sources: Counter[int] = field(default_factory=Counter)
    leaving: list[tuple[Pod, int, Presence]] = field(default_factory=list)


class Board:
    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        now: datetime,
        request: Request,
        progress: Progress,
    ) -> None:
        self.snapshot, self.policy, self.now = snapshot, policy, now
        self.request, self.progress = request, progress
        self.workloads = Workloads(snapshot)
        self.state = ClusterState(snapshot, self.workloads.pods)
        self.table = table = self.state.table
        self.scheduler = Scheduler(
            self.state, policy.schedulers, policy.percentage_of_nodes_to_score
        )
        self.backoffs = {subject: snapshot.memory.active(subject, now) for subject in Subject}
        self.admission = Admission(snapshot, frozenset(self.backoffs[Subject.NAMESPACE]))
        self.flight = Flight()
        self.caution, self.capped = Caution(), True
        self.changes = 0  # how many moves have been made on this board

        self.onto = resolve_onto(table, request.onto, progress.started) if request.onto else None
        named = frozenset(() if self.onto is None else table.names_of(self.onto))
        self.pools = find_pools(snapshot, policy.pools, now, named)
        by_node = {name: pool for pool in self.pools for name in pool.nodes}
        self.pool_of: list[Pool] = [by_node[name] for name in table.names]
        self.in_mode = {m: table.where(lambda n, m=m: by_node[n.name].mode is m) for m in Mode}  # type: ignore[misc]
        self.usable = ~table.cordoned & table.where(
            lambda n: n.ready and not n.metadata.deletion_timestamp and not by_node[n.name].paused
        )
        self.usable &= ~table.where(is_virtual) & ~table.named(self.backoffs[Subject.NODE])
        # Elsewhere a pod can say that it is Ready for a minute after its node is lost.
        self._sound = {node.name for node in table.nodes if node.ready and not is_leaving(node)}
        self.taintable = table.nowhere
        if policy.methods.steer:
            ours = table.where(lambda node: not by_node[node.name].karpenter)
            self.taintable = ours & self.reach().sources
        # Pods that keep a node in use: all but DaemonSets' and static ones.
        self.occupants: Ints = np.array([len(pods) for pods in self.state.residents], np.int64)
        for workload in self.workloads.all:
            if workload.pods and workload.pods[0].tied_to_node:
                np.subtract.at(self.occupants, table.homes(workload.pods), 1)
        self.held = table.where(  # carry our drain taint
            lambda n: (
                (m := taint_mark(n)) is not None and m.purpose is Purpose.DRAIN and m.expires > now
            )
        )
        self.held &= ~self.in_mode[Mode.SPREAD]
        self.doomed = self.held.copy()  # chosen to be freed
        # A steering taint that an earlier run left is removed before this one starts.
        self.state.avoided = self.held | (self.state.avoided & bool(progress.waves))

        # Rows of the resources that are packed on their own: a node that uses none of one is idle.
        packed = [
            p.goals.consolidate for p in policy.effective_profiles if p.goals.consolidate.enabled
        ]
        names = {name for goal in packed for name in goal.resources}
        self.gathered = [row for name, row in self.state.row.items() if name in names]
        progress.usage = progress.usage or snapshot.usage
        usage = progress.usage
        self.readings = Readings(self.state, usage, progress.shifted) if usage else None
        self._newcomers: dict[tuple[str, int, int, int], tuple[Pod, Newcomer]] = {}
        self._serving: dict[Workload, int] = {}
        self._homes: dict[Workload, Ints] = {}
        self._tenants: dict[int, list[Pod]] = {}
        self._budgets: dict[tuple[str, int], tuple[Pod, list[Budget]]] = {}

    def reach(self, *narrower: Scope) -> Reach:
        return Reach(self.snapshot, self.table, (self.policy.scope, self.request.scope, *narrower))

    @property
    def idle(self) -> Mask:
        """Nodes that an autoscaler may remove, so that to use one has a cost."""
        mask: Mask = self.doomed | ((self.occupants == 0) & ~self.in_mode[Mode.SPREAD])
        return mask

    def node_of(self, pod: Pod) -> int:
        return self.table.index[pod.node]

    def tenants(self, node: int) -> list[Pod]:
        """The pods that keep it in use, in a fixed order."""
        if (pods := self._tenants.get(node)) is None:
            pods = [pod for pod in self.state.residents[node] if not pod.tied_to_node]
            pods.sort(key=attrgetter("namespace", "name"))
            self._tenants[node] = pods
        return pods

    def newcomer(self, pod: Pod) -> Newcomer:
        key = (pod.namespace, id(pod.owner or pod), id(pod.spec), id(pod.labels))
        if (known := self._newcomers.get(key)) is None:  # the pod keeps those ids in use
            replacement = self.admission.replacement(pod, self.workloads.of(pod))
            known = self._newcomers[key] = (pod, replacement)
        return known[1]

    def size(self, pod: Pod) -> Ints:
        """What its replacement asks for."""
        return self.state.vector(self.newcomer(pod).spec.requests)

    def budgets(self, pod: Pod) -> list[Budget]:
        key = (pod.namespace, id(pod.labels))
        if (known := self._budgets.get(key)) is None:
            known = self._budgets[key] = (
                pod,
                self._budget_index.selecting(pod.namespace, pod.labels),
            )
        return known[1]

    def imagine(self, pod: Pod, node: int) -> Pod:
        """Its replacement, once that is Ready on the node."""
        newcomer = self.newcomer(pod)
        return msgspec.structs.replace(
            pod,
            uid=pod.uid + "+",
            node=self.table.names[node],
            spec=newcomer.spec,
            requests=newcomer.spec.requests,
            labels=newcomer.labels,
            phase="Running",
            ready=True,
        )

    def swap(self, old: Pod, new: Pod | None, leaves: Presence | None = None) -> None:
        """Puts `new` in the place of `old`, which may hold its room until the wave ends."""
        workload = self.workloads.of(old)
        if old in workload.pods:
            workload.pods.remove(old)
            self._count(workload, old, -1)
        source = self.table.index.get(old.node)
        weight = self.readings.weight(old) if self.readings and new else {}
        if source is not None and old in self.state.residents[source]:
            self.state.vacate(old, source, leaves)
            self.occupants[source] -= not old.tied_to_node
            if leaves is not None:
                self.flight.leaving.append((old, source, leaves))
        if new:
            workload.pods.append(new)
            self._count(workload, new, 1)
            if (target := self.table.index.get(new.node)) is not None:
                self.state.add(new, target)
                self.occupants[target] += not new.tied_to_node
                if self.readings and source is not None:
                    self.readings.shift(old, new, weight)

    def settle(self) -> None:
        """Ends a simulated wave: the old pods are gone."""
        for pod, node, presence in self.flight.leaving:
            self.state.remove(pod, node, presence)
        self.flight = Flight()

    def earlier_landings(self, workload: Workload) -> list[Landing]:
        """Its moves in the past day, but for those of this run."""
        return self._landings.get(workload.id, []) if self._landings else []

    def homes(self, workload: Workload) -> Ints:
        """The node of each of its pods, in no order."""
        if (homes := self._homes.get(workload)) is None:
            homes = self._homes[workload] = self.table.homes(workload.pods)
        return homes

    def serving(self, workload: Workload) -> int:
        """Its pods that are Ready on sound nodes."""
        if (count := self._serving.get(workload)) is None:
            count = self._serving[workload] = sum(map(self.serves, workload.pods))
        return count

    def serves(self, pod: Pod) -> bool:
        return pod.ready and pod.node in self._sound

    def cover(self, workload: Workload, but: Pod) -> int:
        """How many of its other pods can be relied on while that one is down."""
        settled, now = workload.owner.min_ready_seconds, self.now
        return sum(
            self.serves(pod) and (pod.uid in self.progress.arrivals or available(pod, settled, now))
            for pod in workload.pods
            if pod is not but
        )

    def _count(self, workload: Workload, pod: Pod, change: int) -> None:
        workload.ready += change * pod.ready
        if workload in self._serving:
            self._serving[workload] += change * self.serves(pod)
        if (node := self.table.index.get(pod.node)) is not None:
            self._tenants.pop(node, None)
            if (homes := self._homes.get(workload)) is not None:
                grown = change > 0
                self._homes[workload] = np.append(homes, node) if grown else without(homes, node)

    @cached_property
    def prices(self) -> Floats:
        return np.array([hourly_price(node, self.policy.pools) for node in self.table.nodes])

    @cached_property
    def quotas(self) -> dict[str, list[Quota]]:
        found: dict[str, list[Quota]] = {}
        for (namespace, _), quota in sorted(self.snapshot.quotas.items()):
            found.setdefault(namespace, []).append(quota)
        return found

    @cached_property
    def services(self) -> SelectorIndex[Service]:
        index: SelectorIndex[Service] = SelectorIndex()
        for _, service in sorted(self.snapshot.services.items()):
            if selector := equalities(service.spec.selector):
                index.add(service.namespace, selector, service)
        return index

    @cached_property
    def jobs(self) -> dict[str, list[Workload]]:
        found: dict[str, list[Workload]] = {}
        for workload in self.workloads.all:
            if workload.kind == "Job":
                found.setdefault(workload.namespace, []).append(workload)
        return found

    @cached_property
    def _budget_index(self) -> BudgetIndex:
        return BudgetIndex(self.snapshot.budgets.values())

    @cached_property
    def _landings(self) -> dict[str, list[Landing]]:
        found: dict[str, list[Landing]] = {}
        for landing in self.snapshot.memory.landings:
            if self.now - _NO_RETURN_FOR < landing.at < self.progress.started:
                found.setdefault(landing.workload, []).append(landing)
        return found
