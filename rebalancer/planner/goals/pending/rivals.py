"""Pods that keep a Pending pod off a node whatever the room: by a host port or anti-affinity."""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.pending.waiting import as_newcomer
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler import affinity, filters
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Ints, Mask


class Rivals:
    def __init__(self, sim: Simulation, pod: Pod) -> None:
        self._sim, self._pod, new = sim, pod, as_newcomer(pod)
        met = affinity.encounters(sim.state, new, Presence.STAYING)
        self._terms = [(term, at) for term, at in met if not term.attracts and not term.weight]
        ports = filters.free_ports(sim.state, new)
        # By node, at least how many there are.
        self.counts: Ints = np.zeros(sim.table.count, np.int64) + (0 if ports is None else ~ports)
        for term, at in self._terms:
            self.counts = np.maximum(self.counts, sim.table.topology(term.topology_key).around(at))

    def __bool__(self) -> bool:
        return bool(self.counts.any())

    def of(self, node: int) -> list[Pod]:
        sim, ports = self._sim, {(p.protocol, p.host_port) for p in self._pod.spec.host_ports}
        if not self.counts[node]:
            return []
        found = [
            other
            for other in sim.state.residents[node]
            if any((port.protocol, port.host_port) in ports for port in other.spec.host_ports)
        ]
        own = sim.state.census.terms(self._pod.namespace, self._pod.spec)
        for term, at in self._terms:
            domain = sim.table.topology(term.topology_key).domain
            for near in sorted(set(at[domain[at] == domain[node]].tolist())):
                found += [
                    other
                    for other in sim.state.residents[near]
                    if (term in own and term.selects(other.namespace, other.labels))
                    or term in sim.state.census.terms(other.namespace, other.spec)
                ]
        return sorted(set(found), key=lambda pod: (pod.namespace, pod.name))

    def around(self, node: int) -> Mask:
        """The node, and the others on which a rival would still keep the pod off it."""
        nodes = self._sim.table.named([self._sim.table.names[node]])
        for term, _ in self._terms:
            domain = self._sim.table.topology(term.topology_key).domain
            nodes |= (domain == domain[node]) & (domain > 0)
        return nodes
