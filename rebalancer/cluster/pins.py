"""Pins: for a few seconds, an admission policy lets a new pod be bound only to certain nodes."""

from datetime import datetime
from typing import TYPE_CHECKING

from rebalancer.cluster.meta import Object, Wire
from rebalancer.cluster.pods import Pod

if TYPE_CHECKING:
    from rebalancer.cluster.snapshot import Snapshot

GROUP = "rebalancer.internal"  # a group needs a dot, and nobody can own a name under .internal
API_VERSION = f"{GROUP}/v1"
KIND = "PinSet"
RESOURCE = "pinsets"
PINS_NAME = "rebalancer-pins"  # of the one PinSet, the admission policy and its binding

# The API server cuts a generateName to this length, and adds that many random characters.
_LONGEST_PREFIX, _RANDOM_SUFFIX = 58, 5


class Pin(Wire, frozen=True):  # type: ignore[misc]
    nodes: tuple[str, ...]
    until: datetime  # by the API server's clock


class PinSet(Object):
    pins: dict[str, Pin] = {}


def pin_key(pod: Pod, owner_kind: str) -> str:
    """The key that catches the pod's replacement, or "" if its name cannot be foreseen.

    A Binding shows nothing of a pod but its name, so the key is all that is known of that name.
    """
    if owner_kind == "StatefulSet":
        return f"{pod.namespace}.{pod.name}"
    if owner_kind in ("ReplicaSet", "ReplicationController") and pod.owner:
        return f"{pod.namespace}.{(pod.owner.name + '-')[:_LONGEST_PREFIX]}"
    return ""


def keys_catching(namespace: str, name: str) -> tuple[str, str]:
    """The keys under which the admission policy looks for a pod's pin, in that order."""
    return f"{namespace}.{name}", f"{namespace}.{name[:-_RANDOM_SUFFIX]}"


def pins_work(snapshot: "Snapshot", now: datetime) -> bool:
    """They are installed, and no run has lately found them broken."""
    return snapshot.pins is not None and not snapshot.memory.active_pin_fault(now)
