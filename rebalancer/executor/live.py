"""The watch cache, indexed for the questions that a move asks again and again."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio

from rebalancer.cluster.budgets import BudgetIndex
from rebalancer.cluster.kinds import PAUSE_NAME
from rebalancer.cluster.marks import is_detached
from rebalancer.cluster.meta import OwnerReference
from rebalancer.cluster.objects import Budget, Namespace, Node, PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Key
from rebalancer.errors import ClusterError
from rebalancer.executor.timing import Timing
from rebalancer.kube.cache import WatchCache

T = TypeVar("T")


class Live:
    def __init__(self, cache: WatchCache, timing: Timing) -> None:
        self.cache = cache
        self.leaving: set[str] = set()  # pods that we evict, before the watch shows it
        self.claimed: set[str] = set()  # new pods that a move takes for its replacement
        self.on_trial: set[str] = set()  # those of them that have not proved themselves
        self.moved: set[str] = set()  # pods that a move has detached or evicted, and not put back
        self.shaken: set[str] = set()  # pods that have restarted or flapped, since `following`
        self.turned_away: set[str] = set()  # pods that the scheduler refuses, since `following`
        self._timing = timing
        self._tables = cache.store.tables
        self._began = anyio.current_time()
        self._owned: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._hosted: dict[str, dict[str, Pod]] = defaultdict(dict)
        self._replica_sets: dict[str, dict[str, PodOwner]] = defaultdict(dict)
        self._ready_at: dict[str, float] = {}
        self._budget_index: BudgetIndex | None = None
        self._wakers: dict[str, anyio.Event] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        for pod in self._tables["Pod"].values():
            self._file_pod(None, pod)
        for replica_set in self._tables["ReplicaSet"].values():
            self._see("ReplicaSet", None, replica_set)
        unsubscribe = self.cache.subscribe(self._see)
        try:
            yield
        finally:
            unsubscribe()

    @property
    def paused(self) -> bool:
        return bool(self._tables[PAUSE_NAME])

    @property
    def nodes(self) -> list[Node]:
        return list(self._tables["Node"].values())

    @property
    def budgets(self) -> dict[Key, Budget]:
        return self._tables["PodDisruptionBudget"]

    def budgets_of(self, pod: Pod) -> list[Budget]:
        if self._budget_index is None:
            self._budget_index = BudgetIndex(self.budgets.values())
        indexed = self._budget_index.selecting(pod.namespace, pod.labels)
        return [self.budgets[budget.namespace, budget.name] for budget in indexed]

    def namespace(self, name: str) -> Namespace | None:
        return self._tables["Namespace"].get(("", name))

    def node(self, name: str) -> Node | None:
        return self._tables["Node"].get(("", name))

    def pod(self, pod: Pod) -> Pod | None:
        """The same pod as it is now; not another that has taken its name."""
        found = self.cache.store.pods.get((pod.namespace, pod.name))
        return found if found and found.uid == pod.uid else None

    def owner(self, namespace: str, reference: OwnerReference | None) -> Any:
        """None if it is gone, or of a kind that is not read."""
        if reference is None:
            return None
        found = self._tables.get(reference.kind, {}).get((namespace, reference.name))
        return found if found and found.metadata.uid == reference.uid else None

    def pods_of(self, owner_uid: str) -> list[Pod]:
        """Those that are not on their way out; for a Deployment, of all its ReplicaSets."""
        return [
            pod
            for uid in (owner_uid, *self._replica_sets.get(owner_uid, ()))
            for pod in self._owned.get(uid, {}).values()
            if not (pod.deleting or pod.finished or pod.uid in self.leaving or is_detached(pod))
        ]

    def owned_by(self, owner_uid: str) -> dict[str, Pod]:
        """By uid, in whatever state they are."""
        return dict(self._owned.get(owner_uid, {}))

    def all(self, kind: str, namespace: str) -> list[Any]:
        return [found for key, found in self._tables[kind].items() if key[0] == namespace]

    def pods_on(self, node: str) -> list[Pod]:
        return [pod for pod in self._hosted.get(node, {}).values() if not pod.finished]

    def ready_for(self, pod: Pod) -> float:
        """Seconds without a break; by our own clock if we saw it start, as a node's may be off."""
        if not pod.ready:
            return -1
        if pod.uid in self._ready_at:
            return anyio.current_time() - self._ready_at[pod.uid]
        stated = (self._timing.now() - pod.ready_changed).total_seconds()
        return max(stated, anyio.current_time() - self._began)

    async def change(self, owner_uid: str = "") -> None:
        """Returns when one of that controller's pods changes, and after a tick at the latest."""
        with anyio.move_on_after(self._timing.tick):
            await self._wakers.setdefault(owner_uid, anyio.Event()).wait()

    async def wait(self, find: Callable[[], T], seconds: float, owner_uid: str = "") -> T:
        """The first true value that is found or, once the time is up, a false one."""
        deadline = anyio.current_time() + seconds
        while not (found := find()) and anyio.current_time() < deadline:
            await self.change(owner_uid)
        return found

    async def catch_up(self, shows_our_write: Callable[[], object] = lambda: True) -> None:
        with anyio.move_on_after(self._timing.lag):
            await self.cache.until(lambda: self.cache.fresh and shows_our_write())
            return
        raise ClusterError(
            f"the watch of the cluster has been behind for {self._timing.lag:g} s, "
            "so it is not safe to go on: check the API server"
        )

    def _see(self, kind: str, old: Any, new: Any) -> None:
        if kind == "Pod":
            self._file_pod(old, new)
            self._follow_pod(old, new)
        elif kind == "PodDisruptionBudget" and not (old and new and old.spec == new.spec):
            self._budget_index = None
        elif kind == "ReplicaSet":
            if old and (parent := old.metadata.controller):
                self._replica_sets[parent.uid].pop(old.metadata.uid, None)
            if new and (parent := new.metadata.controller):
                self._replica_sets[parent.uid][new.metadata.uid] = new

    def _file_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self._hosted[old.node].pop(old.uid, None)
            if old.owner:
                self._owned[old.owner.uid].pop(old.uid, None)
        if new:
            self._hosted[new.node][new.uid] = new
            if new.owner:
                self._owned[new.owner.uid][new.uid] = new

    def _follow_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.turned_away.discard(old.uid)
            if not new:
                self._ready_at.pop(old.uid, None)
        if old and new and old.ready and (not new.ready or old.restarted != new.restarted):
            self.shaken.add(new.uid)
        if new and new.unschedulable:
            self.turned_away.add(new.uid)
        if new and new.ready and not (old and old.ready and old.ready_changed == new.ready_changed):
            self._ready_at[new.uid] = anyio.current_time()
        for pod in (old, new):
            if pod and pod.owner and (waker := self._wakers.pop(pod.owner.uid, None)):
                waker.set()
