"""A pod that has yet to be scheduled."""

from dataclasses import dataclass, field

from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.selectors import Selector


@dataclass(frozen=True, slots=True, eq=False)
class Replacement:
    """What a controller would make in a pod's place. A Pending pod is described in the same way."""

    namespace: str
    labels: dict[str, str]
    spec: PodSpec
    owner_selector: Selector = ()  # its ReplicaSet's, StatefulSet's or ReplicationController's
    refused: str = ""  # why admission would not let it in
    annotations: dict[str, str] = field(default_factory=dict)
