"""The scheduler does not know what an image was built for, and will bind it to any node."""

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import PodSpec
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Ints, Mask

FOREIGN = "of another operating system or architecture, which its affinity does not name"
_PLATFORM_LABELS = ("kubernetes.io/os", "kubernetes.io/arch")


def runnable(sim: Simulation, pod: Pod) -> Mask:
    """The nodes like one where its workload runs, unless its own rules provide for others."""
    table, spec = sim.table, sim.replacement(pod).spec
    mask = table.everywhere
    for key in _PLATFORM_LABELS:
        topology = table.topology(key)
        if len(topology.values) > 2 and key not in _named_keys(spec):
            proven = topology.tally(_proving_nodes(sim, pod)).astype(bool).take(topology.domain)
            if (proven & table.affine(spec)).any():
                mask = mask & (proven | ~topology.labelled)
    return mask


def _proving_nodes(sim: Simulation, pod: Pod) -> Ints:
    workload = sim.workloads.of(pod)
    if pod.ready and workload.ready == len(workload.pods):
        return sim.homes(workload)
    return sim.table.homes([pod, *(other for other in workload.pods if other.ready)])


def _named_keys(spec: PodSpec) -> set[str]:
    keys = {toleration.key for toleration in spec.tolerations}
    if affinity := spec.node_affinity:
        required = affinity.required.node_selector_terms if affinity.required else None
        terms = [*(required or ()), *(choice.preference for choice in affinity.preferred)]
        keys |= {rule.key for term in terms for rule in term.match_expressions}
    return keys
