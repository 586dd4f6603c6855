"""Whether a surge's new pod may wait, Pending, for a node that has yet to be added."""

from rebalancer.autoscaler.karpenter import Karpenter
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import filters
from rebalancer.scheduler.census import Presence


def drifted_room(cost: PlacementCost, karpenter: Karpenter) -> Blocked | None:
    """A drifted node still takes pods, so a pod that fits one never waits for a new node."""
    if not karpenter.drifted:
        return None
    sim = cost.sim
    with sim.state.vacating(cost.pod, cost.source, Presence.DETACHED):
        fitting = filters.feasible(sim.state, cost.replacement) & sim.table.named(karpenter.drifted)
    if not fitting.any():
        return None
    where = f"its new pod would land on a drifted node, such as {sim.table.names[fitting.argmax()]}"
    return Blocked(Reason.BAD_LANDING, f"{where}; cordon those, and Karpenter adds a node for it")


def may_await_a_node(cost: PlacementCost, karpenter: Karpenter) -> bool:
    """Its pool can add a node like its own, and its new pod would preempt nobody meanwhile."""
    sim, spec, source = cost.sim, cost.replacement.spec, cost.source
    grows = sim.facts.pool_of[source].may_grow and karpenter.may_add_node_like(cost.pod.node)
    if not grows or not sim.table.affine(spec)[source]:
        return False
    nodes = (filters.eligible(sim.state, cost.replacement) & ~sim.table.cordoned).nonzero()[0]
    others = (pod for node in nodes.tolist() for pod in sim.state.residents[node])
    return all(pod.spec.priority >= spec.priority for pod in others)
