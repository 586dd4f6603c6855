"""Makes room for each Pending pod in one step, and keeps that room for it until it is bound."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.pending.search import Room, RoomSearch
from rebalancer.planner.goals.pending.waiting import WaitingPods, as_newcomer
from rebalancer.planner.goals.step import Obstacle, Step
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.scheduler.filters import feasible

_PROBLEM = "it is Pending"
_MOST_FAILURES = 3  # nodes whose steps fail for one pod, before it is given up


class MakeRoom(Goal):
    motive = Motive(
        name="pending",
        title="Make room for Pending pods",
        discretionary=False,
        worth_many_taints=True,
    )

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._rooms: list[Room] | None = None
        self._failures: dict[str, dict[int, Blocked]] = defaultdict(dict)  # by uid, then by node

    def moves(self) -> Iterator[Proposal]:
        sim = self.sim
        while True:
            if self._rooms is None:
                self._rooms = self._choose()
            rooms, waiting = self._rooms, 0
            for room in rooms:
                pods = [pod for pod in room.targets if pod.uid not in sim.progress.departures]
                if not pods:
                    continue
                step = Step(sim, pods, partial(self._propose, room))
                if not room.accepted and waiting >= self.gate.limiter.in_flight:
                    break
                obstacle = None if room.accepted else self._obstacle(step)
                if obstacle and sim.flight:
                    continue  # the room that it needs may be on its way
                room.accepted = not obstacle
                if obstacle := obstacle or (yield from step.moves()):
                    self._fail(room, obstacle)
                    break
                waiting += len(step.waiting)
            if self._rooms is not None:
                break
        # No lower goal moves a pod until the Pending ones have taken their room.
        self.waiting = any(self._is_ours(room) for room in rooms if room.pod in sim.promises)

    def awaited(self) -> list[Pod]:
        rooms = (room for room in self._rooms or () if room.pod in self.sim.promises)
        departures = self.sim.progress.departures
        return [
            room.pod
            for room in rooms
            if self._is_ours(room) and all(pod.uid in departures for pod in room.targets)
        ]

    def _is_ours(self, room: Room) -> bool:
        """False of a pod that fits as things are, with no move of ours."""
        node = self.sim.table.names[room.node]
        return bool(room.targets or self.sim.progress.moves[self.motive.name, node])

    def _choose(self) -> list[Room]:
        sim, rooms = self.sim, list[Room]()
        if not sim.state.pending:
            return rooms
        waiting, search, kept = WaitingPods(sim), None, dict[Pod, int]()
        sim.promise({})
        with sim.fork():
            for pod in filter(self.gate.reach.covers, waiting.in_order()):
                failures = self._failures[pod.uid]
                found: Room | Blocked | None = waiting.left_alone(pod) or self.gate.closed
                if not found and len(failures) < _MOST_FAILURES:
                    search = search or RoomSearch(self.mover)
                    found = search.find(pod, sim.table.named(sim.table.names[n] for n in failures))
                backed_off = isinstance(found, Blocked) and found.reason is Reason.BACKOFF
                # It may be bound yet, so the room that it has is not given away.
                if backed_off and (fitting := feasible(sim.state, as_newcomer(pod))).any():
                    kept[pod] = int(fitting.argmax())
                if isinstance(found, Room):
                    rooms.append(found)
                    self.refusals.pop(pod.uid, None)
                else:
                    self.refuse(pod, _PROBLEM, next(reversed(failures.values()), found or Wait()))
        sim.promise(kept | {room.pod: room.node for room in rooms})
        if targets := {pod: node for room in rooms for pod, node in room.targets.items()}:
            sim.reserve(targets, by=self.motive.name)
        return rooms

    def _obstacle(self, step: Step) -> Obstacle | None:
        if limit := self.gate.over_limit(step.pods):
            return Obstacle(None, limit)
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
        self._rooms = None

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
