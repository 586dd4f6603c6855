"""What does not change while a plan is made: the snapshot, the policy, and their indexes."""

import dataclasses
from collections import deque
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from rebalancer.autoscaler.karpenter import Karpenter
from rebalancer.autoscaler.node_drains import may_be_drained
from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.autoscaler.pools import Pool, find_pools, hourly_price
from rebalancer.autoscaler.providers import is_virtual
from rebalancer.autoscaler.spot import is_spot
from rebalancer.autoscaler.system_pools import in_system_pool
from rebalancer.cluster.budgets import BudgetIndex
from rebalancer.cluster.memory import Landing, Subject
from rebalancer.cluster.meta import OwnerReference
from rebalancer.cluster.objects import Budget, Hpa, Quota, Service
from rebalancer.cluster.pins import pins_work
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import SelectorIndex, equalities
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.request import Request
from rebalancer.planner.scopes import Reach, resolve_onto
from rebalancer.policy.schema import Mode, Policy, Scope
from rebalancer.scheduler.admission import Admission
from rebalancer.scheduler.nodes import Floats, Mask, NodeTable

_NO_RETURN_FOR = timedelta(hours=24)
_NETWORKS = ("cni.projectcalico.org/", "k8s.v1.cni.cncf.io/", "k8s.ovn.org/", "ovn.kubernetes.io/")
_KINDS_OF_REPLICA = 3  # that are looked for in one workload


class Facts:
    """Anyone may read it, and nobody writes to it."""

    def __init__(
        self, snapshot: Snapshot, policy: Policy, now: datetime, request: Request, started: datetime
    ) -> None:
        """`started` is when the run began."""
        snapshot = _cordoned(snapshot, request.drain)
        self.snapshot, self.policy, self.request = snapshot, policy, request
        self.now, self.started = now, started
        self.table = table = NodeTable(snapshot.nodes)
        self.backoffs = {subject: snapshot.memory.active(subject, now) for subject in Subject}
        self.admission = Admission(snapshot, frozenset(self.backoffs[Subject.NAMESPACE]))
        self.onto = resolve_onto(table, request.onto, started) if request.onto else None
        named = frozenset(() if self.onto is None else table.names_of(self.onto))
        self.pools = find_pools(snapshot, policy.pools, now, named)
        by_node = {name: pool for pool in self.pools for name in pool.nodes}
        self.pool_of: list[Pool] = [by_node[name] for name in table.names]
        modes = np.array([pool.mode for pool in self.pool_of], object)
        self.in_mode: dict[Mode, Mask] = {mode: modes == mode for mode in Mode}
        self.schedulable = ~table.cordoned & ~table.named(self.backoffs[Subject.NODE])
        self.schedulable &= table.where(
            lambda node: (
                node.ready and not node.metadata.deletion_timestamp and not is_virtual(node)
            )
        )
        self.karpenter = Karpenter(snapshot, now)
        # A pod whose own node is going is better off on a drifted node than nowhere.
        self.last_resort = self.schedulable & ~table.named(self.karpenter.deleting)
        self.schedulable = self.last_resort & ~table.named(self.karpenter.drifted)
        # The nodes that pods may be sent to, unless their own node is going.
        self.usable = self.schedulable & table.where(lambda node: not by_node[node.name].paused)
        self.taintable = table.nowhere
        if policy.methods.steer:
            ours = table.where(lambda node: not by_node[node.name].karpenter)
            self.taintable = ours & self.reach().sources
        self.pins = policy.methods.pin and pins_work(snapshot, now)
        self._sound = {node.name for node in table.nodes if node.ready and not is_leaving(node)}
        self._budgets: dict[Pod, list[Budget]] = {}
        self._exemplars: dict[Pod, Pod] = {}
        self._latest: dict[OwnerReference | None, deque[Pod]] = {}

    def reach(self, *narrower: Scope) -> Reach:
        return Reach(self.snapshot, self.table, (self.policy.scope, self.request.scope, *narrower))

    def serves(self, pod: Pod) -> bool:
        """A pod can say that it is Ready for a minute after its node is lost."""
        return pod.ready and pod.node in self._sound

    def exemplar(self, pod: Pod) -> Pod:
        """A replica that is like it but for its name, node, age and health. It may be itself.

        What is worked out for that one holds for them all.
        """
        if (found := self._exemplars.get(pod)) is None:
            if (latest := self._latest.get(pod.owner)) is None:
                latest = self._latest[pod.owner] = deque(maxlen=_KINDS_OF_REPLICA)
            for found in latest if pod.owner else ():
                if _are_alike(pod, found):
                    break
            else:
                latest.append(found := pod)
            self._exemplars[pod] = found
        return found

    def like(self, exemplar: Pod, replicas: list[Pod]) -> list[Pod]:
        """Those that it is the exemplar of, where that is quicker to find for all at once."""
        if len(self._latest.get(exemplar.owner, ())) != 1:
            return []  # they differ, so each would be compared with all the others
        known = self._exemplars
        alike = [pod for pod in replicas if pod not in known and _are_alike(pod, exemplar)]
        known |= dict.fromkeys(alike, exemplar)
        return alike

    def budgets(self, pod: Pod) -> list[Budget]:
        if (found := self._budgets.get(pod := self.exemplar(pod))) is None:
            found = self._budgets[pod] = self._budget_index.selecting(pod.namespace, pod.labels)
        return found

    def earlier_landings(self, workload: Workload) -> list[Landing]:
        """Its moves in the past day, but for those of this run."""
        return self._landings.get(workload.id, []) if self._landings else []

    @cached_property
    def gathered(self) -> set[str]:
        """The resources whose pods the policy packs on their own."""
        goals = (profile.goals.consolidate for profile in self.policy.effective_profiles)
        return {name for goal in goals if goal.enabled for name in goal.resources}

    @cached_property
    def maybe_drained(self) -> list[int]:
        """The nodes that someone else may be draining."""
        return [number for number, node in enumerate(self.table.nodes) if may_be_drained(node)]

    @cached_property
    def spot_nodes(self) -> Mask | None:
        return nodes if (nodes := self.table.where(is_spot)).any() else None

    @cached_property
    def system_nodes(self) -> Mask | None:
        nodes = self.table.where(lambda node: in_system_pool(node, self.policy.pools))
        return nodes if nodes.any() else None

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
    def hpas(self) -> dict[str, list[Hpa]]:
        """By workload id."""
        found: dict[str, list[Hpa]] = {}
        for _, hpa in sorted(self.snapshot.hpas.items()):
            target = hpa.spec.scale_target_ref
            found.setdefault(f"{hpa.namespace}/{target.kind}/{target.name}", []).append(hpa)
        return found

    @cached_property
    def services(self) -> SelectorIndex[Service]:
        index: SelectorIndex[Service] = SelectorIndex()
        for _, service in sorted(self.snapshot.services.items()):
            if selector := equalities(service.spec.selector):
                index.add(service.namespace, selector, service)
        return index

    @cached_property
    def _budget_index(self) -> BudgetIndex:
        return BudgetIndex(self.snapshot.budgets.values())

    @cached_property
    def _landings(self) -> dict[str, list[Landing]]:
        found: dict[str, list[Landing]] = {}
        for landing in self.snapshot.memory.landings:
            if self.now - _NO_RETURN_FOR < landing.at < self.started:
                found.setdefault(landing.workload, []).append(landing)
        return found


def _are_alike(one: Pod, other: Pod) -> bool:
    return (
        one.spec is other.spec
        and one.labels is other.labels
        and one.phase == other.phase
        and one.namespace == other.namespace
        and (one.annotations is other.annotations or _written(one) == _written(other))
    )


def _written(pod: Pod) -> dict[str, str]:
    """Its annotations, but for those in which a network plugin notes each pod's address."""
    return {key: value for key, value in pod.annotations.items() if not key.startswith(_NETWORKS)}


def _cordoned(snapshot: Snapshot, names: frozenset[str]) -> Snapshot:
    nodes = dict(snapshot.nodes)
    for name in names & nodes.keys():
        nodes[name] = replace(nodes[name], spec=replace(nodes[name].spec, unschedulable=True))
    return dataclasses.replace(snapshot, nodes=nodes) if names else snapshot
