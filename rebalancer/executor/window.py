"""The loop of a run: keeps a window of moves in flight, and starts another as one ends.

It does no I/O of its own. A `Driver` makes the moves, on a cluster or in a simulation.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Protocol, TypeVar

from msgspec.structs import replace

from rebalancer.cluster.memory import Drift, Landing, Placed, Shortfall, Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.executor.flight import Flight, Phase
from rebalancer.executor.health import restarts
from rebalancer.executor.holds import TaintWish
from rebalancer.executor.ledger import Ledger
from rebalancer.executor.overtaking import can_overtake, leaves_their_places
from rebalancer.executor.pace import Pace
from rebalancer.executor.results import Outcome
from rebalancer.executor.review import WATCHED_FOR, note_shortfall, reviewed
from rebalancer.planner.move import Caution, Move
from rebalancer.planner.plan import HandOver, Hold, Method
from rebalancer.planner.planner import Planner, in_flight
from rebalancer.planner.reasons import Blocked, Reason

T = TypeVar("T")
_MOST_SKIPS = 3  # of one workload in a run, because the cluster had changed
_LEAST_AGE = timedelta(seconds=10)  # of the planner's picture, before it is renewed for its age
_AGE_PER_COST = 10  # so that renewing it takes a tenth of a large cluster's run at most
_BETWEEN_HAND_OVERS = timedelta(seconds=3)  # while moves keep starting, as each holds them up


class Driver(Protocol):
    most_surges: int  # that it can undo in time

    async def observe(self) -> Snapshot:
        """The cluster as it is now, once the memory is saved and expired marks are removed."""

    def glance(self) -> Snapshot:
        """The cluster as the watch has it. Nothing is written."""

    async def think(self, work: Callable[[], T]) -> T:
        """For the planner's work that may take long."""

    async def launch(self, flight: Flight) -> None:
        """Returns once it is past `Phase.LAUNCHING`. The move then goes on by itself."""

    async def wait(self) -> None:
        """Until a move has advanced."""

    async def await_binding(self, pods: Sequence[Pod]) -> list[Pod]:
        """Waits for the scheduler to bind these Pending pods, and returns the rest."""

    async def hand_over(
        self, taints: TaintWish, holds: Sequence[Hold], budgets: Sequence[HandOver]
    ) -> None:
        """Leaves exactly these marks on the cluster, and remembers the emptied nodes."""


class Window:
    def __init__(self, ledger: Ledger, driver: Driver, planner: Planner) -> None:
        self._ledger, self._driver, self._planner = ledger, driver, planner
        self._pace = Pace(ledger)
        self._flights: dict[str, Flight] = {}  # by the old pod's uid, until the planner is told
        self._imagined: dict[str, Pod] = {}  # for those whose landing the planner only expects
        self._nodes = 0
        self._stale = True  # the planner's picture of the cluster is no longer true
        self._untouched = False  # no move has started or ended since that picture was taken
        self._renew_at = self._hand_over_at = ledger.now()
        self._asked: Caution | None = None  # under which the planner last had no move to give
        self._looks = ledger.looks_asked
        self._hurried = False  # urgent moves may be waiting, which go past the others
        self._excused: set[str] = set()  # workloads that have had their one second chance
        self._left: set[str] = set()  # nodes that have lost a pod since the last hand-over
        self._spoilt: set[str] = set()  # nodes that a pod has failed to leave, since the picture

    async def run(self) -> None:
        """Returns once nothing is left to move, or the run is ending and no move is under way."""
        ledger, planner = self._ledger, self._planner
        while True:
            self._report_progress()
            if not ledger.ending and await self._start_one():
                continue
            if any(flight.phase is Phase.ENDED for flight in self._flights.values()):
                continue
            if self._flights:
                await self._driver.wait()
            elif not ledger.ending and (awaited := planner.awaited):
                await self._see_room_taken(awaited)
            elif ledger.ending or self._untouched:
                break
            else:
                self._stale = True
        if self._left:
            await self._hand_over()
        if not self._stale and (hot := dict(planner.hot)) != ledger.memory.current().hot:
            ledger.memory.edit(lambda memory: replace(memory, hot=hot))
        self._pace.explain()

    async def _start_one(self) -> bool:
        """False if nothing can start until a move has advanced."""
        ledger, planner, flights = self._ledger, self._planner, self._flights.values()
        self._stale |= ledger.policy is not planner.policy
        most = in_flight(ledger.policy, self._nodes)
        if self._is_look_asked:
            self._looks, self._stale, self._hurried = ledger.looks_asked, True, True
        if self._awaits_a_landing or not self._pace.has_room(
            flights, most, self._driver.most_surges
        ):
            return self._hurried and await self._start_urgent(most)
        if not self._stale and self._asked == self._pace.caution(flights):
            return False
        began = ledger.now()
        if renewing := self._stale or began >= self._renew_at:
            await self._observe()
            if ledger.ending:
                return False
        caution = self._pace.caution(flights)
        for workload, blocked in ledger.skipped.items():
            planner.skip(workload, blocked)
        move = await self._driver.think(partial(planner.next_move, caution))
        if renewing:
            self._renew_at = ledger.now() + max(_LEAST_AGE, _AGE_PER_COST * (ledger.now() - began))
        self._asked = None if move else caution
        if move:
            await self._launch(move)
        if not move or self._is_hand_over_due(move):
            await self._hand_over()
        return move is not None or self._asked != self._pace.caution(flights)

    @property
    def _is_look_asked(self) -> bool:
        return self._looks != self._ledger.looks_asked

    @property
    def _awaits_a_landing(self) -> bool:
        """A pod has been evicted, and only the scheduler knows where its replacement will go."""
        return any(f.phase is Phase.BINDING and not f.move.pinned for f in self._flights.values())

    async def _start_urgent(self, most: int) -> bool:
        """Someone else's drain does not wait for lesser moves to leave it a place."""
        flights = self._flights.values()
        urgent = [flight for flight in flights if flight.move.urgent]
        lesser = sum(f.move.method is Method.SURGE and not f.move.urgent for f in flights)
        if not self._pace.has_room(urgent, most, self._driver.most_surges - lesser):
            return False
        if self._stale:
            await self._observe()
        for workload, blocked in self._ledger.skipped.items():
            self._planner.skip(workload, blocked)
        caution = replace(self._pace.caution(flights), urgent_only=True)
        if move := await self._driver.think(partial(self._planner.next_move, caution)):
            await self._launch(move)
        self._hurried = bool(move or urgent)
        return move is not None

    async def _see_room_taken(self, pods: Sequence[Pod]) -> None:
        """Room that was made in vain must not be made again and again."""
        ledger, self._stale, self._untouched = self._ledger, True, False
        unbound = await self._driver.await_binding(pods)
        # If some were bound, one of them may have taken another's room, and left its own free.
        for pod in () if ledger.ending or len(unbound) < len(pods) else unbound:
            why = f"pod {pod.name} was not scheduled into the room that was made for it"
            ledger.memory.back_off(Subject.ROOM, pod.namespace, why)
            ledger.note(f"No more room is made in namespace {pod.namespace} for a while: {why}")

    async def _observe(self) -> None:
        ledger, planner = self._ledger, self._planner
        self._stale, self._untouched, self._spoilt = False, True, set()
        imagined = [self._flights[uid] for uid in self._imagined]
        snapshot = reviewed(ledger, _without_new_pods(await self._driver.observe(), imagined))
        planner.policy, self._nodes = ledger.policy, len(snapshot.nodes)
        await self._driver.think(partial(planner.observe, snapshot, ledger.now()))

    async def _launch(self, move: Move) -> None:
        if not await self._await_bindings(move):
            self._stale = True
            self._planner.ended(move, False)
            return
        flight = self._flights[move.uid] = Flight(move, self._notice)
        self._untouched = False
        await self._driver.launch(flight)
        while (
            flight.phase is Phase.BINDING
            and not move.pinned
            and not (self._hurried or self._is_look_asked)
        ):
            await self._driver.wait()
        awaits_node = move.placement.node_wait and flight.phase is Phase.STARTING
        if flight.phase is Phase.BINDING or (move.pinned and flight.new):
            expected = self._imagined[move.uid] = self._planner.imagine(move, move.target)
            self._planner.landed(move, expected)
        elif flight.new or awaits_node or (not move.target and flight.result.outcome.disturbed):
            self._planner.landed(move, flight.new)
        else:
            self._give_up(flight)

    def _give_up(self, flight: Flight) -> None:
        """Tells the planner that no replacement was bound."""
        move, flight.given_up = flight.move, True
        self._planner.ended(move, False)
        if flight.phase is not Phase.ENDED:
            why = "a move of it was overtaken by a change"
            self._ledger.skipped.setdefault(move.workload, Blocked(Reason.ROLLOUT, why))
            self._stale = True

    async def _await_bindings(self, move: Move) -> bool:
        """Of the pods that its prediction counts on. False if it must be planned again."""
        imagined = (self._flights[uid] for uid in self._imagined)
        awaited = [f for f in imagined if move.placement.awaits_pins or not f.move.pinned]
        may_ask = can_overtake(move)
        while unbound := [flight for flight in awaited if flight.phase is Phase.BINDING]:
            if self._is_look_asked:
                return False
            if may_ask and all(flight.move.method is Method.EVICT for flight in unbound):
                may_ask = False
                if await self._overtakes(move):
                    break
            else:
                await self._driver.wait()
        return all(flight.node == flight.move.target for flight in awaited)

    async def _overtakes(self, move: Move) -> bool:
        imagined = {self._flights[uid]: pod for uid, pod in self._imagined.items()}
        unbound = {f: pod for f, pod in imagined.items() if f.phase is Phase.BINDING}
        new = self._planner.imagine(move, move.target)
        snapshot = _without_new_pods(self._driver.glance(), unbound)
        safe = await self._driver.think(partial(leaves_their_places, snapshot, move, new, unbound))
        for flight in unbound if safe else ():
            flight.excused |= not flight.move.pinned  # one more pod changes the nodes' scores
        return safe

    def _report_landing(self, flight: Flight) -> None:
        del self._imagined[flight.move.uid]
        self._asked = None
        if not flight.new:
            self._give_up(flight)
            return
        self._stale |= flight.new.node != flight.move.target
        self._planner.rebound(flight.move, flight.new)

    def _report_progress(self) -> None:
        ended = [one for one in self._flights.values() if one.phase is Phase.ENDED]
        for uid, flight in list(self._flights.items()):
            if uid in self._imagined and flight.phase > Phase.BINDING:
                self._report_landing(flight)
        for flight in ended:
            del self._flights[flight.move.uid]
            self._asked, self._untouched = None, False
            outcome = flight.result.outcome
            made = outcome.disturbed and outcome is not Outcome.DISPLACED
            if flight.given_up:
                self._stale |= made
            else:
                self._planner.ended(flight.move, made, flight.proved)
            if outcome is Outcome.DONE:
                self._left.add(flight.move.source)
            else:
                self._spoilt.add(flight.move.source)
                self._stale |= not (flight.skip and flight.skip.lasting)

    def _is_hand_over_due(self, move: Move) -> bool:
        if self._ledger.now() < self._hand_over_at or self._awaits_a_landing:
            return False
        busy = {flight.move.source for flight in self._flights.values()}
        return any(node in move.placement.holds for node in self._left - busy)

    async def _hand_over(self) -> None:
        """Leaves the emptied nodes to the autoscaler, whatever is still moving elsewhere."""
        planner = self._planner
        holds, budgets = await self._driver.think(lambda: (planner.holds(), planner.hand_overs()))
        busy = {flight.move.source for flight in self._flights.values()} | self._spoilt
        holds = [replace(hold, emptied=hold.emptied and hold.node not in busy) for hold in holds]
        budgets = [budget for budget in budgets if not busy.issuperset(budget.nodes)]
        emptied = {hold.node for hold in holds if hold.emptied} & self._left
        self._left &= busy
        if emptied:
            self._hand_over_at = self._ledger.now() + _BETWEEN_HAND_OVERS
        taints = TaintWish(planner.steering, [hold.node for hold in holds], emptied)
        await self._driver.hand_over(taints, holds, budgets)

    def _notice(self, flight: Flight) -> None:
        """Called as soon as a move advances, which may be while the planner is thinking."""
        if flight.phase is Phase.ENDED:
            self._record(flight)
        elif flight.phase is Phase.STARTING:
            self._judge_landing(flight)
        elif flight.new:
            self._pace.saw_ready(flight.new.node)
            if flight.phase is Phase.PROVEN:
                self._pace.saw_proof()

    def _judge_landing(self, flight: Flight) -> None:
        ledger, move = self._ledger, flight.move
        if flight.miss:
            self._stale = True
            # A pod of ours that stops just then makes its node a better place than was predicted.
            lightened = {
                other.move.source
                for other in self._flights.values()
                if other is not flight and other.frees_room
            }
            flight.excused |= (
                flight.result.landed in lightened and move.workload not in self._excused
            )
            self._excused.add(move.workload)
            if not flight.excused:
                ledger.skipped[move.workload] = Blocked(Reason.BACKOFF, flight.miss)
        if flight.verdict and flight.verdict.selector_missing:
            self._stale = True
            why = "the API server does not give new pods the namespace's node selector"
            ledger.memory.back_off(Subject.NAMESPACE, move.namespace, why)
            ledger.note(
                f"Pods of namespace {move.namespace} stay: {why}. Turn on its PodNodeSelector "
                "admission plugin, or put the selector in the workloads"
            )

    def _record(self, flight: Flight) -> None:
        ledger, move, result = self._ledger, flight.move, flight.result
        ledger.moves.append(result)
        if flight.skip:
            skips = sum(
                r.move.workload == move.workload and r.outcome is Outcome.SKIPPED
                for r in ledger.moves
            )
            if flight.skip.lasting or skips >= _MOST_SKIPS:
                ledger.skipped[move.workload] = flight.skip.blocked
        elif result.outcome not in (Outcome.DONE, Outcome.SKIPPED) and not (
            flight.excused and result.outcome is Outcome.UNDONE
        ):
            ledger.skipped[move.workload] = Blocked(Reason.BACKOFF, result.detail)
        if flight.drift:
            self._record_drift(flight)
        if result.outcome.disturbed:
            self._record_disturbance(flight)
        if result.failed:
            self._pace.saw_failure(flight)

    def _record_drift(self, flight: Flight) -> None:
        ledger, move = self._ledger, flight.move
        drift = {move.workload: Drift(move.owner.revision, flight.drift, ledger.now())}
        ledger.memory.edit(lambda memory: replace(memory, drifted=memory.drifted | drift))
        self._stale = True
        if flight.result.outcome.disturbed:
            ledger.note(f"A new pod of {move.workload} differs from the old one: {flight.drift}")

    def _record_disturbance(self, flight: Flight) -> None:
        ledger, move, result, now = self._ledger, flight.move, flight.result, self._ledger.now()
        old, new = move.preconditions.pod, flight.new
        landing = Landing(move.workload, move.source, result.landed, now, move.goal)
        ledger.memory.edit(lambda m: replace(m, landings=[*m.landings, landing]))
        if not old.ready:
            return
        if result.outcome in (Outcome.UNREADY, Outcome.UNWATCHED) and old.owner:
            ready = len(move.preconditions.siblings) + 1
            note_shortfall(ledger, Shortfall(move.workload, old.owner, ready))
        # A program that was crashing before its move is not crashing because of it.
        if new and not result.failed and not (old.restarted and now - old.restarted < WATCHED_FOR):
            placed = Placed(move.workload, new.name, new.uid, restarts(new), now)
            ledger.memory.edit(lambda m: replace(m, placed=[*m.placed, placed]))


def _without_new_pods(snapshot: Snapshot, flights: Iterable[Flight]) -> Snapshot:
    """These moves have stand-ins for their new pods, so each would be counted twice."""
    if not (new := {key for flight in flights for key in flight.sighted}):
        return snapshot
    pods = {key: pod for key, pod in snapshot.pods.items() if key not in new}
    return dataclasses.replace(snapshot, pods=pods)
