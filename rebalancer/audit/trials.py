"""Plans with the fixes applied, so that no advised run is idle and no saving is out of reach."""

from collections import defaultdict
from dataclasses import replace

from msgspec import structs

from rebalancer.audit.applied import applied
from rebalancer.audit.catalogue import AT_MINIMUM, BLOCKED
from rebalancer.audit.commands import run
from rebalancer.audit.findings import Saving
from rebalancer.audit.proposals import Diagnosis, Effect, LowerMinimum, Proposal, Run
from rebalancer.audit.survey import Survey
from rebalancer.planner.plan import Plan
from rebalancer.planner.planner import make_plan
from rebalancer.planner.reasons import Reason
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Scope
from rebalancer.words import count

# A plan's time follows its moves. One that is cut short is still a plan that can be run.
MOST_MOVES = 1000
# Each fix is also planned alone, if the pods of all those plans come to no more than this.
_MOST_PODS_PLANNED = 10_000


def drop_idle_runs(survey: Survey, diagnoses: list[Diagnosis]) -> None:
    """Replaces each `rebalancer run` that would move none of its pods by the reason.

    One that names no workloads was taken from a plan, and needs no second trial.
    """
    namespaces: dict[Goal, set[str]] = defaultdict(set)
    for effect in (e for found in diagnoses for option in found.options for e in option.effects):
        if isinstance(effect, Run) and effect.workloads:
            namespaces[effect.goal] |= {name.partition("/")[0] for name in effect.workloads}
    as_it_is: dict[Goal, Plan] = {}

    def checked(proposal: Proposal) -> Proposal:
        effects = proposal.effects
        if not effects or not isinstance(last := effects[-1], Run) or not last.workloads:
            return proposal
        if effects[:-1] or last.goal not in as_it_is:
            scope = Scope(namespaces=(*sorted(namespaces[last.goal]),))
            plan = _plan(survey, effects[:-1], Request(frozenset({last.goal}), scope=scope))
            if not effects[:-1]:
                as_it_is[last.goal] = plan
        else:
            plan = as_it_is[last.goal]
        if any(move.workload in last.workloads for move in plan.moves):
            return proposal
        held = (refusal.detail for refusal in plan.refusals if refusal.workload in last.workloads)
        why = next(held, "it sees no move that would help")
        summary = f"{proposal.summary} The rebalancer would move none of these pods now: {why}."
        return replace(proposal, summary=summary, steps=proposal.steps[:-1])

    for found in diagnoses:
        found.options = [*map(checked, found.options)]


def price(survey: Survey, diagnoses: list[Diagnosis]) -> Saving | None:
    """Gives each finding about idle nodes its share of what a plan saves with the fixes applied."""
    idle = [found for found in diagnoses if found.finding.id in (BLOCKED.id, AT_MINIMUM.id)]
    if not idle:
        return None
    idle.sort(key=lambda found: (found.finding.id, found.finding.subject, found.finding.summary))
    today = _packed(survey, [])
    freed_today = {hold.node for hold in today.freed}
    held = []
    for found in idle:
        if nodes := _nodes_of(found) & freed_today:
            _leave_to_a_run(survey, found, nodes, today)
        elif found.options[0].effects:
            held.append(found)
    # Two plans that are both cut short would not show what the fixes add.
    fixed = _packed(survey, held) if held and not _is_cut_short(today) else today
    partial = _is_cut_short(fixed)
    if fixed.monthly_saving <= today.monthly_saving:
        return Saving(today.monthly_saving, today.monthly_saving, partial)
    left = fixed.monthly_saving - today.monthly_saving
    trials = _MOST_PODS_PLANNED // max(1, len(survey.snapshot.pods))
    freed = {hold.node for hold in fixed.freed}
    gainful = [(found, nodes) for found in held if (nodes := _nodes_of(found) & freed)]
    for found, nodes in gainful:
        share = min(left, survey.monthly_cost(nodes))
        if len(held) > 1 and len(gainful) <= trials:
            share = min(share, _packed(survey, [found]).monthly_saving - today.monthly_saving)
        if share >= 1:  # less is the plans' rounding
            found.finding = structs.replace(
                found.finding,
                monthly_cost=round(share, 2),
                cause="Idle nodes that a fix would free",
            )
            left -= share
    return Saving(today.monthly_saving, fixed.monthly_saving, partial)


def _is_cut_short(plan: Plan) -> bool:
    """A node's moves are made all or not at all, so the last few of the limit may go unused."""
    limited = any(refusal.reason is Reason.LIMIT for refusal in plan.refusals)
    return limited and len(plan.moves) > MOST_MOVES / 2


def _nodes_of(found: Diagnosis) -> frozenset[str]:
    """The nodes that its fix may free."""
    if found.finding.id == BLOCKED.id:
        return frozenset({found.finding.subject.removeprefix("Node/")})
    effects = found.options[0].effects
    return next((e.nodes for e in effects if isinstance(e, LowerMinimum)), frozenset())


def _leave_to_a_run(survey: Survey, found: Diagnosis, nodes: frozenset[str], plan: Plan) -> None:
    """The rebalancer can empty the node as it is, so no workload has to change."""
    found.finding = structs.replace(
        found.finding,
        cause="Idle nodes that the autoscaler cannot drain, and the rebalancer can",
        monthly_cost=round(survey.monthly_cost(nodes), 2),
    )
    limit = [f"--max-moves={MOST_MOVES}"] if _is_cut_short(plan) else []
    step = run(Goal.CONSOLIDATE, (), *limit)
    summary = (
        f"Have the rebalancer free {count(len(plan.freed), 'node')}. No workload has to change."
    )
    found.options.insert(0, Proposal(summary, (step,), restarts=len(plan.moves)))


def _packed(survey: Survey, fixed: list[Diagnosis]) -> Plan:
    steps = {step.command or id(step): step for found in fixed for step in found.options[0].steps}
    effects = [step.effect for step in steps.values() if step.effect]
    return _plan(survey, effects, Request(frozenset({Goal.CONSOLIDATE}), max_moves=MOST_MOVES))


def _plan(survey: Survey, effects: list[Effect], request: Request) -> Plan:
    snapshot, policy = applied(survey, effects) if effects else (survey.snapshot, survey.policy)
    return make_plan(snapshot, policy, survey.now, request)
