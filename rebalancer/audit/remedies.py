"""What would change an answer of `explain`."""

from collections.abc import Iterable

import numpy as np

from rebalancer.audit.budget_checks import never_allows, unblock
from rebalancer.audit.commands import annotate, target_of
from rebalancer.audit.explanation import Placement
from rebalancer.audit.findings import Fix
from rebalancer.audit.operators import lasting
from rebalancer.audit.proposals import Proposal
from rebalancer.audit.survey import Survey, demands
from rebalancer.cluster.kinds import PAUSE_NAME
from rebalancer.cluster.marks import ALLOW
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import PODS, describe
from rebalancer.planner.goals.pending.waiting import as_newcomer
from rebalancer.planner.reasons import Reason
from rebalancer.scheduler import filters
from rebalancer.scheduler.nodes import Mask, tolerates

_BY_REASON = {
    Reason.OUT_OF_SCOPE: "Widen `scope` in the policy.",
    Reason.NO_OWNER: "Run it under a Deployment or a StatefulSet, so that it would be replaced.",
    Reason.ROLLOUT: "Wait for the rollout to finish.",
    Reason.BACKOFF: "Wait for the back-off to end.",
    Reason.RECENTLY_MOVED: "Wait, or name the nodes to fill with --onto.",
    Reason.SHORT: "Get all of its workload's pods Ready.",
    Reason.YOUNG: "Wait, or lower protections.minAge in the policy.",
    Reason.POLICY: "Change that setting under `protections` in the policy.",
    Reason.BUDGET: "Get every pod under its PDB Ready, or add a replica.",
    Reason.BUDGET_OVERLAP: "Give it one PDB: `rebalancer audit` prints the change.",
    Reason.DOWNTIME: "Add a second replica, or use a RollingUpdate Deployment with a maxSurge.",
    Reason.NO_SURGE: "Raise its workload's maxSurge or maxUnavailable above 0.",
    Reason.ADMISSION: "Change the workload, or the namespace's quota, limits or annotations.",
    Reason.SELECTOR_NOT_ENFORCED: "Put the namespace's node selector in the workload itself.",
    Reason.NO_FIT: "Make room on a node that suits it, add such a node, or lower its requests.",
    Reason.NO_GAIN: "Add a node that suits it better, or relax what it asks for.",
    Reason.BAD_LANDING: "Give it a node affinity or a spread constraint that the scheduler heeds.",
    Reason.KEEPS_RETURNING: "Taint the nodes that it does not belong on.",
    Reason.PAUSED: f"Wait until its pool is calm, or delete ConfigMap {PAUSE_NAME} if it exists.",
    Reason.WINDOW: "Wait for the goal's next window, or change `windows` in the policy.",
    Reason.LIMIT: "Run again, or raise `limits` in the policy.",
    Reason.NOT_SUSTAINED: "Wait, or lower usage.sustain in the policy.",
    Reason.NO_READING: "Restore the source of usage readings.",
    Reason.POOL_MINIMUM: "Lower the pool's minimum in the autoscaler's settings.",
    Reason.POOL_MODE: "Wait, or set the pool's minNodes or mode in the policy.",
    Reason.NO_ROOM: "Lower the pods' requests, or raise goals.consolidate.ceiling in the policy.",
}


_RISKS = {
    Reason.LOCAL_DATA: "The data that it keeps on its node is lost when it moves.",
    Reason.DOWNTIME: "It is then down while it moves.",
    Reason.ANNOTATED: "The work that it is doing may then be cut short.",
    Reason.OWNER: "Its Job or operator may count the move as a failure.",
    Reason.SINGLETON: "Two copies may then run at once.",
    Reason.DRIFT: "Its new pod may run something else than it does.",
}


def as_lines(fixes: Iterable[Fix]) -> list[str]:
    """Each fix's sentence and risk, and then its commands."""
    return [line for f in fixes for line in (f"{f.summary} {f.risk}".strip(), *f.commands)]


def settled(survey: Survey, proposals: Iterable[Proposal]) -> list[Fix]:
    return list(dict.fromkeys(lasting(survey, proposal).as_fix() for proposal in proposals))


def for_reason(reason: Reason) -> list[Fix]:
    return [Fix(_BY_REASON[reason])] if reason in _BY_REASON else []


def for_held_pod(survey: Survey, pod: Pod, reason: Reason) -> list[Fix]:
    budgets, workload = survey.budgets_of(pod), survey.workloads.of(pod)
    if reason is Reason.BUDGET and budgets and never_allows(survey, budgets[0]):
        return settled(survey, [unblock(survey, budgets[0])])
    if not (protection := reason.lifted_by):
        return for_reason(reason)
    # The pod's own annotation hides its workload's, which hides its namespace's.
    above = (workload.top, survey.snapshot.namespaces.get(pod.namespace))
    layers = [pod.annotations, *(obj.metadata.annotations for obj in above if obj)]
    lifted = next((layer[ALLOW] for layer in layers if ALLOW in layer), "")
    on_workload = survey.is_patchable(workload) and ALLOW not in pod.annotations
    target = target_of(workload) if on_workload else (pod.namespace, "Pod", pod.name)
    step = annotate(target, ALLOW, ",".join(filter(None, [lifted, protection])))
    summary = f"Lift the protection `{protection}` from {workload.name}."
    lift = Proposal(summary, (step,), _RISKS.get(reason, ""))
    return [*for_reason(reason), *settled(survey, [lift])]


def for_misfit(survey: Survey, pod: Pod, placement: Placement) -> str:
    """For a Pending pod that fits nowhere. It names only a node that could hold the pod."""
    spec, state, table = pod.spec, survey.sim.state, survey.table
    if not placement.rejections:
        return "Add a node."
    if not (selected := table.affine(spec)).any():
        return f"Add or label a node with {demands(spec)}, or relax that demand."
    asked = {name: amount for name, amount in ({PODS: 1} | spec.requests).items() if amount}
    large = selected
    for resource, amount in asked.items():
        enough = large & (survey.most_room(resource) >= min(amount, 2**62))
        if not enough.any():
            return _too_large(survey, pod, resource, amount, large)
        large = enough
    if not (tolerated := large & survey.eligible_mask(spec)).any():
        taints = survey.own_taints[node := table.names_of(large)[0]]
        listed = ", ".join(str(t) for t in taints if not tolerates(spec.tolerations, t))
        return f"Tolerate {listed}, as on node {node}, or remove that taint."
    if not (left := tolerated & table.named(survey.eligible(spec, in_service=True))).any():
        node = table.names_of(tolerated)[0]
        return f"Bring a node that it can use, such as {node}, back into service."
    for complaint, passing in filters.verdicts(state, as_newcomer(pod)).items():
        if not complaint.startswith(filters.SHORT_OF):
            if not (left & passing).any():
                return f"Add a node, or undo what rules out {table.names_of(left)[0]}: {complaint}."
            left = left & passing
    free = {name: (state.allocatable - state.requested)[state.row[name]] for name in asked}
    lacking = sum(np.maximum(amount - free[name], 0) / amount for name, amount in asked.items())
    closest = int(np.where(left, lacking, np.inf).argmin())
    short = [name for name, amount in asked.items() if amount > free[name][closest]]
    needed = " and ".join(describe(name, asked[name]) for name in short)
    if not needed:
        return f"Add a node: the room on {table.names[closest]} is promised to a preempting pod."
    return f"Free {needed} on a node such as {table.names[closest]}, add a node, or request less."


def _too_large(survey: Survey, pod: Pod, resource: str, amount: int, nodes: Mask) -> str:
    most = max(0, int(survey.most_room(resource)[nodes].max()))
    lack = f"No node that it can use has {describe(resource, amount)} at all"
    room = f"beside its DaemonSets, the largest has {describe(resource, most)}"
    remedy = "request less" if pod.tied_to_node else "add a larger one, or request less"
    return f"{lack}: {remedy}; {room}." if most else f"{lack}: {remedy}."
