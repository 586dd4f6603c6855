"""Temporary PDBs, under which the autoscaler may drain kube-system pods."""

from collections.abc import Collection

import msgspec

from rebalancer.cluster.budgets import BudgetIndex, is_current
from rebalancer.cluster.marks import (
    EXPIRES,
    MANAGED_BY,
    TEMPORARY,
    expiry,
    expiry_text,
    is_temporary,
)
from rebalancer.cluster.objects import Budget
from rebalancer.cluster.selectors import LabelSelector, matches
from rebalancer.errors import ClusterError
from rebalancer.executor.api import is_gone, is_refusal, may_pass
from rebalancer.executor.holds import HOLD_FOR
from rebalancer.executor.results import Action
from rebalancer.executor.rights import turn_off
from rebalancer.executor.session import Session
from rebalancer.kube.client import api_path
from rebalancer.planner.plan import HandOver, Mark

_BUDGETS = "/apis/policy/v1/namespaces/{}/poddisruptionbudgets"


def temporary_budgets(session: Session) -> list[Budget]:
    ours = filter(is_temporary, session.live.budgets.values())
    return [budget for budget in ours if not budget.metadata.deletion_timestamp]


async def withdraw_outdated(session: Session) -> None:
    """With two PDBs on a pod, the API server refuses every eviction of it."""
    for budget in temporary_budgets(session):
        if expiry(budget.metadata.annotations) <= session.timing.now():
            await withdraw(session, budget, "it has expired")
        elif rival := _rival(session, budget.namespace, budget.name, budget.spec.selector):
            await withdraw(session, budget, f"PodDisruptionBudget {rival} selects the same pods")


async def reconcile_budgets(session: Session, wanted: Collection[HandOver]) -> None:
    selectors = {(one.namespace, one.name): one.selector for one in wanted}
    for budget in temporary_budgets(session):
        if selectors.get((budget.namespace, budget.name)) != budget.spec.selector:
            await withdraw(session, budget, "no node that is being freed needs it")
    added = []
    for one in wanted:
        if (
            session.policy.methods.hand_over
            and not (session.halted or session.live.paused)
            and (one.namespace, one.name) not in session.live.budgets
            and not _rival(session, one.namespace, one.name, one.selector)
            and await _add(session, one)
        ):
            added.append((one.namespace, one.name))

    def counted() -> bool:
        """Until then, a new PDB allows nothing."""
        return all(budget and is_current(budget) for budget in map(session.live.budgets.get, added))

    await session.wait(counted, session.timing.lag)


def _rival(session: Session, namespace: str, name: str, selector: LabelSelector | None) -> str:
    others = (
        b for key, b in session.live.budgets.items() if key[0] == namespace and key[1] != name
    )
    if not selector:
        return ""
    index, ours = BudgetIndex(others), selector.compiled()
    for (home, _), pod in session.live.cache.store.pods.items():
        if home == namespace and matches(ours, pod.labels):
            for rival in index.selecting(namespace, pod.labels):
                return rival.name
    return ""


async def _add(session: Session, one: HandOver) -> bool:
    expires = (session.timing.now() + HOLD_FOR).replace(microsecond=0)
    collection = api_path(_BUDGETS, one.namespace)
    budget = {
        "metadata": {
            "name": one.name,
            "labels": MANAGED_BY | {TEMPORARY: "true"},
            "annotations": {EXPIRES: expiry_text(expires)},
        },
        "spec": {"maxUnavailable": 1, "selector": msgspec.to_builtins(one.selector)},
    }
    async for last in session.api.tries():
        try:
            await session.api.write("POST", collection, budget)
            break
        except ClusterError as error:
            if is_refusal(error):
                turn_off(session, "hand_over", error)
                return False
            if last or not may_pass(error):
                raise
        if found := await session.api.find(collection, one.name):
            if not is_temporary(msgspec.convert(found, Budget)):
                return False
            break
    text = f"so that the autoscaler may drain {one.workload} from {', '.join(one.nodes)}"
    session.changed(Mark("pdb", one.namespace, one.name, expires), Action.ADDED, text)
    for node in one.nodes:
        session.events.emit_on_node(node, "HandedOver", f"PDB {one.name} is added {text}")
    return True


async def withdraw(session: Session, budget: Budget, why: str) -> None:
    mark = Mark("pdb", budget.namespace, budget.name, expiry(budget.metadata.annotations))
    path, uid = api_path(_BUDGETS + "/{}", budget.namespace, budget.name), budget.metadata.uid

    def gone() -> bool:
        return all(other.metadata.uid != uid for other in temporary_budgets(session))

    async for last in session.api.tries():
        try:
            if not gone():
                await session.api.write("DELETE", path, {"preconditions": {"uid": uid}})
            break
        except ClusterError as error:
            if is_gone(error):
                break
            if last or not may_pass(error):
                session.changed(mark, Action.FAILED, str(error))
                return
    session.changed(mark, Action.REMOVED, why)
    await session.live.catch_up(gone)
