"""Which kube-system pods are left for the autoscaler to drain, under a temporary PDB."""

from rebalancer.autoscaler.drain import SYSTEM_NAMESPACE, can_hand_over
from rebalancer.cluster.marks import is_temporary
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import LabelSelector
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost.violations import pool_violations
from rebalancer.planner.plan import HandOver, Hold
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible


def is_handed_over(sim: Simulation, pod: Pod) -> bool:
    if pod.namespace != SYSTEM_NAMESPACE or not sim.facts.policy.methods.hand_over:
        return False
    if not sim.facts.taintable[sim.node_of(pod)]:
        return False  # the PDB lasts as long as its node's taint
    workload = sim.workloads.of(pod)
    users = [b for other in workload.pods for b in sim.facts.budgets(other) if not is_temporary(b)]
    if workload.replicas < 2 or not can_hand_over(workload, users):
        return False
    replacement = sim.replacement(pod)
    if any(
        (f.cost & eligible(sim.state, replacement)).any() for f in pool_violations(sim, replacement)
    ):
        return False  # the autoscaler would not steer it
    # A PDB that took in anyone else's pods could overlap theirs.
    selected = sim.state.census.nodes(
        pod.namespace, _selector(workload).compiled(), Presence.STAYING
    )
    return len(selected) <= len(workload.pods)


def needs_no_move(sim: Simulation, node: int) -> bool:
    """All that is left on it, once the moves under way have ended, the autoscaler can drain."""
    return not sim.occupants[node] or all(is_handed_over(sim, pod) for pod in sim.tenants(node))


def is_emptied(sim: Simulation, node: int) -> bool:
    return needs_no_move(sim, node) and not sim.flight.off_node(sim.table.names[node])


def holds(sim: Simulation) -> list[Hold]:
    names, pools, prices = sim.table.names, sim.facts.pool_of, sim.facts.prices
    return [
        Hold(names[node], pools[node].name, is_emptied(sim, node), round(float(prices[node]), 4))
        for node in sim.draining.nonzero()[0].tolist()
    ]


def hand_overs(sim: Simulation) -> list[HandOver]:
    nodes: dict[Workload, dict[str, None]] = {}
    for node in (sim.draining & (sim.occupants > 0)).nonzero()[0].tolist():
        for pod in sim.tenants(node) if is_emptied(sim, node) else ():
            nodes.setdefault(sim.workloads.of(pod), {})[pod.node] = None
    return [
        HandOver(
            w.namespace, f"rebalancer-{w.name}"[:253].rstrip("-."), w.id, _selector(w), tuple(on)
        )
        for w, on in sorted(nodes.items(), key=lambda entry: entry[0].id)
    ]


def _selector(workload: Workload) -> LabelSelector:
    if workload.deployment and workload.deployment.spec.selector:
        return workload.deployment.spec.selector
    own = workload.controller.spec.selector if workload.controller else None
    return own if isinstance(own, LabelSelector) else LabelSelector(own or {})
