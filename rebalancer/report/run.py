"""The views of a run and of a clean-up."""

from collections.abc import Sequence

from msgspec.structs import replace

from rebalancer.executor.results import (
    CleanupResult,
    Ending,
    MarkChange,
    MoveResult,
    Outcome,
    RunResult,
)
from rebalancer.planner.plan import Admitted, Plan, Refusal
from rebalancer.policy.schema import Goal
from rebalancer.report.plan import (
    advice_section,
    freed_section,
    grouped,
    load_section,
    mark_name,
    marks_section,
    method,
    refusal_section,
    staying,
)
from rebalancer.report.skipped import ApprovedRun, Skipped, skipped_section
from rebalancer.report.view import Block, Group, Tone, View, notes_section, section
from rebalancer.words import count, moment, span

# The worst first.
OUTCOMES = {
    Outcome.STRANDED: ("Left for the next run to finish or undo", Tone.BAD),
    Outcome.UNREADY: ("Evicted, and no replacement stayed Ready", Tone.BAD),
    Outcome.DISPLACED: ("Given up, but an original pod went in place of the new one", Tone.BAD),
    Outcome.MISSED: ("Landed somewhere no better", Tone.WARN),
    Outcome.UNWATCHED: ("Evicted, and the run ended before the replacement was proven", Tone.WARN),
    Outcome.UNDONE: ("Given up and undone", Tone.WARN),
    Outcome.SKIPPED: ("Not started", Tone.QUIET),
    Outcome.DONE: ("Done", Tone.GOOD),
}


def run_view(result: RunResult) -> View:
    outcomes = grouped(result.moves, lambda moved: moved.outcome)
    left = result.remaining
    blocks = [
        *(load_section("Load, before and after", _real_loads(result.plan, left)) if left else []),
        *section(
            "Moves", [moves_group(kind, outcomes[kind]) for kind in OUTCOMES if kind in outcomes]
        ),
        *skipped_section("Approved moves that were skipped", _skipped(result)),
        *(freed_section("Nodes being freed", left) if left else []),
        *_pending_section(result),
        *changes_section(result.changes),
        *marks_section("Temporary marks left in the cluster", result.marks),
        *notes_section(result.notes),
        *refusal_section(_misplaced(left) if left else ()),
        *(advice_section(left) if left else []),
    ]
    smooth = result.ending is Ending.FINISHED and outcomes.keys() <= {Outcome.DONE}
    smooth = smooth and not _skipped(result)
    tone = Tone.BAD if result.exit_code else Tone.GOOD if smooth else Tone.WARN
    footer = f"Started at {moment(result.started)}; {count(result.api_calls, 'API call')}."
    return View("Run", run_verdict(result), tone, blocks, footer)


def run_verdict(result: RunResult) -> str:
    outcomes = grouped(result.moves, lambda moved: moved.outcome)
    took = span((result.finished - result.started).total_seconds())
    said = [f"{count(len(outcomes.pop(Outcome.DONE, [])), 'move')} done in {took}"]
    if not result.moves and result.ending is Ending.FINISHED:
        said = ["Nothing to move"]
    if _skipped(result):
        said = said if result.moves else ["Nothing was moved"]
        outcomes.pop(Outcome.SKIPPED, None)  # they are among the approved moves, below
    said += [f"{len(found):,} {outcome}" for outcome, found in outcomes.items()]
    if skipped := _skipped(result):
        said.append(f"{count(len(skipped), 'approved move')} skipped")
    if admitted := room_made(result):
        said.append(f"made room for {count(len(admitted), 'Pending pod')}")
    if result.remaining:
        if result.remaining.freed:
            said.append(f"{count(len(result.remaining.freed), 'node')} being freed")
        if result.remaining.moves:
            said.append(f"{count(len(result.remaining.moves), 'move')} left to make")
        said += staying(_misplaced(result.remaining))
        if waiting := _still_pending(result.remaining):
            said.append(f"{count(len(waiting), 'pod')} still Pending")
    if result.ending is not Ending.FINISHED:
        said.append(f"stopped: {result.why.rstrip('.') or result.ending}")
    return "; ".join(said) + "."


def room_made(result: RunResult) -> list[Admitted]:
    """The pods that the run set out to make room for, and that are no longer Pending."""
    tried = any(one.move.goal == Goal.PENDING and one.outcome.disturbed for one in result.moves)
    if not (tried and result.plan and result.remaining):
        return []
    waiting = _still_pending(result.remaining)
    return [one for one in result.plan.admitted if f"{one.namespace}/{one.pod}" not in waiting]


def _still_pending(left: Plan) -> dict[str, str]:
    """With why, by namespace/name."""
    later = {
        f"{one.namespace}/{one.pod}": f"a later run can make room for it on {one.node}"
        for one in left.admitted
    }
    refused = (refusal for refusal in left.refusals if refusal.goal == Goal.PENDING)
    return later | {f"{r.namespace}/{r.pod}": r.detail for r in refused}


def _pending_section(result: RunResult) -> list[Block]:
    rows = [(f"{one.namespace}/{one.pod}", "room was made for it") for one in room_made(result)]
    waiting = _still_pending(result.remaining) if result.remaining else {}
    rows += [(pod, f"still Pending: {why}") for pod, why in waiting.items()]
    return section("Pending pods", [Group(columns=("Pod", "Outcome"), rows=rows)] if rows else [])


def _misplaced(left: Plan) -> list[Refusal]:
    return [refusal for refusal in left.refusals if refusal.goal != Goal.PENDING]


def _skipped(result: RunResult) -> list[Skipped]:
    return result.skipped if isinstance(result, ApprovedRun) else []


def _real_loads(first: Plan | None, last: Plan) -> Plan:
    """How the first plan found the cluster, and how the last one did."""
    nodes = {node.name: node for node in (first or last).nodes}
    pools = {pool.name: pool for pool in (first or last).pools}
    return replace(
        last,
        nodes=[
            replace(nodes.get(n.name, n), pool=n.pool, after=n.before, pods_after=n.pods_before)
            for n in last.nodes
        ],
        pools=[
            replace(p, stdev_before=pools.get(p.name, p).stdev_before, stdev_after=p.stdev_before)
            for p in last.pools
        ],
    )


def moves_group(outcome: Outcome, results: list[MoveResult]) -> Group:
    title, tone = OUTCOMES[outcome]
    rows = [
        (
            f"{result.move.namespace}/{result.move.pod}",
            result.move.source,
            result.landed or "-",
            method(result.move),
            span(result.seconds),
            result.detail or result.move.why,
        )
        for result in results
    ]
    columns = ("Pod", "From", "Landed on", "How", "Took", "Why")
    return Group(
        f"{title}: {len(rows):,}", outcome, tone, columns=columns, rows=rows, one_line=True
    )


def changes_section(changes: Sequence[MarkChange]) -> list[Block]:
    rows = [(c.mark.kind, mark_name(c.mark), c.action, c.detail) for c in changes]
    group = Group(columns=("Kind", "Name", "Change", "Why"), rows=rows)
    return section("Changes to temporary marks", [group] if rows else [])


def cleanup_view(result: CleanupResult) -> View:
    found = count(len(result.found), "temporary mark")
    if not result.found:
        verdict, tone = "Nothing to undo.", Tone.GOOD
    elif result.dry_run:
        verdict, tone = f"{found} to undo. Nothing was changed.", Tone.PLAIN
    elif result.marks:
        verdict, tone = f"{found} found; {len(result.marks):,} could not be undone.", Tone.BAD
    else:
        verdict, tone = f"{found} undone.", Tone.GOOD
    blocks = [
        *changes_section(result.changes),
        *marks_section("Temporary marks in the cluster now", result.marks),
        *notes_section(result.notes),
    ]
    return View("Clean-up", verdict, tone, blocks)
