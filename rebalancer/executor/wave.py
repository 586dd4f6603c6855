"""One wave. Moves are launched one after another, each seeing the landings before it, and then
wait side by side for their replacements."""

from collections.abc import Callable
from functools import partial

import anyio
from anyio.abc import TaskStatus
from msgspec.structs import replace

from rebalancer.cluster.memory import Landing, Subject
from rebalancer.cluster.meta import OwnerReference
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workload, Workloads
from rebalancer.executor.checks import cluster_changed, workload_changed
from rebalancer.executor.handover import reconcile_budgets
from rebalancer.executor.holds import reconcile_taints, record_drains
from rebalancer.executor.move import Flight, Skip
from rebalancer.executor.results import Ending, MoveResult, Outcome
from rebalancer.executor.rights import Rights, no_eviction
from rebalancer.executor.session import Session
from rebalancer.kube.tasks import task_group
from rebalancer.planner.plan import Method, Move
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Progress, Verdict
from rebalancer.planner.waves import Planner

_MOST_SKIPS = 3  # of one workload in a run, because the cluster had changed


class Wave:
    def __init__(
        self, session: Session, rights: Rights, snapshot: Snapshot, planner: Planner, run: Progress
    ) -> None:
        self._session, self._rights = session, rights
        self._snapshot, self._planner, self._progress = snapshot, planner, run
        self._workloads: Workloads | None = None
        self._methods = session.policy.methods  # as the planner was given them
        self._moved: set[str] = set()
        self._spoilt = False  # the planner's picture of the cluster is no longer true
        self.results: list[MoveResult] = []

    async def run(self) -> None:
        session, planner = self._session, self._planner
        exhausted = False
        async with task_group() as group:
            with session.guard():
                moves = planner.wave()
                while not (self._spoilt or session.ending):
                    self._progress.skipped.update(session.skipped)
                    if (move := await session.think(partial(next, moves, None))) is None:
                        exhausted = True
                        await reconcile_taints(session, planner.holds(), planner.steering)
                        break
                    if move.workload in session.skipped:
                        planner.abandon(move)
                    else:
                        await group.start(self._fly, move, await self._workload_of(move))
        if exhausted and not session.halted:
            await self._hand_over()

    async def _hand_over(self) -> None:
        """Leaves the emptied nodes to the autoscaler."""
        session, planner = self._session, self._planner
        stayed = {r.move.source for r in self.results if r.outcome is not Outcome.DONE}
        left = {r.move.source for r in self.results} - stayed
        holds = [replace(h, emptied=h.emptied and h.node not in stayed) for h in planner.holds()]
        emptied = {hold.node for hold in holds if hold.emptied} & left
        await reconcile_taints(session, holds, planner.steering, emptied)
        await reconcile_budgets(session, planner.hand_overs())
        record_drains(session, holds)

    async def _workload_of(self, move: Move) -> Workload:
        if self._workloads is None:
            self._workloads = await self._session.think(partial(Workloads, self._snapshot))
        return self._workloads.of(self._snapshot.pods[move.namespace, move.pod])

    async def _fly(self, move: Move, workload: Workload, *, task_status: TaskStatus[None]) -> None:
        session, pod = self._session, self._snapshot.pods[move.namespace, move.pod]
        began, launched = anyio.current_time(), False

        async def judge(new: Pod | None) -> Verdict | None:
            nonlocal launched
            verdict, launched = None, True
            self._moved.add(pod.uid)
            with session.guard():
                verdict = await self._judge(move, new)
            task_status.started()
            return verdict

        check = partial(self._check, move, pod, workload)
        flight = Flight(session, move, pod, workload, check, judge, self._planner.settles_for)
        try:
            with session.guard():
                session.observer.move_started(move)
                try:
                    await self._prepare(move, check)
                    await (flight.surge() if move.method is Method.SURGE else flight.evict())
                except Skip as skip:
                    flight.result = replace(flight.result, detail=skip.blocked.detail)
                    self._skip(move, skip)
                    self._planner.abandon(move)
        finally:
            result = replace(flight.result, seconds=round(anyio.current_time() - began, 1))
            if result.outcome is Outcome.SKIPPED and not result.detail:
                result = replace(result, detail=session.why)
            self._record(result, pod, workload)
            with session.guard():
                session.observer.move_ended(result)
        if not launched:
            task_status.started()

    async def _prepare(self, move: Move, check: Callable[[], None]) -> None:
        session = self._session
        if not await self._rights.may_evict(move.namespace):
            session.note(f"Some pods stay: {no_eviction(move.namespace)}")
            raise Skip(Blocked(Reason.ADMISSION, no_eviction(move.namespace)), lasting=True)
        with session.droppable():
            await session.live.catch_up()
        check()
        await self._rights.check_methods(move)
        self._check_methods()
        steering = self._planner.steering
        if await reconcile_taints(session, self._planner.holds(), steering):
            await anyio.sleep(session.timing.taint_lead)
        self._check_methods()
        if move.source in steering and move.source not in session.left:
            session.left.add(move.source)
            text = f"The node is soft-tainted while pods move off it: {move.why}"
            session.events.emit_on_node(move.source, "Steering", text)

    def _check_methods(self) -> None:
        if self._session.policy.methods != self._methods:
            self._spoilt = True
            raise Skip(Blocked(Reason.POLICY, "the plan counted on a method that is refused"))

    def _check(self, move: Move, pod: Pod, workload: Workload) -> None:
        session = self._session
        if session.live.paused:
            session.halt(Ending.PAUSED, "moves are paused")
        if session.ending:
            raise Skip(Blocked(Reason.PAUSED, f"the run ended: {session.why}"))
        if not session.live.cache.fresh:
            self._spoilt = True
            raise Skip(Blocked(Reason.PAUSED, "the watch of the cluster is behind"))
        if blocked := workload_changed(session.live, pod, workload, self._moved):
            raise Skip(blocked, lasting=blocked.reason is Reason.ADMISSION)
        if blocked := cluster_changed(session.live, move, pod, self._snapshot):
            self._spoilt = True
            raise Skip(blocked)

    def _skip(self, move: Move, skip: Skip) -> None:
        session = self._session
        earlier = [r.outcome for r in session.moves if r.move.workload == move.workload]
        if skip.lasting or earlier.count(Outcome.SKIPPED) + 1 >= _MOST_SKIPS:
            session.skipped[move.workload] = skip.blocked

    async def _judge(self, move: Move, new: Pod | None) -> Verdict | None:
        session = self._session
        if new is None and move.target:
            self._spoilt = True
            self._planner.abandon(move)
            return None
        verdict = await session.think(partial(self._planner.landed, move, new))
        if new and verdict.selector_missing:
            why = "the API server does not give new pods the namespace's node selector"
            session.memory.back_off(Subject.NAMESPACE, move.namespace, why)
            session.note(
                f"Pods of namespace {move.namespace} stay: {why}. Turn on its PodNodeSelector "
                "admission plugin, or put the selector in the workloads"
            )
        self._spoilt |= bool(new) and (verdict.selector_missing or not verdict.good)
        return verdict if new else None

    def _record(self, result: MoveResult, pod: Pod, workload: Workload) -> None:
        session, move = self._session, result.move
        self.results.append(result)
        session.moves.append(result)
        if result.outcome.disturbed:
            at = session.timing.now()
            landing = Landing(move.workload, move.source, result.landed, at, move.goal)
            session.memory.edit(lambda m: replace(m, landings=[*m.landings, landing]))
        if result.outcome not in (Outcome.DONE, Outcome.SKIPPED):
            self._spoilt = True
            session.skipped[move.workload] = Blocked(Reason.BACKOFF, result.detail)
        if result.failed:
            session.memory.back_off(Subject.WORKLOAD, move.workload, result.detail)
            if (count := sum(r.failed for r in session.moves)) >= session.policy.limits.failures:
                why = f"{count} moves failed; the last, of {move.workload}: {result.detail}"
                session.stop(Ending.FAILURES, why)
        if result.outcome is not Outcome.SKIPPED:
            _announce(session, result, pod, workload)


def _announce(session: Session, result: MoveResult, pod: Pod, workload: Workload) -> None:
    move, controller = result.move, workload.controller
    owner = (controller and controller.metadata.controller) or pod.owner
    subject = owner or OwnerReference("Pod", pod.name, pod.uid, "v1")
    if result.outcome is Outcome.DONE:
        reason = "Moved" if move.target else "Retired"
        text = f"{reason} pod {pod.name} from {move.source}"
        text += f" to {result.landed}, as {result.replacement}" if result.landed else ""
    else:
        reason = f"Move{result.outcome.title()}"
        text = f"Move of pod {pod.name} from {move.source} is {result.outcome}: {result.detail}"
    text += f" ({move.goal}: {move.why})"
    session.events.emit_on(pod.namespace, subject, reason, text, warning=result.failed)
