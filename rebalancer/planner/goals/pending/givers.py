"""The pods that could give way to a Pending one, and where each would go."""

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.cost.platforms import runnable
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.goal import disruption
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.placement.proposal import presence_of
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import filters
from rebalancer.scheduler.nodes import Ints, Mask

_NOWHERE = Blocked(Reason.NO_FIT, "no other node is a good place for it")


class Givers:
    """Any pod is taken to be free to go until it is asked, since most never need to be."""

    def __init__(self, mover: Mover) -> None:
        self._mover, self._sim = mover, mover.gate.sim
        self._state = state = self._sim.state
        self._eligible: dict[Pod, Eligibility] = {}
        self.staying: dict[int, dict[Pod, Blocked]] = {}  # by node, those known to be stuck
        self._known: dict[int, tuple[list[Pod], Ints]] = {}
        # By node: what can never leave it, and upper bounds on what could, in all and in one move.
        self.mobile, self.largest = np.zeros_like(state.staying), np.zeros_like(state.staying)
        for node, residents in enumerate(state.residents):
            self._bound(node, self.sizes([pod for pod in residents if not pod.tied_to_node]))
        self.fixed = state.staying - self.mobile
        self._largest_node = state.allocatable.max(axis=1, keepdims=True, initial=1)

    def on(self, node: int) -> tuple[list[Pod], Ints]:
        """Those that may yet give way, the cheapest to move first, and a row of sizes for each."""
        if (found := self._known.get(node)) is None:
            sim, stuck = self._sim, self.staying.get(node, ())
            # A stand-in has moved for an earlier pod already.
            pods = [p for p in sim.tenants(node) if p not in stuck and p.uid not in sim.supposed]
            pods.sort(key=lambda pod: disruption(pod, sim.workloads.of(pod)))
            found = self._keep(node, pods, self.sizes(pods))
        return found

    def sizes(self, pods: list[Pod]) -> Ints:
        """With one row a pod."""
        rows = len(self._state.resources)
        footprints = np.array([*map(self._state.footprint, pods)], np.int64)
        return footprints.reshape(-1, rows + 2)[:, :rows]

    def may_go(self, pod: Pod) -> bool:
        if pod in self._eligible:
            return True
        if pod.uid in self._sim.supposed or pod in self.staying.get(self._sim.node_of(pod), ()):
            return False
        if isinstance(result := self._mover.gate.ever(pod), Blocked):
            self._stays(pod, result)
            return False
        self._eligible[pod] = result
        return True

    def sift(self, node: int, short: Ints) -> None:
        """Asks the node's pods, the most useful first, until the rest are too few to matter."""
        pods, sizes = self.on(node)
        spare = self.mobile[:, node] - short
        for row in (-(sizes @ ((short > 0) / np.maximum(short, 1)))).argsort(kind="stable"):
            if not self.may_go(pods[row]) and ((spare := spare - sizes[row]) < 0).any():
                return

    def drop_the_bulky(self, node: int) -> None:
        """Notes the pods that are larger than any other node's free room."""
        pods, sizes = self.on(node)
        free = (self._state.allocatable - self._state.staying) * self._sim.facts.usable
        free[:, node] = 0
        for row in (sizes > free.max(axis=1)).any(axis=1).nonzero()[0].tolist():
            self._stays(pods[row], _NOWHERE)

    def is_stranded(self, pod: Pod) -> bool:
        """Whether it has no place even if it goes alone."""
        if stranded := not self._places(PlacementCost(self._sim, pod)).any():
            self._stays(pod, _NOWHERE)
        return stranded

    def tightest_place(self, pod: Pod, barred: Mask, taken: Mask, wanted: Mask) -> int | None:
        """The good node with the least room, which leaves the most to the next Pending pods.

        If it can, it keeps off those that are `taken` by an earlier pod or `wanted` by a later one.
        """
        state, cost = self._state, PlacementCost(self._sim, pod)
        if not (nodes := self._places(cost) & ~barred).any():
            return None
        nodes = cost.best(rest if (rest := nodes & ~taken).any() else nodes)
        at = (rest if (rest := nodes & ~wanted).any() else nodes).nonzero()[0]
        asked = self._sim.size(pod) > 0
        free = (state.allocatable - state.staying)[asked].take(at, axis=1)
        return int(at[(free / self._largest_node[asked]).min(axis=0).argmin()])

    def have_left(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._drop(pod)

    def _places(self, cost: PlacementCost) -> Mask:
        sim, pod, eligible = self._sim, cost.pod, self._eligible[cost.pod]
        presence = presence_of(eligible.candidate, eligible.methods[0])
        with self._state.vacating(pod, cost.source, presence):
            nodes = filters.feasible(self._state, cost.replacement)
        return nodes & self._mover.targets(cost) & runnable(sim, pod) & memory_room(sim, pod)

    def _stays(self, pod: Pod, why: Blocked) -> None:
        self._eligible.pop(pod, None)
        self.staying.setdefault(self._sim.node_of(pod), {})[pod] = why
        self._drop(pod)

    def _drop(self, pod: Pod) -> None:
        pods, sizes = self.on(node := self._sim.node_of(pod))
        if pod in pods:
            at = pods.index(pod)
            self._keep(node, pods[:at] + pods[at + 1 :], np.delete(sizes, at, axis=0))

    def _keep(self, node: int, pods: list[Pod], sizes: Ints) -> tuple[list[Pod], Ints]:
        self._bound(node, sizes)
        self._known[node] = pods, sizes
        return pods, sizes

    def _bound(self, node: int, sizes: Ints) -> None:
        self.mobile[:, node] = sizes.sum(axis=0)
        self.largest[:, node] = sizes.max(axis=0, initial=0)
