"""Nodes that take any pod, but are not meant for every pod: spot nodes, and system pools."""

from functools import partial

from rebalancer.autoscaler.drain import SYSTEM_NAMESPACE
from rebalancer.autoscaler.spot import accepts_spot
from rebalancer.autoscaler.system_pools import has_place_on
from rebalancer.cluster.budgets import desired_healthy
from rebalancer.cluster.pods import Pod
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Mask

_SYSTEM_PRIORITY = 2_000_000_000


def is_system(pod: Pod) -> bool:
    spec = pod.spec
    critical = spec.priority >= _SYSTEM_PRIORITY or spec.priority_class_name.startswith("system-")
    return critical or pod.namespace == SYSTEM_NAMESPACE


def foreign_pools(sim: Simulation, pod: Pod) -> Mask | None:
    """The system pools' nodes, for an application pod that is not on one, nor belongs there."""
    nodes = sim.facts.system_nodes
    if nodes is None or nodes[sim.node_of(pod)] or is_system(pod):
        return None
    if pod.namespace.startswith("openshift-"):
        return None
    if not (settings := sim.facts.policy.pools).rules:
        return nodes
    admits = partial(has_place_on, namespace=pod.namespace, settings=settings)
    return sim.table.cached(("foreign", pod.namespace), lambda: nodes & ~sim.table.where(admits))


def unwanted_spot(sim: Simulation, pod: Pod) -> Mask | None:
    """The spot nodes that it has not agreed to run on. None if it is on a spot node already."""
    if (spot := sim.facts.spot_nodes) is None or spot[sim.node_of(pod)]:
        return None
    table, spec = sim.table, sim.replacement(pod).spec
    key = ("spot", spec.tolerations, *(spec.node_selector or {}).items(), spec.node_affinity)
    nodes = table.cached(key, lambda: spot & ~table.where(lambda node: accepts_spot(spec, node)))
    return nodes if nodes.any() else None


def steady_replicas(sim: Simulation, pod: Pod) -> int:
    """How many of its workload's pods must be on nodes that the cloud cannot take back."""
    workload = sim.workloads.of(pod)
    replicas = len(workload.pods)
    if is_system(pod) or workload.owner.keeps_names or pod.spec.claims:
        return replicas
    # What maxUnavailable leaves is no minimum that anyone wrote, but it is one all the same.
    asked = (desired_healthy(budget, replicas) for budget in sim.facts.budgets(pod))
    return max(-(-replicas // 2), max(asked, default=0))


def barred_spot(sim: Simulation, pod: Pod) -> Mask | None:
    """The spot nodes that it may not go to, given where its siblings are."""
    if (nodes := unwanted_spot(sim, pod)) is None:
        return None
    assert sim.facts.spot_nodes is not None
    steady = int((~sim.facts.spot_nodes).take(sim.homes(sim.workloads.of(pod))).sum())
    return nodes if steady - 1 < steady_replicas(sim, pod) else None
