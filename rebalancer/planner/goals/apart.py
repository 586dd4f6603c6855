"""The goal `apart`: replicas beyond soft anti-affinity, soft spread, or a fair share of a node."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from rebalancer.autoscaler.drain import THRESHOLD
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost import violations
from rebalancer.planner.cost.jobs import is_skewed_by_jobs
from rebalancer.planner.cost.load import Gauge
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.cost.violations import Rule
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.per_pod import Complaint, PerPodGoal
from rebalancer.planner.handover import is_emptied
from rebalancer.planner.motive import Motive
from rebalancer.policy.schema import Mode
from rebalancer.policy.windows import is_open
from rebalancer.scheduler import affinity, filters, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask, fair_share, holding
from rebalancer.scheduler.replacement import Replacement


class ReplicasApart(PerPodGoal):
    motive = Motive(name="apart", title="Keep replicas apart", parts_replicas=True)

    @staticmethod
    def guard(cost: PlacementCost) -> Mask | None:
        if cost.crowding is None:
            return None
        nodes, first = cost.no_worse(cost.crowding), cost.crowds[0]
        # No gain in spread makes up for more than a fair share of a node.
        return nodes & cost.no_worse(first.cost) if first.rule is Rule.FAIR_SHARE else nodes

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._settings = mover.gate.profile.goals.apart

    def suspects(self, workload: Workload) -> list[Pod]:
        if not workload.controller or workload.controller_kind == "DaemonSet":
            return []
        pods, sim, state = workload.pods, self.sim, self.sim.state
        first = pods[0]
        shares_a_node = len(pods) > 1 and len(set(hosts := sim.hosts(workload))) < len(hosts)
        if not (shares_a_node or first.spec.affinity or first.spec.topology_spread_constraints):
            return []
        live, nodes = Replacement(first.namespace, first.labels, first.spec), sim.table.nowhere
        kept = self._kept(live)
        if shares_a_node and self._settings.fair_share:
            share = fair_share(len(pods), kept)
            nodes = holding(sim.homes(workload), share + 1, sim.table.count)
        for term in state.census.terms(first.namespace, first.spec):
            if term.weight and not term.attracts and self._settings.soft_anti_affinity:
                others = affinity.company(state, term, first)
                itself = term.selects(first.namespace, first.labels)
                nodes = nodes | (others > others[kept].min(initial=2**30) + itself)
        for rule in spread.declared(state, live, Presence.STAYING, hard=False):
            nodes = nodes | (rule.overfull(kept) & self._settings.soft_spread)
        return self.pods_on(nodes, workload)

    def in_line(self, workload: Workload) -> int:
        """Those beyond a fair share of their node."""
        first = workload.pods[0]
        kept = self._kept(Replacement(first.namespace, first.labels, first.spec))
        beyond = np.bincount(self.sim.homes(workload)) - fair_share(len(workload.pods), kept)
        return int(beyond[beyond > 0].sum())

    def likeness(self, pod: Pod, together: int) -> Hashable:
        if pod.spec.affinity or pod.spec.topology_spread_constraints:
            return pod.node
        return together, self.facts.pool_of[self.sim.node_of(pod)].name

    def complaint(self, cost: PlacementCost) -> Complaint | None:
        source = cost.source
        chosen = [c for c in cost.crowds if getattr(self._settings, c.rule)]
        broken = [crowd for crowd in chosen if crowd.cost[source] > 0]
        points = cost.crowding if len(chosen) == len(cost.crowds) else violations.total(chosen)
        if not broken or points is None or cost.crowding is None:
            return None
        together, replicas = (
            int(np.count_nonzero(cost.siblings == source)) + 1,
            len(cost.siblings) + 1,
        )
        if self.facts.pool_of[source].mode is Mode.REPAIR and not 1 < together == replicas:
            return None
        wanted = cost.better(points) & self.mover.targets(cost) & cost.eligible
        if points is not cost.crowding:
            wanted &= cost.better(cost.crowding)
        wanted &= ~self._still_emptied if together == replicas else self._not_to_be_freed
        if not np.count_nonzero(wanted) or is_skewed_by_jobs(cost, broken, lambda s: s.crowds):
            return None
        problem = f"{together} of its {replicas} replicas share the node"
        problem += f"; the aim is at most {cost.share} a node"
        return Complaint(broken[0].text or problem, wanted)

    def _kept(self, pod: Replacement) -> Mask:
        return filters.eligible(self.sim.state, pod) & self.facts.usable & ~self.sim.idle

    @cached_property
    def _not_to_be_freed(self) -> Mask:
        return ~(self._still_emptied | self._awaiting_window)

    @cached_property
    def _still_emptied(self) -> Mask:
        """Nodes that the autoscaler has failed to remove, and will be offered again."""
        sim, mask = self.sim, self.sim.table.nowhere.copy()
        for pool in sim.facts.pools:
            if pool.mode is Mode.PACK and pool.name in sim.facts.backoffs[Subject.POOL]:
                for node in sim.table.named(pool.nodes).nonzero()[0].tolist():
                    mask[node] = is_emptied(sim, node)
        return mask

    @cached_property
    def _awaiting_window(self) -> Mask:
        """Nodes that packing may well free once its window opens."""
        sim = self.sim
        goals = [profile.goals.consolidate for profile in sim.facts.policy.effective_profiles]
        shut = [not is_open(goal.windows, sim.facts.now) for goal in goals if goal.enabled]
        if not (shut and all(shut)):
            return sim.table.nowhere
        return sim.facts.in_mode[Mode.PACK] & (Gauge(sim.state).loads() < 100 * THRESHOLD)
