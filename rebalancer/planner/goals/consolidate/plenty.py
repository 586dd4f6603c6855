"""Which pods have so many good nodes to go to that it does not matter how the others land.

Such a pod is left out when the emptying of its node is simulated. Like pods are judged together,
and a judgement stands until enough pods have landed to use up the room that it found to spare.
"""

from dataclasses import dataclass
from functools import reduce
from operator import le, or_

import numpy as np
from msgspec import Struct

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.cluster.quantities import MEMORY
from rebalancer.planner.cost.placement_cost import memory_room
from rebalancer.planner.goals.consolidate.needs import Needs, needs_of
from rebalancer.planner.goals.consolidate.problem import PackingPod, barred_by_replicas
from rebalancer.planner.goals.consolidate.selection import Selection
from rebalancer.planner.placement.taints import MOST_TAINTS
from rebalancer.planner.reasons import Blocked
from rebalancer.scheduler.filters import eligible
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.replacement import Replacement

_PLENTY = 5  # nodes of each zone


@dataclass(slots=True)
class Room:
    """What there is for pods of up to one size, that may use the same nodes."""

    size: list[int]
    reach: Mask  # the nodes that such a pod could use if they were empty
    nodes: Mask  # those that take such a pod without touching another's reservation
    zones: list[Mask]  # for each zone, all the nodes in use that such a pod may be sent to
    fewest: int  # how many of `nodes` there are in the zone that has the fewest
    offered: int  # the same, within the worst sample that the scheduler may take
    hidden: bool  # some sample has none of `nodes` at all
    steerable: bool  # every node in reach may be tainted
    rivals: int  # how many nodes in use are in reach
    landed: int  # `Simulation.unreserved_landings` when it was judged
    moves: int  # and the moves made by then
    aims: dict[object, bool]  # the answers of `_can_aim`, which hardly depend on a pod's size


class Prospect(Struct, gc=False):
    """How a pod that is sure of a good landing gets there."""

    room: Room
    needs: Needs
    offered: bool  # wherever the scheduler looks, it finds enough of that room
    tries: int = 1  # the new pods that it may take; 0 if only its scores can tell


class PlentyOfRoom:
    """Its answers for a pod are those of the latest `review` of the pod's node."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self._sim, self._placer = selection, selection.sim, selection.placer
        self._prospects: dict[Pod, Prospect | None] = {}  # for the pods that have room
        self._wave = 0
        self._kinds: dict[Replacement, tuple[Mask, Needs | None]] = {}
        # By the ids of the pods' reach and allowed nodes: the rooms that are plenty, and the rest.
        self._rooms: dict[tuple[int, int], tuple[list[Room], list[Room]]] = {}
        self._aims: dict[tuple[int, int, int], dict[object, bool]] = {}
        self._tries: dict[tuple[Replacement, bool], int] = {}

    def has_room(self, pod: Pod) -> bool:
        return pod in self._prospects

    def prospect(self, pod: Pod) -> Prospect | None:
        """None unless it has plenty of room, and can also be steered there."""
        return self._prospects.get(pod)

    def review(self, node: int) -> None:
        sim = self._sim
        if self._wave != sim.progress.waves:  # or the pods that have gone would keep their rooms
            self._wave, gone = sim.progress.waves, sim.progress.departures
            self._prospects = {p: one for p, one in self._prospects.items() if p.uid not in gone}
        prospects, skipped = self._prospects, sim.progress.skipped
        for item in self._selection.problem.pods(node):
            prospects.pop(pod := item.pod, None)
            if skipped and sim.workloads.of(pod).id in skipped:
                continue  # one of its moves was refused after the node was chosen
            reach, needs = self._kind(pod)
            if (room := self._room(pod, reach, self._allowed(item), needs)).fewest >= _PLENTY:
                prospects[pod] = needs and self._prospect(pod, node, room, needs)

    def _allowed(self, item: PackingPod) -> Mask:
        """Without the spot nodes, which its replicas' moves may close to it."""
        if item.spot is None:
            return item.allowed
        return self._sim.table.shared(item.allowed & ~item.spot)

    def _kind(self, pod: Pod) -> tuple[Mask, Needs | None]:
        sim = self._sim
        if (kind := self._kinds.get(new := sim.replacement(pod))) is None:
            reach = eligible(sim.state, new)
            if new.spec.volumes:
                reach = sim.table.shared(reach)
            needs = needs_of(sim, new, reach, len(sim.workloads.of(pod).pods))
            kind = self._kinds[new] = (reach, needs)
        return kind

    def _room(self, pod: Pod, reach: Mask, allowed: Mask, needs: Needs | None) -> Room:
        """Reuses a judgement that found plenty for a pod at least as large, while that lasts."""
        sim, enough = self._sim, _PLENTY + (needs.avoided if needs else 0)
        size = sim.size(pod).tolist()
        if sim.readings:
            size.append(sim.readings.weight(pod)[MEMORY])
        if (rooms := self._rooms.get(key := (id(reach), id(allowed)))) is None:
            rooms = self._rooms[key] = ([], [])
        ample, scant = rooms
        landed, moves = sim.unreserved_landings, sim.progress.moves[()]
        for room in ample:
            fresh = room.offered - (landed - room.landed) >= enough
            if fresh and moves - room.moves < sim.table.count and all(map(le, size, room.size)):
                return room
        for room in scant:
            if room.size == size and (room.landed, room.moves) == (landed, moves):
                return room
        room = self._judge(pod, size, reach, allowed)
        if room.offered >= enough:
            ample[:] = [room, *(old for old in ample if not all(map(le, old.size, size)))]
        else:
            scant[:] = [room, *(old for old in scant if old.moves == moves)]
        return room

    def _judge(self, pod: Pod, size: list[int], reach: Mask, allowed: Mask) -> Room:
        sim = self._sim
        in_use = sim.facts.usable & ~sim.idle & reach
        wanted = in_use & allowed & memory_room(sim, pod)
        nodes = wanted & sim.unreserved(sim.size(pod), sim.state.requested)
        nodes[[awaited for _, awaited in sim.state.nominated]] = False
        topology = sim.table.topology(ZONE)
        zones = [wanted & (topology.domain == z) for z in topology.reached(reach).nonzero()[0]]
        epoch = sim.progress.moves[()] // sim.table.count
        roomy = [zone & nodes for zone in zones]
        return Room(
            size,
            reach,
            nodes,
            zones,
            fewest=int(min(map(np.count_nonzero, roomy), default=0)),
            offered=min((self._placer.always_offered(zone, reach) for zone in roomy), default=0),
            hidden=not self._placer.always_offered(nodes, reach),
            steerable=not np.count_nonzero(reach & ~sim.facts.taintable),
            rivals=int(np.count_nonzero(in_use)),
            landed=sim.unreserved_landings,
            moves=sim.progress.moves[()],
            aims=self._aims.setdefault((id(reach), id(allowed), epoch), {}),
        )

    def _prospect(self, pod: Pod, node: int, room: Room, needs: Needs) -> Prospect | None:
        enough = _PLENTY + needs.avoided
        offered = room.steerable and room.offered >= enough
        if room.fewest < enough:
            return None
        if self._placer.is_exact:
            return Prospect(room, needs, offered)
        tries = 1 if offered else room.steerable and self._may_try(pod, room.reach)
        if not tries or (room.rivals > MOST_TAINTS and not self._can_aim(pod, node, room, needs)):
            return None
        if room.offered > needs.avoided:
            tries = 1
        elif not room.hidden:
            tries = 0
        return Prospect(room, needs, offered, tries)

    def _can_aim(self, pod: Pod, node: int, room: Room, needs: Needs) -> bool:
        """Whether few enough taints keep it to the zones that its replicas leave it."""
        sim, zones = self._sim, self._selection.problem.zones
        new, zone = sim.replacement(pod), None
        if not needs.any_zone:  # it may be the last of its replicas to leave
            others = (home for home in sim.hosts(sim.workloads.of(pod)) if home != node)
            _, zone = barred_by_replicas(others, [node], self._selection.problem)
        # By default the scheduler itself leans away from a replica's zone.
        helped = zone is not None and not new.spec.topology_spread_constraints
        if (found := room.aims.get(key := (needs.any_zone, zone, helped))) is None:
            groups = room.zones if needs.any_zone else [reduce(or_, room.zones) & (zones != zone)]
            found = room.aims[key] = self._placer.can_aim_at_each(groups, new, spread=helped)
        return found

    def _may_try(self, pod: Pod, reach: Mask) -> int:
        key = (self._sim.replacement(pod), pod.ready)  # like replicas share one
        if key not in self._tries:
            if isinstance(cleared := self._selection.clear(pod), Blocked):
                return 0
            nodes = reach & self._sim.facts.usable
            self._tries[key] = self._placer.tries(cleared[1].candidate, nodes)
        return self._tries[key]
