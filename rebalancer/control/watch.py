"""The controller: one run after another, on an interval and when the cluster calls for one."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from functools import partial

import anyio
import anyio.to_thread
import structlog

from rebalancer.control.endpoints import Health
from rebalancer.control.metrics import CONNECTED, POLICY_VALID, Metrics
from rebalancer.control.pending_pods import PendingPods
from rebalancer.control.policy_file import PolicyFile
from rebalancer.control.run import observe, run
from rebalancer.control.triggers import Triggers
from rebalancer.errors import InputError, RebalancerError
from rebalancer.executor.held_drains import HeldDrains
from rebalancer.executor.results import Ending, Observer, Outcome
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import Client
from rebalancer.kube.lease import LeaseHeld
from rebalancer.kube.tasks import alongside
from rebalancer.planner.planner import make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal

log = structlog.get_logger()

# Seconds.
TICK = 1.0
REST = 10.0  # between runs, however much the nodes change, unless a drain is held up
LEASE_RETRY = 5.0
FIRST_RETRY = 10.0  # after an error; it doubles, up to the interval
STUCK_AFTER = 120.0
WIND_DOWN = 600.0  # for filling the cache, and for a run to end after its deadline


class _Attempt(Enum):
    ENDED = auto()
    MADE_ROOM = auto()  # it has ended, and has moved a pod for a Pending one
    BUSY = auto()  # another process holds the Lease, or has asked for it
    ERROR = auto()


class Controller:
    def __init__(
        self,
        source: PolicyFile,
        request: Request,
        interval: timedelta,
        metrics: Metrics,
        observer: Observer,
        *,
        dry_run: bool,
    ) -> None:
        """`observer` hears of each run, and passes it on to `metrics`."""
        self.metrics, self._observer = metrics, observer
        self.health = Health()
        self._source, self._request, self._dry_run = source, request, dry_run
        self._interval = interval.total_seconds()
        self.metrics.set(POLICY_VALID, True)
        self.metrics.set(CONNECTED, False)

    async def watch(self, client: Client) -> None:
        """Until it is cancelled. Only a failure to start is raised."""
        while True:
            self.health.ready = False
            self.health.expect_within(WIND_DOWN)
            home = self._source.policy.state_namespace
            async with WatchCache.open(client, home) as cache:
                self.health.ready = True
                log.info("watching", context=client.context, dry_run=self._dry_run)
                async with alongside(partial(self._report_connection, cache)):
                    await self._follow(client, cache, home)

    async def _follow(self, client: Client, cache: WatchCache, home: str) -> None:
        """Returns if the policy moves our state to another namespace, which takes a new cache."""
        now, triggers = anyio.current_time, Triggers()
        cache.subscribe(lambda kind, old, new: triggers.notice(kind, old, new, now()))
        held = HeldDrains(cache.store)
        cache.subscribe(held.notice)
        pending = PendingPods()
        cache.subscribe(lambda kind, old, new: pending.notice(kind, old, new, now()))
        owed, not_before, rested, next_regular, errors = "start", now(), now(), now(), 0
        while self._source.policy.state_namespace == home:
            self.health.expect_within(STUCK_AFTER)
            owed = owed or triggers.due(now()) or ("interval" if now() >= next_regular else "")
            if not owed and self._makes_room and pending.due(now()):
                owed = "a pod is Pending"
            takeover = not self._dry_run and triggers.abandoned(now())
            if urgent := held.due(now()):
                owed = owed or "a drain is held up"
            due = urgent or ((owed or takeover) and now() >= rested)
            if due and now() >= not_before and cache.fresh:
                triggers.run_starts(now())
                held.looked(now())
                pending.run_starts(now())
                attempt = await self._attempt(client, cache, owed or "a move was left unfinished")
                if attempt in (_Attempt.ENDED, _Attempt.MADE_ROOM):
                    triggers.run_ended()
                    pending.run_ended(now(), made_room=attempt is _Attempt.MADE_ROOM)
                    owed, errors = "", 0
                    rested = now() + min(REST, self._interval)
                    next_regular = now() + self._interval
                elif attempt is _Attempt.BUSY:
                    not_before = now() + LEASE_RETRY
                else:
                    owed, errors = "retry", errors + 1
                    wait = FIRST_RETRY * 2 ** min(errors - 1, 16)
                    not_before = now() + min(wait, self._interval)
            await anyio.sleep(TICK)
            if self._source.refresh():
                owed = "policy changed"
            self.metrics.set(POLICY_VALID, self._source.valid)

    @property
    def _makes_room(self) -> bool:
        only, profiles = self._request.only, self._source.policy.effective_profiles
        return (not only or Goal.PENDING in only) and any(p.goals.pending.enabled for p in profiles)

    async def _attempt(self, client: Client, cache: WatchCache, cause: str) -> _Attempt:
        policy, began, runs = self._source.policy, time.monotonic(), self.metrics.runs
        self.health.expect_within(policy.limits.deadline.total_seconds() + WIND_DOWN)
        log.info("run starts", cause=cause)
        try:
            if self._dry_run:
                await self._report(client, cache)
                return _Attempt.ENDED
            result = await run(client, cache, policy, self._request, self._observer)
        except LeaseHeld as held:
            log.info("standing by", holder=held.holder)
            return _Attempt.BUSY
        except RebalancerError as error:
            if isinstance(error, InputError) and not runs:
                raise
            if self.metrics.runs == runs:
                self.metrics.failed(time.monotonic() - began)
            log.error("run failed", error=str(error))
            return _Attempt.ERROR
        if result.ending is Ending.INTERRUPTED:  # it has given way to a drain, and is still owed
            return _Attempt.BUSY
        if result.ending is Ending.ERROR:
            return _Attempt.ERROR
        goals = {one.move.goal for one in result.moves if one.outcome is Outcome.DONE}
        return _Attempt.MADE_ROOM if Goal.PENDING in goals else _Attempt.ENDED

    async def _report(self, client: Client, cache: WatchCache) -> None:
        policy, began = self._source.policy, time.monotonic()
        snapshot = await observe(client, cache, policy)
        plan = await anyio.to_thread.run_sync(
            make_plan, snapshot, policy, datetime.now(UTC), self._request, abandon_on_cancel=True
        )
        for move in plan.moves:
            log.info(
                "would move",
                pod=f"{move.namespace}/{move.pod}",
                source=move.source,
                target=move.target,
                goal=move.goal,
                method=move.method,
                why=move.why,
            )
        log.info(
            "dry run ended",
            moves=len(plan.moves),
            refusals=dict(Counter(refusal.reason for refusal in plan.refusals)),
            freeable=[hold.node for hold in plan.freed],
            notes=plan.notes,
        )
        self.metrics.dry_run_ended(plan, paused=snapshot.paused, seconds=time.monotonic() - began)

    async def _report_connection(self, cache: WatchCache) -> None:
        while True:
            self.metrics.set(CONNECTED, cache.fresh)
            await anyio.sleep(TICK)
