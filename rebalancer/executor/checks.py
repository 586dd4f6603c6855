"""The last look before a pod is disturbed: does all that the plan relied on still hold?"""

from collections import Counter

from rebalancer.cluster.marks import TAINT_KEY
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import amount
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workload
from rebalancer.executor.detached import cannot_create
from rebalancer.executor.live import Live
from rebalancer.planner.plan import Move
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.schema import Goal


def ready_siblings(live: Live, pod: Pod, workload: Workload) -> list[Pod]:
    pods = live.pods_of(workload.top.metadata.uid) if workload.top else []
    if not workload.top and pod.owner:
        pods = live.pods_of(pod.owner.uid)
    return [other for other in pods if other.ready and other.uid != pod.uid]


def workload_changed(live: Live, pod: Pod, workload: Workload, moved: set[str]) -> Blocked | None:
    """`pod` and `workload` are as they were planned; `moved` holds the pods that we have moved."""
    now = live.pod(pod)
    if not now or now.deleting:
        return Blocked(Reason.ROLLOUT, "it has already gone")
    if _facts(now) != _facts(pod):
        return Blocked(Reason.ROLLOUT, "it has changed since the plan was made")
    controller = live.owner(pod.namespace, pod.owner)
    parent = live.owner(pod.namespace, controller.metadata.controller) if controller else None
    for before, after in ((workload.controller, controller), (workload.deployment, parent)):
        if before and (
            not after
            or after.metadata.deletion_timestamp
            or (after.metadata.generation, after.metadata.annotations)
            != (before.metadata.generation, before.metadata.annotations)
        ):
            return Blocked(Reason.ROLLOUT, "its workload has changed since the plan was made")
    if not pod.ready:
        return None
    if cannot_create(controller):
        return Blocked(Reason.ADMISSION, "its controller is failing to create pods")
    planned = {other.uid for other in workload.pods if other.ready and other.uid != pod.uid}
    if lost := planned - moved - {other.uid for other in ready_siblings(live, pod, workload)}:
        return Blocked(Reason.SHORT, f"{len(lost)} of its workload's pods stopped being Ready")
    return None


def _facts(pod: Pod) -> tuple[object, ...]:
    return pod.node, pod.ready, pod.owner, pod.labels, pod.annotations


def cluster_changed(live: Live, move: Move, pod: Pod, planned: Snapshot) -> Blocked | None:
    """Any of these spoils the rest of the wave too."""
    if move.goal is Goal.CONSOLIDATE and _newly_waiting(live, planned):
        return Blocked(Reason.NO_ROOM, "a pod has begun to wait for room")
    namespace, before = live.namespace(pod.namespace), planned.namespaces.get(pod.namespace)
    if namespace and before and namespace.metadata.annotations != before.metadata.annotations:
        return Blocked(Reason.ROLLOUT, "its namespace has changed since the plan was made")
    if not move.target:
        return None
    target = live.node(move.target)
    if not target or _landing_facts(target) != _landing_facts(planned.nodes[move.target]):
        return Blocked(Reason.NO_FIT, f"node {move.target} has changed since the plan was made")
    hosted = live.pods_on(move.target)
    if any(_is_newcomer(other, planned) and other.uid not in live.claimed for other in hosted):
        wanted = Counter(pod.spec.requests) + Counter(pods=1)
        taken = Counter(pods=len(hosted))
        for other in hosted:
            taken.update({name: units for name, units in other.requests.items() if name != "pods"})
        room = target.status.allocatable
        if any(taken[name] + wanted[name] > amount(name, room.get(name, 0)) for name in wanted):
            return Blocked(Reason.NO_FIT, f"other pods have taken the room on {move.target}")
    return None


def _newly_waiting(live: Live, planned: Snapshot) -> bool:
    waiting = [pod for pod in live.pods_on("") if pod.uid in live.turned_away]
    before = [planned.pods.get((pod.namespace, pod.name)) for pod in waiting]
    return any(not pod or not pod.unschedulable for pod in before)


def _is_newcomer(pod: Pod, planned: Snapshot) -> bool:
    before = planned.pods.get((pod.namespace, pod.name))
    return not before or (before.uid, before.node) != (pod.uid, pod.node)


def _landing_facts(node: Node) -> tuple[object, ...]:
    taints = [taint for taint in node.spec.taints if taint.key != TAINT_KEY]
    return node.ready, node.spec.unschedulable, node.labels, taints
