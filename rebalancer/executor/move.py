"""One move, from the last check until the old pod has gone."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

import anyio
from msgspec.structs import replace

from rebalancer.cluster.budgets import is_current
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.errors import ClusterError
from rebalancer.executor.api import is_refusal
from rebalancer.executor.checks import ready_siblings
from rebalancer.executor.detached import Detached, End, Fate, barred_by_budget
from rebalancer.executor.pods import Answer, confirm_ready, detach, evict
from rebalancer.executor.results import Ending, MoveResult, Outcome
from rebalancer.executor.rights import turn_off
from rebalancer.executor.session import Session
from rebalancer.planner.plan import Move
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Verdict
from rebalancer.policy.schema import Limits

# Tells the planner of the bound replacement, or that there is none. The next move may then start.
Judge = Callable[[Pod | None], Awaitable[Verdict | None]]
_LONGEST_START = timedelta(minutes=30)
_REASONS = {Answer.BUDGET: Reason.BUDGET, Answer.OVERLAP: Reason.BUDGET_OVERLAP}


class Skip(Exception):
    """The move does not start. Unless `lasting`, a fresh plan may make it again."""

    def __init__(self, blocked: Blocked, *, lasting: bool = False) -> None:
        self.blocked, self.lasting = blocked, lasting


def start_allowance(pod: Pod, workload: Workload, limits: Limits) -> float:
    """Three times what the old pod took to start, within the policy's limits."""

    def took(one: Pod) -> timedelta | None:
        # After a restart or a failed probe, the last change of Ready is not its start.
        span = one.ready_changed - (one.status.start_time or one.created)
        return span if one.ready and span <= _LONGEST_START else None

    usual = took(pod)
    if usual is None:
        usual = max(filter(None, map(took, workload.pods)), default=timedelta(0))
    # A wait that the deadline cut short would back nothing off, and recur in every run.
    return max(min(3 * usual, limits.deadline / 2), limits.start_timeout).total_seconds()


class Flight:
    """`check` raises `Skip` if the pod may no longer go."""

    def __init__(
        self,
        session: Session,
        move: Move,
        pod: Pod,
        workload: Workload,
        check: Callable[[], None],
        judge: Judge,
        settles_for: Callable[[str], bool],
    ) -> None:
        self._session, self._live, self._timing = session, session.live, session.timing
        self._move, self._pod, self._workload = move, pod, workload
        self._check, self._judge, self._settles_for = check, judge, settles_for
        self._owner = pod.owner.uid if pod.owner else ""
        self._allowance = start_allowance(pod, workload, session.policy.limits)
        self._known: set[str] = set()  # the controller's pods from before the move
        self._verdict: Verdict | None = None
        self.result = MoveResult(move, Outcome.SKIPPED)

    async def evict(self) -> None:
        await self._evict_old()
        self._set(Outcome.UNWATCHED, "the run ended before its replacement was Ready")
        if not self._move.target:
            await self._judge(None)
            self._set(Outcome.DONE)
        else:
            await self._follow_replacement()
        await self._await_aftermath()

    async def _evict_old(self) -> None:
        session, pod, in_doubt = self._session, self._pod, False
        alone = not any(p.ready and p.uid != pod.uid for p in self._workload.pods)
        async for last in session.api.tries():
            siblings = ready_siblings(self._live, pod, self._workload)
            covered = alone or not pod.ready or await confirm_ready(session, siblings)
            now = self._live.pod(pod)
            if in_doubt and (not now or now.deleting):
                return
            self._check()
            if not covered:
                raise Skip(Blocked(Reason.SHORT, "it is its workload's last Ready pod"))
            self._known = self._known or self._live.uids_of(self._owner)
            reply = await evict(session, pod)
            if reply.answer is Answer.EVICTED or (in_doubt and reply.answer is Answer.GONE):
                return
            if reply.answer is Answer.GONE:
                raise Skip(Blocked(Reason.ROLLOUT, "it has already gone"))
            in_doubt |= reply.answer is Answer.UNKNOWN
            if reply.answer in (Answer.AGAIN, Answer.UNKNOWN):
                if last:
                    raise ClusterError(reply.detail)
            elif reply.answer is Answer.BUDGET and not last and not self._budgets_are_current():
                await session.wait(self._budgets_are_current, self._timing.lag)
            else:
                reason = _REASONS.get(reply.answer, Reason.ADMISSION)
                raise Skip(Blocked(reason, reply.detail), lasting=True)

    async def _follow_replacement(self) -> None:
        session, workload = self._session, self._workload
        # Only a ReplicaSet or its like replaces a pod that is still stopping.
        at_once = workload.controller_kind in ("ReplicaSet", "ReplicationController")
        seconds = self._allowance + (0 if at_once else self._grace)
        deadline = anyio.current_time() + seconds

        def awaited() -> bool:
            return bool(self._bound_replacement() or self._is_unwanted())

        await session.wait(awaited, seconds, self._owner)
        await self._land(new := self._bound_replacement())
        while new and not session.halted and not self._is_unwanted():
            now = self._live.pod(new)
            if now and (self._live.ready_for(now) >= self._settle or now.phase == "Succeeded"):
                return self._set_landed()
            if not now or now.deleting or now.finished:
                if another := self._bound_replacement():
                    self._live.claimed.add((new := another).uid)
                    continue
            elif now.ready and anyio.current_time() < deadline + self._settle:
                await self._live.change(self._owner)
                continue
            if anyio.current_time() > deadline:
                break
            await self._live.change(self._owner)
        if self._is_unwanted():
            self._set(Outcome.DONE, "its workload has shrunk or gone, and needs no replacement")
        elif not session.halted:
            what = "became Ready" if new else "was scheduled"
            failed = self._pod.ready or not new  # else it was as broken before the move
            self._set(Outcome.UNREADY, f"no replacement {what} in {seconds:.0f} s", failed=failed)
        elif self._verdict and not self._verdict.good:
            self._set_landed()
        return None

    def _is_unwanted(self) -> bool:
        """Its controller has gone, or has shrunk and has all the pods that it wants."""
        if not (before := self._workload.controller):
            return False
        now = self._live.owner(self._pod.namespace, self._pod.owner)
        if not now or now.metadata.deletion_timestamp:
            return True
        if isinstance(before, PodOwner) and self._workload.controller_kind == "DaemonSet":
            return False
        ready = sum(pod.ready for pod in self._live.pods_of(self._owner))
        return bool(now.spec.replicas < before.spec.replicas and ready >= now.spec.replicas)

    async def surge(self) -> None:
        replica_set = self._workload.controller
        assert isinstance(replica_set, PodOwner)
        detached = Detached(self._session, self._pod, replica_set)
        end = None
        try:
            await self._detach()
        except ClusterError as error:
            if is_refusal(error):
                raise self._refused_detachment(error) from None
            self._session.halt(Ending.ERROR, str(error))  # it may have taken effect
        else:
            self._set(Outcome.STRANDED, "the run ended before it could be put back")
            with self._session.guard():
                end = await self._see_surge_through(detached)
        end = end or await detached.undo(self._session.why, failed=False)
        self._set_surge_end(end)
        if end.fate is Fate.EVICTED:
            await self._await_aftermath()
        elif end.fate is Fate.PUT_BACK:
            await detached.await_adoption()

    async def _detach(self) -> None:
        session, deployment = self._session, self._workload.deployment
        self._check()
        pod = self._live.pod(self._pod)
        assert pod and deployment
        if why := barred_by_budget(self._live, pod):
            raise Skip(Blocked(Reason.BUDGET, why), lasting=True)
        self._known = self._live.uids_of(self._owner)
        lasts = timedelta(seconds=self._allowance + self._settle)
        if not await detach(session, pod, deployment, self._timing.now() + lasts):
            raise Skip(Blocked(Reason.ROLLOUT, "it has changed since the plan was made"))

    def _refused_detachment(self, error: ClusterError) -> Skip:
        # A role's refusal, or OpenShift's of a new owner reference, holds for every pod.
        if everywhere := " cannot " in str(error):
            turn_off(self._session, "surge", error)
        return Skip(Blocked(Reason.NO_SURGE, str(error)), lasting=not everywhere)

    async def _see_surge_through(self, detached: Detached) -> End:
        deadline = anyio.current_time() + self._allowance

        def awaited() -> object:
            old = self._live.pod(self._pod)
            given_up = not old or old.deleting or detached.overtaken or detached.hopeless()
            return self._bound_replacement() or given_up

        serving = self._serving() | {self._pod.uid}
        for tries_left in reversed(range(self._move.tries)):
            await self._session.wait(awaited, deadline - anyio.current_time(), self._owner)
            new = self._bound_replacement()
            # Once the workload has lost a Ready pod, it needs the new one wherever that is.
            spare = tries_left and not detached.overtaken and serving <= self._serving()
            if not (new and spare and await self._discard(new)):
                break
        detached.replacement = new
        await self._land(new)
        if new and self._verdict and not self._verdict.good:
            # A ReplicaSet with one pod too many deletes the one that is not Ready.
            now = self._live.pod(new)
            if not (now and now.ready):
                failed = not (detached.overtaken or self._verdict.selector_missing)
                return await detached.undo(self._miss, failed=failed)
        return await detached.conclude(deadline - anyio.current_time())

    def _serving(self) -> set[str]:
        pods = [self._live.pod(self._pod), *ready_siblings(self._live, self._pod, self._workload)]
        return {pod.uid for pod in pods if pod and pod.ready}

    async def _discard(self, new: Pod) -> bool:
        """Evicts a replacement that the scheduler's sample has put badly, so another is made."""
        if new.ready or self._session.halted or self._settles_for(new.node):
            return False
        try:
            reply = await evict(self._session, new)
        except ClusterError:
            return False
        if reply.answer not in (Answer.EVICTED, Answer.GONE, Answer.UNKNOWN):
            return False
        self._known.add(new.uid)
        self.result = replace(self.result, discarded=self.result.discarded + 1)
        return True

    def _set_surge_end(self, end: End) -> None:
        if end.fate is Fate.EVICTED:
            self._set_landed()
        else:
            outcomes = {Fate.PUT_BACK: Outcome.UNDONE, Fate.GONE: Outcome.SKIPPED}
            self._set(outcomes.get(end.fate, Outcome.STRANDED), end.why, failed=end.failed)

    def _bound_replacement(self) -> Pod | None:
        """After a scale-up there are several alike; the one on the planned node is taken."""
        same_name = self._workload.controller_kind == "StatefulSet"
        same_node = self._workload.controller_kind == "DaemonSet"
        new = [
            pod
            for pod in self._live.pods_of(self._owner)
            if pod.node and pod.uid not in self._known and pod.uid not in self._live.claimed
            if pod.name == self._pod.name or not same_name
            if pod.node == self._pod.node or not same_node
        ]
        return min(new, key=lambda pod: (pod.node != self._move.target, pod.created), default=None)

    async def _land(self, new: Pod | None) -> None:
        if new:
            self._live.claimed.add(new.uid)
            self._session.observer.move_landed(self._move, new.node)
            self.result = replace(self.result, replacement=new.name, landed=new.node)
        self._verdict = await self._judge(new)
        if self._verdict:
            self.result = replace(self.result, predicted=self._verdict.predicted)

    @property
    def _miss(self) -> str:
        if self._verdict and self._verdict.selector_missing:
            return "its replacement did not get the namespace's node selector"
        return f"its replacement landed on {self.result.landed}, not {self._move.target}"

    def _set_landed(self) -> None:
        if self._verdict and not self._verdict.good:
            self._set(Outcome.MISSED, self._miss, failed=not self._verdict.selector_missing)
        else:
            self._set(Outcome.DONE)

    def _set(self, outcome: Outcome, detail: str = "", *, failed: bool = False) -> None:
        self.result = replace(self.result, outcome=outcome, detail=detail, failed=failed)

    @property
    def _settle(self) -> float:
        owner = self._workload.deployment or self._workload.controller
        return max(self._timing.settle, owner.spec.min_ready_seconds if owner else 0)

    @property
    def _grace(self) -> float:
        grace = self._session.policy.limits.grace_period_seconds
        return self._pod.spec.termination_grace_period_seconds if grace is None else grace

    def _budgets_are_current(self) -> bool:
        return all(map(is_current, self._live.budgets_of(self._pod)))

    async def _await_aftermath(self) -> None:
        """The next plan needs the old pod's room, and a PDB that has counted the new one."""
        session, timing = self._session, self._timing
        seconds = min(self._grace + timing.lag, timing.longest_stop)
        gone = await session.wait(lambda: not self._live.pod(self._pod), seconds, self._owner)
        if not gone and not session.halted:
            name = f"{self._pod.namespace}/{self._pod.name}"
            session.note(f"Pod {name} was still stopping after {seconds:.0f} s")

        def counted() -> bool:
            ready = len(ready_siblings(self._live, self._pod, self._workload))
            budgets = self._live.budgets_of(self._pod)
            return all(
                b.status.current_healthy >= min(ready, b.status.expected_pods) for b in budgets
            )

        await session.wait(counted, timing.lag)
