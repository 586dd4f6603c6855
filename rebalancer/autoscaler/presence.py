"""Signs of a cluster autoscaler whose status is absent. It deletes that whenever it restarts."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from rebalancer.autoscaler.installations import installed
from rebalancer.autoscaler.status import read_status
from rebalancer.autoscaler.taints import DELETION_CANDIDATE, TO_BE_DELETED
from rebalancer.autoscaler.trust import believed
from rebalancer.cluster.marks import Purpose, taint_mark
from rebalancer.cluster.memory import KEPT_FOR
from rebalancer.cluster.objects import Node
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Goal

_LONGEST_RESTART = timedelta(hours=1)


def sign_of_autoscaler(
    snapshot: Snapshot, unexplained: Mapping[str, list[Node]], now: datetime
) -> str:
    """Why an autoscaler that no status speaks for may manage these pools, or ""."""
    return next(_signs(snapshot, unexplained, now), "")


def _signs(snapshot: Snapshot, pools: Mapping[str, list[Node]], now: datetime) -> Iterator[str]:
    for stored in believed(snapshot, snapshot.vanished_status):
        if (written := read_status([stored]).written) and now - written < _LONGEST_RESTART:
            yield f"it was in namespace {stored.namespace} within the hour"
    # A namespace holds one status at most, which need not be in the autoscaler's own.
    names = dict(sorted(installed(snapshot)))
    statuses = believed(snapshot, snapshot.autoscaler_status)
    if len(names) > len(statuses):
        namespace = min(names.keys() - {status.namespace for status in statuses})
        yield f"it is installed as {namespace}/{names[namespace]}"
    nodes = {node.name: node for members in pools.values() for node in members}
    for name, node in nodes.items():
        if any(taint.key in (TO_BE_DELETED, DELETION_CANDIDATE) for taint in node.spec.taints):
            yield f"node {name} has its taint"
        if (mark := taint_mark(node)) and mark.purpose is Purpose.DRAIN and mark.expires > now:
            yield f"node {name} is being held empty for it"
    if statuses:
        return  # a pool that was packed, and is no longer listed, has left the autoscaler's care
    for drain in snapshot.memory.drains:
        if drain.pool in pools and now - drain.at < KEPT_FOR:
            yield f"node {drain.node} was emptied for it in the past day"
    elsewhere = {drain.node for drain in snapshot.memory.drains} | (snapshot.nodes.keys() - nodes)
    for move in snapshot.memory.landings:
        packed = move.goal == Goal.CONSOLIDATE and now - move.at < KEPT_FOR
        if packed and move.target in nodes and move.source not in elsewhere:
            yield f"pods were packed onto node {move.target} for it in the past day"
