"""What earlier runs have left: the first step of every run, and all of `cleanup`."""

import math
from contextlib import suppress
from datetime import timedelta

from rebalancer.cluster.marks import SOAK, expiry, is_detached
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.executor.detached import Detached, End, Fate
from rebalancer.executor.handover import temporary_budgets, withdraw, withdraw_outdated
from rebalancer.executor.lineage import Lineage
from rebalancer.executor.pinning import remove_pins
from rebalancer.executor.protection import without_keep
from rebalancer.executor.results import Action
from rebalancer.executor.session import Session
from rebalancer.executor.taints import release_expired, set_taints
from rebalancer.executor.undo import restore_deletion_costs
from rebalancer.kube.tasks import task_group
from rebalancer.planner.plan import Mark
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.values import parse_duration

_ACTIONS = {
    Fate.EVICTED: Action.FINISHED,
    Fate.PUT_BACK: Action.PUT_BACK,
    Fate.DISPLACED: Action.PUT_BACK,
}


async def recover(session: Session, soak: timedelta) -> None:
    await session.live.catch_up()
    await remove_pins(session, "an earlier run left it")
    await withdraw_outdated(session)  # first, since an overlap would bar an eviction
    async with task_group() as group:
        for detached in _find_detached(session, soak):
            left = (expiry(detached.pod.annotations) - session.now()).total_seconds()
            group.start_soon(_conclude, session, detached, max(left, 0), math.inf)
        with session.guard():
            await release_expired(session, steering=False)
    await restore_deletion_costs(session)


async def undo_everything(session: Session) -> None:
    why = "everything temporary is being undone"
    await session.live.catch_up()
    await remove_pins(session, why)
    for budget in temporary_budgets(session):
        await withdraw(session, budget, why)
    async with task_group() as group:
        for detached in _find_detached(session, session.policy.limits.soak):
            group.start_soon(_conclude, session, detached, 0, session.timing.last_wait)
        with session.guard():
            await set_taints(session, {}, why)
    await restore_deletion_costs(session)


def _find_detached(session: Session, soak: timedelta) -> list[Detached]:
    live, found = session.live, []
    for pod in [p for p in live.cache.store.pods.values() if is_detached(p) and not p.deleting]:
        lineage = Lineage.trace(live, pod)
        detached = Detached(session, pod, lineage, _soak_of(session, pod, lineage, soak))
        detached.agreed = without_keep(detached.agreed)
        live.moved.add(pod.uid)
        found.append(detached)
    return found


def _soak_of(session: Session, pod: Pod, lineage: Lineage, default: timedelta) -> float:
    above = filter(None, (lineage.workload, session.live.namespace(pod.namespace)))
    for annotations in (pod.annotations, *(one.metadata.annotations for one in above)):
        with suppress(KeyError, ValueError):
            return parse_duration(annotations[SOAK]).total_seconds()
    return default.total_seconds()


async def _conclude(session: Session, detached: Detached, patience: float, overtime: float) -> None:
    with session.guard():
        end = await detached.conclude(patience, overtime)
        _report(session, detached, end)
        if end.fate is Fate.EVICTED:
            if detached.probation:
                detached.probation.acquit()
            await session.wait(lambda: not session.live.pod(detached.pod), session.timing.lag)


def _report(session: Session, detached: Detached, end: End) -> None:
    pod, lineage = detached.pod, detached.lineage
    mark = Mark("detached-pod", pod.namespace, pod.name, expiry(pod.annotations))
    if end.fate is Fate.GONE:
        return
    why = end.why or "other pods serve in its place"
    session.changed(mark, action := _ACTIONS.get(end.fate, Action.FAILED), why)
    if not lineage.parent:
        return
    if end.fate is not Fate.EVICTED:
        session.skipped[lineage.id] = Blocked(Reason.BACKOFF, why)
        if end.failed:
            session.memory.back_off(Subject.WORKLOAD, lineage.id, why)
    text = f"Pod {pod.name} was left detached by an earlier run; {action}: {why}"
    session.events.emit_on(pod.namespace, lineage.parent, "MoveRecovered", text)
