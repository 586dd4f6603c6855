"""A run: take the Lease, recover, then plan and carry out waves until nothing is left to move."""

import copy
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

import anyio
import msgspec

from rebalancer.cluster.kinds import MEMORY_NAME
from rebalancer.cluster.marks import Purpose
from rebalancer.cluster.snapshot import Snapshot, Store
from rebalancer.errors import ClusterError, InputError
from rebalancer.executor.handover import withdraw_outdated
from rebalancer.executor.holds import review_drains
from rebalancer.executor.recovery import recover, release_expired, undo_everything
from rebalancer.executor.results import CleanupResult, Ending, Observer, RunResult
from rebalancer.executor.rights import Rights
from rebalancer.executor.session import Session
from rebalancer.executor.taints import set_taints, taint_marks
from rebalancer.executor.timing import Timing
from rebalancer.executor.wave import Wave
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import Client
from rebalancer.kube.lease import LeaseLost
from rebalancer.kube.tasks import alongside
from rebalancer.kube.usage import read_usage
from rebalancer.planner.marks import find_marks
from rebalancer.planner.plan import Mark, Plan
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Progress, Request
from rebalancer.planner.waves import Planner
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
    loop = _Loop(session, request, plan)
    try:
        async with session.as_only_writer():
            await loop.run()
    except LeaseLost as error:
        session.ending, session.why = Ending.ERROR, str(error)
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


class _Loop:
    def __init__(self, session: Session, request: Request, plan: Plan | None) -> None:
        self._session, self._request, self._plan = session, request, plan
        self._rights = Rights(session)
        self._progress = Progress(session.timing.now())
        self._remaining: Plan | None = None
        self._waves = 0
        self._calls_before = session.client.calls.total()

    async def run(self) -> None:
        session = self._session
        async with alongside(self._keep_deadline):
            with session.guard():
                await recover(session)
                await self._make_moves()
        with session.guard():
            await self._put_taints_back()
        await session.save_memory()
        with session.guard():
            if self._plan and not (session.moves or session.changes):
                self._remaining = self._plan
            elif not session.halted:
                self._remaining = await self._make_plan()

    async def _keep_deadline(self) -> None:
        seconds = self._session.policy.limits.deadline.total_seconds()
        await anyio.sleep(seconds)
        self._session.halt(Ending.DEADLINE, f"its deadline of {seconds:g} s has passed")

    async def _heed_pause(self) -> None:
        session = self._session
        await session.live.cache.until(lambda: session.live.paused)
        session.halt(Ending.PAUSED, "moves are paused")

    async def _make_moves(self) -> None:
        session = self._session
        review_drains(session)
        if self._plan is None or session.changes:
            self._plan = await self._make_plan()
        if session.live.paused:
            session.observer.planned(self._plan)
            return session.stop(Ending.PAUSED, "moves are paused")
        methods = session.policy.methods
        await self._rights.check_plan(self._plan.moves)
        if session.policy.methods != methods:
            self._plan = await self._make_plan()
        session.observer.planned(self._plan)
        async with alongside(self._heed_pause):
            while await self._wave() and not session.ending:
                await session.save_memory()
                await withdraw_outdated(session)
                await release_expired(session, steering=True)
                review_drains(session)
        return None

    async def _wave(self) -> bool:
        """Whether another should follow."""
        session, progress, policy = self._session, self._progress, self._session.policy
        snapshot = await self._observe()
        progress.skipped = dict(session.skipped)  # one that had only changed gets another turn
        now = session.timing.now()
        planner = await session.think(
            partial(Planner, snapshot, policy, now, self._request, progress)
        )
        wave = Wave(session, self._rights, snapshot, planner, progress)
        with session.guard():
            await wave.run()
        if not session.halted and (hot := dict(planner.hot)) != snapshot.memory.hot:
            session.memory.edit(lambda memory: msgspec.structs.replace(memory, hot=hot))
        self._waves += bool(wave.results)
        return bool(wave.results) or session.policy != policy

    async def _observe(self) -> Snapshot:
        session = self._session
        with session.droppable():
            await session.live.catch_up()
            now = session.timing.now()
            if usage := self._progress.usage:  # a run goes by its first readings
                snapshot = session.live.cache.snapshot(usage)
            else:
                snapshot = await observe(session.client, session.live.cache, session.policy, now)
            return replace(snapshot, memory=session.memory.current())

    async def _make_plan(self) -> Plan:
        session, snapshot = self._session, await self._observe()
        now = session.timing.now()
        return await session.think(partial(make_plan, snapshot, session.policy, now, self._request))

    async def _put_taints_back(self) -> None:
        """A node that is half emptied stays held only if the next run may well finish it."""
        session = self._session
        kept = {n: m for n, m in taint_marks(session).items() if m.purpose is Purpose.DRAIN}
        if session.ending not in (None, Ending.DEADLINE):
            with suppress(ClusterError):
                emptied = {drain.node for drain in session.memory.current().drains}
                kept = {node: mark for node, mark in kept.items() if node in emptied}
        await set_taints(session, kept, "the run ended before the node was empty")

    def result(self) -> RunResult:
        session = self._session
        return RunResult(
            started=self._progress.started,
            finished=session.timing.now(),
            ending=session.ending or Ending.FINISHED,
            why=session.why,
            exit_code=int(session.failed),
            plan=self._plan,
            waves=self._waves,
            moves=session.moves,
            changes=session.changes,
            remaining=self._remaining,
            marks=_marks(session.live.cache.store),
            notes=session.notes,
            api_calls=session.client.calls.total() - self._calls_before,
        )
