"""Drains that someone else has begun, and that a PodDisruptionBudget holds up."""

from collections.abc import Iterator
from functools import partial

from rebalancer.autoscaler.node_drains import held_in_drain
from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.cluster.pods import Pod
from rebalancer.planner.eligibility.budgets import spare
from rebalancer.planner.simulation import Simulation


def held_up(sim: Simulation) -> Iterator[tuple[Pod, str]]:
    """Each pod that such a drain would wait for for ever, with what is happening to its node."""
    for number in sim.facts.maybe_drained:
        node = sim.table.nodes[number]
        why = f"its node is being {'deleted' if is_leaving(node) else 'drained'}"
        for pod in held_in_drain(node, sim.tenants(number), partial(is_held, sim)):
            workload = sim.workloads.of(pod)
            # A workload that is short of a pod gets its disruption back when that pod is Ready.
            if workload.ready >= workload.replicas:
                yield pod, f"{why}, and its PDB allows no eviction"


def is_held(sim: Simulation, pod: Pod) -> bool:
    budgets = sim.facts.budgets(pod)
    workload = sim.workloads.of(pod)
    return pod.phase == "Running" and any(budgets[1:] or spare(b, workload) < 1 for b in budgets)
