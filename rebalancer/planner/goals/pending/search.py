"""Finds the node, and the fewest pods to move off it, after which a Pending pod fits."""

import heapq
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import describe
from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.cost.platforms import runnable
from rebalancer.planner.goals.goal import disruption
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.pending.covers import covers
from rebalancer.planner.goals.pending.rivals import Rivals
from rebalancer.planner.goals.pending.waiting import as_newcomer
from rebalancer.planner.placement.proposal import presence_of
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import filters
from rebalancer.scheduler.affinity import near_companions
from rebalancer.scheduler.nodes import Ints, Mask
from rebalancer.scheduler.spread import within_skew

_MOST_NODES, _MOST_TRIES = 40, 24  # for one pod: nodes that are looked into, and sets simulated


@dataclass
class Room:
    pod: Pod
    node: int
    targets: dict[Pod, int]  # the pods that give way, each with the room reserved for it
    barred: Mask  # the nodes where they would still be in its way
    accepted: bool = False


@dataclass(order=True)
class _Lead:
    moves: int  # exact once `pods` is known, and a lower bound until then
    unopened: bool
    rank: int
    node: int = field(compare=False)
    pods: list[Pod] = field(default_factory=list, compare=False)


class RoomSearch:
    """Use it in a fork: each room that is found is made there, so that later pods see it."""

    def __init__(self, mover: Mover) -> None:
        self._mover, self._sim = mover, mover.gate.sim
        self._state = state = self._sim.state
        self._refused: dict[Pod, Blocked | None] = {}
        self._failures: dict[bytes, list[tuple[Ints, Blocked]]] = {}
        self._taken = self._sim.table.nowhere.copy()  # nodes that are promised to a pod
        # By node, upper bounds on what could leave it: in all, and in one move.
        self._mobile, self._largest = (
            np.zeros_like(state.allocatable),
            np.zeros_like(state.allocatable),
        )
        self._fixed = state.staying.copy()
        for node in range(state.table.count):
            if pods := [pod for pod in state.residents[node] if not pod.tied_to_node]:
                self._note(node, self._sizes(pods))
        self._fixed -= self._mobile

    def find(self, pod: Pod, not_on: Mask) -> Room | Blocked:
        size = self._state.vector(pod.requests)
        if isinstance(nodes := self._large_enough(pod, size), Blocked):
            return nodes
        nodes, rivals = nodes & ~not_on, Rivals(self._sim, pod)
        # What cannot be had for one pod cannot be had for a larger one.
        failures = [] if rivals else self._failures.setdefault(nodes.tobytes(), [])
        if known := next((why for smaller, why in failures if (smaller <= size).all()), None):
            return known
        if isinstance(found := self._search(pod, size, nodes, rivals), Blocked):
            failures.append((size, found))
        return found

    def _large_enough(self, pod: Pod, size: Ints) -> Mask | Blocked:
        """The nodes that it could use if all that can ever leave them had left."""
        sim, state, new = self._sim, self._state, as_newcomer(pod)
        nodes = filters.eligible(state, new) & sim.facts.schedulable
        for mask in (near_companions(state, new), within_skew(state, new)):
            nodes = nodes if mask is None else nodes & mask
        if not nodes.any():
            tally = filters.tally(filters.verdicts(state, new), sim.table.everywhere)
            told = ", ".join(f"{count} {name}" for name, count in tally.items())
            return Blocked(
                Reason.NO_FIT, f"no move can help; of the nodes, {told or 'none is Ready'}"
            )
        room = state.allocatable - self._fixed
        for resource, needed in pod.requests.items():
            row = state.row.get(resource)
            if needed > (most := 0 if row is None else int(room[row][nodes].max())):
                needs, has = describe(resource, needed), describe(resource, max(most, 0))
                return Blocked(
                    Reason.NO_FIT, f"it needs {needs}, and even an emptied node has {has}"
                )
        if not (nodes := nodes & filters.fits(room, size)).any():
            return Blocked(Reason.NO_FIT, "even an emptied node lacks one thing or another for it")
        return nodes

    def _search(self, pod: Pod, size: Ints, nodes: Mask, rivals: Rivals) -> Room | Blocked:
        state = self._state
        free = state.allocatable - state.staying
        if (np.maximum(free, 0) @ self._sim.facts.schedulable < size).any():
            return Blocked(Reason.NO_ROOM, "the free room of all the nodes together is too little")
        short = np.maximum(size[:, None] - free, 0) * (size[:, None] > 0)
        least = np.maximum((-(-short // np.maximum(self._largest, 1))).max(axis=0), rivals.counts)
        missing = (short / np.maximum(state.allocatable, 1)).sum(axis=0)
        choices = (nodes & (short <= self._mobile).all(axis=0)).nonzero()[0]
        choices = choices[np.lexsort((missing[choices], least[choices]))].tolist()
        leads = [_Lead(int(least[node]), True, rank, node) for rank, node in enumerate(choices)]
        opened = tries = 0
        while leads and tries < _MOST_TRIES:
            lead = heapq.heappop(leads)
            if not lead.unopened:
                tries += 1
                if room := self._try(pod, lead, rivals):
                    return room
            elif opened < _MOST_NODES:
                sets = self._sets(lead.node, short[:, lead.node], rivals)
                opened += bool(sets)
                for rank, pods in enumerate(sets):
                    heapq.heappush(leads, _Lead(len(pods), False, rank, lead.node, pods))
        return self._why_not(int(np.where(nodes, missing, np.inf).argmin()), rivals, tried=tries)

    def _sets(self, node: int, short: Ints, rivals: Rivals) -> list[list[Pod]]:
        sim, must = self._sim, rivals.of(node)
        if not all(map(self._may_give_way, must)):
            return []
        elsewhere = sim.facts.usable.copy()
        elsewhere[node] = False
        free = (self._state.allocatable - self._state.staying)[:, elsewhere]
        pods = [pod for pod in sim.tenants(node) if self._may_give_way(pod)]
        sizes = self._sizes(pods)
        placeable = (sizes[:, :, None] <= np.maximum(free, 0)).all(axis=1).any(axis=1)
        self._note(node, sizes[placeable])
        pods = [pod for pod, ok in zip(pods, placeable, strict=True) if ok and pod not in must]
        pods.sort(key=lambda pod: disruption(pod, sim.workloads.of(pod)))
        short = short - self._sizes([pod for pod in must if sim.node_of(pod) == node]).sum(axis=0)
        return [must + [pods[row] for row in rows] for rows in covers(self._sizes(pods), short)]

    def _try(self, pod: Pod, lead: _Lead, rivals: Rivals) -> Room | None:
        sim, node = self._sim, lead.node
        room = Room(pod, node, {}, rivals.around(node))
        with sim.fork() as fork:
            for giver in sorted(
                lead.pods, key=lambda p: (-len(p.requests), -p.requests.get("cpu", 0))
            ):
                if (target := self._tightest_place(giver, room.barred)) is None:
                    return None
                room.targets[giver] = target
                sim.suppose(giver, target)
            # The scheduler's own filters still see the pods that are on their way out.
            leaving = (self._state.requested[:, node] != self._state.staying[:, node]).any()
            if not (leaving or filters.feasible(self._state, as_newcomer(pod))[node]):
                return None
            sim.admit(pod, node)
            fork.keep = self._taken[node] = True
        return room

    def _tightest_place(self, pod: Pod, barred: Mask) -> int | None:
        """The fullest good node, which leaves the emptiest ones to the next Pending pods."""
        sim, state, cost = self._sim, self._state, PlacementCost(self._sim, pod)
        eligible = self._mover.gate.ever(pod)
        if isinstance(eligible, Blocked):
            return None
        with state.vacating(pod, cost.source, presence_of(eligible.candidate, eligible.methods[0])):
            nodes = filters.feasible(state, cost.replacement)
        nodes = nodes & self._mover.targets(cost) & ~barred & runnable(sim, pod)
        if not (nodes := nodes & memory_room(sim, pod)).any():
            return None
        choices = cost.best(nodes & ~self._taken if (nodes & ~self._taken).any() else nodes)
        at, asked = choices.nonzero()[0], sim.size(pod) > 0
        left = 1 - state.staying[asked][:, at] / np.maximum(state.allocatable[asked][:, at], 1)
        return int(at[left.min(axis=0).argmin()])

    def _may_give_way(self, pod: Pod) -> bool:
        if pod not in self._refused:
            result = self._mover.gate.ever(pod)
            self._refused[pod] = result if isinstance(result, Blocked) else None
        # A stand-in has moved for an earlier pod already.
        return not self._refused[pod] and pod.uid not in self._sim.supposed

    def _why_not(self, nearest: int, rivals: Rivals, *, tried: int) -> Blocked:
        name = self._sim.table.names[nearest]
        pods = rivals.of(nearest) or self._sim.tenants(nearest)
        staying = {
            pod: why for pod in pods if not self._may_give_way(pod) and (why := self._refused[pod])
        }
        if tried or not staying:
            return Blocked(
                Reason.NO_ROOM, "the pods that would have to give way have no good place"
            )
        usual = Counter(why.reason for why in staying.values()).most_common(1)[0][0]
        pod, why = next(entry for entry in staying.items() if entry[1].reason is usual)
        detail = f"too few pods can give way; on {name}, the nearest to fitting,"
        return Blocked(Reason.NO_ROOM, f"{detail} {pod.namespace}/{pod.name} stays: {why.detail}")

    def _sizes(self, pods: list[Pod]) -> Ints:
        """With one row a pod."""
        rows = len(self._state.resources)
        return np.array([self._state.footprint(pod) for pod in pods], np.int64).reshape(
            -1, rows + 2
        )[:, :rows]

    def _note(self, node: int, sizes: Ints) -> None:
        self._mobile[:, node], self._largest[:, node] = (
            sizes.sum(axis=0),
            sizes.max(axis=0, initial=0),
        )
