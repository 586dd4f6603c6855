"""Where a plan says that a pod will land, if it is sure of a good landing on a large cluster.

There the scheduler takes the best of a sample that starts anywhere, so scores cannot say which of
the good nodes it will be. A run works out each landing in full, just before the move.
"""

from operator import le

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.node_kinds import barred_spot
from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.consolidate.needs import Needs
from rebalancer.planner.goals.consolidate.plenty import Prospect
from rebalancer.planner.goals.consolidate.problem import barred_by_replicas
from rebalancer.planner.goals.consolidate.selection import Selection
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Wait
from rebalancer.scheduler import spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import fits
from rebalancer.scheduler.nodes import Mask


class Forecast:
    def __init__(self, selection: Selection) -> None:
        self._sim, self._problem, self._placer = selection.sim, selection.problem, selection.placer
        self._selection, self._wave = selection, 0
        # The answers of `_needs_no_pin` in that wave, by the ids of a size and of a reach.
        self._unpinned: dict[tuple[int, int], bool] = {}

    def on_reservation(
        self, eligible: Eligibility, prospect: Prospect, why: str
    ) -> Proposal | Wait | None:
        """To the node that is reserved for it, if a glance shows that it is still a good one."""
        sim, problem, pod = self._sim, self._problem, eligible.candidate.pod
        node = sim.reservations.get(pod)
        if node is None or not prospect.needs.only_siblings:
            return None
        others, source = sim.hosts(eligible.candidate.workload).tolist(), sim.node_of(pod)
        others.remove(source)
        _, zone = barred_by_replicas(others, [source], problem)
        after = (sim.state.requested[:, node] + sim.size(pod)).tolist()
        if (
            node in others
            or problem.zones.item(node) == zone
            or not all(map(le, after, sim.state.allocatable[:, node].tolist()))
            or (sim.readings and not memory_room(sim, pod)[node])
            or (prospect.needs.any_zone and not self._within_skew(pod, source, node))
            or ((spot := barred_spot(sim, pod)) is not None and spot[node])
        ):
            return None
        unpinned = zone is None and self._needs_no_pin(pod, prospect)
        return self._placer.foresee(
            eligible, why, node, prospect.room.nodes, prospect.tries, unpinned=unpinned
        )

    def among(
        self, eligible: Eligibility, prospect: Prospect, why: str, cost: PlacementCost, good: Mask
    ) -> Proposal | Wait | None:
        """To the best of these nodes: its reserved one, or the one with the most CPU to spare."""
        if not np.count_nonzero(good):
            return None
        best, node = cost.best(good), self._sim.reservations.get(cost.pod)
        if node is None or not best[node]:
            nodes = best.nonzero()[0]
            node = int(nodes[self._sim.unreserved_cpu(nodes).argmax()])
        return self._placer.foresee(eligible, why, node, good, prospect.tries, unpinned=False)

    def _within_skew(self, pod: Pod, source: int, node: int) -> bool:
        """Both while the old pods of the moves under way are counted, and once they have gone."""
        sim, zones = self._sim, self._problem.zones
        new, zone = sim.replacement(pod), zones.item(node)
        [constraint] = new.spec.topology_spread_constraints
        [rule] = spread.declared(sim.state, new, Presence.DETACHED, hard=constraint.hard)
        during, domains = rule.tally(), rule.domains()
        if during.item(zone) + 1 - min(during[domains].tolist()) > constraint.max_skew:
            return False
        after = rule.topology.tally(sim.homes(sim.workloads.of(pod)))
        after[zones.item(source)] -= 1
        after[zone] += 1
        counts: list[int] = after[domains].tolist()
        return max(counts) - min(counts) <= constraint.max_skew

    def _needs_no_pin(self, pod: Pod, prospect: Prospect) -> bool:
        """Whether it cannot take room that is reserved for a pod which depends on it."""
        sim, room = self._sim, prospect.room
        if not (self._placer.is_exact and prospect.offered and prospect.needs == Needs()):
            return False
        if self._wave != sim.progress.waves:
            self._wave, self._unpinned = sim.progress.waves, {}
        size, state = sim.size(pod), sim.state
        if (found := self._unpinned.get(key := (id(size), id(room.reach)))) is None:
            tempting = (
                fits(state.allocatable - state.requested, size)
                & room.reach
                & self._selection.guarded
            )
            found = not np.count_nonzero(tempting & ~sim.unreserved(size, state.staying))
            self._unpinned[key] = found
        return found
