"""What earlier runs have left: the first step of every run, and all of `cleanup`."""

from rebalancer.cluster.marks import Purpose, expiry, is_detached
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.executor.detached import Detached, End, Fate
from rebalancer.executor.handover import temporary_budgets, withdraw, withdraw_outdated
from rebalancer.executor.results import Action
from rebalancer.executor.session import Session
from rebalancer.executor.taints import set_taints, taint_marks
from rebalancer.kube.tasks import task_group
from rebalancer.planner.plan import Mark
from rebalancer.planner.reasons import Blocked, Reason

_ACTIONS = {Fate.EVICTED: Action.FINISHED, Fate.PUT_BACK: Action.PUT_BACK}


async def recover(session: Session) -> None:
    await session.live.catch_up()
    await withdraw_outdated(session)  # first, since an overlap would bar an eviction
    async with task_group() as group:
        for pod in _detached_pods(session):
            left = (expiry(pod.annotations) - session.timing.now()).total_seconds()
            group.start_soon(_conclude, session, pod, max(left, 0))
        with session.guard():
            await release_expired(session, steering=False)


async def undo_everything(session: Session) -> None:
    why = "everything temporary is being undone"
    await session.live.catch_up()
    for budget in temporary_budgets(session):
        await withdraw(session, budget, why)
    async with task_group() as group:
        for pod in _detached_pods(session):
            group.start_soon(_conclude, session, pod, 0)
        with session.guard():
            await set_taints(session, {}, why)


async def release_expired(session: Session, *, steering: bool) -> None:
    """Steering taints are kept only while this run is `steering`."""
    now = session.timing.now()
    kept = {
        node: mark
        for node, mark in taint_marks(session).items()
        if (mark.expires > now if mark.purpose is Purpose.DRAIN else steering)
    }
    await set_taints(session, kept, "it has outlived its purpose")


def _detached_pods(session: Session) -> list[Pod]:
    pods = session.live.cache.store.pods.values()
    return [pod for pod in pods if is_detached(pod) and not pod.deleting]


async def _conclude(session: Session, pod: Pod, patience: float) -> None:
    with session.guard():
        detached = Detached.found(session, pod)
        end = await detached.conclude(patience)
        _report(session, detached, end)
        if end.fate is Fate.PUT_BACK:
            await detached.await_adoption()
        elif end.fate is Fate.EVICTED:
            await session.wait(lambda: not session.live.pod(pod), session.timing.lag)


def _report(session: Session, detached: Detached, end: End) -> None:
    pod, workload = detached.pod, detached.workload
    mark = Mark("detached-pod", pod.namespace, pod.name, expiry(pod.annotations))
    if end.fate is Fate.GONE:
        return
    why = end.why or "other pods serve in its place"
    session.changed(mark, action := _ACTIONS.get(end.fate, Action.FAILED), why)
    if workload and end.fate is not Fate.EVICTED:
        session.skipped[workload] = Blocked(Reason.BACKOFF, why)
        if end.failed:
            session.memory.back_off(Subject.WORKLOAD, workload, why)
    for owner in pod.owners:
        if owner.kind == "Deployment":
            text = f"Pod {pod.name} was left detached by an earlier run; {action}: {why}"
            session.events.emit_on(pod.namespace, owner, "MoveRecovered", text)
