"""Gives a detached pod back to its ReplicaSet, so that the new pod is the one that goes."""

import anyio

from rebalancer.cluster.marks import DELETION_COST, DETACHED, GOES_FIRST, goes_first, is_detached
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import matches
from rebalancer.errors import ClusterError
from rebalancer.executor.api import is_refusal
from rebalancer.executor.eviction import Answer, Eviction
from rebalancer.executor.lineage import Lineage
from rebalancer.executor.messages import cannot_create
from rebalancer.executor.pods import confirm_ready, put_back, set_deletion_cost
from rebalancer.executor.results import Action
from rebalancer.executor.session import Session
from rebalancer.planner.plan import Mark

REQUESTS = 3  # that one undo takes


async def give_back(session: Session, pod: Pod, lineage: Lineage, new: Pod | None) -> str | None:
    """Says which original pods the ReplicaSet then deleted in place of the new one; "" if it
    deleted none. None if `pod` is gone."""
    live, known = session.live, set(session.live.owned_by(lineage.set_uid))
    others = (other for other in lineage.pods if other.uid not in live.on_trial)
    originals = [live.pod(pod) or pod, *others]

    def successors() -> list[Pod]:
        return [one for one in lineage.pods if one.uid not in known]

    def stays(one: Pod) -> bool:
        now = live.pod(one)
        return now is not None and not now.deleting

    # The cost only decides between pods that have come equally far. So a new pod that is ahead of
    # an original is evicted. Its successor starts as Pending, and needs the cost only if that
    # original is Pending too. An original with no node cannot be saved, and has nothing to lose.
    new = new and live.pod(new)
    last = min((one for one in originals if one.node), key=_progress, default=None)
    # Another undo may just have left the ReplicaSet a pod short, but it fills up again at once.
    full = lineage.is_full or not cannot_create(lineage.replica_set)
    ahead = new and last and full and _progress(new) > _progress(last)
    if new and last and ahead and await _evict_if_spare(session, new, pod, originals):
        patience = session.timing.settle if last.phase == "Pending" else 0
        new = next(iter(await session.wait(successors, patience, lineage.set_uid)), None)
    if new:
        await _offer_for_deletion(session, new)
    if not await put_back(session, pod, lineage.label, lineage.parent):
        return None
    live.moved.discard(pod.uid)
    await _await_adoption(session, pod, lineage)

    kept = next(filter(stays, filter(None, [new, *(successors() if ahead else ())])), None)
    went = [one for one in originals if not stays(one) and one.uid not in live.moved]
    if not (kept and went) or lineage.resized:
        return ""
    names = ", ".join(one.name if one.ready else f"{one.name} (not Ready)" for one in went)
    return f"its ReplicaSet then deleted {names} and kept the new pod {kept.name}"


def _progress(pod: Pod) -> tuple[bool, bool, bool]:
    """A ReplicaSet that has a pod too many deletes the one that has come least far."""
    return pod.phase == "Running", pod.phase == "Unknown", pod.ready


async def _evict_if_spare(session: Session, new: Pod, old: Pod, originals: list[Pod]) -> bool:
    """False if it is the last Ready pod, its PDB needs it, or `old` cannot take its place."""

    async def may_go() -> bool:
        if not (back := session.live.pod(old)) or back.deleting or back.finished:
            return False
        now, others = session.live.pod(new), map(session.live.pod, originals)
        serving = [one for one in others if one and one.ready]
        return not (now and now.ready) or await confirm_ready(session, serving)

    try:
        # Its PDB may not have counted it yet.
        reply = await Eviction(session, new).carry_out(may_go, session.timing.settle)
    except ClusterError:
        return False
    return reply.answer in (Answer.EVICTED, Answer.GONE)


async def _offer_for_deletion(session: Session, new: Pod) -> None:
    if new.deleting or new.finished or goes_first(new):
        return
    try:
        await set_deletion_cost(session, new, GOES_FIRST)
    except ClusterError as error:
        if not is_refusal(error):
            raise
        session.note(f"An undo could not tell the ReplicaSet which pod to delete: {error}")


async def _await_adoption(session: Session, pod: Pod, lineage: Lineage) -> None:
    """Until the ReplicaSet has dropped its extra pod, a plan would count that pod."""

    def settled() -> bool:
        now, replica_set = session.live.pod(pod), lineage.replica_set
        if not replica_set or anyio.current_time() > session.halted_at + session.timing.last_wait:
            return True
        ended = not now or bool(now.deleting) or now.finished  # no ReplicaSet adopts such a pod
        adopted = bool(now and now.owner and not is_detached(now))
        return (ended or adopted) and len(lineage.pods) <= replica_set.spec.replicas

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
        if not (pod.owner or pod.deleting or pod.finished)
        if matches(replica_set.selector, pod.labels) or pod.annotations.get(DETACHED) in hashes
    ]
    return len(live.pods_of(replica_set.metadata.uid)) + len(orphans) > replica_set.spec.replicas
