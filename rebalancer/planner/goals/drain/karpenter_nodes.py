"""What keeps each of Karpenter's nodes, as the simulation has it. The audit reads this too."""

from dataclasses import dataclass, field

from rebalancer.autoscaler.drain import THRESHOLD, utilisation
from rebalancer.autoscaler.karpenter import DISRUPTED, DO_NOT_DISRUPT, Disruption, Karpenter
from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.drain.others import is_held
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import tolerates


@dataclass(slots=True)
class NodeState:
    number: int
    name: str
    used: float  # its share that is requested
    reason: Disruption | None  # for which Karpenter would want it gone
    held: list[Pod] = field(default_factory=list)  # a PDB allows no eviction of these
    exempt: list[Pod] = field(default_factory=list)  # these have do-not-disrupt
    others: list[Pod] = field(default_factory=list)  # Karpenter would evict these itself


def used_share(sim: Simulation, node: int) -> float:
    amounts = dict(zip(sim.state.resources, sim.state.staying[:, node].tolist(), strict=True))
    return utilisation(sim.table.nodes[node], amounts)


def state_of(sim: Simulation, karpenter: Karpenter, name: str) -> NodeState:
    number = sim.table.index[name]
    state = NodeState(number, name, used_share(sim, number), None)
    pods = sorted(sim.state.residents[number], key=lambda pod: (pod.namespace, pod.name))
    state.exempt = karpenter.exempt_pods(pods)
    for pod in pods:
        if pod in state.exempt or pod.finished or pod.deleting:
            continue
        if _is_held(sim, pod):
            state.held.append(pod)
        elif not pod.tied_to_node:
            state.others.append(pod)
    # Where the budgets bar drift, Karpenter may still consolidate a drifted node.
    underused, drifted = state.used < THRESHOLD, name in karpenter.drifted
    if drifted and (not underused or karpenter.allowed(name, Disruption.DRIFTED)):
        state.reason = Disruption.DRIFTED
    elif not sim.occupants[number]:
        state.reason = Disruption.EMPTY
    elif underused:
        state.reason = Disruption.UNDERUTILIZED
    return state


def lasting_block(karpenter: Karpenter, state: NodeState) -> Blocked | None:
    """Why Karpenter would keep the node even if no PDB held it."""
    reason = state.reason or Disruption.UNDERUTILIZED
    if why := karpenter.unknown(state.name) or karpenter.never(state.name, reason):
        return Blocked(Reason.AUTOSCALER, why)
    if state.exempt and not karpenter.overrides_pods(state.name, reason):
        pod = state.exempt[0]
        why = f"{pod.namespace}/{pod.name} is annotated {DO_NOT_DISRUPT}"
        return Blocked(Reason.AUTOSCALER, why)
    return None


def passing_block(karpenter: Karpenter, state: NodeState, ahead: int = 0) -> Blocked | None:
    """Why Karpenter would not remove it just now, after `ahead` other nodes of its pool."""
    name, reason = state.name, state.reason or Disruption.UNDERUTILIZED
    why = karpenter.not_yet(name, reason) or karpenter.over_budget(name, reason, ahead)
    # Once its held pods have gone, it may be an empty node to Karpenter.
    if reason is Disruption.UNDERUTILIZED and not state.others:
        why = why or karpenter.over_budget(name, Disruption.EMPTY, ahead)
    return Blocked(Reason.AUTOSCALER, why) if why else None


def _is_held(sim: Simulation, pod: Pod) -> bool:
    """Karpenter evicts no static pod and none that tolerates its taint, so asks no PDB of them."""
    if not is_held(sim, pod) or tolerates(pod.spec.tolerations, DISRUPTED):
        return False
    first, *more = sim.facts.budgets(pod)
    lets_unready_go = not more and first.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    return (pod.ready or not lets_unready_go) and not (pod.owner and pod.owner.kind == "Node")
