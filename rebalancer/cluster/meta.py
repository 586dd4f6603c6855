"""What all API objects share. Fields that are not declared are never decoded or saved."""

from datetime import datetime
from functools import lru_cache

from msgspec import Struct

_RELEVANT_ANNOTATIONS = (
    "rebalancer/",
    "cluster-autoscaler.kubernetes.io/",
    "delay-deletion.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/do-not-",
    "descheduler.alpha.kubernetes.io/",
    "scheduler.alpha.kubernetes.io/",
    "openshift.io/node-selector",
    "machine.openshift.io/machine",
    "cluster.x-k8s.io/owner-",
    "oci.oraclecloud.com/node-pool-id",
    "oci.oraclecloud.com/instancepool-id",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "gang.scheduling.koordinator.sh/name",
    "yunikorn.apache.org/task-group-name",
    "pod-group-name",
    "kubernetes.io/config.mirror",
    "vpaUpdates",
    "controller.kubernetes.io/pod-deletion-cost",
)


class Wire(Struct, rename="camel", omit_defaults=True):
    """A part of an object, shaped as the API server sends it."""


class OwnerReference(Wire, frozen=True, gc=False):  # type: ignore[misc]
    kind: str
    name: str
    uid: str = ""
    api_version: str = ""
    controller: bool = False
    block_owner_deletion: bool = False


class Condition(Wire, gc=False):
    type: str
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class Meta(Wire, gc=False):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    def __post_init__(self) -> None:
        # Other annotations can be large, and can hold secrets.
        if self.annotations:
            self.annotations = {k: v for k, v in self.annotations.items() if _is_relevant(k)}

    @property
    def controller(self) -> OwnerReference | None:
        for reference in self.owner_references:
            if reference.controller:
                return reference
        return None


class Object(Wire):
    metadata: Meta

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace


@lru_cache(maxsize=4096)
def _is_relevant(annotation: str) -> bool:
    return annotation.startswith(_RELEVANT_ANNOTATIONS)


def find_condition(conditions: tuple[Condition, ...], kind: str) -> Condition | None:
    for condition in conditions:
        if condition.type == kind:
            return condition
    return None
