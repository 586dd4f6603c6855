"""A move by eviction: the old pod goes, and then its controller makes the new one."""

from datetime import datetime

import anyio

from rebalancer.executor.checks import cover
from rebalancer.executor.drift import template_drift
from rebalancer.executor.eviction import Answer, Eviction
from rebalancer.executor.flight import Phase, Skip
from rebalancer.executor.messages import (
    cannot_create,
    failed_create,
    replica_failure,
    with_pod_message,
)
from rebalancer.executor.mover import Mover
from rebalancer.executor.pods import confirm_ready
from rebalancer.executor.results import Outcome
from rebalancer.planner.reasons import Blocked, Reason


class EvictFirst(Mover):
    async def make(self) -> None:
        flight, began = self._flight, self._session.now().replace(microsecond=0)
        await self._evict_old()
        self._live.moved.add(self._pod.uid)
        flight.set(Outcome.UNWATCHED, "the run ended before its replacement had proved itself")
        if not self._move.target:
            flight.land(None)
            flight.set(Outcome.DONE)
        else:
            flight.advance(Phase.BINDING)
            await self._follow_replacement(began)
        await self._await_aftermath()

    async def _evict_old(self) -> None:
        session, flight, objection = self._session, self._flight, None
        flight.drift = await template_drift(session, self._move)
        if flight.drift and not self._move.accepts_drift:
            raise Skip(Blocked(Reason.DRIFT, flight.drift), lasting=True)

        async def may_go() -> bool:
            nonlocal objection
            relied_on = self._pod.ready and self._move.preconditions.siblings
            siblings = cover(self._live, self._move, session.now())
            covered = not relied_on or await confirm_ready(session, siblings)
            try:
                self._check()
            except Skip as skip:
                objection = skip
                return False
            objection = Skip(Blocked(Reason.SHORT, "it is its workload's last available pod"))
            self._known = self._known or set(self._live.owned_by(self._owner_uid))
            return covered

        reply = await Eviction(session, self._pod).carry_out(may_go)
        if reply.answer is Answer.WITHHELD and objection:
            raise objection
        if reply.answer is not Answer.EVICTED:
            raise reply.as_error()

    async def _follow_replacement(self, evicted: datetime) -> None:
        session, flight = self._session, self._flight
        seconds = self._allowance + (0 if self._owner.replaces_at_once else self._grace)
        deadline, refusal, stopped = anyio.current_time() + seconds, "", False

        def awaited() -> bool:
            return bool(self._bound_replacement() or self._needs_no_replacement())

        while not (session.halted or refusal) and (left := deadline - anyio.current_time()) > 0:
            if await session.wait(awaited, min(self._timing.settle, left), self._owner_uid):
                break
            refusal = await self._refusal(evicted, stopped)
            stopped = not self._live.pod(self._pod)
        if new := self._bound_replacement():
            await self._soak_alone(self._put_on_probation(new), deadline)
        elif self._needs_no_replacement():
            flight.set(Outcome.DONE, "its workload has shrunk or gone, and needs no replacement")
        elif not session.halted:
            flight.set(Outcome.UNREADY, refusal or await self._unscheduled(seconds), failed=True)

    async def _refusal(self, evicted: datetime, stopped: bool) -> str:
        """Why its controller cannot make a new pod. `stopped`: the old one went a while ago."""
        namespace, controller = self._pod.namespace, self._pod.owner
        if not controller or self._live.owned_by(self._owner_uid).keys() - self._known:
            return ""
        if cannot_create(self._live.owner(namespace, controller)):
            why = await replica_failure(self._session, namespace, controller)
        elif not self._owner.replaces_at_once and not self._live.pod(self._pod):
            why = await failed_create(self._session, namespace, controller, evicted)
        else:
            return ""
        # A quota counts the old pod until it has stopped.
        return why if stopped or "quota" not in why else ""

    async def _unscheduled(self, seconds: float) -> str:
        why = f"no replacement was scheduled in {seconds:.0f} s"
        waiting = [pod for pod in self._live.pods_of(self._owner_uid) if not pod.node]
        return await with_pod_message(self._session, why, waiting[0]) if waiting else why
