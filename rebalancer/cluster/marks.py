"""The names that we write to a cluster, and how each mark says what it is and when it ends."""

from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct

from rebalancer.cluster.objects import Budget, Node
from rebalancer.cluster.pods import LONG_AGO, Pod
from rebalancer.cluster.podspec import Taint
from rebalancer.cluster.rollouts import ROLLOUT_HASH

TAINT_KEY = "rebalancer/avoid"  # PreferNoSchedule; its value is PURPOSE-UNIXTIME
EXPIRES = "rebalancer/expires"  # annotation on our PDBs and on detached pods; RFC 3339
DETACHED = "rebalancer/detached"  # annotation on a detached pod: the hash label that it had
TEMPORARY = "rebalancer/temporary"  # label on our PDBs, "true"
MANAGED_BY = {"app.kubernetes.io/managed-by": "rebalancer"}  # label on what we create
TEMPLATE_HASH = "pod-template-hash"
HASH_LABELS = frozenset({TEMPLATE_HASH, ROLLOUT_HASH})  # a pod is detached by removing its own
# Of two Ready pods, a ReplicaSet that has one too many deletes the one with the lower cost.
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
GOES_FIRST = "-2147483641"  # near the least there is, and odd enough to be known as ours

# Annotations that users set, on a pod, its template, its Deployment or its namespace.
PROTECT = "rebalancer/protect"  # "true": never move it
ALLOW = "rebalancer/allow"  # protections to lift, by name, separated by commas
SOAK = "rebalancer/soak"  # a duration, in place of limits.soak
SILENCE = "rebalancer/silence"  # audit findings to leave out, by id, separated by commas


class Purpose(StrEnum):
    STEER = "steer"  # lasts for one move
    DRAIN = "drain"  # keeps a node empty until the autoscaler removes it


class TaintMark(Struct, frozen=True):
    purpose: Purpose
    expires: datetime

    def taint(self) -> Taint:
        return Taint(
            TAINT_KEY, "PreferNoSchedule", f"{self.purpose}-{self.expires.timestamp():.0f}"
        )


def taint_mark(node: Node) -> TaintMark | None:
    """Our taint on a node. One that cannot be read counts as expired."""
    for taint in node.spec.taints:
        if taint.key == TAINT_KEY and taint.effect == "PreferNoSchedule":
            purpose, _, seconds = taint.value.partition("-")
            try:
                return TaintMark(Purpose(purpose), datetime.fromtimestamp(int(seconds), UTC))
            except (ValueError, OverflowError, OSError):
                return TaintMark(Purpose.STEER, LONG_AGO)
    return None


def is_temporary(budget: Budget) -> bool:
    return budget.metadata.labels.get(TEMPORARY) == "true"


def is_detached(pod: Pod) -> bool:
    return DETACHED in pod.annotations and HASH_LABELS.isdisjoint(pod.labels)


def goes_first(pod: Pod) -> bool:
    """It is the new pod of a surge that is being undone."""
    return pod.annotations.get(DELETION_COST) == GOES_FIRST


def expiry(annotations: dict[str, str]) -> datetime:
    """When a PDB or a detachment ends. One that cannot be read counts as expired."""
    try:
        return datetime.fromisoformat(annotations.get(EXPIRES, "")).astimezone(UTC)
    except (ValueError, OverflowError):
        return LONG_AGO


def expiry_text(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
