"""Tells a node that someone is draining from one that is only cordoned."""

from collections.abc import Callable, Iterable
from datetime import datetime

from rebalancer.autoscaler.pauses import is_leaving, is_suspended
from rebalancer.cluster.marks import is_detached
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod

_CORDON = "node.kubernetes.io/unschedulable"


def may_be_drained(node: Node) -> bool:
    return is_leaving(node) or (node.spec.unschedulable and not is_suspended(node))


def held_in_drain(node: Node, pods: Iterable[Pod], is_held: Callable[[Pod], bool]) -> list[Pod]:
    """Those of its pods that a drain is waiting for. `is_held`: a PDB refuses its eviction."""
    if not may_be_drained(node):
        return []
    held = []
    for pod in pods:
        if pod.tied_to_node or pod.finished or pod.deleting or is_detached(pod):
            continue
        if is_held(pod):
            held.append(pod)
        elif not (is_leaving(node) or _came_back(pod, node)):
            return []  # a drain would have evicted this one, so the node is only cordoned
    return held


def _came_back(pod: Pod, node: Node) -> bool:
    """It tolerates the cordon, and its controller has made it since. No drain evicts it again."""
    added = next((taint.time_added for taint in node.spec.taints if taint.key == _CORDON), None)
    if not pod.owner or not any(t.key in ("", _CORDON) for t in pod.spec.tolerations):
        return False
    try:
        return pod.created >= datetime.fromisoformat(added or "")
    except (ValueError, TypeError):
        return False
