"""All that a goal needs to move one pod: the gate, the nodes that do no harm, and the placer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility, Gate
from rebalancer.planner.placement.placer import Placer
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Wait
from rebalancer.scheduler.nodes import Mask

Guard = Callable[[PlacementCost], Mask | None]


@dataclass(frozen=True, eq=False)
class Mover:
    """For one goal of one profile."""

    gate: Gate
    placer: Placer
    guards: tuple[Guard, ...]  # of the goals that this one must not harm

    def targets(self, cost: PlacementCost, *, with_followers: bool = False) -> Mask:
        """The nodes in scope where the pod makes nothing that matters more any worse."""
        nodes = (
            cost.harmless(self.gate.motive, with_followers=with_followers) & self.gate.reach.targets
        )
        for guard in self.guards:
            if (allowed := guard(cost)) is not None:
                nodes &= allowed
        return nodes

    def place_among_reserved(
        self,
        eligible: Eligibility,
        cost: PlacementCost,
        wanted: Mask,
        why: str,
        shunned: Mask | None = None,
        *,
        guarded: Mask | None = None,
    ) -> Proposal | Blocked | Wait:
        """Takes a `shunned` node, or room that is reserved for another pod, only if it has to.

        `guarded` is given for a pod that `Placer.place_by_fit` may be asked about. Placed by fit,
        it leaves only the reservations on those nodes alone.
        """
        own, tiers = self.gate.sim.reservations.get(cost.pod), self._tiers(cost, wanted, shunned)
        result: Proposal | Blocked | Wait | None = None
        if guarded is not None and own is not None:
            nodes = tiers[0] | (wanted & ~(guarded if shunned is None else guarded | shunned))
            result = self.placer.place_by_fit(eligible, cost, nodes, why, own)
        # Each tier holds the one before it, so one of the same size has been tried already.
        for nodes in () if result else {np.count_nonzero(one): one for one in tiers}.values():
            if not isinstance(result := self.placer.place(eligible, cost, nodes, why), Blocked):
                break
        assert result
        if isinstance(result, Proposal):
            result.acceptable = wanted
        return result

    def fitting(
        self, eligible: Eligibility, cost: PlacementCost, wanted: Mask, shunned: Mask
    ) -> Mask:
        """The nodes that `place_among_reserved` would try first, and that the pod fits."""
        return self._tiers(cost, wanted, shunned)[0] & self.placer.fitting(eligible, cost)

    def anywhere(self, pod: Pod, why: str) -> Proposal | Blocked | Wait:
        """A move to any harmless node."""
        sim = self.gate.sim
        if not isinstance(eligible := self.gate.now(pod), Eligibility):
            return eligible
        if pod.finished or pod.tied_to_node or pod.node not in sim.table.index:
            return Wait() if self.placer.caution.surge_only else Proposal(eligible.candidate, why)
        cost = PlacementCost(sim, pod)
        return self.placer.place(eligible, cost, self.targets(cost), why)

    def _tiers(self, cost: PlacementCost, wanted: Mask, shunned: Mask | None) -> list[Mask]:
        sim = self.gate.sim
        free = sim.unreserved(sim.size(cost.pod), sim.state.staying)
        if (own := sim.reservations.get(cost.pod)) is not None:
            free[own] = True
        tiers = [wanted & free, wanted]
        return tiers if shunned is None else [tiers[0] & ~shunned, *tiers]
