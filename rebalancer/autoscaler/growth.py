"""Whether a pool's young nodes were added to it, or only took the place of others."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from rebalancer.autoscaler.pauses import is_emptied_by_us, is_leaving, is_suspended
from rebalancer.autoscaler.status import GroupStatus
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import PODS, amounts
from rebalancer.cluster.snapshot import Snapshot

_YOUNG = timedelta(hours=1)
_TOGETHER = timedelta(minutes=5)  # the nodes of one scale-up join within this
_PROVISIONING = timedelta(minutes=15)  # the autoscaler gives up on a node after this
# How full the older nodes would be on their own. The other signs decide which level counts.
_HALF_FULL, _BUSY, _FULL = 0.5, 0.7, 0.85


def has_grown(
    snapshot: Snapshot, pool: str, nodes: list[Node], groups: Iterable[GroupStatus], now: datetime
) -> bool:
    """Whether it was scaled up in the past hour, so that to pack it now would undo that."""
    # A node that was there when we last emptied another has been judged already.
    since = max([now - _YOUNG, *(d.at for d in snapshot.memory.drains if d.pool == pool)])
    nodes = [node for node in nodes if not is_leaving(node) and not is_suspended(node)]
    young = {node.name: node.created for node in nodes if node.created > since}
    if not young:
        return False
    together = _most_together(sorted(young.values()))
    if together >= max(2, len(nodes) / 3):
        return True
    names = {node.name for node in nodes}
    pods = [pod for pod in snapshot.pods.values() if pod.node in names and not pod.finished]
    many = len(young) >= len(nodes) / 5 or together >= max(2, len(nodes) / 10)
    asked_for = _was_asked_for(young, pods, groups)
    if not many and not asked_for and len(young) == 1:
        return False
    level = _FULL if _churns(nodes, now) else (_FULL, _BUSY, _HALF_FULL)[many + asked_for]
    return _load_without(young, nodes, pods) >= level


def nodes_kept(nodes: Iterable[Node]) -> int:
    """How many of a pool's nodes are not on their way out."""
    return sum(
        not (is_leaving(node) or is_emptied_by_us(node) or node.spec.unschedulable) and node.ready
        for node in nodes
    )


def has_regrown(nodes: Collection[Node], emptied_at: datetime, kept: int) -> bool:
    """Whether a pool got larger within an hour of a node being emptied.

    `kept` is what `nodes_kept` gave at that time. A replacement leaves that count as it was.
    """
    joined = [node for node in nodes if emptied_at < node.created <= emptied_at + _YOUNG]
    stayed = nodes_kept(node for node in nodes if node.created <= emptied_at)
    # A node that has only just joined is not Ready yet.
    return bool(joined) and stayed + sum(not is_leaving(node) for node in joined) > kept


def _most_together(times: list[datetime]) -> int:
    first = most = 0
    for last, time in enumerate(times):
        while time - times[first] > _TOGETHER:
            first += 1
        most = max(most, last - first + 1)
    return most


def _was_asked_for(
    young: dict[str, datetime], pods: list[Pod], groups: Iterable[GroupStatus]
) -> bool:
    """A pod waited for one of them, or the autoscaler reports a scale-up as one joined."""
    for pod in pods:
        joined = young.get(pod.node)
        if joined and joined - _PROVISIONING < pod.created < joined and not pod.tied_to_node:
            return True
    reported = [group.scale_up_changed for group in groups if group.scale_up_changed]
    return any(abs(at - joined) < _PROVISIONING for at in reported for joined in young.values())


def _churns(nodes: list[Node], now: datetime) -> bool:
    """Nodes joined in each of the two hours before the last, too."""
    return {1, 2} <= {(now - node.created) // _YOUNG for node in nodes}


def _load_without(young: Collection[str], nodes: list[Node], pods: list[Pod]) -> float:
    """The share of their scarcest resource that the pool's pods would take on its older nodes."""
    room: Counter[str] = Counter()
    offered: set[str] = set()
    for node in nodes:
        size = amounts(node.status.allocatable)
        offered.update(resource for resource, amount in size.items() if amount)
        if node.name not in young:
            room.update(size)
    needed: dict[str, int] = dict.fromkeys(offered, 0)
    for pod in pods:
        if pod.node not in young or not pod.tied_to_node:
            for resource, amount in (*pod.requests.items(), (PODS, 1)):
                if resource in needed:
                    needed[resource] += amount
    return max((amount / max(1, room[r]) for r, amount in needed.items()), default=0)
