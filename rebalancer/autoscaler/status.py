"""The cluster autoscaler's status ConfigMap: text up to its release 1.29, YAML since."""

import re
from datetime import datetime
from functools import lru_cache

import msgspec
from msgspec import Struct, field

from rebalancer.cluster.meta import Wire
from rebalancer.cluster.objects import ConfigMap
from rebalancer.errors import InputError

_LAST_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"
_TEXT_HEADING = "Cluster-autoscaler status at"
_IN_PROGRESS = "InProgress"
_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)")


class GroupStatus(Struct, frozen=True):
    name: str
    minimum: int
    size: int  # the nodes that it has or is about to have
    scaling_up: bool


class Status(Struct, frozen=True):
    written: datetime | None = None
    groups: tuple[GroupStatus, ...] = ()
    scaling_up: bool = False
    problem: str = ""  # why it says nothing of the groups


def read_status(stored: ConfigMap) -> Status:
    """Never raises: a status that makes no sense has a `problem`."""
    return _parse(stored.data.get("status", ""), stored.metadata.annotations.get(_LAST_UPDATED, ""))


@lru_cache(maxsize=2)  # every wave of a run reads the same text
def _parse(text: str, last_updated: str) -> Status:
    try:
        status = _from_text(text) if text.lstrip().startswith(_TEXT_HEADING) else _from_yaml(text)
    except (InputError, ValueError):
        return Status(problem="the autoscaler's status is in no known format")
    return msgspec.structs.replace(status, written=status.written or _go_time(last_updated))


def _go_time(text: str) -> datetime | None:
    found = _GO_TIME.search(text)
    try:
        return datetime.fromisoformat("{}T{}{}".format(*found.groups())) if found else None
    except ValueError:
        return None


_STARTING = Status(problem="the autoscaler is still starting")


def _from_text(text: str) -> Status:
    if "Initializing" in text.partition("Cluster-wide:")[0]:
        return _STARTING
    cluster, _, listed = text.partition("NodeGroups:")
    if "Cluster-wide:" not in cluster:
        raise ValueError("no cluster-wide part")
    groups = tuple(map(_text_group, re.split(r"(?m)^[ \t]*Name:", listed)[1:]))
    return Status(_go_time(text.lstrip().partition("\n")[0]), groups, _text_scaling_up(cluster))


def _text_group(block: str) -> GroupStatus:
    name, _, rest = block.partition("\n")
    counts = {key: int(value) for key, value in re.findall(r"\b(\w+)=(\d{1,9})\b", rest)}
    if "minSize" not in counts or not name.strip():
        raise ValueError("a group without a name or a minimum")
    size = max(counts.get("cloudProviderTarget", 0), counts.get("registered", 0))
    return GroupStatus(name.strip(), counts["minSize"], size, _text_scaling_up(rest))


def _text_scaling_up(block: str) -> bool:
    return re.search(rf"ScaleUp:[ \t]*{_IN_PROGRESS}", block) is not None


class _Registered(Wire):
    total: int = 0


class _Counts(Wire):
    registered: _Registered = field(default_factory=_Registered)


class _Condition(Wire):
    status: str = ""
    min_size: int = 0
    cloud_provider_target: int = 0
    node_counts: _Counts = field(default_factory=_Counts)


class _Part(Wire):
    name: str | int = ""
    health: _Condition = field(default_factory=_Condition)
    scale_up: _Condition = field(default_factory=_Condition)


class _Document(Wire):
    autoscaler_status: str
    time: str = ""
    cluster_wide: _Part = field(default_factory=_Part)
    node_groups: tuple[_Part, ...] | None = None


def _from_yaml(text: str) -> Status:
    from rebalancer.policy.documents import read_documents  # brings in the YAML parser

    (loaded,) = read_documents(text.encode(), "the autoscaler's status")
    document = msgspec.convert(loaded, _Document)
    if document.autoscaler_status != "Running":
        return _STARTING
    groups = tuple(
        GroupStatus(
            str(part.name),
            max(0, part.health.min_size),
            max(part.health.cloud_provider_target, part.health.node_counts.registered.total),
            part.scale_up.status == _IN_PROGRESS,
        )
        for part in document.node_groups or ()
    )
    scaling_up = document.cluster_wide.scale_up.status == _IN_PROGRESS
    return Status(_go_time(document.time), groups, scaling_up)
