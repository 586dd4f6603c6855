"""What keeps Karpenter from removing a node that is drifted or underused."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rebalancer.audit.catalogue import KARPENTER_BLOCKED
from rebalancer.audit.commands import annotate, annotate_pods, run, target_of
from rebalancer.audit.findings import Severity
from rebalancer.audit.proposals import Diagnosis, Proposal
from rebalancer.audit.scale_down_checks import cure, lasts
from rebalancer.audit.survey import Survey
from rebalancer.autoscaler.drain import Cause, Obstacle
from rebalancer.autoscaler.karpenter import DO_NOT_DISRUPT, Disruption
from rebalancer.cluster.budgets import rule_text
from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.drain.karpenter_nodes import NodeState, state_of
from rebalancer.planner.plan import Plan
from rebalancer.policy.schema import Goal


class Blocker(NamedTuple):
    why: str
    fix: Proposal | None = None  # None: it passes by itself
    pod: Pod | None = None


def check_karpenter(survey: Survey) -> Iterator[Diagnosis]:
    karpenter = survey.facts.karpenter
    for name in sorted(karpenter.nodes.keys() - karpenter.deleting):
        state = state_of(survey.sim, karpenter, name)
        if state.reason and (lasting := [one for one in blockers(survey, state) if one.fix]):
            yield _blocked(survey, state, lasting)


def condition_of(state: NodeState) -> str:
    if state.reason in (Disruption.DRIFTED, Disruption.EMPTY):
        return state.reason.lower()
    return f"{state.used:.0%} requested"


def blockers(survey: Survey, state: NodeState) -> list[Blocker]:
    """All that is in Karpenter's way: settings first, then pods, then what passes by itself."""
    karpenter, name = survey.facts.karpenter, state.name
    reason, found = state.reason or Disruption.UNDERUTILIZED, list[Blocker]()
    if never := karpenter.never(name, reason):
        fix = Proposal("If such nodes should go, change the NodePool's disruption settings.")
        if karpenter.is_exempt(name):
            step = annotate(("", "Node", name), DO_NOT_DISRUPT, None)
            fix = Proposal("Remove the node's annotation.", (step,))
        found.append(Blocker(never, fix))
    if not karpenter.overrides_pods(name, reason):
        found += [_exempt(survey, pod) for pod in state.exempt]
        found += [_held(survey, pod) for pod in state.held]
    if never or karpenter.unknown(name):
        return found
    if spent := karpenter.over_budget(name, reason):
        advice = Proposal("Wait for the budget's schedule to end, or raise the budget.")
        found.append(Blocker(spent, None if karpenter.allowed(name, reason) else advice))
    return found + [Blocker(why) for why in [karpenter.not_yet(name, reason)] if why]


def _exempt(survey: Survey, pod: Pod) -> Blocker:
    workload, value = survey.workloads.of(pod), pod.annotations[DO_NOT_DISRUPT]
    why = f'{pod.namespace}/{pod.name} is annotated {DO_NOT_DISRUPT}: "{value}"'
    if value != "true" or workload.kind == "Job":
        return Blocker(why, None, pod)
    step = annotate((pod.namespace, "Pod", pod.name), DO_NOT_DISRUPT, None)
    if survey.is_patchable(workload):
        step = annotate_pods(target_of(workload), DO_NOT_DISRUPT, None)
    summary = f"If {workload.name} may restart, remove its do-not-disrupt annotation."
    risk = "The work that its pods are doing may then be cut short."
    return Blocker(why, Proposal(summary, (step,), risk), pod)


def _held(survey: Survey, pod: Pod) -> Blocker:
    first, *more = budgets = survey.budgets_of(pod)
    why = f"PDB {first.name} ({rule_text(first)}) allows no eviction"
    if more:
        why = f"the overlap of PDBs {' and '.join(b.name for b in budgets)} allows no eviction"
    obstacle = Obstacle(Cause.BUDGET, f"{why} of {pod.namespace}/{pod.name}")
    fix = cure(survey, pod, obstacle) if lasts(survey, pod, obstacle) else None
    return Blocker(obstacle.detail, fix, pod)


def why_not_unblocked(plan: Plan, name: str) -> list[str]:
    """What the plan says of a node that PDBs keep."""
    refused = (r for r in plan.refusals if r.node == name and r.goal == Goal.DRAIN)
    return [f"{r.namespace}/{r.pod} stays: " * bool(r.pod) + r.detail for r in refused]


def _blocked(survey: Survey, state: NodeState, lasting: list[Blocker]) -> Diagnosis:
    name = state.name
    evidence = [one.why if one.pod else one.why[0].upper() + one.why[1:] for one in lasting]
    fix = Proposal.of_parts([one.fix for one in lasting if one.fix])
    by_pods = any(one.pod for one in lasting) or survey.facts.karpenter.is_exempt(name)
    cause = "Nodes that pods or annotations keep from Karpenter"
    moves, saving = [], 0.0
    if state.held:
        plan = survey.plan_for(Goal.DRAIN)
        moves = [move for move in plan.moves if move.source == name]
        saving = survey.monthly_cost(hold.node for hold in plan.freed if hold.node == name)
        evidence += [f"No run unblocks it now: {why}" for why in why_not_unblocked(plan, name)]
    if moves:
        cause = "Nodes that PDBs keep from Karpenter, and the rebalancer can unblock"
        summary = "Have the rebalancer start each held pod elsewhere first. No PDB has to change."
        step = run(Goal.DRAIN, ())
        fix = Proposal(summary, (step,), restarts=len(survey.plan_for(Goal.DRAIN).moves))
    verb = "replace" if state.reason is Disruption.DRIFTED else "remove"
    found = KARPENTER_BLOCKED.found(
        f"Node/{name}",
        f"Node {name} is {condition_of(state)}, and Karpenter cannot {verb} it",
        evidence,
        fix,
        cause=cause if by_pods else "Nodes that their NodePool's settings keep",
        severity=None if by_pods else Severity.INFO,
    )
    found.finding = replace(found.finding, monthly_cost=round(saving, 2))
    return found
