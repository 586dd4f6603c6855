"""What stays in a bad place, and why."""

from collections.abc import Sequence

from rebalancer.cluster.marks import ALLOW
from rebalancer.planner.plan import Refusal
from rebalancer.planner.reasons import Reason
from rebalancer.report.view import Block, Group, Row, Several, Tone, grouped, section, several
from rebalancer.words import count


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
        pods = sorted({f"{refusal.namespace}/{refusal.pod}" for refusal in alike})
        what = Several(f"{first.workload or what} ({count(len(pods), 'pod')})", pods)
    nodes = several(sorted({refusal.node for refusal in alike}))
    return (what, nodes, "; ".join(filter(None, (first.problem, first.detail))))
