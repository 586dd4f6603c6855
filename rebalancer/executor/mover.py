"""What a surge and an eviction share: finding the replacement, its soak, and the aftermath."""

from collections.abc import Callable

import anyio

from rebalancer.cluster.pods import Pod
from rebalancer.executor.checks import ready_siblings
from rebalancer.executor.flight import Flight, Phase
from rebalancer.executor.health import Symptom, start_allowance
from rebalancer.executor.probation import Probation
from rebalancer.executor.results import Outcome
from rebalancer.executor.session import Session


class Mover:
    """One move, from the last check until the old pod has gone. `check` raises `Skip` if the pod
    may no longer go."""

    def __init__(self, session: Session, flight: Flight, check: Callable[[], None]) -> None:
        self._session, self._live, self._timing = session, session.live, session.timing
        self._flight, self._check = flight, check
        self._move, self._owner = flight.move, flight.move.owner
        self._pod = pod = flight.move.preconditions.pod
        self._owner_uid = pod.owner.uid if pod.owner else ""
        siblings = self._live.pods_of(self._owner_uid)
        self._allowance = start_allowance(pod, siblings, session.policy.limits)
        self._soak = max(self._move.soak, self._timing.settle, self._owner.min_ready_seconds)
        self._known: set[str] = set()  # the controller's pods from before the move

    def _bound_replacement(self) -> Pod | None:
        """After a scale-up there are several alike; the one on the planned node is taken.

        One that its kubelet rejects may have failed before it is first seen.
        """
        same_node = self._owner.kind == "DaemonSet"
        new = [
            pod
            for pod in self._live.owned_by(self._owner_uid).values()
            if pod.node and not pod.deleting
            if pod.uid not in self._known and pod.uid not in self._live.claimed
            if pod.name == self._pod.name or not self._owner.keeps_names
            if pod.node == self._pod.node or not same_node
        ]
        return min(new, key=lambda pod: (pod.node != self._move.target, pod.created), default=None)

    def _put_on_probation(self, new: Pod) -> Probation:
        def ready() -> None:
            self._flight.advance(Phase.READY)
            if self._move.soak:
                self._session.observer.move_soaking(self._flight.result.move)

        probation = Probation(self._session, self._pod, new, self._owner.template, ready)
        self._flight.land(new)
        self._session.observer.move_landed(self._flight.result.move, new.node)
        return probation

    def _take_findings(self, probation: Probation) -> None:
        flight = self._flight
        flight.new, flight.trouble = probation.pod, probation.trouble
        flight.drift = flight.drift or probation.drift

    def _trust(self, probation: Probation) -> None:
        probation.acquit()
        self._take_findings(probation)
        self._flight.advance(Phase.PROVEN)

    async def _soak_alone(self, probation: Probation, deadline: float) -> None:
        """Follows the replacement of a pod that has already gone, and sets the outcome."""
        session, flight = self._session, self._flight
        while not self._needs_no_replacement():
            await probation.examine()
            if probation.trouble and probation.trouble.symptom is Symptom.DELETED:
                # Someone else's doing is no failure, as long as another pod takes its place.
                if another := self._bound_replacement():
                    probation = self._put_on_probation(another)
                    deadline = anyio.current_time() + self._allowance
                    continue
                deadline = min(deadline, anyio.current_time() + self._timing.lag)
            elif probation.trouble:
                return self._fail(probation)
            elif probation.has_lasted(self._soak) or probation.pod.phase == "Succeeded":
                self._trust(probation)
                return flight.set_replaced()
            if session.halted:
                self._take_findings(probation)
                return flight.set_replaced() if flight.miss else None
            if anyio.current_time() > deadline and (probation.trouble or not probation.pod.ready):
                await probation.time_out()
                return self._fail(probation)
            await self._live.change(self._owner_uid)
        return flight.set(Outcome.DONE, "its workload has shrunk or gone, and needs no replacement")

    def _fail(self, probation: Probation) -> None:
        assert probation.trouble
        self._take_findings(probation)
        # A pod that was not Ready before the move is no worse for it.
        self._flight.set(Outcome.UNREADY, probation.trouble.why, failed=self._pod.ready)

    def _needs_no_replacement(self) -> bool:
        """Its controller has gone, or has shrunk and has all the pods that it wants."""
        if not self._owner.controller:
            return False
        now = self._live.owner(self._pod.namespace, self._owner.controller.reference)
        if not now or now.metadata.deletion_timestamp:
            return True
        ready = sum(pod.ready for pod in self._live.pods_of(self._owner_uid))
        return bool(now.spec.replicas < self._owner.replicas and ready >= now.spec.replicas)

    @property
    def _grace(self) -> float:
        grace = self._session.policy.limits.grace_period_seconds
        return self._pod.spec.termination_grace_period_seconds if grace is None else grace

    async def _await_aftermath(self) -> None:
        """The next move needs the old pod's room, and a PDB that has counted the new one."""
        session, timing = self._session, self._timing
        seconds = min(self._grace + timing.lag, timing.longest_stop)
        gone = await session.wait(lambda: not self._live.pod(self._pod), seconds, self._owner_uid)
        if not gone and not session.halted:
            name = f"{self._pod.namespace}/{self._pod.name}"
            session.note(f"Pod {name} was still stopping after {seconds:.0f} s")

        def counted() -> bool:
            ready = len(ready_siblings(self._live, self._move))
            budgets = self._live.budgets_of(self._pod)
            return all(
                b.status.current_healthy >= min(ready, b.status.expected_pods) for b in budgets
            )

        await session.wait(counted, timing.lag)
