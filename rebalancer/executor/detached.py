"""A detached pod's way out: evicted once others serve in its place, or else put back.

A surge, the recovery after a killed run and `cleanup` all end here.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto

import anyio

from rebalancer.cluster.marks import goes_first, is_detached
from rebalancer.cluster.pods import Pod, available
from rebalancer.errors import ClusterError
from rebalancer.executor.checks import barred_by_budget
from rebalancer.executor.eviction import Answer, Eviction
from rebalancer.executor.health import Symptom
from rebalancer.executor.lineage import Lineage
from rebalancer.executor.messages import cannot_create, replica_failure, with_pod_message
from rebalancer.executor.pods import confirm_ready, name_parent, put_back
from rebalancer.executor.probation import Probation
from rebalancer.executor.protection import Protections, change_between, protections
from rebalancer.executor.results import Ending
from rebalancer.executor.session import Session
from rebalancer.executor.undo import give_back


class Fate(Enum):
    EVICTED = auto()
    PUT_BACK = auto()
    DISPLACED = auto()  # it was put back, and its ReplicaSet deleted an original pod
    GONE = auto()  # someone else deleted it
    STRANDED = auto()


@dataclass(frozen=True, slots=True)
class End:
    fate: Fate
    why: str = ""
    failed: bool = False  # the same move would go wrong again


class Detached:
    """`overlap` is for how many seconds a replacement must be Ready before this pod goes."""

    def __init__(self, session: Session, pod: Pod, lineage: Lineage, overlap: float) -> None:
        self.pod, self.lineage = pod, lineage
        self._session, self._live, self._timing = session, session.live, session.timing
        self._overlap = overlap
        self.probation: Probation | None = None  # of its replacement, once that is bound
        self.surely_replaced = False  # that pod is known to be its own, and is not a guess
        self.accepts_drift = False
        self.awaits_node = False  # its replacement is expected to be Pending for a while
        self.older: set[str] = set()  # its ReplicaSet's pods that are known not to be new
        self.on_covered: Callable[[], None] = lambda: None
        self.agreed = self.protections()  # those under which it was detached
        self._seen_detached = is_detached(pod)
        self._eviction = Eviction(session, pod)

    def protections(self) -> Protections:
        pod, lineage = self._live.pod(self.pod) or self.pod, self.lineage
        return protections(
            pod, lineage.label, lineage.workload, self._live.namespace(pod.namespace)
        )

    @property
    def is_hopeless(self) -> bool:
        """No replacement will be bound."""
        return bool(self.lineage.unwanted or self._unschedulable() or self._cannot_be_replaced())

    async def conclude(self, patience: float, overtime: float = math.inf) -> End:
        """Waits that many seconds for a replacement to become Ready. One that is Ready by then may
        go on to prove itself, if that takes no more than `overtime`."""
        try:
            return await self._conclude(patience, overtime)
        except ClusterError as error:
            self._session.halt(Ending.ERROR, str(error))
            return await self.undo(str(error), failed=False)

    async def _conclude(self, patience: float, overtime: float) -> End:
        session, timing = self._session, self._timing
        deadline = anyio.current_time() + patience
        overtime = min(overtime, self._proof + timing.settle)
        while True:
            if end := await self._ended_by_others():
                return end
            if self._live.cache.fresh and self._seen_detached and (end := await self._judge()):
                return end
            if self._is_out_of_time(session.halted_at, timing.last_wait):
                return await self.undo(f"the run ended: {session.why}", failed=False)
            if self._is_out_of_time(deadline, overtime):
                return await self._time_out()
            await self._live.change(self.lineage.set_uid)

    def _is_out_of_time(self, limit: float, overtime: float) -> bool:
        clock = anyio.current_time()
        if clock <= limit:
            return False
        left = limit + overtime - clock
        return left < 0 or not self._covered(max(self._proof - left, 0))

    async def _time_out(self) -> End:
        if self._covered(0):
            return await self.undo("its replacement has yet to prove itself", failed=False)
        failed = self._live.cache.fresh and not self.lineage.overtaken
        why = "no replacement became Ready in time"
        if (probation := self.probation) and failed and not probation.pod.ready:
            why = await probation.time_out()
        return await self.undo(why, failed=failed)

    async def _judge(self) -> End | None:
        lineage = self.lineage
        if not lineage.workload:
            return await self._outlive_workload()
        self._guess_replacement()
        if end := await self._objection():
            return await self.undo(end.why, failed=end.failed)
        if self._covered(self._proof):
            self.on_covered()
            return await self._finish()
        if lineage.unwanted:
            return await self.undo(lineage.unwanted, failed=False)
        if self.probation or not lineage.controller:
            return None
        if self._cannot_be_replaced():
            why = await replica_failure(self._session, self.pod.namespace, lineage.controller)
        elif waiting := self._unschedulable():
            why = await with_pod_message(self._session, "its replacement is unschedulable", waiting)
        else:
            return None
        return await self.undo(why, failed=not lineage.overtaken)

    async def _objection(self) -> End | None:
        """Why it must be put back, however many pods serve in its place."""
        why = barred_by_budget(self._live, self.pod) or change_between(
            self.agreed, self.protections()
        )
        if why or not (probation := self.probation):
            return End(Fate.PUT_BACK, why) if why else None
        await probation.examine()
        if goes_first(probation.pod):
            return End(Fate.PUT_BACK, "an earlier run had begun to undo its move")
        if probation.drift and not self.accepts_drift:
            return End(Fate.PUT_BACK, probation.drift)
        trouble, overtaken = probation.trouble, self.lineage.overtaken
        # After a scale-down or a rollout, the workload's other pods are to replace it.
        if trouble and not (overtaken and trouble.symptom is Symptom.DELETED):
            return End(Fate.PUT_BACK, trouble.why, failed=not overtaken)
        return None

    def _guess_replacement(self) -> None:
        """Where no one saw it being made, it is the newest pod of a ReplicaSet that is full."""
        lineage, taken = self.lineage, self._live.claimed
        if self.probation or not (lineage.replica_set and lineage.is_full):
            return
        newer = [
            pod
            for pod in lineage.pods
            if pod.uid not in taken
            and pod.uid not in self.older
            and pod.created >= self.pod.created
        ]
        new = max(newer, key=lambda pod: (goes_first(pod), pod.created), default=None)
        if new and new.node:
            template = lineage.replica_set.spec.template
            self.probation = Probation(self._session, self.pod, new, template)

    def _cannot_be_replaced(self) -> bool:
        replica_set = self.lineage.replica_set
        return bool(replica_set and replica_set.spec.replicas and cannot_create(replica_set))

    def _unschedulable(self) -> Pod | None:
        if self.awaits_node:
            return None
        # A pod that was Pending before the move is not its replacement.
        claimed = self._live.claimed
        waiting = (p for p in self.lineage.pods if p.uid not in claimed and p.uid not in self.older)
        return next((pod for pod in waiting if pod.unschedulable), None)

    async def _ended_by_others(self) -> End | None:
        pod = self._live.pod(self.pod)
        if not pod or pod.deleting:
            return self._gone()
        if is_detached(pod):
            self._seen_detached = True
        elif self._seen_detached:
            await self._put_back()  # to take our annotations off
            return End(Fate.PUT_BACK, "someone else gave it back to its ReplicaSet")
        return None

    async def _put_back(self) -> bool:
        return await put_back(self._session, self.pod, self.lineage.label, self.lineage.parent)

    def _gone(self) -> End:
        in_doubt = self._eviction.in_doubt
        return End(Fate.EVICTED) if in_doubt else End(Fate.GONE, "someone else deleted it")

    @property
    def _min_ready(self) -> float:
        workload = self.lineage.workload
        return workload.spec.min_ready_seconds if workload else 0

    @property
    def _proof(self) -> float:
        return max(self._overlap, self._timing.settle, self._min_ready)

    def _serving(self, seconds: float) -> list[Pod]:
        """The workload's other pods that have been Ready for that long, and are steady."""
        live, now, parent = self._live, self._session.now(), self.lineage.parent
        own = self.probation if self.surely_replaced else None
        return [
            pod
            for pod in (live.pods_of(parent.uid) if parent else ())
            if pod.uid != self.pod.uid
            if (
                own.has_lasted(seconds)
                if own and pod.uid == own.pod.uid
                else live.ready_for(pod) >= seconds and available(pod, 0, now)
            )
        ]

    def _covered(self, seconds: float) -> bool:
        """Its own replacement serves or, whatever became of that, the workload is complete."""
        workload = self.lineage.workload
        if not workload or not workload.spec.replicas:
            return False
        own = self.probation if self.surely_replaced else None
        if own and not own.trouble and not self.lineage.overtaken:
            return own.has_lasted(seconds)
        complete = len(self._serving(seconds)) >= workload.spec.replicas
        return complete or bool(own and own.has_lasted(seconds))

    async def _finish(self) -> End | None:
        """None if the pods that cover it no longer do."""

        async def may_go() -> bool:
            serving, new = self._serving(self._proof), self.probation
            own = [pod for pod in serving if new and pod.uid == new.pod.uid]
            ready = await confirm_ready(self._session, own or serving)
            return ready and not await self._objection() and self._covered(self._proof)

        return await self._evict(may_go, self.undo)

    async def _evict(
        self, may_go: Callable[[], Awaitable[bool]], if_refused: Callable[..., Awaitable[End]]
    ) -> End | None:
        async def still_may_go() -> bool:
            allowed, pod = await may_go(), self._live.pod(self.pod)
            return allowed and self._live.cache.fresh and bool(pod and is_detached(pod))

        # A PDB counts the new pod a moment after it is Ready; on a large cluster, far later.
        reply = await self._eviction.carry_out(still_may_go, self._timing.budget_lag)
        if reply.answer is Answer.EVICTED:
            return End(Fate.EVICTED)
        if reply.answer is Answer.GONE:
            return self._gone()
        if reply.answer is Answer.WITHHELD:
            await anyio.sleep(self._timing.retry)
            return None
        # The next run's dry run meets a refusal before it has started a pod.
        failed = not self._session.halted and reply.answer is not Answer.REFUSED
        return await if_refused(reply.detail, failed=failed)

    async def undo(self, why: str, *, failed: bool) -> End:
        try:
            return await self._undo(why, failed)
        except ClusterError as error:
            return End(Fate.STRANDED, f"{why}, and it could not be put back: {error}", failed)

    async def _undo(self, why: str, failed: bool) -> End:
        if self._eviction.in_doubt:
            # Its ReplicaSet would delete the replacement, and then the eviction might arrive.
            return End(Fate.STRANDED, f"{why}, and its eviction may yet take effect", failed)
        if not await self._is_wanted_back():
            return await self._yield_to_rollout()
        self._guess_replacement()
        new = self.probation.pod if self.probation else None
        loss = await give_back(self._session, self.pod, self.lineage, new)
        if loss is None:
            return self._gone()
        if loss:
            return End(Fate.DISPLACED, f"{why}; {loss}", failed)
        return End(Fate.PUT_BACK, why, failed)

    async def _is_wanted_back(self) -> bool:
        """A ReplicaSet that a rollout has emptied would delete it at once, Ready pods or none."""
        if not (controller := self.lineage.controller):
            return False
        found = await self._session.read(controller.kind, self.pod.namespace, controller.name)
        if not found or "deletionTimestamp" in found["metadata"]:
            return False
        return bool(found["spec"]["replicas"] or self.lineage.unwanted)

    async def _yield_to_rollout(self) -> End:
        async def newer_serves() -> bool:
            return await confirm_ready(self._session, self._serving(self._timing.settle))

        async def strand(why: str, failed: bool = False) -> End:
            return End(Fate.STRANDED, f"a rollout has overtaken it, and {why}")

        end = await self._evict(newer_serves, strand)
        return end or await strand("it stays while no pod of the newer version is Ready")

    async def _outlive_workload(self) -> End | None:
        """The garbage collector deletes its ReplicaSet, or was told to orphan that."""
        lineage, why = self.lineage, f"its {self.lineage.kind} was deleted"

        def collected() -> bool:
            pod, replica_set = self._live.pod(self.pod), lineage.replica_set
            if not pod or pod.deleting:
                return True
            return not pod.owners and not (replica_set and replica_set.metadata.controller)

        async def is_unowned() -> bool:
            # The watch of another kind may be behind, so the server is asked.
            parent = lineage.parent
            found = parent and await self._session.read(
                parent.kind, self.pod.namespace, parent.name
            )
            return not (parent and found and found["metadata"]["uid"] == parent.uid)

        async def strand(refusal: str, failed: bool = False) -> End:
            return End(Fate.STRANDED, f"{why}, and {refusal}")

        if not await self._session.wait(collected, self._timing.lag):
            return await strand("the garbage collector is late")
        pod = self._live.pod(self.pod)
        if not pod or pod.deleting:
            return End(Fate.GONE, why)
        if lineage.replica_set:
            return End(Fate.PUT_BACK if await self._put_back() else Fate.GONE, why)
        # The garbage collector does not know of a pod with no owner. It drops our reference itself
        # if the workload is deleted just before the ReplicaSet lets go.
        parent = lineage.parent if self._session.may_set_owners else None
        if parent and await is_unowned() and await name_parent(self._session, pod, parent):
            return End(Fate.GONE, why)
        end = await self._evict(is_unowned, strand)
        return End(Fate.GONE, why) if end and end.fate is Fate.EVICTED else end
