"""Where a pod from one of Karpenter's nodes goes, so that it has to move only once."""

from collections.abc import Iterator

import numpy as np

from rebalancer.autoscaler.drain import THRESHOLD
from rebalancer.autoscaler.karpenter import Karpenter
from rebalancer.cluster.podspec import ZONE
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.goals.drain.karpenter_nodes import NodeState, lasting_block, used_share
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Mask


class Targets:
    def __init__(self, sim: Simulation, karpenter: Karpenter, states: list[NodeState]) -> None:
        self._sim, table = sim, sim.table
        self.going = table.named(karpenter.drifted | karpenter.deleting)
        self._used = np.array([used_share(sim, node) for node in range(table.count)])
        self._well_used = self._used >= THRESHOLD
        self._exempt = ~table.named(karpenter.nodes)
        self._held = {state.number: state.held for state in states if state.held}
        for state in states:
            known = not karpenter.unknown(state.name)
            self._exempt[state.number] = known and bool(lasting_block(karpenter, state))

    def by_preference(self, cost: PlacementCost, wanted: Mask) -> Iterator[tuple[Mask, bool]]:
        """Ever wider sets of nodes, each with whether all in it are likely to stay.

        A surge lifts the pod's PDB for longer than Karpenter takes to look again, so the first set
        has the nodes that something else keeps. An underused node may be the next to go.
        """
        sim, kept = self._sim, self._exempt.copy()
        own = sim.facts.budgets(cost.pod)
        for node, pods in self._held.items():
            if self._well_used[node] and any(sim.facts.budgets(pod) != own for pod in pods):
                kept[node] = True
        kept &= ~cost.idle
        staying = kept | self._well_used
        last = None
        for nodes, stays in ((kept, True), (staying, True), (sim.table.everywhere, False)):
            nodes = nodes & wanted
            if (last is None or (nodes != last).any()) and (nodes.any() or not stays):
                yield nodes, stays
                last = nodes

    def fullest(self, nodes: Mask) -> Mask:
        """A well used node is as good as any other, so the scheduler may choose among those."""
        used = np.minimum(self._used, THRESHOLD)
        mask: Mask = nodes & (used == used[nodes].max())
        return mask


def least_harmful(cost: PlacementCost, nodes: Mask) -> Mask:
    for harm in (cost.broken, cost.dislike, cost.crowding):
        if harm is not None:
            nodes = nodes & (harm == harm[nodes].min())
    return nodes


def no_worse_placed(cost: PlacementCost) -> Mask:
    """The nodes from which no other goal would want to move it on."""
    table, homes = cost.sim.table, set(cost.siblings.tolist())
    nodes = cost.company.copy()
    for harm in (cost.broken, cost.dislike, cost.crowding):
        if harm is not None:
            nodes &= cost.no_worse(harm)
    # Its replicas stay on two nodes and in two zones, if they are now.
    zones = {table.nodes[node].labels.get(ZONE) for node in homes}
    if len(zones) == 1 and table.nodes[cost.source].labels.get(ZONE) not in zones:
        nodes &= table.where(lambda node: node.labels.get(ZONE) not in zones)
    if len(homes) == 1 and cost.source not in homes:
        nodes[homes.pop()] = False
    return nodes
