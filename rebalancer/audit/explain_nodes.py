"""Why one node stays, or how it goes."""

from msgspec.structs import replace

from rebalancer.audit import remedies
from rebalancer.audit.explain_pods import PodExplainer
from rebalancer.audit.explanation import Explanation, Fact, PodExplanation
from rebalancer.audit.findings import Fix
from rebalancer.audit.karpenter_checks import blockers as karpenter_blockers
from rebalancer.audit.karpenter_checks import condition_of, why_not_unblocked
from rebalancer.audit.placement import fits_elsewhere, placement_of
from rebalancer.audit.scale_down_checks import cure, obstacles, unpin
from rebalancer.audit.survey import Survey
from rebalancer.autoscaler import drain
from rebalancer.autoscaler.karpenter import Disruption
from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.planner.goals.drain.karpenter_nodes import state_of
from rebalancer.planner.plan import Plan
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Goal
from rebalancer.words import count, money, some


def explain_node(survey: Survey, plan: Plan, name: str) -> Explanation:
    sim, explainer, blockers = survey.sim, PodExplainer(survey, plan), obstacles(survey, name)
    keeps = {pod: obstacle.detail for pod, obstacle in blockers}
    pods: list[PodExplanation] = []
    stranded = []
    for pod in sim.tenants(sim.table.index[name]):
        told = explainer.explain(pod, with_placement=False)
        if explainer.is_replaceable(pod) and not fits_elsewhere(found := placement_of(sim, pod)):
            stranded.append(f"{pod.namespace}/{pod.name}")
            told = replace(told, answer=f"{told.answer} It fits no other node.", placement=found)
        if (
            pod in keeps
            and survey.pool_of[name].groups
            and name not in survey.facts.karpenter.nodes
        ):
            reluctance = f"The autoscaler will not drain it: {keeps[pod]}."
            told = replace(told, answer=f"{told.answer} {reluctance}")
        # What would free a pod that is well placed is no answer about its node.
        pods.append(told if explainer.is_in_plan(pod) else replace(told, remedies=(), fixes=()))

    refusals = [refusal for refusal in plan.refusals if refusal.node == name]
    answer, advice = _fate(survey, plan, name, stranded)
    if name not in survey.facts.karpenter.nodes and any(hold.node == name for hold in plan.freed):
        answer, advice = "The plan frees it, for the autoscaler to remove.", []
    elif held := next((r for r in refusals if r.goal == Goal.CONSOLIDATE), None):
        who = f"{held.namespace}/{held.pod}: " if held.pod else ""
        if held.reason is not Reason.POOL_MINIMUM:  # the answer has said that
            answer += f" The plan does not empty it: {who}{held.detail}."
            advice += [] if held.pod else remedies.for_reason(held.reason)
    moves = [move for move in plan.moves if name in (move.source, move.target)]
    facts, notes = _facts(survey, plan, name), list(filter(None, [survey.pool_of[name].note]))
    fixes = (*dict.fromkeys(advice),)
    lines = remedies.as_lines(fixes)
    return Explanation(
        survey.now, f"Node/{name}", answer, facts, pods, moves, refusals, lines, notes, fixes=fixes
    )


def _fate(survey: Survey, plan: Plan, name: str, stranded: list[str]) -> tuple[str, list[Fix]]:
    """What its autoscaler makes of it as it is now."""
    node, pool = survey.snapshot.nodes[name], survey.pool_of[name]
    group = next((group for group in pool.groups if name in group.nodes), None)
    if is_leaving(node) or name in survey.facts.karpenter.deleting:
        return "It is being deleted.", []
    if name in survey.facts.karpenter.nodes:
        return _fate_under_karpenter(survey, plan, name, stranded)
    if group is None or not group.scalable:
        advice = "If it is autoscaled, give its pool's minNodes under pools.settings in the policy."
        return "It stays: no autoscaler is known to manage it.", [Fix(advice)]
    if len(group.nodes) <= group.minimum:
        answer = f"It stays: group {group.name} is at its minimum of {group.minimum}."
        return answer, remedies.for_reason(Reason.POOL_MINIMUM)
    if drain.is_pinned(node):
        return f"It stays: {drain.node_blocker(node, {})}.", remedies.settled(survey, [unpin(name)])
    if (used := survey.utilisation(name)) >= drain.THRESHOLD:
        limit = f"the autoscaler only removes nodes under {drain.THRESHOLD:.0%}"
        return f"It stays: it is {used:.0%} requested, and {limit}.", []
    if blockers := obstacles(survey, name):
        (first, obstacle), more = blockers[0], len(blockers) - 1
        others = f" (nor {count(more, 'other pod')})" if more else ""
        answer = f"the autoscaler will not drain {first.namespace}/{first.name}{others}"
        fixes = remedies.settled(survey, (cure(survey, *blocker) for blocker in blockers))
        return f"It stays: {answer}, as {obstacle.detail}.", fixes
    if stranded:
        answer = f"It stays: no other node can take {some(stranded, 3)}."
        return answer, remedies.for_reason(Reason.NO_FIT)
    if not survey.sim.tenants(survey.sim.table.index[name]):
        return "It is empty, so the autoscaler should remove it within about 10 minutes.", []
    return "No pod keeps it: the autoscaler removes it if they all fit elsewhere at once.", []


def _fate_under_karpenter(
    survey: Survey, plan: Plan, name: str, stranded: list[str]
) -> tuple[str, list[Fix]]:
    state, unknown = (
        state_of(survey.sim, survey.facts.karpenter, name),
        survey.facts.karpenter.unknown(name),
    )
    verb = "replace" if state.reason is Disruption.DRIFTED else "remove"
    it_is = f"It is {condition_of(state)}"
    if found := karpenter_blockers(survey, state):
        answer = f"{it_is}, and Karpenter cannot {verb} it: {'; '.join(b.why for b in found)}."
        leaving = {move.uid for move in plan.moves if move.source == name}
        if all(one.pod and one.pod.uid in leaving for one in found):
            return f"{answer} The plan moves what holds it, so that Karpenter can.", []
        answer += "".join(
            f" No run unblocks it now: {why}." for why in why_not_unblocked(plan, name)
        )
        return answer, remedies.settled(survey, (one.fix for one in found if one.fix))
    if unknown:
        advice = Fix("Let the rebalancer list nodepools and nodeclaims; see docs/karpenter.md.")
        return f"Karpenter decides whether it is needed: no pod blocks it, but {unknown}.", [advice]
    if state.reason in (Disruption.DRIFTED, Disruption.EMPTY):
        return f"{it_is}, and nothing blocks Karpenter, which should {verb} it.", []
    if stranded:
        answer = f"no other node can take {some(stranded, 3)}, so Karpenter can at most swap it"
        return f"{it_is}, and {answer} for a cheaper one.", []
    return f"{it_is}, and nothing blocks Karpenter: it goes if its pods all fit elsewhere.", []


def _facts(survey: Survey, plan: Plan, name: str) -> list[Fact]:
    node, pool = survey.snapshot.nodes[name], survey.pool_of[name]
    load = next(load for load in plan.nodes if load.name == name)
    state = ("Ready" if node.ready else "NotReady") + (", cordoned" * node.spec.unschedulable)
    state += ", drifted" * (name in survey.facts.karpenter.drifted)
    facts = {
        "Pool": f"{pool.name}, of {count(len(pool.nodes), 'node')}",
        "Mode": f"{pool.mode}: {pool.why}",
        "Paused": pool.paused,
        "State": state,
        "Taints": ", ".join(map(str, node.spec.taints)),
        "Load": f"{load.before:.0f}% now, {load.after:.0f}% after the plan",
        "Pods": f"{load.pods_before} now, {load.pods_after} after the plan",
        "Cost": f"about {money(survey.monthly_cost([name]), survey.policy.pools.currency)} a month",
    }
    return [Fact(*fact) for fact in facts.items() if fact[1]]
