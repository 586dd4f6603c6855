"""The cluster autoscaler's status ConfigMap: text up to its release 1.29, YAML since."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from rebalancer.cluster.meta import Wire
from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.pods import LONG_AGO
from rebalancer.errors import InputError

STALE = timedelta(minutes=15)
_LAST_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"
_TEXT_HEADING = "Cluster-autoscaler status at"
_IN_PROGRESS = "InProgress"
_BACKOFF = "Backoff"
_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)")


class GroupStatus(Struct, frozen=True):
    name: str
    minimum: int
    size: int  # the nodes that it has or is about to have
    scaling_up: bool
    target: int = 0  # the nodes that it is meant to have
    registered: int = 0  # those that have joined the cluster
    scale_up_changed: datetime | None = None  # when a scale-up last began or ended
    written: datetime | None = None  # that of the status that lists it
    may_grow: bool = True  # it is neither at its maximum nor backing off


class Status(Struct, frozen=True):
    written: datetime | None = None
    groups: tuple[GroupStatus, ...] = ()
    scaling_up: bool = False
    problem: str = ""  # why it may leave groups out


def read_status(stored: Iterable[ConfigMap]) -> Status:
    """What all the autoscalers say. Never raises: a status that makes no sense has a `problem`."""
    each = [
        _parse(one.data.get("status", ""), one.metadata.annotations.get(_LAST_UPDATED, ""))
        for one in stored
    ]
    copies: dict[str, list[GroupStatus]] = defaultdict(list)
    for status in each:
        for group in status.groups:
            copies[group.name].append(group)
    newest = max((status.written for status in each if status.written), default=None)
    # An autoscaler that was killed, and then installed elsewhere, leaves its status behind.
    live = [s for s in each if not (s.written and newest and newest - s.written > STALE)]
    return Status(
        newest,
        tuple(map(_agreed, copies.values())),
        any(status.scaling_up for status in live),
        next((status.problem for status in live if status.problem), ""),
    )


def _agreed(copies: list[GroupStatus]) -> GroupStatus:
    """The latest word on a group, with the largest minimum that a current status gives it."""
    latest = max(copies, key=lambda group: group.written or LONG_AGO)
    since = (latest.written or LONG_AGO) - STALE
    minimum = max(group.minimum for group in copies if (group.written or LONG_AGO) >= since)
    return replace(latest, minimum=minimum)


@lru_cache(maxsize=16)  # a run reads the same texts again and again
def _parse(text: str, last_updated: str) -> Status:
    try:
        status = _from_text(text) if text.lstrip().startswith(_TEXT_HEADING) else _from_yaml(text)
    except (InputError, ValueError):
        return Status(problem="the autoscaler's status is in no known format")
    written = status.written or _go_time(last_updated)
    groups = tuple(replace(group, written=written) for group in status.groups)
    return replace(status, written=written, groups=groups)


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
    target, registered = counts.get("cloudProviderTarget", 0), counts.get("registered", 0)
    scale_up = rest.partition("ScaleUp:")[2].partition("ScaleDown:")[0]
    return GroupStatus(
        name.strip(),
        counts["minSize"],
        max(target, registered),
        _text_scaling_up(rest),
        target,
        registered,
        _go_time(scale_up.partition("LastTransitionTime:")[2]),
        may_grow=target < counts.get("maxSize", target + 1) and _BACKOFF not in scale_up,
    )


def _text_scaling_up(block: str) -> bool:
    return re.search(rf"ScaleUp:[ \t]*{_IN_PROGRESS}", block) is not None


class _Registered(Wire):
    total: int = 0


class _Counts(Wire):
    registered: _Registered = field(default_factory=_Registered)


class _Condition(Wire):
    status: str = ""
    last_transition_time: object = None
    min_size: int = 0
    max_size: int = 2**31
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
            part.health.cloud_provider_target,
            part.health.node_counts.registered.total,
            _go_time(str(part.scale_up.last_transition_time)),
            may_grow=part.health.cloud_provider_target < part.health.max_size
            and part.scale_up.status != _BACKOFF,
        )
        for part in document.node_groups or ()
    )
    scaling_up = document.cluster_wide.scale_up.status == _IN_PROGRESS
    return Status(_go_time(document.time), groups, scaling_up)
