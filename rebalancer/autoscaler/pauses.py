"""When a pool is left alone, because someone else is at work on it or it is in trouble."""

from datetime import datetime, timedelta

from rebalancer.autoscaler.taints import TO_BE_DELETED
from rebalancer.cluster.marks import Purpose, taint_mark
from rebalancer.cluster.meta import find_condition
from rebalancer.cluster.objects import Node

_DELETION_TAINTS = (TO_BE_DELETED, "karpenter.sh/disrupted")
_CORDON = "node.kubernetes.io/unschedulable"
_STANDBY = "buffer.gke.io/standby-capacity-node-suspended"
_FORGOTTEN_CORDON = timedelta(hours=6)
_UPGRADE_GAP = timedelta(minutes=20)  # the longest lull between two nodes of a rolling upgrade


def is_leaving(node: Node) -> bool:
    """An autoscaler, or someone else, is already deleting it."""
    marked = any(taint.key in _DELETION_TAINTS for taint in node.spec.taints)
    return marked or node.metadata.deletion_timestamp is not None


def is_suspended(node: Node) -> bool:
    """It is put to sleep as standby capacity, so it is cordoned and NotReady on purpose."""
    condition = find_condition(node.status.conditions, "Suspended")
    asleep = condition is not None and condition.status == "True"
    return asleep or any(taint.key == _STANDBY for taint in node.spec.taints)


def why_paused(nodes: list[Node], now: datetime) -> str:
    nodes = [node for node in nodes if not is_suspended(node)]
    nodes = [node for node in nodes if not (is_leaving(node) and is_emptied_by_us(node))]
    for node in nodes:
        if is_leaving(node):
            return f"node {node.name} is being deleted"
        if node.spec.unschedulable and not _long_cordoned(node, now):
            return f"node {node.name} is cordoned, so it may be in the middle of a drain"
    if _is_upgrading(nodes, now):
        return "its nodes are being upgraded: their versions differ, and one has just joined"
    # In a pool of hundreds, a few are always down.
    if (unready := sum(not node.ready for node in nodes)) >= max(2, len(nodes) / 20):
        return f"{unready} of its {len(nodes)} nodes are NotReady"
    return ""


def is_emptied_by_us(node: Node) -> bool:
    mark = taint_mark(node)
    return mark is not None and mark.purpose is Purpose.DRAIN


def _long_cordoned(node: Node, now: datetime) -> bool:
    added = next((taint.time_added for taint in node.spec.taints if taint.key == _CORDON), None)
    try:
        return now - datetime.fromisoformat(added or "") > _FORGOTTEN_CORDON
    except (ValueError, TypeError):
        return False


def _is_upgrading(nodes: list[Node], now: datetime) -> bool:
    if not any(now - node.created < _UPGRADE_GAP for node in nodes):
        return False
    infos = [node.status.node_info for node in nodes]
    kubelets = {info.kubelet_version for info in infos} - {""}
    systems = {info.os_image for info in infos} - {""}
    return len(kubelets) > 1 or len(systems) > 1
