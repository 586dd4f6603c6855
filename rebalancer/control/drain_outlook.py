"""Which nodes a drain takes, which of their pods may move now, and what holds the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec

from rebalancer.cluster.budgets import BudgetIndex, desired_healthy, is_current, means_never
from rebalancer.cluster.marks import is_detached
from rebalancer.cluster.objects import Budget
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workload, Workloads
from rebalancer.errors import InputError
from rebalancer.planner.plan import MoveSummary, Plan
from rebalancer.planner.planner import make_plan
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Request
from rebalancer.policy.convert import nearest
from rebalancer.policy.schema import Policy
from rebalancer.policy.values import Query
from rebalancer.report.drain import Leftover, flag_for


def choose_nodes(snapshot: Snapshot, names: Sequence[str], selector: Query) -> frozenset[str]:
    for name in names:
        if name not in snapshot.nodes:
            near = nearest(name, sorted(snapshot.nodes))
            raise InputError(f"there is no node {name!r}" + f"; is {near} meant?" * bool(near))
    matching = (name for name, node in snapshot.nodes.items() if selector.matches(node.labels))
    if not (nodes := frozenset(names or matching)):
        raise InputError(f"no node matches --selector {selector.text}")
    if len(nodes) == len(snapshot.nodes):
        raise InputError("that is every node of the cluster, so the pods would have nowhere to go")
    return nodes


@dataclass(frozen=True)
class Order:
    """What a drain was asked to do."""

    request: Request
    # The harm that was confirmed, by a pod's uid. None: any that the flags accept.
    shown: Mapping[str, str] | None = None
    patience_for_deleted: timedelta | None = None  # past its grace period, a pod counts as gone

    def confirmed(self, moves: Sequence[MoveSummary]) -> "Order":
        return replace(self, shown={move.uid: move.harm for move in moves})

    def pods(self, snapshot: Snapshot, now: datetime) -> list[Pod]:
        """Those that have yet to leave."""
        nodes, patience = self.request.drain & snapshot.nodes.keys(), self.patience_for_deleted
        return [
            pod
            for pod in snapshot.pods.values()
            if pod.node in nodes and not (pod.tied_to_node or pod.finished)
            if self.request.scope.pod_selector.matches(pod.labels)
            if not (patience and pod.deleting and now - pod.deleting > patience)
        ]


@dataclass(frozen=True)
class Outlook:
    plan: Plan  # with only the moves that may be made
    left: list[Leftover]  # the pods that have no move in it
    half_moved: bool  # some are detached, and a run has to finish or undo their moves


def outlook(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    order: Order,
    given_up: Mapping[str, str] | None = None,
) -> Outlook:
    """`given_up` has the workloads that this drain has failed to move, with the cause."""
    plan = make_plan(snapshot, policy, now, order.request)
    workloads, budgets = Workloads(snapshot), BudgetIndex(snapshot.budgets.values())
    moves = {move.uid: move for move in plan.moves}
    refused = {(r.namespace, r.pod): Blocked(r.reason, r.detail) for r in plan.refusals}

    def holder(pod: Pod) -> tuple[Reason | None, str, bool, str] | None:
        """The reason, the detail, whether it passes, and the flag. None if the pod may move."""
        workload, key = workloads.of(pod), (pod.namespace, pod.name)
        if pod.deleting:
            return None, "it is still stopping", True, ""
        if is_detached(pod):
            return None, "a move of it is under way, or was left unfinished", True, ""
        if key == order.request.own_pod:
            return Reason.SELF, "this drain runs in it", False, ""
        if given_up and workload.id in given_up:
            return Reason.BACKOFF, given_up[workload.id], False, ""
        if move := moves.get(pod.uid):
            # The harm may be a part of what was shown, or none at all.
            if order.shown is None or move.harm in order.shown.get(pod.uid, ""):
                return None
            return Reason.NOT_AGREED, f"{move.harm}, which was not shown: drain again", False, ""
        if not (blocked := refused.get(key)):
            return Reason.OUT_OF_SCOPE, "it is outside the policy's scope", False, ""
        # No cap binds a drain, so the only limits that it meets are ones that stay.
        passes = blocked.reason.passes and blocked.reason is not Reason.LIMIT
        if blocked.reason is Reason.BUDGET:
            passes = all(_will_relent(b, workload) for b in budgets.selecting(key[0], pod.labels))
        return blocked.reason, blocked.detail, passes, flag_for(blocked.reason)

    pods = sorted(order.pods(snapshot, now), key=lambda pod: (pod.namespace, pod.name))
    held = {pod: found for pod in pods if (found := holder(pod))}
    free = {pod.uid for pod in pods if pod not in held}
    return Outlook(
        msgspec.structs.replace(plan, moves=[move for move in plan.moves if move.uid in free]),
        [Leftover(pod.namespace, pod.name, pod.node, *found) for pod, found in held.items()],
        any(is_detached(pod) and not pod.deleting for pod in pods),
    )


def _will_relent(budget: Budget, workload: Workload) -> bool:
    """It is short of healthy pods for the moment, and does not ask for more than there will be."""
    spec, status = budget.spec, budget.status
    if means_never(budget) or (spec.min_available is None and spec.max_unavailable is None):
        return False
    if any(condition.reason == "SyncFailed" for condition in status.conditions):
        return False
    expected = max(status.expected_pods, workload.replicas)
    short = status.current_healthy < expected or workload.ready < workload.replicas
    return (short or not is_current(budget)) and desired_healthy(budget, expected) <= expected
