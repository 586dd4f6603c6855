"""Makes the window's moves on a real cluster."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from rebalancer.cluster.meta import OwnerReference
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.usage import Usage
from rebalancer.executor import undo
from rebalancer.executor.checks import cluster_changed, workload_changed
from rebalancer.executor.evict_first import EvictFirst
from rebalancer.executor.flight import Flight, Phase, Skip
from rebalancer.executor.handover import reconcile_budgets, withdraw_outdated
from rebalancer.executor.holds import TaintWish, record_drains
from rebalancer.executor.pinning import HeldPin, Pins
from rebalancer.executor.results import Ending, Outcome
from rebalancer.executor.rights import Rights, no_eviction
from rebalancer.executor.session import Session
from rebalancer.executor.surge import Surge
from rebalancer.executor.taints import reconcile_taints, release_expired, taint_marks
from rebalancer.kube.usage import read_usage
from rebalancer.planner.move import Move
from rebalancer.planner.plan import HandOver, Hold, Method
from rebalancer.planner.reasons import Blocked, Reason

T = TypeVar("T")
_UNDOING_SHARE = 0.6  # of the time to wind down; the rest is for taints, the memory and delays
_UNDOING_RATE = 50  # requests a second, that even a busy API server is trusted to answer


class ClusterDriver:
    """The moves run in `group`. `deadline` is the run's, on the event loop's clock."""

    def __init__(self, session: Session, rights: Rights, group: TaskGroup, deadline: float) -> None:
        self._session, self._rights, self._group, self._deadline = session, rights, group, deadline
        rate = min(session.client.limits.rate, _UNDOING_RATE)
        requests = rate * session.timing.wind_down * _UNDOING_SHARE
        self.most_surges = math.ceil(requests / undo.REQUESTS)
        self._methods = session.policy.methods  # as the planner was last given them
        self._pins = Pins(session)
        self._usage: Usage | None = None
        self._advanced = anyio.Event()
        self._steered_off: set[str] = set()
        self._taints_known_at = -math.inf  # when the scheduler will have seen them all
        session.on_look_asked = lambda: self._advanced.set()

    async def observe(self) -> Snapshot:
        session = self._session
        await session.save_memory()
        await withdraw_outdated(session)
        await release_expired(session, steering=True)
        with session.droppable():
            # A run goes by its first readings: later ones would show some moves and not others.
            self._usage = self._usage or await read_usage(
                session.client, session.policy.usage, session.now()
            )
            await session.live.catch_up()
        self._methods = session.policy.methods
        return session.live.cache.snapshot(self._usage)

    def glance(self) -> Snapshot:
        return self._session.live.cache.snapshot(self._usage)

    async def think(self, work: Callable[[], T]) -> T:
        return await self._session.think(work)

    async def launch(self, flight: Flight) -> None:
        flight.listeners.append(lambda _: self._advanced.set())
        self._group.start_soon(self._fly, flight)
        while flight.phase is Phase.LAUNCHING:
            await self.wait()

    async def wait(self) -> None:
        await self._advanced.wait()
        self._advanced = anyio.Event()

    async def await_binding(self, pods: Sequence[Pod]) -> list[Pod]:
        def waiting() -> list[Pod]:
            found = filter(None, map(self._session.live.pod, pods))
            return [pod for pod in found if not (pod.node or pod.deleting)]

        await self._session.wait(lambda: not waiting(), self._session.timing.lag)
        return waiting()

    async def hand_over(
        self, taints: TaintWish, holds: Sequence[Hold], budgets: Sequence[HandOver]
    ) -> None:
        session = self._session
        await self._set_taints(taints)
        await reconcile_budgets(session, budgets)
        if not session.live.paused:
            record_drains(session, holds, {node.name: node for node in session.live.nodes})

    async def _fly(self, flight: Flight) -> None:
        session, move, began = self._session, flight.move, anyio.current_time()
        check: Callable[[], None] = partial(self._check, move)
        try:
            with session.guard():
                session.observer.move_started(flight.result.move)
                try:
                    await self._prepare(move, check)
                    if move.placement.pin:
                        check = await self._pin(flight, check)
                    else:
                        await self._pins.await_removal(move)
                    mover = Surge if move.method is Method.SURGE else EvictFirst
                    await mover(session, flight, check).make()
                except Skip as skip:
                    flight.skip = skip
                    flight.set(Outcome.SKIPPED, skip.blocked.detail)
        finally:
            flight.amend(seconds=round(anyio.current_time() - began, 1))
            if flight.result.outcome is Outcome.SKIPPED and not flight.result.detail:
                flight.amend(detail=session.why)
            with session.guard():
                flight.advance(Phase.ENDED)
            self._advanced.set()
            with session.guard():
                self._announce(flight)
                session.observer.move_ended(flight.result)

    async def _pin(self, flight: Flight, check: Callable[[], None]) -> Callable[[], None]:
        """Returns once the admission policy has the pin, with a check that covers the pin too."""
        pin = HeldPin(self._pins, flight)
        flight.advance(Phase.BINDING)
        self._group.start_soon(self._pins.hold, pin)
        await pin.settled.wait()

        def check_with_pin() -> None:
            check()
            self._check_methods()
            pin.check()

        check_with_pin()
        return check_with_pin

    async def _prepare(self, move: Move, check: Callable[[], None]) -> None:
        session = self._session
        self._check_time(move)
        if not await self._rights.may_evict(move.namespace):
            session.note(f"Some pods stay: {no_eviction(move.namespace)}")
            raise Skip(Blocked(Reason.ADMISSION, no_eviction(move.namespace)), lasting=True)
        with session.droppable():
            await session.live.catch_up()
        check()
        await self._rights.check_methods(move)
        self._check_methods()
        steering = move.placement.steering
        wish = TaintWish(list(steering), list(move.placement.holds))
        await self._set_taints(wish)
        if not move.placement.pin:
            await anyio.sleep_until(self._taints_known_at)
        self._check_methods()
        if move.source in steering and move.source not in self._steered_off:
            self._steered_off.add(move.source)
            text = f"The node is soft-tainted while pods move off it: {move.why}"
            session.events.emit_on_node(move.source, "Steering", text)

    async def _set_taints(self, wish: TaintWish) -> None:
        """The scheduler minds only which nodes have our taint, and not its purpose or expiry."""
        session = self._session
        before = taint_marks(session).keys()
        if await reconcile_taints(session, wish) and taint_marks(session).keys() != before:
            self._taints_known_at = anyio.current_time() + session.timing.taint_lead

    def _check_time(self, move: Move) -> None:
        """A surge that the deadline cuts short has started a pod for nothing."""
        session = self._session
        if move.soak < self._deadline - anyio.current_time():
            return
        why = f"a soak of {move.soak:g} s would outlast limits.deadline"
        if move.soak < session.policy.limits.deadline.total_seconds() / 2:
            session.stop(Ending.DEADLINE, why)
        raise Skip(Blocked(Reason.LIMIT, why), lasting=True)

    def _check_methods(self) -> None:
        if self._session.policy.methods != self._methods:
            raise Skip(Blocked(Reason.POLICY, "the plan counted on a method that is refused"))

    def _check(self, move: Move) -> None:
        session = self._session
        if session.live.paused:
            session.halt(Ending.PAUSED, "moves are paused")
        if session.ending:
            raise Skip(Blocked(Reason.PAUSED, f"the run ended: {session.why}"))
        if not session.live.cache.fresh:
            raise Skip(Blocked(Reason.PAUSED, "the watch of the cluster is behind"))
        if blocked := session.skipped.get(move.workload):
            raise Skip(blocked, lasting=True)
        if blocked := workload_changed(session.live, move, session.now()):
            raise Skip(blocked, lasting=blocked.reason is Reason.ADMISSION)
        if blocked := cluster_changed(session.live, move):
            raise Skip(blocked)

    def _announce(self, flight: Flight) -> None:
        move, result, pod = flight.move, flight.result, flight.move.preconditions.pod
        if result.outcome is Outcome.SKIPPED:
            return
        controller = self._session.live.owner(pod.namespace, pod.owner)
        owner = move.owner.parent.reference if move.owner.parent else None
        owner = owner or (controller and controller.metadata.controller) or pod.owner
        subject = owner or OwnerReference("Pod", pod.name, pod.uid, "v1")
        if result.outcome is Outcome.DONE:
            reason = "Moved" if move.target else "Retired"
            text = f"{reason} pod {pod.name} from {move.source}"
            text += f" to {result.landed}, as {result.replacement}" if result.landed else ""
            text += f"; {flight.drift}" if flight.drift else ""
        else:
            reason = f"Move{result.outcome.title()}"
            text = f"Move of pod {pod.name} from {move.source} is {result.outcome}: {result.detail}"
        text += f" ({move.goal}: {move.why})"
        warning = result.failed or result.drifted
        self._session.events.emit_on(pod.namespace, subject, reason, text, warning)
