"""A detached pod's way out: evicted once others serve in its place, or else put back.

A surge, the recovery after a killed run and `cleanup` all end here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import anyio

from rebalancer.cluster.budgets import means_never
from rebalancer.cluster.marks import DETACHED, TEMPLATE_HASH, is_detached
from rebalancer.cluster.meta import find_condition
from rebalancer.cluster.objects import Deployment, PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import matches
from rebalancer.cluster.workloads import Controller
from rebalancer.errors import ClusterError
from rebalancer.executor.live import Live
from rebalancer.executor.pods import Answer, confirm_ready, evict, put_back
from rebalancer.executor.results import Ending
from rebalancer.executor.session import Session
from rebalancer.kube.client import api_path

_REPLICA_SETS = "/apis/apps/v1/namespaces/{}/replicasets"


class Fate(Enum):
    EVICTED = auto()
    PUT_BACK = auto()
    GONE = auto()  # someone else deleted it
    STRANDED = auto()


@dataclass(frozen=True, slots=True)
class End:
    fate: Fate
    why: str = ""
    failed: bool = False  # the same move would go wrong again


def cannot_create(controller: Controller | None) -> bool:
    """A quota or a LimitRange refuses its pods, which shows nowhere else."""
    found = find_condition(controller.status.conditions, "ReplicaFailure") if controller else None
    return found is not None and found.status == "True"


def barred_by_budget(live: Live, pod: Pod) -> str:
    """Why no surge may end in its eviction. A spare pod would get round a PDB that means never."""
    budgets = live.budgets_of(pod)
    if len(budgets) > 1:
        return "several PodDisruptionBudgets select it"
    if budgets and means_never(budgets[0]):
        return f"PodDisruptionBudget {budgets[0].name} never allows a disruption"
    return ""


class Detached:
    def __init__(self, session: Session, pod: Pod, replica_set: PodOwner | None) -> None:
        self.pod = pod
        self.replacement: Pod | None = None  # where it is known, and has landed
        self._session, self._live, self._timing = session, session.live, session.timing
        self._replica_set = replica_set
        parents = [owner for owner in pod.owners if owner.kind == "Deployment"]
        self._parent = (replica_set and replica_set.metadata.controller) or next(
            iter(parents), None
        )
        self._generation = self._deployment.metadata.generation if self._deployment else 0
        self._seen_detached = is_detached(pod)
        self._in_doubt = False  # an eviction may yet take effect

    @classmethod
    def found(cls, session: Session, pod: Pod) -> "Detached":
        """One that an earlier run left."""
        labels = pod.labels | {TEMPLATE_HASH: pod.annotations[DETACHED]}
        for replica_set in session.live.cache.store.tables["ReplicaSet"].values():
            if (
                replica_set.namespace == pod.namespace
                and replica_set.metadata.labels.get(TEMPLATE_HASH) == labels[TEMPLATE_HASH]
                and matches(replica_set.selector, labels)
            ):
                return cls(session, pod, replica_set)
        return cls(session, pod, None)

    @property
    def workload(self) -> str:
        return f"{self.pod.namespace}/Deployment/{self._parent.name}" if self._parent else ""

    @property
    def overtaken(self) -> bool:
        """Its Deployment has been edited or deleted, so what happens next is not our doing."""
        deployment = self._deployment
        return not deployment or deployment.metadata.generation != self._generation

    @property
    def _deployment(self) -> Deployment | None:
        found: Deployment | None = self._live.owner(self.pod.namespace, self._parent)
        return None if not found or found.metadata.deletion_timestamp else found

    @property
    def _runs_alone(self) -> bool:
        """A Recreate rollout waits for old pods to go, but does not see one that is detached."""
        deployment = self._deployment
        return deployment is not None and deployment.spec.strategy.type == "Recreate"

    @property
    def _set_uid(self) -> str:
        return self._replica_set.metadata.uid if self._replica_set else ""

    def _current_set(self) -> PodOwner | None:
        if not self._replica_set:
            return None
        table = self._live.cache.store.tables["ReplicaSet"]
        found: PodOwner | None = table.get((self.pod.namespace, self._replica_set.name))
        return found if found and found.metadata.uid == self._set_uid else None

    def hopeless(self) -> str:
        """Why waiting for a replacement is of no use, if that is so."""
        deployment, replica_set = self._deployment, self._current_set()
        if deployment and not deployment.spec.replicas:
            return "its Deployment was scaled to zero"
        if self._runs_alone:
            return "its Deployment's strategy is now Recreate"
        if self.replacement:
            now = self._live.pod(self.replacement)
            lost = not now or now.deleting or now.finished
            return "its replacement failed or was deleted" if lost and not self.overtaken else ""
        if not replica_set or not replica_set.spec.replicas:
            return ""  # a rollout's pods are to replace it
        if cannot_create(replica_set):
            return "a quota or a limit refuses its replacement"
        pods = self._live.pods_of(self._set_uid)
        if any(pod.unschedulable and pod.uid not in self._live.claimed for pod in pods):
            return "its replacement is unschedulable"
        return ""

    async def conclude(self, patience: float) -> End:
        """Waits that many seconds for a replacement to become Ready."""
        try:
            return await self._conclude(anyio.current_time() + patience)
        except ClusterError as error:
            self._session.halt(Ending.ERROR, str(error))
            return await self.undo(str(error), failed=False)

    async def _conclude(self, deadline: float) -> End:
        session = self._session
        while True:
            if end := await self._ended_by_others():
                return end
            clock = anyio.current_time()
            if not self._live.cache.fresh or not self._seen_detached:
                pass
            elif not self._deployment:
                return await self._await_collection()
            elif why := barred_by_budget(self._live, self.pod):
                return await self.undo(why, failed=False)
            elif self._covered(self._settle):
                if end := await self._finish():
                    return end
            elif why := self.hopeless():
                return await self.undo(why, failed=not self.overtaken)
            # One that is Ready is let settle: to undo now would take a Ready pod down too.
            settling = self._covered(0)
            if clock > session.halted_at + (self._timing.last_wait if settling else 0):
                return await self.undo(f"the run ended: {session.why}", failed=False)
            if clock > deadline + (self._settle + self._timing.settle if settling else 0):
                failed = self._live.cache.fresh and not self.overtaken
                return await self.undo("no replacement became Ready in time", failed=failed)
            await self._live.change(self._set_uid)

    async def _ended_by_others(self) -> End | None:
        pod = self._live.pod(self.pod)
        if not pod or pod.deleting:
            return self._gone()
        if is_detached(pod):
            self._seen_detached = True
        elif self._seen_detached:
            await put_back(self._session, pod)  # to take our annotations off
            return End(Fate.PUT_BACK, "someone else gave it back to its ReplicaSet")
        return None

    def _gone(self) -> End:
        return End(Fate.EVICTED) if self._in_doubt else End(Fate.GONE, "someone else deleted it")

    @property
    def _settle(self) -> float:
        deployment = self._deployment
        return max(self._timing.settle, deployment.spec.min_ready_seconds if deployment else 0)

    def _serving(self, seconds: float) -> list[Pod]:
        """The Deployment's other pods that have been Ready for that long."""
        pods = self._live.pods_of(self._parent.uid) if self._parent else []
        return [p for p in pods if p.uid != self.pod.uid and self._live.ready_for(p) >= seconds]

    def _covered(self, seconds: float) -> bool:
        """Its own replacement serves or, whatever became of that, the Deployment is complete."""
        deployment, serving = self._deployment, self._serving(seconds)
        if not deployment or not deployment.spec.replicas:
            return False
        own = self.replacement and any(pod.uid == self.replacement.uid for pod in serving)
        return bool(own) or len(serving) >= deployment.spec.replicas

    async def _finish(self) -> End | None:
        """None if the pods that cover it no longer do."""
        why = await self._evict(lambda: self._covered(self._settle))
        if isinstance(why, str):
            return await self.undo(why, failed=not self._session.halted)
        return why

    async def _evict(self, may_go: Callable[[], bool]) -> End | str | None:
        """Its end; or why the server refuses; or None if `may_go` has ceased to hold."""
        session, timing = self._session, self._timing
        began, tries = anyio.current_time(), 0
        while True:
            ready = await confirm_ready(session, self._serving(self._settle))
            if end := await self._ended_by_others():
                return end
            if not (ready and self._live.cache.fresh and may_go()):
                await anyio.sleep(timing.retry)
                return None
            reply = await evict(session, self.pod)
            if reply.answer is Answer.EVICTED:
                return End(Fate.EVICTED)
            if reply.answer is Answer.GONE:
                return self._gone()
            self._in_doubt |= reply.answer is Answer.UNKNOWN
            # A PDB counts the new pod a moment after it is Ready; on a large cluster, far later.
            refused = reply.answer is Answer.BUDGET
            pause = timing.retry * 2 ** min(tries, 3)
            give_up = began + (timing.budget_lag if refused else timing.lag)
            out_of_time = min(give_up, session.halted_at + timing.last_wait)
            final = reply.answer in (Answer.REFUSED, Answer.OVERLAP)
            if final or anyio.current_time() + pause > out_of_time:
                return reply.detail
            tries += 1
            await anyio.sleep(pause)
            if refused:
                await session.wait(
                    self._budget_allows, min(timing.lag, give_up - anyio.current_time())
                )

    def _budget_allows(self) -> bool:
        return all(b.status.disruptions_allowed > 0 for b in self._live.budgets_of(self.pod))

    async def undo(self, why: str, *, failed: bool) -> End:
        try:
            return await self._undo(why, failed)
        except ClusterError as error:
            return End(Fate.STRANDED, f"{why}, and it could not be put back: {error}", failed)

    async def _undo(self, why: str, failed: bool) -> End:
        if self._in_doubt:
            # Its ReplicaSet would delete the replacement, and then the eviction might arrive.
            return End(Fate.STRANDED, f"{why}, and its eviction may yet take effect", failed)
        if not await self._is_wanted_back():
            end = await self._evict(lambda: bool(self._serving(self._settle)))
            if isinstance(end, End):
                return end
            last = "it stays while no pod of the newer version is Ready"
            return End(Fate.STRANDED, f"a rollout has overtaken it, and {end or last}")
        if not await put_back(self._session, self.pod):
            return self._gone()
        return End(Fate.PUT_BACK, why, failed)

    async def _is_wanted_back(self) -> bool:
        """A ReplicaSet that a rollout has emptied would delete it at once, Ready pods or none."""
        if not self._replica_set:
            return False
        collection = api_path(_REPLICA_SETS, self.pod.namespace)
        found = await self._session.api.find(collection, self._replica_set.name)
        if not found or "deletionTimestamp" in found["metadata"]:
            return False
        deployment = self._deployment
        meant_to_stop = self._runs_alone or (deployment and not deployment.spec.replicas)
        return bool(found["spec"]["replicas"] or meant_to_stop)

    async def _await_collection(self) -> End:
        """Its Deployment is gone: the garbage collector deletes it, or was told to orphan it."""

        def collected() -> bool:
            pod = self._live.pod(self.pod)
            return not pod or bool(pod.deleting) or all(o.kind != "Deployment" for o in pod.owners)

        if await self._session.wait(collected, self._timing.lag):
            orphaned = await put_back(self._session, self.pod)
            return End(Fate.PUT_BACK if orphaned else Fate.GONE, "its Deployment was deleted")
        return End(Fate.STRANDED, "its Deployment is gone, and the garbage collector is late")

    async def await_adoption(self) -> None:
        """Until the ReplicaSet has dropped its extra pod, a plan would count that pod."""

        def settled() -> bool:
            pod, replica_set = self._live.pod(self.pod), self._current_set()
            if not replica_set:
                return True
            adopted = not pod or bool(pod.deleting or (pod.owner and not is_detached(pod)))
            return adopted and len(self._live.pods_of(self._set_uid)) <= replica_set.spec.replicas

        await self._session.wait(settled, self._timing.lag, self._set_uid)
