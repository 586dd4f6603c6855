"""Which pods have so many good nodes to go to that it does not matter how the others land.

Such a pod is left out when the emptying of its node is simulated, which saves a prediction.
"""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.planner.cost.placement_cost import memory_room
from rebalancer.planner.goals.consolidate.problem import keeps_apart
from rebalancer.planner.goals.consolidate.selection import Selection
from rebalancer.planner.placement.taints import MOST_TAINTS
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import is_steerable
from rebalancer.scheduler.replacement import Replacement

_PLENTY = 5  # nodes of each zone


class PlentyOfRoom:
    """As of each node's latest review."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self._sim, self._placer = selection, selection.sim, selection.placer
        self._sure: dict[Pod, bool] = {}  # for the pods that have room
        self._offered: set[Pod] = set()
        self._may_retry: dict[tuple[Replacement, bool], bool] = {}

    def has_room(self, pod: Pod) -> bool:
        return pod in self._sure

    def is_sure(self, pod: Pod) -> bool:
        """Whether it has plenty of room, and can also be steered there."""
        return self._sure.get(pod, False)

    def is_always_offered(self, pod: Pod) -> bool:
        """Whether that room is in every sample that the scheduler may take of a large cluster."""
        return pod in self._offered

    def review(self, node: int) -> None:
        sim, allowed = self._sim, self._selection.allowed(node)
        alike: dict[tuple[bytes, bool], tuple[Mask, list[Pod]]] = {}
        skipped = sim.progress.skipped
        for pod in allowed:
            self._sure.pop(pod, None)
            self._offered.discard(pod)
            if skipped and sim.workloads.of(pod).id in skipped:
                continue  # one of its moves was refused after the node was chosen
            reach = eligible(sim.state, replacement := sim.replacement(pod))
            key = (reach.tobytes(), _needs_only_room(sim, replacement))
            alike.setdefault(key, (reach, []))[1].append(pod)
        for (_, plain), (reach, pods) in alike.items():
            self._judge({pod: allowed[pod] for pod in pods}, node, reach, plain=plain)

    def _judge(self, pods: dict[Pod, Mask], node: int, reach: Mask, *, plain: bool) -> None:
        sim = self._sim
        good = in_use = sim.facts.usable & ~sim.idle
        for pod, allowed in pods.items():
            good = good & allowed & memory_room(sim, pod)
        largest = np.max([sim.size(pod) for pod in pods], axis=0)
        roomy = good & sim.unreserved(largest, sim.state.requested)
        roomy[[awaited for _, awaited in sim.state.nominated]] = False
        zones = sim.table.topology(ZONE)
        by_zone = [roomy & (zones.domain == zone) for zone in zones.reached(reach).nonzero()[0]]
        if min(map(np.count_nonzero, by_zone), default=0) < _PLENTY:
            return
        steered = plain and not np.count_nonzero(reach & ~sim.facts.taintable)
        seen = steered and all(self._placer.always_offers(_PLENTY, n, reach) for n in by_zone)
        if seen and sim.scheduler.samples:
            self._offered.update(pods)
        if self._placer.is_exact:
            self._sure |= dict.fromkeys(pods, plain)
            return
        most_rivals, good = int(np.count_nonzero(reach & in_use)), good & reach
        for pod in pods:
            sure = seen or (steered and self._may_try_again(pod, reach))
            if sure and most_rivals > MOST_TAINTS:
                apart = self._apart(pod, node, good)
                sure = most_rivals - int(np.count_nonzero(apart)) <= MOST_TAINTS
            self._sure[pod] = sure

    def _apart(self, pod: Pod, node: int, nodes: Mask) -> Mask:
        """Those that it may have to keep to, should it be the last of its replicas to leave."""
        homes = self._sim.homes(self._sim.workloads.of(pod)).tolist()
        others = (home for home in homes if home != node)
        return keeps_apart(others, [node], self._selection.problem, nodes)

    def _may_try_again(self, pod: Pod, reach: Mask) -> bool:
        key = (self._sim.replacement(pod), pod.ready)  # like replicas share one
        if key not in self._may_retry:
            if isinstance(cleared := self._selection.clear(pod), Blocked):
                return False
            nodes = reach & self._sim.facts.usable
            self._may_retry[key] = self._placer.tries(cleared[1].candidate, nodes) > 0
        return self._may_retry[key]


def _needs_only_room(sim: Simulation, pod: Replacement) -> bool:
    """No other pod bars it from a node, and no score of its own outweighs our taint."""
    census, spec = sim.state.census, pod.spec
    return not (
        spec.topology_spread_constraints
        or spec.host_ports
        or spec.claims
        or (spec.node_affinity and spec.node_affinity.preferred)
        or census.terms(pod.namespace, spec)
        or census.holders(pod.namespace, pod.labels, Presence.TERMINATING)
        or sim.table.soft_taints(spec.tolerations) is not None
        or not is_steerable(spec)
    )
