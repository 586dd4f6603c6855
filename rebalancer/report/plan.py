"""The view of a plan."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

from rebalancer.planner.plan import Hold, Mark, MoveSummary, Plan, PoolSummary, Refusal
from rebalancer.policy.schema import Goal, Mode
from rebalancer.report.kept_nodes import kept_section
from rebalancer.report.refusals import refusal_section as refusal_section
from rebalancer.report.view import (
    NOTHING,
    Bar,
    Block,
    Group,
    Loads,
    Row,
    Tone,
    View,
    notes_section,
    section,
    several,
)
from rebalancer.report.view import grouped as grouped
from rebalancer.words import change, count, currency_sign, moment, money, span

_TOLD_APART = (Goal.CONSOLIDATE, Goal.PENDING)


def plan_view(plan: Plan) -> View:
    blocks = [
        *load_section("Load, now and after the plan", plan),
        *move_section(plan.moves),
        *freed_section("Nodes to be freed", plan),
        *kept_section(plan),
        *pending_section(plan),
        *refusal_section([r for r in plan.refusals if r.goal not in _TOLD_APART]),
        *marks_section("Temporary marks in the cluster now", plan.marks),
        *notes_section(plan.notes),
        *advice_section(plan),
    ]
    tone = Tone.PLAIN if plan.moves or plan.refusals else Tone.GOOD
    footer = f"Planned for {moment(plan.created)}. Nothing was changed."
    return View("Plan", plan_verdict(plan), tone, blocks, footer)


def plan_verdict(plan: Plan) -> str:
    said = ["Nothing to move"]
    if plan.moves:
        waves = count(len({move.wave for move in plan.moves}), "wave")
        said = [
            f"{count(len(plan.moves), 'move')} in {waves}, about {span(plan.estimated_seconds)}"
        ]
    if plan.freed:
        nodes = count(len(plan.freed), "node")
        said.append(
            f"would free {nodes} and save about {money(plan.monthly_saving, plan.currency)} a month"
        )
    if plan.admitted:
        said.append(f"would make room for {count(len(plan.admitted), 'Pending pod')}")
    return "; ".join(said + staying(plan.refusals)) + "."


def staying(refusals: Sequence[Refusal]) -> list[str]:
    by_goal = grouped(refusals, lambda refusal: refusal.goal)
    others = [refusal for refusal in refusals if refusal.goal not in _TOLD_APART]
    kept = by_goal.get(Goal.CONSOLIDATE, [])
    pods = len({(r.namespace, r.pod) for r in (*others, *kept) if r.pod})
    uneven = len({refusal.node for refusal in others if not refusal.pod})
    nodes, waiting = len({r.node for r in kept}), len(by_goal.get(Goal.PENDING, ()))
    said = [
        f"{count(pods, 'pod')} must stay",
        f"{count(uneven, 'node')} cannot be balanced",
        f"{count(nodes, 'node')} cannot be freed",
        f"{count(waiting, 'pod')} would stay Pending",
    ]
    return list(compress(said, (pods, uneven, nodes, waiting)))


def pending_section(plan: Plan) -> list[Block]:
    rows: list[Row] = [
        (f"{one.namespace}/{one.pod}", f"it would fit on {one.node}, once pods have given way")
        for one in plan.admitted
    ]
    rows += [(f"{r.namespace}/{r.pod}", r.detail) for r in plan.refusals if r.goal == Goal.PENDING]
    return section("Pending pods", [Group(columns=("Pod", "Outlook"), rows=rows)] if rows else [])


def advice_section(plan: Plan) -> list[Block]:
    groups = [
        Group(
            f"{one.change[0].upper()}{one.change[1:]}: {count(len(one.nodes), 'more node')}, "
            f"{money(one.monthly_saving, plan.currency)} a month",
            lines=[f"The risk: {one.risk}."],
            code=one.commands,
        )
        for one in plan.advice
    ]
    return section("What would free more", groups)


def load_section(heading: str, plan: Plan) -> list[Block]:
    freed = {hold.node for hold in plan.freed}
    nodes = grouped(plan.nodes, lambda node: node.pool)
    pools = []
    for pool in plan.pools:
        bars = []
        for node in nodes.get(pool.name, ()):
            pods = change(node.pods_before, node.pods_after)
            pods += " pod" if node.pods_after == 1 else " pods"
            bars.append(Bar(node.name, node.before, node.after, pods, node.name in freed))
        pools.append(Loads(pool.name, _pool_facts(pool), bars))
    return section(heading, pools)


def _pool_facts(pool: PoolSummary) -> str:
    size = count(pool.nodes, "node")
    if pool.mode is Mode.SPREAD and pool.nodes > 1:  # elsewhere, even load is no aim
        size += f", deviation {change(f'{pool.stdev_before:.1f}', f'{pool.stdev_after:.1f}')}"
    paused = f"; paused: {pool.paused}" if pool.paused else ""
    return f"{size}; {pool.mode} ({pool.why}){paused}"


def method(move: MoveSummary) -> str:
    return move.method + "+pin" * move.pinned + "+steer" * bool(move.steer)


def move_section(moves: Sequence[MoveSummary]) -> list[Block]:
    from rebalancer.planner.goals.ranking import GOALS  # brings in numpy, which --help can spare

    by_goal = grouped(moves, lambda move: move.goal)
    motives = (goal.motive for goal in GOALS if goal.motive.name in by_goal)
    return section("Moves", [_moves(m.name, m.title, by_goal[m.name]) for m in motives])


def _moves(goal: str, title: str, moves: list[MoveSummary]) -> Group:
    def row(move: MoveSummary) -> Row:
        ties = f" or {count(move.landings - 1, 'other')}" if move.landings > 1 else ""
        target = move.target + ties if move.target else NOTHING
        why = move.why if move.target else f"{move.why}; no replacement is expected"
        why = f"{move.harm}; {why}" if move.harm else why
        pod = f"{move.namespace}/{move.pod}"
        return (str(move.wave), pod, move.source or NOTHING, target, method(move), why)

    return Group(
        f"{title}: {count(len(moves), 'move')}",
        tag=goal,
        columns=("Wave", "Pod", "From", "To", "How", "Why"),
        rows=[row(move) for move in moves],
        one_line=True,
    )


def freed_section(heading: str, plan: Plan) -> list[Block]:
    groups = []
    if plan.freed:
        moves = Counter(move.source for move in plan.moves)
        rows = [
            (
                h.node,
                h.pool,
                money(h.hourly_cost, plan.currency, decimals=3),
                _needs(h, moves[h.node]),
            )
            for h in plan.freed
        ]
        saving = money(plan.monthly_saving, plan.currency)
        hint = (
            f"Once the autoscaler removes them, that would save about {saving} "
            "a month, by the policy's prices or else an estimate from their size."
        )
        columns = ("Node", "Pool", f"{currency_sign(plan.currency)}/hour", "Needs")
        groups.append(Group(columns=columns, rows=rows, hint=hint))
    if plan.hand_overs:
        groups.append(
            Group(
                "Temporary PodDisruptionBudgets, so that the autoscaler may drain these",
                columns=("Workload", "Budget", "On"),
                rows=[(h.workload, h.name, several(h.nodes or [NOTHING])) for h in plan.hand_overs],
            )
        )
    return section(heading, groups)


def _needs(hold: Hold, moves: int) -> str:
    if not hold.emptied:
        return "a later run"
    return count(moves, "move") if moves else "no move"


def mark_name(mark: Mark) -> str:
    return f"{mark.namespace}/{mark.name}" if mark.namespace else mark.name


def marks_section(heading: str, marks: Sequence[Mark]) -> list[Block]:
    group = Group(
        columns=("Kind", "Name", "Expires"),
        rows=[(mark.kind, mark_name(mark), moment(mark.expires)) for mark in marks],
        hint="The next run finishes, keeps or undoes each. `rebalancer cleanup` undoes them now.",
    )
    return section(heading, [group] if marks else [])
