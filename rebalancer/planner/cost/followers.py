"""Pods whose required affinity ties them to another pod's node, so that they move with it."""

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.planner.simulation import Simulation


def anchors(sim: Simulation, pods: list[Pod]) -> dict[Pod, Pod]:
    """Of one node's pods, each follower with the first pod of its chain, in moving order."""
    direct: dict[Pod, Pod] = {}
    for pod in pods:
        for term in sim.state.census.terms(pod.namespace, pod.spec) if pod.spec.affinity else ():
            if term.attracts and not term.weight and term.topology_key == HOSTNAME:
                wanted = (
                    p for p in pods if p.owner != pod.owner and term.selects(p.namespace, p.labels)
                )
                if anchor := next(wanted, None):
                    direct.setdefault(pod, anchor)
    # Pods that require each other have no first mover, and are left out.
    found: dict[Pod, Pod] = {}
    for _ in direct:
        for pod, anchor in direct.items():
            if anchor not in direct or anchor in found:
                found.setdefault(pod, found.get(anchor, anchor))
    return found
