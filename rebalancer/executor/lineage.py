"""The ReplicaSet and the workload that a detached pod came from, as they are now."""

from msgspec.structs import replace

from rebalancer.cluster.marks import DETACHED, TEMPLATE_HASH
from rebalancer.cluster.meta import OwnerReference
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.owners import Parent, describe_owner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.rollouts import ROLLOUT_HASH
from rebalancer.cluster.selectors import matches
from rebalancer.executor.live import Live

_SET = "ReplicaSet"
_LABELS = {"Deployment": TEMPLATE_HASH, "Rollout": ROLLOUT_HASH}  # the last that matches counts


class Lineage:
    """`label` is the one that was taken off the pod. `controller` and `parent` may be gone."""

    def __init__(
        self,
        live: Live,
        namespace: str,
        label: str,
        controller: OwnerReference | None,
        parent: OwnerReference | None,
    ) -> None:
        self._live, self._namespace = live, namespace
        self.label, self.controller, self.parent = label, controller, parent
        self._first_set, self._first_workload = self.replica_set, self.workload

    @classmethod
    def trace(cls, live: Live, pod: Pod) -> "Lineage":
        """Of a pod that an earlier run left. It has an owner only where that was allowed."""
        value, named = pod.annotations[DETACHED], next(iter(pod.owners), None)
        for found in live.all(_SET, pod.namespace):
            selected = found.spec.selector.match_labels if found.spec.selector else {}
            for label in (key for key in selected if selected[key] == value):
                if matches(found.selector, pod.labels | {label: value}):
                    controller = OwnerReference(_SET, found.name, found.metadata.uid, "apps/v1")
                    return cls(live, pod.namespace, label, controller, found.metadata.controller)
        # A Rollout may take its template from a Deployment, whose selector then matches too.
        for kind in _LABELS if not named else ():
            version = live.cache.store.kinds[kind].api_version
            for found in live.all(kind, pod.namespace):
                if found.spec.selector and matches(found.spec.selector.compiled(), pod.labels):
                    named = OwnerReference(kind, found.name, found.metadata.uid, version)
        label = _LABELS.get(named.kind if named else "", TEMPLATE_HASH)
        return cls(live, pod.namespace, label, None, named)

    @property
    def id(self) -> str:
        return f"{self._namespace}/{self.parent.kind}/{self.parent.name}" if self.parent else ""

    @property
    def kind(self) -> str:
        return self.parent.kind if self.parent else "workload"

    @property
    def set_uid(self) -> str:
        return self.controller.uid if self.controller else ""

    @property
    def replica_set(self) -> PodOwner | None:
        found: PodOwner | None = self._live.owner(self._namespace, self.controller)
        return found

    @property
    def workload(self) -> Parent | None:
        found: Parent | None = self._live.owner(self._namespace, self.parent)
        return None if not found or found.metadata.deletion_timestamp else found

    @property
    def overtaken(self) -> bool:
        """Its workload has been edited or deleted, so what happens next is not our doing."""
        first, now = self._first_workload, self.workload
        return not (first and now) or first.metadata.generation != now.metadata.generation

    @property
    def resized(self) -> bool:
        """Its ReplicaSet has been scaled or has gone, and so has its own reason to delete pods."""
        first, now = self._first_set, self.replica_set
        return not (first and now) or first.spec.replicas != now.spec.replicas

    @property
    def unwanted(self) -> str:
        """Why its workload wants no extra pod now, whether or not another serves; or ""."""
        if not (workload := self.workload):
            return ""
        if not workload.spec.replicas:
            return f"its {self.kind} was scaled to zero"
        if not (self.controller and (first := self._first_set)):
            return ""
        # A Recreate rollout waits for old pods to go, but does not see one that is detached.
        full_size = replace(first, spec=replace(first.spec, replicas=workload.spec.replicas))
        return describe_owner(self.controller, full_size, workload).no_surge

    @property
    def pods(self) -> list[Pod]:
        """Those that its ReplicaSet has now."""
        return self._live.pods_of(self.set_uid)

    @property
    def is_full(self) -> bool:
        """Its ReplicaSet would have to delete a pod to take another."""
        return bool(self.replica_set and len(self.pods) >= self.replica_set.spec.replicas)
