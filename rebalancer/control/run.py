"""A run: take the Lease, recover, then keep moves in flight until nothing is left to move."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

import anyio
import msgspec

from rebalancer.cluster.kinds import MEMORY_NAME
from rebalancer.cluster.snapshot import Snapshot, Store
from rebalancer.control.history import Recorder
from rebalancer.errors import ClusterError, InputError
from rebalancer.executor.driver import ClusterDriver
from rebalancer.executor.holds import lasting_taints
from rebalancer.executor.pinning import remove_pins
from rebalancer.executor.recovery import recover, undo_everything
from rebalancer.executor.results import (
    Action,
    CleanupResult,
    Ending,
    MarkChange,
    MoveResult,
    Observer,
    Outcome,
    RunResult,
)
from rebalancer.executor.review import forget_drifts, reviewed
from rebalancer.executor.rights import Rights
from rebalancer.executor.session import Session
from rebalancer.executor.taints import set_taints, taint_marks
from rebalancer.executor.timing import Timing
from rebalancer.executor.undo import restore_deletion_costs
from rebalancer.executor.window import Window
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import Client
from rebalancer.kube.lease import LeaseLost
from rebalancer.kube.tasks import alongside, task_group
from rebalancer.kube.usage import read_usage
from rebalancer.planner.marks import find_marks
from rebalancer.planner.plan import Mark, Plan
from rebalancer.planner.planner import Planner, make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy


async def observe(
    client: Client, source: Store | WatchCache, policy: Policy, now: datetime | None = None
) -> Snapshot:
    """The cluster, with the usage readings that the policy needs."""
    usage = await read_usage(client, policy.usage, now or Timing().now())
    return source.snapshot(usage)


async def run(
    client: Client,
    cache: WatchCache,
    policy: Policy,
    request: Request,
    observer: Observer,
    plan: Plan | None = None,
    timing: Timing | None = None,
) -> RunResult:
    """Raises if the Lease cannot be taken, or for bad input. Later errors are in the result.

    `plan` is one that the caller has just made and shown. If the run is cancelled, it puts things
    back and gives its result to `observer.run_ended`.
    """
    session = Session(client, cache, policy, observer, timing or Timing())
    loop = _Run(session, request, plan)
    try:
        async with session.as_only_writer():
            await loop.run()
    except LeaseLost as error:
        session.ending, session.why = Ending.ERROR, str(error)
        await loop.finish_own_work()
    except InputError:
        session.began = bool(session.moves or session.changes)  # else there is nothing to report
        raise
    finally:
        result = loop.result()
        if session.began:
            observer.run_ended(result)
    return result


async def cleanup(
    client: Client,
    cache: WatchCache,
    policy: Policy,
    observer: Observer,
    dry_run: bool = False,
    timing: Timing | None = None,
) -> CleanupResult:
    """Undoes everything temporary. The memory, the pause switch and the Lease stay."""
    found = _marks(cache.store)
    if dry_run:
        return CleanupResult(True, found, [], found, [], 0)
    session = Session(client, cache, policy, observer, timing or Timing())
    async with session.as_only_writer():
        found = _marks(cache.store)
        with session.guard():
            await undo_everything(session)
    if session.why:
        session.note(f"The clean-up stopped: {session.why}")
    left = _marks(cache.store)
    failed = session.failed or bool(left)
    return CleanupResult(False, found, session.changes, left, session.notes, int(failed))


def _marks(store: Store) -> list[Mark]:
    """Also when the memory cannot be read."""
    without_memory = copy.copy(store)
    without_memory.tables = store.tables | {MEMORY_NAME: {}}
    return find_marks(without_memory.snapshot())


class _Run:
    def __init__(self, session: Session, request: Request, plan: Plan | None) -> None:
        self._session, self._request, self._plan = session, request, plan
        self._rights = Rights(session)
        self._started = session.now()
        self._soak = session.policy.limits.soak if request.soak is None else request.soak
        self._remaining: Plan | None = None
        self._recorder = Recorder(session.live.cache.store)
        self._calls_before = session.client.calls.total()

    async def run(self) -> None:
        session = self._session
        deadline = anyio.current_time() + session.policy.limits.deadline.total_seconds()
        async with alongside(partial(self._keep_deadline, deadline)):
            with session.guard():
                await recover(session, self._soak)
                await self._make_moves(deadline)
        with session.guard():
            await restore_deletion_costs(session)
        with session.guard():
            await _put_taints_back(session)
        with session.guard():
            await remove_pins(session)
        await session.save_memory()
        with session.guard():
            if self._plan and not (session.moves or session.changes):
                self._remaining = self._plan
            elif not session.halted:
                self._remaining = await self._make_plan(await self._observe())
        await self._recorder.save(session, self.result())

    async def finish_own_work(self) -> None:
        """After the Lease was lost. If no one else has it, no one else will put things back."""
        lost = self._session
        again = Session(lost.client, lost.live.cache, lost.policy, lost.observer, lost.timing)
        again.memory, again.changes, again.notes = lost.memory, lost.changes, lost.notes
        again.steered, again.may_set_owners = lost.steered, lost.may_set_owners
        again.stop(Ending.ERROR, lost.why)
        # What could not be undone for want of the Lease is tried again.
        failed = [change for change in lost.changes if change.action is Action.FAILED]
        with suppress(ClusterError), anyio.move_on_after(2 * lost.timing.lease.duration) as taking:
            async with again.as_only_writer():
                taking.deadline = math.inf
                lost.changes[:] = [change for change in lost.changes if change not in failed]
                with again.guard():
                    await recover(again, self._soak)
                    await _put_taints_back(again)
                lost.moves[:] = [_as_recovered(result, lost.changes) for result in lost.moves]
                await again.save_memory()
                await self._recorder.save(again, self.result())
        if again.began:
            lost.why += "; it was taken again, to finish or undo the moves under way"
        else:
            lost.why += "; the next run finishes what is left"

    async def _keep_deadline(self, deadline: float) -> None:
        await anyio.sleep_until(deadline)
        seconds = self._session.policy.limits.deadline.total_seconds()
        self._session.halt(Ending.DEADLINE, f"its deadline of {seconds:g} s has passed")

    async def _heed_pause(self) -> None:
        session = self._session
        await session.live.cache.until(lambda: session.live.paused)
        session.halt(Ending.PAUSED, "moves are paused")

    async def _make_moves(self, deadline: float) -> None:
        session = self._session
        plan = await self._first_plan()
        if session.live.paused:
            session.stop(Ending.PAUSED, "moves are paused")
        if not session.ending:
            methods = session.policy.methods
            await self._rights.check_plan(plan.moves)
            if session.policy.methods != methods:
                plan = self._plan = await self._make_plan(await self._observe())
        session.observer.planned(plan)
        if session.ending:
            return
        planner = Planner(session.policy, self._request, self._started)
        async with alongside(self._heed_pause), task_group() as moves:
            with session.guard():
                driver = ClusterDriver(session, self._rights, moves, deadline)
                await Window(session, driver, planner).run()

    async def _first_plan(self) -> Plan:
        session, snapshot = self._session, await self._observe()
        memory = session.memory.current()
        forget_drifts(session, snapshot)
        snapshot = reviewed(session, snapshot)
        if self._plan is None or session.changes or snapshot.memory != memory:
            self._plan = await self._make_plan(snapshot)
        return self._plan

    async def _observe(self) -> Snapshot:
        session = self._session
        with session.droppable():
            await session.live.catch_up()
            return await observe(session.client, session.live.cache, session.policy, session.now())

    async def _make_plan(self, snapshot: Snapshot) -> Plan:
        session = self._session
        snapshot = replace(snapshot, memory=session.memory.current())
        work = partial(make_plan, snapshot, session.policy, session.now(), self._request)
        return await session.think(work)

    def result(self) -> RunResult:
        session = self._session
        return RunResult(
            started=self._started,
            finished=session.now(),
            ending=session.ending or Ending.FINISHED,
            why=session.why,
            exit_code=int(session.failed),
            plan=self._plan,
            waves=max((result.move.wave for result in session.moves), default=0),
            moves=session.moves,
            changes=session.changes,
            remaining=self._remaining,
            marks=_marks(session.live.cache.store),
            notes=session.notes,
            api_calls=session.client.calls.total() - self._calls_before,
            savings=self._recorder.savings,
        )


async def _put_taints_back(session: Session) -> None:
    kept = lasting_taints(taint_marks(session), session)
    await set_taints(session, kept, "the run ended before the node was empty")


def _as_recovered(result: MoveResult, changes: list[MarkChange]) -> MoveResult:
    """A move that was stranded when the Lease was lost, with the end that it has had since."""
    pod = ("detached-pod", result.move.namespace, result.move.pod)
    outcomes = {Action.FINISHED: Outcome.DONE, Action.PUT_BACK: Outcome.UNDONE}
    for change in changes if result.outcome is Outcome.STRANDED else ():
        mark = change.mark
        if (mark.kind, mark.namespace, mark.name) == pod and change.action in outcomes:
            outcome = outcomes[change.action]
            result = msgspec.structs.replace(result, outcome=outcome, detail=change.detail)
    return result
