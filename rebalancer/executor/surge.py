"""A move by surge: the old pod is detached, and serves until the new one has proved itself."""

from datetime import timedelta

import anyio

from rebalancer.cluster.pods import Pod
from rebalancer.errors import ClusterError
from rebalancer.executor.api import is_refusal
from rebalancer.executor.checks import barred_by_budget, ready_siblings
from rebalancer.executor.detached import Detached, End, Fate
from rebalancer.executor.eviction import Answer, Eviction
from rebalancer.executor.flight import Phase, Skip
from rebalancer.executor.lineage import Lineage
from rebalancer.executor.mover import Mover
from rebalancer.executor.pods import detach
from rebalancer.executor.probation import Probation
from rebalancer.executor.results import Ending, Outcome
from rebalancer.executor.rights import turn_off
from rebalancer.planner.reasons import Blocked, Reason

_OUTCOMES = {
    Fate.PUT_BACK: Outcome.UNDONE,
    Fate.DISPLACED: Outcome.DISPLACED,
    Fate.GONE: Outcome.SKIPPED,
    Fate.STRANDED: Outcome.STRANDED,
}


class Surge(Mover):
    async def make(self) -> None:
        session, flight, owner = self._session, self._flight, self._owner
        assert owner.parent and owner.controller
        await self._try_eviction()
        brief = bool(self._move.soak) and self._move.brief_overlap
        self._check()
        references = owner.controller.reference, owner.parent.reference
        lineage = Lineage(self._live, self._pod.namespace, owner.detach_label, *references)
        detached = Detached(session, self._pod, lineage, 0 if brief else self._soak)
        detached.accepts_drift = self._move.accepts_drift
        end = None
        detached.older = self._known = set(self._live.owned_by(self._owner_uid))
        try:
            await self._detach(lineage)
        except ClusterError as error:
            if is_refusal(error):
                raise self._refused_detachment(error) from None
            session.halt(Ending.ERROR, str(error))  # it may have taken effect
        else:
            self._live.moved.add(self._pod.uid)
            flight.set(Outcome.STRANDED, "the run ended before it could be put back")
            with session.guard():
                end = await self._see_through(detached, brief)
        end = end or await detached.undo(session.why, failed=False)
        await self._wind_up(detached, end, brief)

    async def _try_eviction(self) -> None:
        """A dry run, so that no new pod is started for an old one that may not go."""
        if why := barred_by_budget(self._live, self._pod):
            raise Skip(Blocked(Reason.BUDGET, why), lasting=True)
        reply = await Eviction(self._session, self._pod, dry_run=True).carry_out()
        statuses = [budget.status for budget in self._live.budgets_of(self._pod)]
        spare_will_do = all(s.current_healthy >= s.desired_healthy for s in statuses)
        if not (
            reply.answer is Answer.EVICTED or (reply.answer is Answer.BUDGET and spare_will_do)
        ):
            raise reply.as_error()

    async def _detach(self, lineage: Lineage) -> None:
        pod = self._live.pod(self._pod)
        assert pod and lineage.parent
        lasts = self._move.placement.node_wait + self._allowance + self._soak
        expires = self._session.now() + timedelta(seconds=lasts)
        if not await detach(self._session, pod, lineage.label, lineage.parent, expires):
            raise Skip(Blocked(Reason.ROLLOUT, "it has changed since the plan was made"))

    def _refused_detachment(self, error: ClusterError) -> Skip:
        if everywhere := " cannot " in str(error):  # a role's refusal holds for every pod
            turn_off(self._session, "surge", error)
        return Skip(Blocked(Reason.NO_SURGE, str(error)), lasting=not everywhere)

    async def _see_through(self, detached: Detached, brief: bool) -> End:
        flight, deadline = self._flight, anyio.current_time() + self._allowance
        if node_wait := self._move.placement.node_wait:
            detached.awaits_node = True
            flight.advance(Phase.STARTING)  # other moves need not wait for a node to join
        new = await self._await_landing(detached, deadline + node_wait)
        detached.awaits_node = False
        if not new:
            flight.land(None)
        else:
            deadline = anyio.current_time() + self._allowance if node_wait else deadline
            probation = detached.probation = self._put_on_probation(new)
            detached.surely_replaced = True
            if not brief:
                detached.on_covered = lambda: self._trust_if_lasted(probation)
            # A pod that is already Ready is kept wherever it is: it has cost its start.
            if flight.miss and not (self._live.pod(new) or new).ready:
                failed = flight.miss_is_failure and not detached.lineage.overtaken
                return await detached.undo(flight.miss, failed=failed)
        return await detached.conclude(deadline - anyio.current_time())

    def _trust_if_lasted(self, probation: Probation) -> None:
        """After a scale-down, the other pods cover the old one whatever becomes of the new."""
        if probation.has_lasted(self._soak):
            self._trust(probation)

    async def _await_landing(self, detached: Detached, deadline: float) -> Pod | None:
        lineage, new = detached.lineage, None

        def awaited() -> object:
            old = self._live.pod(self._pod)
            given_up = not old or old.deleting or lineage.resized or detached.is_hopeless
            return self._bound_replacement() or given_up

        serving = self._serving() | {self._pod.uid}
        for tries_left in reversed(range(self._move.placement.tries)):
            await self._session.wait(awaited, deadline - anyio.current_time(), self._owner_uid)
            new = self._bound_replacement()
            # Once the workload has lost a Ready pod, it needs the new one wherever that is.
            spare = tries_left and not lineage.overtaken and serving <= self._serving()
            if not (new and spare and await self._discard(new)):
                break
        return new

    def _serving(self) -> set[str]:
        pods = [self._live.pod(self._pod), *ready_siblings(self._live, self._move)]
        return {pod.uid for pod in pods if pod and pod.ready}

    async def _discard(self, new: Pod) -> bool:
        """Evicts a replacement that the scheduler's sample has put badly, so another is made."""
        if new.ready or self._session.halted or self._move.placement.settles_for(new.node):
            return False
        try:
            reply = await Eviction(self._session, new).request()
        except ClusterError:
            return False
        if reply.answer not in (Answer.EVICTED, Answer.GONE, Answer.UNKNOWN):
            return False
        self._known.add(new.uid)
        self._flight.amend(discarded=self._flight.result.discarded + 1)
        return True

    async def _wind_up(self, detached: Detached, end: End, brief: bool) -> None:
        flight, probation = self._flight, detached.probation
        if probation:
            self._take_findings(probation)
        source = self._live.node(self._move.source)
        draining = self._move.urgent or bool(source and source.spec.unschedulable)
        soak = self._soak
        # Whoever drains its node evicts it as soon as its PDB allows, which the move was for.
        if drained := end.fate is Fate.GONE and draining and bool(probation):
            self._soak = self._timing.settle  # with the old pod gone, a long soak protects nothing
        elif end.fate is not Fate.EVICTED:
            # A pod that was not Ready before the move is no worse for it.
            failed = end.failed and (self._pod.ready or not flight.trouble)
            return flight.set(_OUTCOMES[end.fate], end.why, failed=failed)
        if probation and (drained or (brief and not probation.trouble)):
            flight.set(Outcome.UNWATCHED, "the run ended before its replacement had proved itself")
            await self._soak_alone(probation, anyio.current_time() + self._allowance)
            flight.proved &= probation.has_lasted(soak)  # or else the workload's next pod soaks
        else:
            flight.set_replaced()
        return await self._await_aftermath()
