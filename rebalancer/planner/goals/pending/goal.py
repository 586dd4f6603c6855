"""Makes room for each Pending pod in one step, and keeps that room for it until it is bound."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.pending.cleared import GOAL, cleared_lately
from rebalancer.planner.goals.pending.search import Room, RoomSearch
from rebalancer.planner.goals.pending.turns import assign_turns
from rebalancer.planner.goals.pending.waiting import WaitingPods, as_newcomer
from rebalancer.planner.goals.step import Obstacle, Step
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.policy.schema import Mode
from rebalancer.scheduler.filters import feasible
from rebalancer.scheduler.nodes import Mask

_PROBLEM = "it is Pending"
_MOST_FAILURES = 3  # nodes whose steps fail for one pod, before it is given up


class MakeRoom(Goal):
    motive = Motive(
        name=GOAL,
        title="Make room for Pending pods",
        discretionary=False,
        worth_many_taints=True,
    )

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._rooms: list[Room] = []  # by priority
        self.reset()

    @staticmethod
    def guard(cost: PlacementCost) -> Mask | None:
        """Packing may refill a cleared node, since it moves pods only to give nodes back."""
        facts = cost.sim.facts
        if facts.onto is not None or not facts.snapshot.memory.landings:
            return None
        return ~cleared_lately(facts) | facts.in_mode[Mode.PACK]

    def reset(self) -> None:
        super().reset()
        self._chosen = False
        self._failures: dict[str, dict[int, Blocked]] = defaultdict(dict)  # by uid, then by node

    def moves(self) -> Iterator[Proposal]:
        while True:
            if not self._chosen:
                self._choose()
            yield from self._make_rooms()
            if self._chosen:
                break
        # No lower goal moves a pod until the Pending ones have taken their room.
        self.waiting = any(map(self._is_ours, self._promised()))

    def _make_rooms(self) -> Iterator[Proposal]:
        sim, waiting, held = self.sim, 0, set[int]()
        failed: Pod | None = None
        turn = min((room.turn for room in self._promised() if self._is_ours(room)), default=0)
        for room in list(self._rooms):
            if not (pods := self._still_to_go(room)):
                continue
            if not room.accepted:
                # A pod whose step failed tries another node before a lesser one takes the room.
                outranked = failed and failed.spec.priority > room.pod.spec.priority
                if outranked or waiting >= self.gate.limiter.in_flight:
                    break
                # It may count on the moves of an earlier room on its node.
                if room.turn > turn or room.node in held:
                    continue
            step = Step(sim, pods, partial(self._propose, room))
            obstacle = None if room.accepted else self._obstacle(step)
            if not obstacle:
                room.accepted, sim.progress.rooms[room.pod.uid] = True, sim.table.names[room.node]
            if not (obstacle := obstacle or (yield from step.moves())):
                waiting += len(step.waiting)
                continue
            held.add(room.node)
            room.accepted = len(self._still_to_go(room)) < len(room.targets)
            if not sim.flight:  # or else the room that it needs may be on its way
                self._fail(room, obstacle)
                failed = failed or room.pod

    def awaited(self) -> list[Pod]:
        rooms = filter(self._is_ours, self._promised())
        return [room.pod for room in rooms if not self._still_to_go(room)]

    def _promised(self) -> list[Room]:
        return [room for room in self._rooms if room.pod in self.sim.promises]

    def _still_to_go(self, room: Room) -> list[Pod]:
        """Those whose move was undone are among them."""
        sim = self.sim
        return [pod for pod in room.targets if pod in sim.state.residents[sim.node_of(pod)]]

    def _is_ours(self, room: Room) -> bool:
        """False of a pod that fits as things are, with no move of ours."""
        node = self.sim.table.names[room.node]
        return bool(room.targets or self.sim.progress.moves[self.motive.name, node])

    def _choose(self) -> None:
        """Finds a room for each pod that has none. Those that are begun are kept as they are."""
        sim, self._chosen = self.sim, True
        rooms = [room for room in self._promised() if room.accepted or not room.targets]
        begun = {room.node for room in rooms if room.accepted}
        self._rooms = [room for room in rooms if room.node in begun]
        if not sim.state.pending:
            return
        waiting, housed = WaitingPods(sim), {room.pod for room in self._rooms}
        wanting, kept = list[Pod](), dict[Pod, int]()
        for pod in waiting.in_order():
            if pod in housed or not self.gate.reach.covers(pod):
                continue
            failures = self._failures[pod.uid]
            if len(failures) >= _MOST_FAILURES:
                self.refuse(pod, _PROBLEM, next(reversed(failures.values())))
            elif not (why := waiting.left_alone(pod) or self.gate.closed):
                wanting.append(pod)
            else:
                self.refuse(pod, _PROBLEM, why)
                # It may be bound yet, so the room that it has is not given away.
                backed_off = why.reason is Reason.BACKOFF
                if backed_off and (fitting := feasible(sim.state, as_newcomer(pod))).any():
                    kept[pod] = int(fitting.argmax())
        if wanting:
            self._rooms += self._search(wanting)
            self._rooms.sort(key=lambda room: -room.pod.spec.priority)
        assign_turns(sim.state, self._rooms)
        sim.promise(kept | {room.pod: room.node for room in self._rooms})
        targets = {pod: r.targets[pod] for r in self._rooms for pod in self._still_to_go(r)}
        if targets:
            sim.reserve(targets, by=self.motive.name)

    def _search(self, pods: list[Pod]) -> list[Room]:
        sim, rooms = self.sim, list[Room]()
        cleared = {room.node for room in self._rooms}
        sim.promise({})
        with sim.fork():
            for room in self._rooms:
                for giver in self._still_to_go(room):
                    sim.suppose(giver, room.targets[giver])
                sim.admit(room.pod, room.node)
            search = RoomSearch(
                self.mover, pods, sim.table.named(sim.table.names[n] for n in cleared)
            )
            # After a new look at the cluster, a half-made room stays with the pod that it was for.
            begun = {p: sim.table.index.get(sim.progress.rooms.get(p.uid, "")) for p in pods}
            claims = np.bincount(
                np.array([n for n in begun.values() if n is not None], np.int64),
                minlength=sim.table.count,
            )
            for pod in sorted(pods, key=lambda pod: begun[pod] is None):
                failures, not_on = self._failures[pod.uid], claims > 0
                if (own := begun[pod]) is not None:
                    claims[own], not_on[own] = claims[own] - 1, False
                not_on[list(failures)] = True
                found = search.find(pod, not_on)
                if isinstance(found, Blocked):
                    self.refuse(pod, _PROBLEM, next(reversed(failures.values()), found))
                    continue
                rooms.append(found)
                self.refused.pop(pod.uid, None)
                if self._is_ours(found):
                    cleared.add(found.node)
                elif found.node not in cleared:
                    detail = f"it seems to fit on {sim.table.names[found.node]} with no move"
                    self.refuse(pod, _PROBLEM, Blocked(Reason.NOT_FOR_ROOM, detail))
        return rooms

    def _obstacle(self, step: Step) -> Obstacle | None:
        if limit := self.gate.over_limit(step.pods):
            return Obstacle(None, limit)
        if len(step.pods) == 1:
            return None  # one move is made or refused whole
        with self.sim.fork():
            return step.obstacle()

    def _fail(self, room: Room, obstacle: Obstacle) -> None:
        pod, why = obstacle
        detail = (
            f"{pod.namespace}/{pod.name} would have to give way, but {why.detail}"
            if pod
            else why.detail
        )
        self._failures[room.pod.uid][room.node] = Blocked(
            Reason.NO_ROOM if pod else why.reason, detail
        )
        self._rooms.remove(room)
        self.sim.progress.rooms.pop(room.pod.uid, None)
        self._chosen = False

    def _propose(self, room: Room, pod: Pod) -> Proposal | Blocked | Wait:
        eligible = self.gate.ever(pod) if self.sim.forked else self.gate.now(pod)
        if not isinstance(eligible, Eligibility):
            return eligible
        cost, why = (
            PlacementCost(self.sim, pod),
            f"to make room for {room.pod.namespace}/{room.pod.name}",
        )
        return self.mover.place_among_reserved(
            eligible, cost, self.mover.targets(cost) & ~room.barred, why
        )
