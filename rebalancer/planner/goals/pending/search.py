"""Finds the node, and the fewest pods to move off it, after which a Pending pod fits."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import le

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import describe
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.pending.cleared import cleared_lately
from rebalancer.planner.goals.pending.covers import cover
from rebalancer.planner.goals.pending.givers import Givers
from rebalancer.planner.goals.pending.rivals import Rivals
from rebalancer.planner.goals.pending.waiting import as_newcomer
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import filters
from rebalancer.scheduler.affinity import near_companions
from rebalancer.scheduler.nodes import Ints, Mask
from rebalancer.scheduler.spread import within_skew
from rebalancer.scheduler.volumes import claims_unused, within_volume_limits

# Sets of moves that may be tried in vain, for one pod and for all. After that, each pod has one.
_MOST_TRIES, _MOST_TRIES_IN_ALL = 40, 100
_FEW = 4  # moves
_NOT_ABOUT_ROOM = (near_companions, within_skew, claims_unused, within_volume_limits)


@dataclass(eq=False)
class Room:
    pod: Pod
    node: int
    targets: dict[Pod, int]  # the pods that give way, each with the room reserved for it
    barred: Mask  # the nodes where they would still be in its way, or in a later pod's
    space: Ints  # what is free on the node once they have gone
    suitable: Mask  # the nodes on which only room keeps the pod out
    turn: int = 0  # it is begun once the pods of earlier turns are bound
    accepted: bool = False


@dataclass(order=True)
class _Lead:
    moves: int  # exact once `pods` is known, and a lower bound until then
    unopened: bool
    rank: int
    node: int = field(compare=False)
    without: frozenset[Pod] = field(default=frozenset(), compare=False)  # these are to stay
    pods: list[Pod] = field(default_factory=list, compare=False)


class RoomSearch:
    """Use it in a fork: each room that is found is made there, so that later pods see it."""

    def __init__(self, mover: Mover, pods: list[Pod], taken: Mask) -> None:
        """`find` is to be asked for each of `pods`. `taken` are the nodes promised already."""
        self._sim, self._state = mover.gate.sim, mover.gate.sim.state
        self._givers, self._taken = Givers(mover), taken.copy()
        self._failures: dict[object, list[tuple[list[int], Blocked]]] = {}
        self._tries_left, self._glances_left = _MOST_TRIES_IN_ALL, self._sim.table.count
        self._wanted = np.zeros(self._sim.table.count, np.int64)  # by how many pods yet to come
        for pod in pods:
            self._wanted += filters.eligible(self._state, as_newcomer(pod))
        # The room of a node on which a pod is preempting belongs to that pod.
        self._open = self._sim.table.everywhere.copy()
        self._open[[node for _, node in self._state.nominated]] = False

    def find(self, pod: Pod, not_on: Mask) -> Room | Blocked:
        self._wanted -= filters.eligible(self._state, as_newcomer(pod))
        size = self._state.vector(pod.requests)
        if isinstance(nodes := self._large_enough(pod, size), Blocked):
            return nodes
        nodes, rivals = nodes & self._open & ~not_on, Rivals(self._sim, pod)
        if not nodes.any():
            return Blocked(Reason.NO_ROOM, "each node that would do is another waiting pod's")
        # What cannot be had for one pod cannot be had for a larger one.
        own = (pod.namespace, id(pod.spec), id(pod.labels)) if rivals else ()
        kind = (nodes.tobytes(), pod.tied_to_node, own)
        failures, asked = self._failures.setdefault(kind, []), size.tolist()
        if known := next((why for less, why in failures if all(map(le, less, asked))), None):
            return known
        if isinstance(found := self._search(pod, size, nodes, rivals), Blocked):
            failures.append((asked, found))
        return found

    def _allowed(self, pod: Pod) -> Mask:
        """The nodes that pass the filters which no pod is moved to satisfy."""
        nodes = filters.eligible(self._state, new := as_newcomer(pod))
        for test in _NOT_ABOUT_ROOM:
            nodes = nodes if (mask := test(self._state, new)) is None else nodes & mask
        return nodes

    def _kept_clear(self, pod: Pod) -> Mask:
        """A DaemonSet's pods are no endless queue, and have no other node to wait for."""
        return self._sim.table.nowhere if pod.tied_to_node else cleared_lately(self._sim.facts)

    def _large_enough(self, pod: Pod, size: Ints) -> Mask | Blocked:
        """The nodes that it could use if all that can ever leave them had left."""
        sim, state, new = self._sim, self._state, as_newcomer(pod)
        if not (nodes := self._allowed(pod) & sim.facts.schedulable).any():
            tally = filters.tally(filters.verdicts(state, new), sim.table.everywhere)
            told = ", ".join(f"{count} {name}" for name, count in tally.items())
            return Blocked(
                Reason.NO_FIT, f"no move can help; of the nodes, {told or 'none is Ready'}"
            )
        room = state.allocatable - self._givers.fixed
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
        state, givers = self._state, self._givers
        free = state.allocatable - state.staying
        if (np.maximum(free, 0) @ self._sim.facts.schedulable < size).any():
            return Blocked(Reason.NO_ROOM, "the free room of all the nodes together is too little")
        short = np.maximum(size[:, None] - free, 0) * (size[:, None] > 0)
        least = np.maximum(
            np.ceil(short / np.maximum(givers.largest, 1)).max(axis=0), rivals.counts
        )
        missing = (short / np.maximum(state.allocatable, 1)).sum(axis=0)
        at = (nodes & (short <= givers.mobile).all(axis=0)).nonzero()[0]
        choices = enumerate(at[np.lexsort((missing[at], least[at]))].tolist())
        fresh = (_Lead(int(least[node]), True, rank, node) for rank, node in choices)
        if room := self._follow(pod, fresh, short, rivals):
            return room
        return self._why_not(pod, int(np.where(nodes, missing, np.inf).argmin()), rivals)

    def _follow(self, pod: Pod, fresh: Iterator[_Lead], short: Ints, rivals: Rivals) -> Room | None:
        """Tries the sets of fewest moves first. `fresh` has each node's lead, the best first."""
        givers, leads, seen = self._givers, list[_Lead](), set[tuple[int, frozenset[Pod]]]()
        tries = compared = max(1, min(_MOST_TRIES, self._tries_left))
        following = next(fresh, None)
        while tries and (leads or following):
            if following and (not leads or (compared > 0 and following < leads[0])):
                lead, following = following, next(fresh, None)
            else:
                lead = heapq.heappop(leads)
            if lead.unopened:
                if opened := self._opened(lead, short[:, lead.node], rivals):
                    heapq.heappush(leads, opened)
                    compared -= 1
                continue
            if self._fails_at_a_glance(lead.pods):
                others = [lead.without]
            elif not all(map(givers.may_go, lead.pods)):
                givers.sift(lead.node, short[:, lead.node])
                others = [lead.without]
            elif isinstance(result := self._try(pod, lead, rivals), Room):
                return result
            else:
                tries, self._tries_left = tries - 1, self._tries_left - 1
                others = self._alternatives(lead, result, seen)
            for without in others:
                heapq.heappush(leads, _Lead(lead.moves, True, lead.rank, lead.node, without))
        return None

    def _fails_at_a_glance(self, pods: list[Pod]) -> bool:
        """Before many pods are asked, the hardest to place shows whether it is worth it."""
        if len(pods) <= _FEW or not self._glances_left or not self._givers.may_go(pods[0]):
            return False
        self._glances_left -= (stranded := self._givers.is_stranded(pods[0]))
        return stranded

    def _opened(self, lead: _Lead, short: Ints, rivals: Rivals) -> _Lead | None:
        """With the fewest pods that would have to go."""
        givers, node, must = self._givers, lead.node, rivals.of(lead.node)
        if not lead.without.isdisjoint(must) or not all(map(givers.may_go, must)):
            return None
        if must:
            short = short - givers.sizes([p for p in must if self._sim.node_of(p) == node]).sum(0)
        more: list[Pod] = []
        if (short > 0).any():
            givers.drop_the_bulky(node)
            pods, sizes = givers.on(node)
            free = [
                at for at, pod in enumerate(pods) if pod not in lead.without and pod not in must
            ]
            if (rows := cover(sizes[free], short)) is None:
                return None
            more = [pods[free[row]] for row in rows]
        # The hardest to place choose first.
        pods = sorted(must + more, key=lambda p: (-len(p.requests), -p.requests.get("cpu", 0)))
        return _Lead(len(pods), False, lead.rank, node, lead.without, pods)

    def _try(self, pod: Pod, lead: _Lead, rivals: Rivals) -> Room | list[Pod]:
        """If it fails, pods that cannot all go. The last is the one that found no place."""
        sim, state, node = self._sim, self._state, lead.node
        targets, barred = dict[Pod, int](), rivals.around(node) | self._kept_clear(pod)
        with sim.fork() as fork:
            for giver in lead.pods:
                target = self._givers.tightest_place(giver, barred, self._taken, self._wanted > 0)
                if target is None:
                    return [*targets, giver]
                targets[giver] = target
                sim.suppose(giver, target)
            # The scheduler's own filters still see the pods that are on their way out.
            leaving = (state.requested[:, node] != state.staying[:, node]).any()
            allowed = self._allowed(pod)
            if not (allowed if leaving else filters.feasible(state, as_newcomer(pod)))[node]:
                return lead.pods
            space = state.allocatable[:, node] - state.staying[:, node]
            sim.admit(pod, node)
            fork.keep = self._taken[node] = True
        self._givers.have_left(lead.pods)
        return Room(pod, node, targets, barred, space, allowed & (rivals.counts == 0))

    def _alternatives(
        self, lead: _Lead, failed: list[Pod], seen: set[tuple[int, frozenset[Pod]]]
    ) -> list[frozenset[Pod]]:
        """Which pods to leave in place next, since one of those that failed has to stay."""
        if failed and self._givers.is_stranded(failed[-1]):
            return [lead.without]
        sets = (lead.without | {pod} for pod in reversed(failed))
        new = [without for without in sets if (lead.node, without) not in seen]
        seen.update((lead.node, without) for without in new)
        return new

    def _why_not(self, waiting: Pod, nearest: int, rivals: Rivals) -> Blocked:
        name, staying = self._sim.table.names[nearest], self._givers.staying
        stuck = {
            pod: why
            for pod in rivals.of(nearest)
            if (why := staying.get(self._sim.node_of(pod), {}).get(pod))
        } or staying.get(nearest)
        if not stuck:
            detail = "the pods that would have to give way have no good place"
            if self._kept_clear(waiting).any():
                detail += "; nodes where room was made in the past day are kept clear"
            return Blocked(Reason.NO_ROOM, detail)
        usual = Counter(why.reason for why in stuck.values()).most_common(1)[0][0]
        pod, why = next(entry for entry in stuck.items() if entry[1].reason is usual)
        detail = f"too few pods can give way; on {name}, the nearest to fitting,"
        return Blocked(Reason.NO_ROOM, f"{detail} {pod.namespace}/{pod.name} stays: {why.detail}")
