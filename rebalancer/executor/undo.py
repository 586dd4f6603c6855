"""Gives a detached pod back to its ReplicaSet, so that the new pod is the one that goes."""

import anyio

from rebalancer.cluster.marks import DELETION_COST, DETACHED, GOES_FIRST, goes_first, is_detached
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import matches
from rebalancer.errors import ClusterError
from rebalancer.executor.api import is_refusal
from rebalancer.executor.lineage import Lineage
from rebalancer.executor.pods import put_back, set_deletion_cost
from rebalancer.executor.results import Action
from rebalancer.executor.session import Session
from rebalancer.planner.plan import Mark

REQUESTS = 3  # that one undo takes


async def give_back(
    session: Session, pod: Pod, lineage: Lineage, new: Pod | None
) -> list[Pod] | None:
    """The original pods that the ReplicaSet then deleted in place of `new`. None if `pod` is gone.

    A ReplicaSet deletes a pod that is not Ready before any that is, whatever their costs.
    """
    live = session.live
    if (new := new and live.pod(new)) and not (new.deleting or new.finished or goes_first(new)):
        try:
            await set_deletion_cost(session, new, GOES_FIRST)
        except ClusterError as error:
            if not is_refusal(error):
                raise
            session.note(f"An undo could not tell the ReplicaSet which pod to delete: {error}")
    originals = [pod, *(other for other in lineage.pods if other.uid not in live.on_trial)]
    if not await put_back(session, pod, lineage.label, lineage.parent):
        return None
    live.moved.discard(pod.uid)
    await _await_adoption(session, pod, lineage)

    def stays(one: Pod) -> bool:
        now = live.pod(one)
        return now is not None and not now.deleting

    if not (new and stays(new)) or lineage.resized:
        return []
    return [one for one in originals if not stays(one) and one.uid not in live.moved]


async def _await_adoption(session: Session, pod: Pod, lineage: Lineage) -> None:
    """Until the ReplicaSet has dropped its extra pod, a plan would count that pod."""

    def settled() -> bool:
        now, replica_set = session.live.pod(pod), lineage.replica_set
        if not replica_set or anyio.current_time() > session.halted_at + session.timing.last_wait:
            return True
        adopted = not now or bool(now.deleting or (now.owner and not is_detached(now)))
        return adopted and len(lineage.pods) <= replica_set.spec.replicas

    await session.live.wait(settled, session.timing.lag, lineage.set_uid)


async def restore_deletion_costs(session: Session) -> None:
    """Of the new pods that have stayed after all."""
    live = session.live
    for pod in [p for p in live.cache.store.pods.values() if goes_first(p) and not p.deleting]:
        replica_set: PodOwner | None = live.owner(pod.namespace, pod.owner)
        if replica_set and _has_yet_to_choose(session, replica_set):
            continue
        own = replica_set.spec.template.metadata.annotations if replica_set else {}
        mark = Mark("deletion-cost", pod.namespace, pod.name, session.now().replace(microsecond=0))
        try:
            await set_deletion_cost(session, pod, own.get(DELETION_COST))
        except ClusterError as error:
            session.changed(mark, Action.FAILED, str(error))
        else:
            session.changed(mark, Action.REMOVED, "the pod has stayed")


def _has_yet_to_choose(session: Session, replica_set: PodOwner) -> bool:
    """It has a pod too many, or will have once a detached one is put back and adopted."""
    live, hashes = session.live, replica_set.metadata.labels.values()
    orphans = [
        pod
        for pod in live.all("Pod", replica_set.namespace)
        if not (pod.owner or pod.deleting)
        if matches(replica_set.selector, pod.labels) or pod.annotations.get(DETACHED) in hashes
    ]
    return len(live.pods_of(replica_set.metadata.uid)) + len(orphans) > replica_set.spec.replicas
