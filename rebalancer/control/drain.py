"""A drain: cordon the nodes, then make one run after another until they are empty."""

import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta

import anyio
import anyio.to_thread

from rebalancer.cluster.kinds import LEASE_NAME, PAUSE_NAME
from rebalancer.control.cordon import cordon
from rebalancer.control.drain_outlook import Order, Outlook, outlook
from rebalancer.control.run import observe, run
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api
from rebalancer.executor.live import Live
from rebalancer.executor.results import Ending, Observer, RunResult
from rebalancer.executor.session import own_identity
from rebalancer.executor.timing import Timing
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import Client
from rebalancer.kube.lease import hold_lease
from rebalancer.planner.plan import MoveSummary
from rebalancer.planner.request import Agreement
from rebalancer.policy.schema import Policy
from rebalancer.policy.values import duration_text
from rebalancer.report.drain import DrainResult, Leftover

_MOST_TRIES = 5  # at a pod whose move comes to nothing, though nothing failed
_PAUSE_PER_COST = 4  # so that a drain that only waits spends a fifth of its time planning
_STOPS = (Ending.PAUSED, Ending.FAILURES, Ending.ERROR)


class Drain(Observer):
    """It has a `result` once `run` has ended, even if that was cancelled."""

    def __init__(
        self,
        policy: Policy,
        order: Order,
        timeout: timedelta | None = None,
        timing: Timing | None = None,
    ) -> None:
        self._policy, self._order, self._timeout = policy, order, timeout
        self._timing = timing or Timing()
        self._runs: list[RunResult] = []
        self._notes: dict[str, None] = {}
        self._tries: Counter[str] = Counter()  # by a pod's uid
        self._given_up: dict[str, str] = {}  # by workload
        self._first: Outlook | None = None
        self.result: DrainResult | None = None

    def run_ended(self, result: RunResult) -> None:
        self._runs.append(result)

    def noted(self, note: str) -> None:
        self._notes[note] = None

    async def run(self, client: Client, cache: WatchCache, observer: Observer) -> None:
        """`observer` hears of each run, and passes it on to this drain.

        Raises if the nodes could not be cordoned. Later errors are in the result.
        """
        self._client, self._cache, self._observer = client, cache, observer
        self._live, self._started = Live(cache, self._timing), self._timing.now()
        self._cordoned = False
        self._last: Outlook | None = None  # while it is still true
        ending, why = Ending.INTERRUPTED, "it was told to stop"
        try:
            with anyio.move_on_after(self._timeout.total_seconds() if self._timeout else math.inf):
                ending, why = await self._drain()
                return
            assert self._timeout
            ending, why = Ending.DEADLINE, f"--timeout {duration_text(self._timeout)} has passed"
        except ClusterError as error:
            if not self._cordoned:
                raise
            ending, why = Ending.ERROR, str(error)
        finally:
            if self._cordoned or ending is Ending.DEADLINE:
                self.result = self._sum_up(ending, why)

    async def _drain(self) -> tuple[Ending, str]:
        self._refuse_if_paused()
        async with self._turn():
            await self._cordon()
            stop, pause = await self._step(holding=True)
        while not stop:
            await anyio.sleep(pause)
            stop, pause = await self._step(holding=False)
        return stop

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """The Lease is held only while there is work, so a drain that waits holds nobody up."""
        home, timing = self._cache.store.home, self._timing.lease
        async with hold_lease(self._client, home, LEASE_NAME, own_identity(), timing, urgent=True):
            await self._live.catch_up()
            yield

    def _refuse_if_paused(self) -> None:
        if self._live.paused:
            raise paused_error(self._policy)

    async def _cordon(self) -> None:
        self._refuse_if_paused()
        await cordon(Api(self._client, self._timing), self._schedulable())
        self._cordoned = True
        with anyio.move_on_after(self._timing.settle, shield=True):  # for the report's sake
            await self._cache.until(lambda: not self._schedulable())
        await self._live.catch_up(lambda: not self._schedulable())
        await anyio.sleep(self._timing.taint_lead)

    def _schedulable(self) -> list[str]:
        nodes = filter(None, map(self._live.node, sorted(self._order.request.drain)))
        return [node.name for node in nodes if not node.spec.unschedulable]

    async def _step(self, *, holding: bool) -> tuple[tuple[Ending, str] | None, float]:
        """Makes the moves that can be made now. Returns how the drain ends, or else a pause."""
        began = anyio.current_time()
        seen = await self._look()
        if reopened := self._schedulable():
            return (Ending.ERROR, f"someone has uncordoned node {reopened[0]}"), 0
        if self._live.paused and (seen.plan.moves or seen.left):
            return (Ending.PAUSED, "moves are paused"), 0
        if seen.plan.moves or seen.half_moved:
            if holding:
                return await self._move(seen)
            async with self._turn():
                return await self._step(holding=True)
        if not (awaited := [one for one in seen.left if one.passes]):
            self._last = seen
            return (Ending.FINISHED, ""), 0
        self._announce(awaited)
        cost = anyio.current_time() - began
        return None, max(self._timing.settle / 2, _PAUSE_PER_COST * cost)

    async def _look(self) -> Outlook:
        await self._live.catch_up()
        now = self._timing.now()
        snapshot = await observe(self._client, self._cache, self._policy, now)
        known = (snapshot, self._policy, now, self._order, self._given_up)
        seen = await anyio.to_thread.run_sync(outlook, *known, abandon_on_cancel=True)
        self._first = self._first or seen
        return seen

    async def _move(self, seen: Outlook) -> tuple[tuple[Ending, str] | None, float]:
        request = replace(self._order.request, agreed=Agreement.to(seen.plan))
        arguments = (self._client, self._cache, self._policy, request, self._observer)
        result = await run(*arguments, timing=self._timing)
        tries = max((self._weigh(move, result) for move in seen.plan.moves), default=0)
        if result.ending in _STOPS or result.exit_code:
            why = result.why or "a move could be neither finished nor undone"
            return (result.ending if result.ending in _STOPS else Ending.ERROR, why), 0
        return None, tries * self._timing.settle

    def _weigh(self, move: MoveSummary, result: RunResult) -> int:
        """Back-offs do not bind a drain, so it must itself stop trying what does not work.

        Returns how often the pod has been tried in vain, if it is to be tried again.
        """
        ends = [one for one in result.moves if one.move.uid == move.uid]
        if failures := [one.detail for one in ends if one.failed]:
            self._given_up[move.workload] = failures[-1]
        # A pod that only waited its turn behind another replica was not tried in vain.
        moved = {one.move.workload for one in result.moves if one.outcome.disturbed}
        if failures or move.workload in moved:
            return 0
        self._tries[move.uid] += 1
        if self._tries[move.uid] < _MOST_TRIES:
            return self._tries[move.uid]
        refusals = result.remaining.refusals if result.remaining else ()
        causes = [one.detail for one in ends]
        causes += [r.detail for r in refusals if (r.namespace, r.pod) == (move.namespace, move.pod)]
        cause = next(iter(causes), "its move could not start: see the notes")
        self._given_up[move.workload] = f"it was tried {_MOST_TRIES} times: {cause}"
        return 0

    def _announce(self, awaited: list[Leftover]) -> None:
        for one in awaited:
            note = f"Waiting for pod {one.namespace}/{one.pod}: {one.detail}"
            if note not in self._notes:
                self._observer.noted(note)

    def _sum_up(self, ending: Ending, why: str) -> DrainResult:
        now, order = self._timing.now(), self._order
        seen = self._last or outlook(
            self._cache.snapshot(), self._policy, now, order, self._given_up
        )
        unmoved = [
            Leftover(move.namespace, move.pod, move.source, None, "the drain ended first", True)
            for move in seen.plan.moves
        ]
        left, open_nodes = seen.left + unmoved, self._schedulable()
        return DrainResult(
            nodes=sorted(order.request.drain),
            dry_run=False,
            started=self._started,
            finished=now,
            ending=ending,
            why=why,
            exit_code=int(bool(left or open_nodes) or ending is Ending.ERROR),
            planned=(self._first or seen).plan.moves,
            left=left,
            notes=list(self._notes),
            cordoned=sorted(order.request.drain.difference(open_nodes)),
            moves=[move for one in self._runs for move in one.moves],
            changes=[change for one in self._runs for change in one.changes],
        )


def paused_error(policy: Policy) -> ClusterError:
    switch = f"{policy.state_namespace}/{PAUSE_NAME}"
    return ClusterError(f"moves are paused, so no node was cordoned: delete ConfigMap {switch}")
