"""Which kube-system pods are left for the autoscaler to drain, under a temporary PDB."""

from rebalancer.autoscaler.drain import SYSTEM_NAMESPACE, can_hand_over
from rebalancer.cluster.marks import is_temporary
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import LabelSelector
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.board import Board
from rebalancer.planner.faults import pool_faults
from rebalancer.planner.plan import HandOver
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.filters import eligible


def is_handed_over(board: Board, pod: Pod) -> bool:
    if pod.namespace != SYSTEM_NAMESPACE or not board.policy.methods.hand_over:
        return False
    if not board.taintable[board.node_of(pod)]:
        return False  # the PDB lasts as long as its node's taint
    workload = board.workloads.of(pod)
    users = [b for other in workload.pods for b in board.budgets(other) if not is_temporary(b)]
    if workload.replicas < 2 or not can_hand_over(workload, users):
        return False
    newcomer = board.newcomer(pod)
    if any((f.cost & eligible(board.state, newcomer)).any() for f in pool_faults(board, newcomer)):
        return False  # the autoscaler would not steer it
    # A PDB that took in anyone else's pods could overlap theirs.
    selected = board.state.census.nodes(
        pod.namespace, _selector(workload).compiled(), Presence.STAYING
    )
    return len(selected) <= len(workload.pods)


def is_emptied(board: Board, node: int) -> bool:
    """All that is left on it, the autoscaler can drain."""
    if board.occupants[node] and not all(is_handed_over(board, pod) for pod in board.tenants(node)):
        return False
    return not board.flight.sources[node]


def hand_overs(board: Board, emptied: list[int]) -> list[HandOver]:
    nodes: dict[Workload, dict[str, None]] = {}
    for node in emptied:
        for pod in board.tenants(node):
            nodes.setdefault(board.workloads.of(pod), {})[pod.node] = None
    return [
        HandOver(
            w.namespace, f"rebalancer-{w.name}"[:253].rstrip("-."), w.id, _selector(w), tuple(on)
        )
        for w, on in sorted(nodes.items(), key=lambda entry: entry[0].id)
    ]


def _selector(workload: Workload) -> LabelSelector:
    if workload.deployment and workload.deployment.spec.selector:
        return workload.deployment.spec.selector
    own = workload.controller.spec.selector if workload.controller else None
    return own if isinstance(own, LabelSelector) else LabelSelector(own or {})
