"""Pods grouped by the controller that would replace them."""

from dataclasses import dataclass, field
from operator import attrgetter

from rebalancer.cluster.marks import is_detached
from rebalancer.cluster.meta import Object, OwnerReference
from rebalancer.cluster.objects import Deployment
from rebalancer.cluster.owners import Controller as Controller
from rebalancer.cluster.owners import Owner, Parent, describe_owner, is_changing, is_updating
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot


@dataclass(eq=False, slots=True)
class Workload:
    """The pods of one controller. Mid-rollout a Deployment has several, with one `id`."""

    namespace: str
    kind: str  # of the top owner; "Pod" for a pod that has none
    name: str
    reference: OwnerReference | None = None  # its pods', to their controller
    controller: Controller | None = None  # None: gone, or a kind that we do not read
    parent: Parent | None = None  # its controller's Deployment or Rollout
    in_rollout: bool = False
    pods: list[Pod] = field(default_factory=list)  # not finished, and not being deleted
    ready: int = 0  # of `pods`
    _owner: Owner | None = None
    _id: str = ""

    @property
    def controller_kind(self) -> str:
        return self.reference.kind if self.reference else ""

    @property
    def id(self) -> str:
        if not self._id:
            self._id = f"{self.namespace}/{self.kind}/{self.name}"
        return self._id

    @property
    def deployment(self) -> Deployment | None:
        return self.parent if isinstance(self.parent, Deployment) else None

    @property
    def top(self) -> Object | None:
        return self.parent or self.controller

    @property
    def replicas(self) -> int:
        return self.controller.spec.replicas if self.controller else len(self.pods)

    @property
    def owner(self) -> Owner:
        if self._owner is None:
            if self.reference and self.controller:
                self._owner = describe_owner(self.reference, self.controller, self.parent)
            else:
                no_surge = f"it belongs to a {self.kind}, not a Deployment"
                return Owner(self.controller_kind, len(self.pods), no_surge=no_surge)
        return self._owner


class Workloads:
    """Every pod's workload, in an order that does not depend on the snapshot's."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_owner: dict[object, Workload] = {}
        self._by_reference: dict[int, Workload] = {}  # by its id, since replicas mostly share one
        self._active: dict[str, int] = {}  # revisions in use, by their owner's uid
        revisions: list[Controller] = [*snapshot.replica_sets.values()]
        revisions += snapshot.replication_controllers.values()  # of DeploymentConfigs
        for revision in revisions:
            if (revision.spec.replicas or revision.status.replicas) and (
                parent := revision.metadata.controller
            ):
                self._active[parent.uid] = self._active.get(parent.uid, 0) + 1
        self.pods = sorted(snapshot.pods.values(), key=attrgetter("name"))
        self.pods.sort(key=attrgetter("namespace"))
        self.detached: list[Pod] = []
        last_owner, workload = None, None
        for pod in self.pods:
            if pod.owner is not last_owner or not pod.owner or not workload:
                last_owner, workload = pod.owner, self.of(pod)
                if not pod.owner and not pod.deleting and is_detached(pod):
                    self.detached.append(pod)
            if not pod.deleting and pod.phase not in ("Succeeded", "Failed"):
                workload.pods.append(pod)
                workload.ready += pod.ready
        self.all = list(self._by_owner.values())

    def of(self, pod: Pod) -> Workload:
        owner = pod.owner
        if (known := self._by_reference.get(id(owner))) and known.namespace == pod.namespace:
            return known
        key = (pod.namespace, owner.uid, owner.name) if owner else (pod.namespace, pod.name)
        if (workload := self._by_owner.get(key)) is None:
            workload = self._by_owner[key] = self._trace(pod)
            if owner:
                self._by_reference[id(workload.reference)] = workload
        return workload

    def _trace(self, pod: Pod) -> Workload:
        snapshot, owner, namespace = self._snapshot, pod.owner, pod.namespace
        if owner is None:
            return Workload(namespace, "Pod", pod.name)
        workload = Workload(namespace, owner.kind, owner.name, owner)
        controller: Controller | None = None
        match owner.kind if owner.api_version in ("", "v1", "apps/v1") else "":
            case "ReplicaSet":
                controller = snapshot.replica_sets.get((namespace, owner.name))
            case "StatefulSet":
                controller = snapshot.stateful_sets.get((namespace, owner.name))
            case "DaemonSet":
                controller = snapshot.daemon_sets.get((namespace, owner.name))
            case "ReplicationController":
                controller = snapshot.replication_controllers.get((namespace, owner.name))
        if not controller or controller.metadata.uid != owner.uid:
            return workload
        if not controller.metadata.deletion_timestamp:
            workload.controller = controller
        if owner.kind == "StatefulSet":
            workload.in_rollout = is_updating(controller)
        elif owner.kind != "DaemonSet" and (parent := controller.metadata.controller):
            workload.kind, workload.name = parent.kind, parent.name
            workload.in_rollout = self._active.get(parent.uid, 0) > 1
            if found := snapshot.parent(namespace, parent):
                workload.parent = found
                workload.in_rollout |= is_changing(found, controller)
        return workload
