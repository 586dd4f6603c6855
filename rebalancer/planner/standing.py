"""How well a pod would be placed on each node, level by level. Lower is better."""

from functools import cached_property

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.planner import faults
from rebalancer.planner.board import Board
from rebalancer.planner.faults import Fault
from rebalancer.policy.schema import Goal, Mode, Preferences
from rebalancer.scheduler import affinity, filters, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Ints, Mask, fair_share, holding, least, without
from rebalancer.scheduler.scores import preference

_RANK = {goal: rank for rank, goal in enumerate(Goal)}
# One soft taint outweighs any preferred terms, as it does for the scheduler.
_TAINT_COST = 10_000


def dislike(board: Board, pod: Newcomer, settings: Preferences) -> Ints | None:
    """By node: how far it is from what the pod prefers. None if the pod has no preference."""
    table = board.table
    weights = preference(table, pod.spec) if settings.node_affinity else None
    cost = None if weights is None else -weights
    if settings.soft_taints:
        taints = faults.chosen(table.untolerated(pod.spec.tolerations, hard=False), settings)
        cost = _TAINT_COST * table.count_taints(taints) + (0 if cost is None else cost)
    return cost


class Standing:
    """Costs are those of adding the pod to a cluster that lacks it, so its own node compares."""

    def __init__(self, board: Board, pod: Pod) -> None:
        self.board, self.pod = board, pod
        self.source = source = board.node_of(pod)
        self.workload = board.workloads.of(pod)
        self.newcomer = newcomer = board.newcomer(pod)
        self.idle = board.idle
        for row in board.gathered:
            if board.state.vector(newcomer.spec.requests)[row]:
                self.idle = self.idle | ((board.state.staying[row] == 0) & board.in_mode[Mode.PACK])
        self.eligible = filters.eligible(board.state, newcomer) & board.usable
        self.kept = self.eligible & ~self.idle
        self.faults = list(faults.pool_faults(board, newcomer))
        self._soft_rules: list[Fault] = []
        self._deserted: Mask | None = None
        self._company: list[Mask] = []  # for each soft affinity that is met: where it would be
        self.zone_crowds: list[Fault] = []
        spec = newcomer.spec
        holders = board.state.census.holders(pod.namespace, newcomer.labels, Presence.STAYING)
        self.minds_neighbours = bool(
            spec.affinity or spec.topology_spread_constraints or any(holders)
        )
        if self.minds_neighbours:
            with board.state.vacating(pod, source, None):
                self._weigh_neighbours()
        self.broken = faults.total(self.faults)
        self.dislike = self._dislike()

    @cached_property
    def siblings(self) -> Ints:
        homes, pod = self.board.homes(self.workload), self.pod
        return homes if pod.finished or pod.deleting else without(homes, self.source)

    @property
    def share(self) -> int:
        return fair_share(len(self.siblings) + 1, self.kept)

    @cached_property
    def crowds(self) -> list[Fault]:
        if len(self.siblings) < (share := self.share):
            return self._soft_rules
        beyond = holding(self.siblings, share, self.board.table.count)
        return [Fault("fair_share", beyond, ""), *self._soft_rules]

    @cached_property
    def crowding(self) -> Ints | None:
        return faults.total(self.crowds)

    def harmless(self, goal: Goal) -> Mask:
        """The other nodes where it makes no level above the goal's any worse."""
        board, rank = self.board, _RANK[goal]
        mask = board.usable.copy()
        mask[self.source] = goal is Goal.RETIRE
        if self._deserted is not None:
            mask &= ~self._deserted
        if board.onto is not None:
            mask &= board.onto
        if self.broken is not None and goal is not Goal.RULES:
            mask &= self.no_worse(self.broken)
        if self.dislike is not None and rank > _RANK[Goal.PREFERENCES]:
            mask &= self.no_worse(self.dislike)
        if rank >= _RANK[Goal.CONSOLIDATE] and goal is not Goal.RETIRE:
            mask &= ~self.idle
            # Our own taint could outweigh someone else's, or a soft affinity. It must not.
            if (shunned := board.table.soft_taints(self.newcomer.spec.tolerations)) is not None:
                mask &= self.no_worse(shunned)
            for near in self._company if goal is not Goal.CONSOLIDATE else ():
                mask &= near
            if board.onto is None and (past := board.earlier_landings(self.workload)):
                mask &= ~board.table.named(landing.source for landing in past)
        if goal is Goal.BALANCE and self.crowding is not None:
            mask &= self.no_worse(self.crowding)
            if self.crowds[0].setting == "fair_share":  # which no gain in spread makes up for
                mask &= self.no_worse(self.crowds[0].cost.astype(np.int64))
        return mask

    def best(self, nodes: Mask) -> Mask:
        """Those of the nodes that leave it the least reason to move again."""
        left = self.board.progress.left.get(self.workload.id)
        back = self.board.table.named(left) if left else None
        crowding = self.crowds[0].cost if len(self.crowds) == 1 else self.crowding
        for cost in (self.broken, self.dislike, self.idle, crowding, back):
            if cost is None:
                continue
            if cost.dtype != np.bool_:
                nodes = nodes & (cost == least(cost, nodes))
            elif np.count_nonzero(
                free := nodes & ~cost.view(np.bool_)
            ):  # the same, many times quicker
                nodes = free
        return nodes

    def no_worse(self, cost: Ints) -> Mask:
        mask: Mask = cost <= cost[self.source]
        return mask

    def better(self, cost: Ints) -> Mask:
        mask: Mask = cost < cost[self.source]
        return mask

    def _dislike(self) -> Ints | None:
        """Preferred affinity always counts; soft taints, if any profile leaves them."""
        profiles = self.board.policy.effective_profiles
        soft = next(
            (p.goals.preferences for p in profiles if p.goals.preferences.soft_taints), None
        )
        if soft is None:
            return dislike(self.board, self.newcomer, _AFFINITY_ONLY)
        settings = Preferences(
            soft_taints=True, only_taints=soft.only_taints, ignore_taints=soft.ignore_taints
        )
        return dislike(self.board, self.newcomer, settings)

    def _weigh_neighbours(self) -> None:
        board, pod, state = self.board, self.newcomer, self.board.state
        self.faults += faults.neighbour_faults(board, pod)
        self._deserted = faults.deserted(board, pod, self.source)
        for term, nodes in affinity.encounters(state, pod, Presence.STAYING):
            if term.weight and term.attracts:
                company = board.table.topology(term.topology_key).around(nodes) > 0
                self._company += [company] if company[self.source] else []
            if term.weight and not term.attracts:
                near = board.table.topology(term.topology_key).around(nodes)
                text = f"it shares a {term.topology_key} with a pod that it would rather avoid"
                self._soft_rules.append(Fault("soft_anti_affinity", near, text))
                if term.topology_key != HOSTNAME:
                    self.zone_crowds.append(self._soft_rules[-1])
        for rule in spread.declared(state, pod, Presence.STAYING, hard=False):
            key, skew = rule.constraint.topology_key, rule.constraint.max_skew
            text = f"its soft spread over {key} is beyond maxSkew {skew}"
            self._soft_rules.append(Fault("soft_spread", rule.added_excess(self.kept), text))
            if key != HOSTNAME:
                self.zone_crowds.append(
                    Fault("soft_spread", rule.added_excess(self.eligible), text)
                )


_AFFINITY_ONLY = Preferences()
