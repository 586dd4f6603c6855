"""Why a pod, a workload or a node stays, or where it would go."""

from collections import Counter
from datetime import datetime

from rebalancer.audit.explain_nodes import explain_node
from rebalancer.audit.explain_pods import PodExplainer
from rebalancer.audit.explanation import Explanation, Fact, PodExplanation
from rebalancer.audit.proposals import Target
from rebalancer.audit.subjects import resolve
from rebalancer.audit.survey import Survey, template_of
from rebalancer.cluster.budgets import rule_text
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import describe
from rebalancer.cluster.rollouts import Rollout
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.planner import make_plan
from rebalancer.policy.schema import Policy
from rebalancer.scheduler.quota import quota_shortfall
from rebalancer.words import count, some

_PLACEMENTS = 3  # for a workload; its replicas' are much alike


def explain(
    snapshot: Snapshot, policy: Policy, now: datetime, target: str, namespace: str = ""
) -> Explanation:
    """`target` is KIND/NAME. Without a namespace, any one that has the name will do."""
    subject = namespace, kind, name = resolve(snapshot, target, namespace)
    survey, path = Survey(snapshot, policy, now), "/".join(subject)
    if kind == "Node":
        return explain_node(survey, make_plan(snapshot, policy, now), name)

    if kind == "Pod":
        pods = [snapshot.pods[namespace, name]]
    else:
        pods = [pod for found in survey.workloads.all if found.id == path for pod in found.pods]
    if not pods:
        return Explanation(now, path, _why_no_pods(survey, subject), [], [], [], [], [], [])
    # Any pod may be moved or named as late as the plan's last move, so the whole plan is needed.
    plan = make_plan(snapshot, policy, now)
    explainer = PodExplainer(survey, plan)
    pods.sort(key=lambda pod: (bool(pod.node), not explainer.is_in_plan(pod), pod.name))
    told = [explainer.explain(pod, with_placement=at < _PLACEMENTS) for at, pod in enumerate(pods)]
    moves = [move for pod in pods for move in explainer.moves[namespace, pod.name]]
    refusals = [refusal for pod in pods for refusal in explainer.refusals[namespace, pod.name]]
    answer = told[0].answer if kind == "Pod" else _summed_up(told, {move.pod for move in moves})
    notes = [
        f"It has a temporary PDB, so that the autoscaler can drain {some(handed.nodes)}."
        for handed in plan.hand_overs
        if handed.workload == survey.workloads.of(pods[0]).id
    ]
    return Explanation(now, path, answer, _facts(survey, pods), told, moves, refusals, [], notes)


def _summed_up(told: list[PodExplanation], moving: set[str]) -> str:
    def fate(pod: PodExplanation) -> str:
        if pod.name in moving:
            return "to be moved"
        if not pod.node:
            return "Pending"
        return f"held ({pod.reason})" if pod.reason else "with no need to move"

    parts = (f"{count} {what}" for what, count in Counter(map(fate, told)).items())
    return f"Of its {count(len(told), 'pod')}: {', '.join(parts)}."


def _why_no_pods(survey: Survey, subject: Target) -> str:
    workload, sim = survey.by_id.get("/".join(subject)), survey.sim
    if not workload or not workload.controller or not workload.replicas:
        return "It has no pods, and none of its controllers asks for any."
    spec, refused = sim.facts.admission.admit(workload.namespace, template_of(workload))
    refused = refused or quota_shortfall(
        sim.facts.quotas.get(workload.namespace, []), spec, [], None
    )
    if refused:
        return f"It has no pods, because the API server refuses them: {refused}."
    return f"It wants {count(workload.replicas, 'pod')} and has none; its events may say why."


def _facts(survey: Survey, pods: list[Pod]) -> list[Fact]:
    workload = survey.workloads.of(pods[0])
    budgets = {budget.name: budget for pod in pods for budget in survey.budgets_of(pod)}
    pools = {found.name: found for pod in pods if (found := survey.pool_of.get(pod.node))}
    owner = f"{workload.kind} {workload.name}, {workload.ready} of {workload.replicas} Ready"
    facts = {
        "Workload": owner + ", in a rollout" * workload.in_rollout if pods[0].owner else "none",
        "Rollout": _rollout_state(survey, workload, pods[0]),
        "Requests": ", ".join(describe(*asked) for asked in pods[0].requests.items()) or "none",
        "PDB": "; ".join(
            f"{name} ({rule_text(budget)}), which allows {budget.status.disruptions_allowed} now"
            for name, budget in sorted(budgets.items())
        ),
        "Pool": "; ".join(f"{name} ({p.mode}: {p.why})" for name, p in sorted(pools.items())),
    }
    return [Fact(*fact) for fact in facts.items() if fact[1]]


def _rollout_state(survey: Survey, workload: Workload, pod: Pod) -> str:
    if not isinstance(rollout := workload.parent, Rollout):
        return "it was not read, so it cannot surge" if workload.kind == "Rollout" else ""
    if rollout.unsettled:
        return rollout.unsettled
    no_surge = survey.no_surge(pod)
    surge = (
        f"it cannot surge: {no_surge}" if no_surge else f"maxSurge is {workload.owner.max_surge}"
    )
    return f"Healthy and fully promoted; {surge}"
