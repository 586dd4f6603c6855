"""Drains that someone else has begun, and that a PodDisruptionBudget holds up."""

from collections.abc import Iterator

from rebalancer.autoscaler.pauses import is_leaving, is_suspended
from rebalancer.cluster.pods import Pod
from rebalancer.planner.eligibility.budgets import spare
from rebalancer.planner.simulation import Simulation


def held_up(sim: Simulation) -> Iterator[tuple[Pod, str]]:
    """Each pod that such a drain would wait for for ever, with what is happening to its node."""
    for number, node in enumerate(sim.table.nodes):
        if is_leaving(node):
            why = "its node is being deleted"
        elif not node.spec.unschedulable or is_suspended(node):
            continue
        elif all(is_held(sim, pod) for pod in sim.tenants(number)):
            why = "its node is being drained"
        else:
            continue  # a drain would have evicted the others, so the node is only cordoned
        for pod in sim.tenants(number):
            workload = sim.workloads.of(pod)
            # A workload that is short of a pod gets its disruption back when that pod is Ready.
            if is_held(sim, pod) and workload.ready >= workload.replicas:
                yield pod, f"{why}, and its PDB allows no eviction"


def is_held(sim: Simulation, pod: Pod) -> bool:
    budgets = sim.facts.budgets(pod)
    workload = sim.workloads.of(pod)
    return pod.phase == "Running" and any(budgets[1:] or spare(b, workload) < 1 for b in budgets)
