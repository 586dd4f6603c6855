"""The view of a plan."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TypeVar

from rebalancer.cluster.marks import ALLOW
from rebalancer.planner.plan import Mark, Move, Plan, PoolSummary, Refusal
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Goal, Mode
from rebalancer.report.view import Bar, Block, Group, Loads, Row, Tone, View, notes_section, section
from rebalancer.words import change, count, moment, some, span

K = TypeVar("K")
T = TypeVar("T")
GOAL_TITLES = {
    Goal.RULES: "Obey hard rules",
    Goal.PREFERENCES: "Go to preferred nodes",
    Goal.CONSOLIDATE: "Free nodes",
    Goal.APART: "Keep replicas apart",
    Goal.BALANCE: "Even out load",
    Goal.RETIRE: "Retire pods",
}


def plan_view(plan: Plan) -> View:
    blocks = [
        *load_section("Load, before and after", plan),
        *move_section(plan.moves),
        *freed_section("Nodes to be freed", plan),
        *marks_section("Temporary marks in the cluster now", plan.marks),
        *notes_section(plan.notes),
        *refusal_section(plan.refusals),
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
        said.append(f"frees {nodes}, saving about {plan.monthly_saving:,.0f} a month")
    return "; ".join(said + staying(plan.refusals)) + "."


def staying(refusals: Sequence[Refusal]) -> list[str]:
    pods = len({(refusal.namespace, refusal.pod) for refusal in refusals if refusal.pod})
    nodes = len({refusal.node for refusal in refusals if not refusal.pod})
    said = [f"{count(pods, 'pod')} must stay", f"{count(nodes, 'node')} left hot or underused"]
    return list(compress(said, (pods, nodes)))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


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


def method(move: Move) -> str:
    return f"{move.method}+steer" if move.steer else move.method


def move_section(moves: Sequence[Move]) -> list[Block]:
    by_goal = grouped(moves, lambda move: move.goal)
    return section("Moves", [_moves(goal, by_goal[goal]) for goal in Goal if goal in by_goal])


def _moves(goal: Goal, moves: list[Move]) -> Group:
    def row(move: Move) -> Row:
        ties = f" (+{move.landings - 1:,})" if move.landings > 1 else ""
        target = move.target + ties if move.target else "not replaced"
        pod = f"{move.namespace}/{move.pod}"
        return (str(move.wave), pod, move.source, target, method(move), move.why)

    return Group(
        f"{GOAL_TITLES[goal]}: {count(len(moves), 'move')}",
        tag=goal,
        columns=("Wave", "Pod", "From", "To", "How", "Why"),
        rows=[row(move) for move in moves],
    )


def freed_section(heading: str, plan: Plan) -> list[Block]:
    groups = []
    if plan.freed:
        rows = [
            (h.node, h.pool, f"{h.hourly_cost:.3f}", "emptied" if h.emptied else "being emptied")
            for h in plan.freed
        ]
        hint = (
            f"The autoscaler removes them. Estimated saving: {plan.monthly_saving:,.0f} a month, "
            "by the policy's prices or else by size, in US dollars."
        )
        groups.append(Group(columns=("Node", "Pool", "An hour", "State"), rows=rows, hint=hint))
    if plan.hand_overs:
        groups.append(
            Group(
                "Temporary PodDisruptionBudgets, so that the autoscaler may drain these",
                columns=("Workload", "Budget", "Nodes"),
                rows=[(h.workload, h.name, some(h.nodes, 2)) for h in plan.hand_overs],
            )
        )
    return section(heading, groups)


def mark_name(mark: Mark) -> str:
    return f"{mark.namespace}/{mark.name}" if mark.namespace else mark.name


def marks_section(heading: str, marks: Sequence[Mark]) -> list[Block]:
    group = Group(
        columns=("Kind", "Name", "Expires"),
        rows=[(mark.kind, mark_name(mark), moment(mark.expires)) for mark in marks],
        hint="The next run finishes, keeps or undoes each. `rebalancer cleanup` undoes them now.",
    )
    return section(heading, [group] if marks else [])


def how_to_lift(reason: Reason) -> str:
    if not (name := reason.lifted_by):
        return ""
    return (
        f'To lift: annotate the workload or the pod with {ALLOW}="{name}", '
        f"or add {name} to protections.lift in a policy."
    )


def refusal_section(refusals: Sequence[Refusal]) -> list[Block]:
    by_reason = grouped(refusals, lambda refusal: refusal.reason)
    groups = [
        Group(
            f"{reason.summary}: {len(found):,}",
            tag=reason,
            tone=Tone.WARN,
            columns=("What", "On", "Why"),
            rows=[_refusal_row(alike) for alike in grouped(found, _likeness).values()],
            hint=how_to_lift(reason),
        )
        for reason, found in sorted(by_reason.items(), key=lambda item: -len(item[1]))
    ]
    return section("What stays, and why", groups)


def _likeness(refusal: Refusal) -> tuple[str, ...]:
    """Replicas that stay for one cause share a row."""
    subject = (refusal.workload or refusal.pod) if refusal.pod else refusal.node
    return (refusal.namespace, subject, refusal.problem, refusal.detail)


def _refusal_row(alike: list[Refusal]) -> Row:
    first = alike[0]
    what = f"{first.namespace}/{first.pod}" if first.pod else first.workload or "the node"
    if first.pod and len(alike) > 1:
        what = f"{first.workload or what} ({count(len(alike), 'pod')})"
    nodes = some(sorted({refusal.node for refusal in alike}), 1)
    return (what, nodes, "; ".join(filter(None, (first.problem, first.detail))))
