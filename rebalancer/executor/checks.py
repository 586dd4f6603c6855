"""The last look before a pod is disturbed: does all that the plan relied on still hold?"""

from collections import Counter
from datetime import datetime

from rebalancer.cluster.budgets import means_never
from rebalancer.cluster.marks import TAINT_KEY
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod, available
from rebalancer.cluster.quantities import amount
from rebalancer.executor.live import Live
from rebalancer.executor.messages import cannot_create
from rebalancer.planner.move import Move
from rebalancer.planner.plan import Method
from rebalancer.planner.reasons import Blocked, Reason


def ready_siblings(live: Live, move: Move) -> list[Pod]:
    top = move.owner.parent.reference if move.owner.parent else move.preconditions.pod.owner
    pods = live.pods_of(top.uid) if top else []
    return [other for other in pods if other.ready and other.uid != move.uid]


def cover(live: Live, move: Move, now: datetime) -> list[Pod]:
    """The siblings that can be relied on while the pod is down."""
    return [
        other
        for other in ready_siblings(live, move)
        if available(other, move.owner.min_ready_seconds, now) and other.uid not in live.on_trial
    ]


def workload_changed(live: Live, move: Move, now: datetime) -> Blocked | None:
    pod, owner = move.preconditions.pod, move.owner
    current = live.pod(pod)
    if not current or current.deleting:
        return Blocked(Reason.ROLLOUT, "it has already gone")
    if _facts(current) != _facts(pod):
        return Blocked(Reason.ROLLOUT, "it has changed since the plan was made")
    for before in filter(None, (owner.controller, owner.parent)):
        if not before.is_current(live.owner(pod.namespace, before.reference)):
            return Blocked(Reason.ROLLOUT, "its workload has changed since the plan was made")
    if not pod.ready:
        return None
    if cannot_create(live.owner(pod.namespace, pod.owner)):
        return Blocked(Reason.ADMISSION, "its controller is failing to create pods")
    return _short_of_cover(live, move, now)


def _short_of_cover(live: Live, move: Move, now: datetime) -> Blocked | None:
    planned = move.preconditions.siblings - live.moved - live.on_trial
    ready = {other.uid for other in ready_siblings(live, move)}
    steady = {other.uid for other in cover(live, move, now)}
    if lost := (planned - ready) | (planned & live.shaken - steady):
        why = f"{len(lost)} of its workload's pods restarted or stopped being Ready"
        return Blocked(Reason.SHORT, why)
    # A plan may take more pods down than a rollout would, but then all that are left must hold.
    needed = min(len(planned), max(move.owner.replicas - max(move.owner.max_unavailable, 1), 1))
    if move.method is Method.EVICT and len(steady) < needed:
        why = f"only {len(steady)} of its workload's other pods are available, of {needed} needed"
        return Blocked(Reason.SHORT, why)
    return None


def _facts(pod: Pod) -> tuple[object, ...]:
    return pod.node, pod.ready, pod.owner, pod.labels, pod.annotations


def barred_by_budget(live: Live, pod: Pod) -> str:
    """Why no surge may end in its eviction. A spare pod would get round a PDB that means never."""
    budgets = live.budgets_of(pod)
    if len(budgets) > 1:
        return "several PodDisruptionBudgets select it"
    if budgets and means_never(budgets[0]):
        return f"PodDisruptionBudget {budgets[0].name} never allows a disruption"
    return ""


def cluster_changed(live: Live, move: Move) -> Blocked | None:
    planned, pod = move.preconditions, move.preconditions.pod
    if planned.waiting is not None and live.turned_away - planned.waiting:
        return Blocked(Reason.NO_ROOM, "a pod has begun to wait for room")
    namespace = live.namespace(pod.namespace)
    if namespace and namespace.metadata.annotations != planned.namespace_annotations:
        return Blocked(Reason.ROLLOUT, "its namespace has changed since the plan was made")
    if not planned.target:
        return None
    target = live.node(move.target)
    if not target or _landing_facts(target) != _landing_facts(planned.target):
        return Blocked(Reason.NO_FIT, f"node {move.target} has changed since the plan was made")
    hosted = live.pods_on(move.target)
    if {other.uid for other in hosted} - planned.residents - live.claimed - live.moved:
        wanted = Counter(pod.spec.requests) + Counter(pods=1)
        taken = Counter(pods=len(hosted))
        for other in hosted:
            taken.update({name: units for name, units in other.requests.items() if name != "pods"})
        room = target.status.allocatable
        if any(taken[name] + wanted[name] > amount(name, room.get(name, 0)) for name in wanted):
            return Blocked(Reason.NO_FIT, f"other pods have taken the room on {move.target}")
    return None


def _landing_facts(node: Node) -> tuple[object, ...]:
    taints = [taint for taint in node.spec.taints if taint.key != TAINT_KEY]
    return node.ready, node.spec.unschedulable, node.labels, taints
