"""Why each node that a plan does not free stays in use."""

from collections import Counter

from rebalancer.autoscaler.drain import THRESHOLD
from rebalancer.planner.plan import NodeLoad, Plan, PoolSummary, Refusal
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Goal, Mode
from rebalancer.report.refusals import how_to_lift
from rebalancer.report.view import Block, Group, Row, Tone, grouped, section, several
from rebalancer.words import change, count

_MOST_ONE_BY_ONE = 20  # past that, nodes with one reason share a row


def kept_section(plan: Plan) -> list[Block]:
    """Where no pool is packed, each pool's mode is already the reason for all of its nodes."""
    refused = [refusal for refusal in plan.refusals if refusal.goal == Goal.CONSOLIDATE]
    if not refused and not any(pool.mode is Mode.PACK for pool in plan.pools):
        return []
    loads = {node.name: node for node in plan.nodes}
    groups = [
        _held(reason, found, loads)
        for reason, found in grouped(refused, lambda refusal: refusal.reason).items()
    ]
    told = {hold.node for hold in plan.freed} | {refusal.node for refusal in refused}
    pools = {pool.name: pool for pool in plan.pools}
    arrivals = Counter(move.target for move in plan.moves if move.goal == Goal.CONSOLIDATE)
    rest = {
        n.name: _why(n, pools[n.pool], arrivals[n.name]) for n in plan.nodes if n.name not in told
    }
    alike = grouped(rest, rest.__getitem__).items()
    rows: list[Row] = [(node, why) for why, nodes in alike for node in nodes]
    if len(rows) > _MOST_ONE_BY_ONE:
        rows = [(several(nodes), why) for why, nodes in alike]
    if rows:
        title = f"Not chosen to be freed: {count(len(rest), 'node')}" if groups else ""
        groups.append(Group(title, columns=("Node", "Why"), rows=rows))
    return section("Nodes that stay, and why", groups)


def _held(reason: Reason, refusals: list[Refusal], loads: dict[str, NodeLoad]) -> Group:
    def row(refusal: Refusal) -> Row:
        node = loads[refusal.node]
        pod = f"{refusal.namespace}/{refusal.pod}: " if refusal.pod else ""
        why = pod + (refusal.detail or reason.summary)
        return (node.name, change(f"{node.before:.0f}%", f"{node.after:.0f}%"), why)

    # A reason's summary speaks of the pod, where one is the cause.
    cause = f"{reason.summary[0].lower()}{reason.summary[1:]}"
    title = f"A pod must stay, as {cause}" if all(r.pod for r in refusals) else reason.summary
    return Group(
        f"{title}: {count(len({refusal.node for refusal in refusals}), 'node')}",
        tag=reason,
        tone=Tone.WARN,
        columns=("Node", "Load", "Why"),
        rows=[*map(row, refusals)],
        hint=how_to_lift(reason),
    )


def _why(node: NodeLoad, pool: PoolSummary, arrivals: int) -> str:
    if pool.paused:
        return f"pool {pool.name} is paused: {pool.paused}"
    if pool.mode is not Mode.PACK:
        return f"pool {pool.name} is not being packed: {pool.why}"
    if arrivals:
        return "it would take pods from the nodes to be freed"
    if node.after >= 100 * THRESHOLD:
        return f"it would not be underused, at a load of {THRESHOLD:.0%} or more"
    return "it is idle already, or the scope or the goals leave it out"
