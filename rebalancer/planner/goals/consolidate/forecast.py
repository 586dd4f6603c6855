"""Where a plan says that a pod will land, if it is sure of a good landing on a large cluster.

There the scheduler takes the best of a sample that starts anywhere, so scores cannot say which of
the good nodes it will be. A run works out each landing in full, just before the move.
"""

from operator import le

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.goals.consolidate.plenty import Prospect
from rebalancer.planner.goals.consolidate.problem import PackingProblem, barred_by_replicas
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Mask


def reserved_landing(
    sim: Simulation, problem: PackingProblem, pod: Pod, prospect: Prospect
) -> int | None:
    """The node that is reserved for it, if a glance shows that it is still a good one."""
    node = sim.reservations.get(pod)
    if node is None or not prospect.needs.only_siblings or problem.spot is not None:
        return None
    others, source = sim.hosts(sim.workloads.of(pod)).tolist(), sim.node_of(pod)
    others.remove(source)
    if (
        node in others
        or problem.zones.item(node) == barred_by_replicas(others, [source], problem)[1]
    ):
        return None
    state = sim.state
    after = (state.requested[:, node] + sim.size(pod)).tolist()
    if not all(map(le, after, state.allocatable[:, node].tolist())):
        return None
    return None if sim.readings and not memory_room(sim, pod)[node] else node


def roomy_landing(cost: PlacementCost, good: Mask) -> int:
    """Of the best of these nodes, its reserved one, or else the one with the most CPU to spare."""
    best, own = cost.best(good), cost.sim.reservations.get(cost.pod)
    if own is not None and best[own]:
        return own
    nodes = best.nonzero()[0]
    return int(nodes[cost.sim.unreserved_cpu(nodes).argmax()])
