"""Finds everything temporary of ours in a snapshot."""

from rebalancer.cluster.marks import expiry, is_detached, is_temporary, taint_mark
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner.plan import Mark


def find_marks(snapshot: Snapshot) -> list[Mark]:
    marks = [
        Mark("detached-pod", pod.namespace, pod.name, expiry(pod.annotations))
        for pod in snapshot.pods.values()
        if pod.annotations and is_detached(pod) and not pod.deleting
    ]
    marks += [
        Mark("pdb", budget.namespace, budget.name, expiry(budget.metadata.annotations))
        for budget in snapshot.budgets.values()
        if is_temporary(budget)
    ]
    marks += [
        Mark("taint", "", name, mark.expires)
        for name, node in snapshot.nodes.items()
        if (mark := taint_mark(node))
    ]
    pins = snapshot.pins.pins if snapshot.pins else {}
    marks += [Mark("pin", "", key, pin.until) for key, pin in pins.items()]
    return sorted(marks, key=lambda mark: (mark.kind, mark.namespace, mark.name))
