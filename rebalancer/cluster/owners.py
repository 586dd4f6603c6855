"""What each kind of workload allows: its template, its rollout state, and whether it can surge."""

import hashlib

import msgspec
from msgspec import Struct

from rebalancer.cluster.marks import HASH_LABELS, TEMPLATE_HASH
from rebalancer.cluster.meta import Object, OwnerReference
from rebalancer.cluster.objects import (
    Deployment,
    IntOrPercent,
    PodOwner,
    ReplicationController,
    scaled,
)
from rebalancer.cluster.podspec import Template
from rebalancer.cluster.rollouts import ROLLOUT_HASH, Canary, Rollout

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
    if isinstance(parent, Rollout):
        owner = _under_rollout(owner, parent)
    else:
        owner = _under_deployment(owner, parent)
    if spec.template.metadata.labels.keys() >= HASH_LABELS:
        # With one of them left, the pod would not be known as detached.
        no_surge = f"its pods have both the labels {TEMPLATE_HASH} and {ROLLOUT_HASH}"
        return msgspec.structs.replace(owner, no_surge=no_surge)
    return owner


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


def _under_rollout(owner: Owner, rollout: Rollout) -> Owner:
    """By its spec alone: our own surge makes its status Progressing for a while."""
    strategy, surge = rollout.spec.strategy, 0
    canary, limits = strategy.canary, strategy.canary or strategy.blue_green or Canary()
    try:
        unavailable = _rollout_limit(limits.max_unavailable, owner.replicas, round_up=False)
        # These all send traffic by the hash, so a detached pod would get none.
        if not canary:
            no_surge = "its Rollout's strategy is not canary"
        elif canary.traffic_routing is not None:
            no_surge = "its Rollout has trafficRouting"
        elif service := canary.stable_service or canary.canary_service:
            no_surge = f"its Rollout has Service {service} select it by {ROLLOUT_HASH}"
        else:
            surge = _rollout_limit(canary.max_surge, owner.replicas, round_up=True)
            no_surge = "" if surge else "its Rollout's maxSurge is 0"
    except ValueError as error:  # the API server does not check a Rollout's limits
        unavailable, no_surge = 0, f"its Rollout's strategy is invalid: {error}"
    keeps_all = surge or limits.max_unavailable in (0, "0%")
    return msgspec.structs.replace(
        owner,
        min_ready_seconds=rollout.spec.min_ready_seconds,
        max_unavailable=unavailable or (0 if keeps_all else 1),
        max_surge=surge,
        detach_label=ROLLOUT_HASH,
        no_surge=no_surge,
    )


def _rollout_limit(value: IntOrPercent, replicas: int, *, round_up: bool) -> int:
    """Argo Rollouts reads any string as a percentage."""
    limit = value.removesuffix("%") + "%" if isinstance(value, str) else value
    return scaled(limit, replicas, round_up=round_up)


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
