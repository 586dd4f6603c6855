"""How well a pod would be placed on each node. Lower is better."""

from functools import cached_property, reduce
from operator import and_

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.cluster.quantities import is_device
from rebalancer.planner.cost import violations
from rebalancer.planner.cost.node_kinds import barred_spot, foreign_pools
from rebalancer.planner.cost.violations import Rule, Violation
from rebalancer.planner.motive import Motive
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Mode, Preferences
from rebalancer.scheduler import affinity, filters, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import fits
from rebalancer.scheduler.nodes import Ints, Mask, fair_share, holding, least, without
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.scores import preference

# One soft taint outweighs any preferred terms, as it does for the scheduler.
_TAINT_COST = 10_000


def dislike(sim: Simulation, pod: Replacement, settings: Preferences) -> Ints | None:
    """By node: how far it is from what the pod prefers. None if the pod has no preference."""
    table = sim.table
    weights = preference(table, pod.spec) if settings.node_affinity else None
    cost = None if weights is None else -weights
    if settings.soft_taints:
        taints = violations.chosen(table.untolerated(pod.spec.tolerations, hard=False), settings)
        cost = _TAINT_COST * table.count_taints(taints) + (0 if cost is None else cost)
    return cost


def memory_room(sim: Simulation, pod: Pod) -> Mask:
    """The nodes whose real memory use leaves room for it."""
    ceiling = sim.facts.policy.usage.memory_ceiling
    room = sim.readings.memory_room(pod, ceiling) if sim.readings else None
    return sim.table.everywhere if room is None else room


def unmet_affinity(sim: Simulation, pod: Pod) -> Ints | None:
    """By node: the weights of its preferred pod affinities that no other workload's pod meets."""
    total = None
    for term in sim.state.census.terms(pod.namespace, pod.spec):
        if term.weight and term.attracts and not term.selects(pod.namespace, pod.labels):
            others = sim.state.census.nodes_for([term], Presence.STAYING)
            unmet = term.weight * (sim.table.topology(term.topology_key).around(others) == 0)
            total = unmet if total is None else total + unmet
    return total


class PlacementCost:
    """Costs are those of adding the pod to a cluster that lacks it, so its own node compares."""

    def __init__(self, sim: Simulation, pod: Pod, *, urgent: bool = False) -> None:
        self.sim, self.pod = sim, pod
        self._open = sim.facts.last_resort if urgent else sim.facts.usable
        self.source = source = sim.node_of(pod)
        self.workload = sim.workloads.of(pod)
        self.replacement = replacement = sim.replacement(pod)
        self.idle = sim.idle
        for name in sim.facts.gathered:
            if replacement.spec.requests.get(name) and name in sim.state.row:
                unused = sim.state.staying[sim.state.row[name]] == 0
                self.idle = self.idle | (unused & sim.facts.in_mode[Mode.PACK])
        self.eligible = filters.eligible(sim.state, replacement) & self._open
        self.kept = self.eligible & ~self.idle
        self.violations = list(violations.pool_violations(sim, replacement))
        self._soft_rules: list[Violation] = []
        self._deserted: Mask | None = None
        self._company: list[Mask] = []  # for each soft affinity that is met: where it would be
        self.zone_crowds: list[Violation] = []
        spec = replacement.spec
        holders = sim.state.census.holders(pod.namespace, replacement.labels, Presence.STAYING)
        self.minds_neighbours = bool(spec.affinity or spec.topology_spread_constraints or holders)
        if self.minds_neighbours:
            with sim.state.vacating(pod, source, None):
                self._weigh_neighbours()
        self.broken = violations.total(self.violations)
        self.dislike = self._dislike()

    @cached_property
    def siblings(self) -> Ints:
        homes, pod = self.sim.homes(self.workload), self.pod
        return homes if pod.finished or pod.deleting else without(homes, self.source)

    @property
    def share(self) -> int:
        return fair_share(len(self.siblings) + 1, self.kept)

    @cached_property
    def crowds(self) -> list[Violation]:
        if len(self.siblings) < (share := self.share):
            return self._soft_rules
        beyond = holding(self.siblings, share, self.sim.table.count)
        return [Violation(Rule.FAIR_SHARE, beyond, ""), *self._soft_rules]

    @cached_property
    def crowding(self) -> Ints | None:
        return violations.total(self.crowds)

    @property
    def company(self) -> Mask:
        """Where every preferred pod affinity that it meets now, its own or another's, is met."""
        return reduce(and_, self._company, self.sim.table.everywhere)

    @property
    def _unbroken(self) -> Mask:
        """Nodes with none of its kind of device in use, which a larger pod may need whole."""
        state, nodes = self.sim.state, self.sim.table.nowhere
        for name, asked in self.replacement.spec.requests.items():
            if asked and is_device(name) and (row := state.row.get(name)) is not None:
                nodes = nodes | ((state.staying[row] == 0) & (state.allocatable[row] > asked))
        return nodes

    def harmless(self, motive: Motive, *, with_followers: bool = False) -> Mask:
        """The nodes that any goal with this motive may send it to."""
        sim, facts = self.sim, self.sim.facts
        mask = self._open & ~sim.promised
        if (own := sim.reservations.get(self.pod)) is not None:
            mask[own] = self._open[own]
        mask[self.source] = motive.in_place
        if self._deserted is not None and not (with_followers or motive.urgent):
            mask &= ~self._deserted
        if facts.onto is not None:
            mask &= facts.onto
        if (spot := barred_spot(sim, self.pod)) is not None:
            # A pod whose node is going is better off on a spot node than nowhere.
            room = fits(sim.state.allocatable - sim.state.requested, sim.size(self.pod))
            if not motive.urgent or (mask & ~spot & self.eligible & room).any():
                mask &= ~spot
        if motive.discretionary:
            mask &= ~self.idle
            if (foreign := foreign_pools(sim, self.pod)) is not None:
                mask &= ~foreign
            # Our own taint could outweigh someone else's, or a soft affinity. It must not.
            if (shunned := sim.table.soft_taints(self.replacement.spec.tolerations)) is not None:
                mask &= self.no_worse(shunned)
            if not motive.frees_node:
                mask &= self.company & ~self._unbroken
            if facts.onto is None and (past := facts.earlier_landings(self.workload)):
                mask &= ~sim.table.named(landing.source for landing in past)
        return mask

    def best(self, nodes: Mask) -> Mask:
        """Those of the nodes that leave it the least reason to move again."""
        back = self.sim.nodes_left(self.workload)
        crowding = self.crowds[0].cost if len(self.crowds) == 1 else self.crowding
        foreign = foreign_pools(self.sim, self.pod)
        for cost in (self.broken, self.dislike, foreign, self.idle, crowding, back):
            if cost is None:
                continue
            if cost.dtype != np.bool_:
                nodes = nodes & (cost == least(cost, nodes))
            elif np.count_nonzero(free := nodes & ~cost.view(np.bool_)):  # the same, but quicker
                nodes = free
        return nodes

    def no_worse(self, cost: Ints | Mask) -> Mask:
        mask: Mask = cost <= cost[self.source]
        return mask

    def better(self, cost: Ints) -> Mask:
        mask: Mask = cost < cost[self.source]
        return mask

    def _dislike(self) -> Ints | None:
        """Preferred affinity always counts; soft taints, if any profile leaves them."""
        profiles = self.sim.facts.policy.effective_profiles
        soft = next(
            (p.goals.preferences for p in profiles if p.goals.preferences.soft_taints), None
        )
        if soft is None:
            return dislike(self.sim, self.replacement, _AFFINITY_ONLY)
        settings = Preferences(
            soft_taints=True, only_taints=soft.only_taints, ignore_taints=soft.ignore_taints
        )
        return dislike(self.sim, self.replacement, settings)

    def _weigh_neighbours(self) -> None:
        sim, pod, state = self.sim, self.replacement, self.sim.state
        self.violations += violations.neighbour_violations(sim, pod)
        self._deserted = violations.deserted(sim, pod, self.source)
        for term, nodes in affinity.encounters(state, pod, Presence.STAYING):
            if term.weight and term.attracts:
                company = sim.table.topology(term.topology_key).around(nodes) > 0
                self._company += [company] if company[self.source] else []
            if term.weight and not term.attracts:
                near = sim.table.topology(term.topology_key).around(nodes)
                text = f"it shares a {term.topology_key} with a pod that it would rather avoid"
                self._soft_rules.append(Violation(Rule.SOFT_ANTI_AFFINITY, near, text))
                if term.topology_key != HOSTNAME:
                    self.zone_crowds.append(self._soft_rules[-1])
        for rule in spread.declared(state, pod, Presence.STAYING, hard=False):
            key, skew = rule.constraint.topology_key, rule.constraint.max_skew
            text = f"its soft spread over {key} is beyond maxSkew {skew}"
            self._soft_rules.append(Violation(Rule.SOFT_SPREAD, rule.added_excess(self.kept), text))
            if key != HOSTNAME:
                self.zone_crowds.append(
                    Violation(Rule.SOFT_SPREAD, rule.added_excess(self.eligible), text)
                )


_AFFINITY_ONLY = Preferences()
