"""What each kind of workload allows: its template, its rollout state, and whether it can surge."""

import hashlib

import msgspec
from msgspec import Struct

from rebalancer.cluster.marks import TEMPLATE_HASH
from rebalancer.cluster.meta import Object, OwnerReference
from rebalancer.cluster.objects import Deployment, PodOwner, ReplicationController, scaled
from rebalancer.cluster.podspec import Template
from rebalancer.cluster.rollouts import ROLLOUT_HASH, Rollout

Controller = PodOwner | ReplicationController
Parent = Deployment | Rollout


class ObjectVersion(Struct, frozen=True, rename="camel"):
    """An object as it was seen: enough to find it again, and to tell whether it was edited."""

    reference: OwnerReference
    generation: int
    annotations: dict[str, str]

    @classmethod
    def of(cls, reference: OwnerReference, found: Object) -> "ObjectVersion":
        return cls(reference, found.metadata.generation, found.metadata.annotations)

    def is_current(self, now: Object | None) -> bool:
        if now is None or now.metadata.deletion_timestamp:
            return False
        meta = now.metadata
        return (meta.generation, meta.annotations) == (self.generation, self.annotations)


class Owner(Struct, frozen=True, rename="camel"):
    """The controller that replaces a pod. The defaults are those of one that cannot surge."""

    kind: str  # of the controller, such as ReplicaSet; "" for a pod that has none
    replicas: int
    controller: ObjectVersion | None = None  # None: gone, or of a kind that is not read
    parent: ObjectVersion | None = None  # such as a ReplicaSet's Deployment
    template: Template | None = None
    min_ready_seconds: int = 0
    max_unavailable: int = 1  # how many pods its own rollouts may take down at once
    max_surge: int = 0
    detach_label: str = ""  # without this label, a pod is let go and replaced
    no_surge: str = ""  # why it cannot surge, or ""
    update_revision: str = ""  # a StatefulSet's

    @property
    def keeps_names(self) -> bool:
        """A new pod has the old one's name, so it is made only once that has gone."""
        return self.kind == "StatefulSet"

    @property
    def replaces_at_once(self) -> bool:
        """It makes a new pod while the old one is still stopping."""
        return self.kind in ("ReplicaSet", "ReplicationController")

    @property
    def revision(self) -> str:
        """Changes when its template does."""
        if self.parent and self.controller:  # it makes a new controller for each template
            return self.controller.reference.name
        digest = hashlib.sha256(msgspec.json.encode(self.template, order="sorted"))
        return self.update_revision or digest.hexdigest()[:10]


def describe_owner(
    reference: OwnerReference, controller: Controller, parent: Parent | None
) -> Owner:
    """`reference` is the pod's, to `controller`."""
    above, spec = controller.metadata.controller, controller.spec
    owner = Owner(
        kind=reference.kind,
        replicas=spec.replicas,
        controller=ObjectVersion.of(reference, controller),
        template=spec.template,
        min_ready_seconds=spec.min_ready_seconds,
        no_surge=f"it belongs to a {(above or reference).kind}, not a Deployment",
        update_revision=controller.status.update_revision,
    )
    if not (parent and above):
        return owner
    owner = msgspec.structs.replace(owner, parent=ObjectVersion.of(above, parent))
    return _under_deployment(owner, parent) if isinstance(parent, Deployment) else owner


def _under_deployment(owner: Owner, deployment: Deployment) -> Owner:
    strategy, surge, unavailable = deployment.spec.strategy, 0, 1
    no_surge = f"its Deployment's strategy is {strategy.type}"
    if strategy.type == "RollingUpdate":
        rolling = strategy.rolling_update
        surge = scaled(rolling.max_surge, owner.replicas, round_up=True)
        unavailable = scaled(rolling.max_unavailable, owner.replicas, round_up=False)
        no_surge = "" if surge else "its Deployment's maxSurge is 0"
    return msgspec.structs.replace(
        owner,
        min_ready_seconds=deployment.spec.min_ready_seconds,
        max_unavailable=unavailable or (0 if surge else 1),
        max_surge=surge,
        detach_label=TEMPLATE_HASH,
        no_surge=no_surge,
    )


def is_changing(parent: Parent, replica_set: Controller) -> bool:
    """It is in a rollout, or its controller has yet to act on an edit such as a new size."""
    if isinstance(parent, Rollout):
        is_stable = replica_set.metadata.labels.get(ROLLOUT_HASH) == parent.status.stable_rs
        busy = bool(parent.unsettled) or not is_stable
    else:
        busy = 0 < parent.status.observed_generation < parent.metadata.generation
    resized = parent.spec.replicas != replica_set.spec.replicas
    return busy or resized or bool(parent.metadata.deletion_timestamp)


def is_updating(stateful_set: Controller) -> bool:
    strategy = getattr(stateful_set.spec, "update_strategy", None)
    if strategy and strategy.type == "OnDelete":
        return False  # its revisions can differ for ever
    return stateful_set.status.current_revision != stateful_set.status.update_revision
