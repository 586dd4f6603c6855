"""What `rebalancer drain` would do or has done: as data for `-o json`, and as a view."""

from collections.abc import Sequence
from datetime import datetime

from rebalancer.executor.results import Ending, MarkChange, MoveResult, Outcome
from rebalancer.planner.plan import NEW_NODE, Data, MoveSummary
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Protection
from rebalancer.report.plan import move_section
from rebalancer.report.run import OUTCOMES, changes_section, moves_group
from rebalancer.report.terminal import MOST_ROWS
from rebalancer.report.view import Block, Group, Tone, View, grouped, notes_section, section
from rebalancer.words import count, some, span

# What kubectl's two flags accept. Every other protection gives way to `--allow NAME`.
LIFTED_BY_FLAG = {
    "--delete-emptydir-data": {Protection.LOCAL_DATA},
    "--force": {Protection.BARE, Protection.OWNER, Protection.DOWNTIME},
}
# These protections lift these reasons only in a drain.
_LIFTED_IN_A_DRAIN = {Reason.NO_OWNER: Protection.BARE, Reason.UNPREDICTABLE: Protection.DOWNTIME}


class Leftover(Data, frozen=True):
    """A pod that is still on one of the nodes or, in a dry run, would be."""

    namespace: str
    pod: str
    node: str
    reason: Reason | None  # None: nothing holds it, but it has not gone yet
    detail: str
    passes: bool  # it may go if the drain waits
    flag: str = ""  # accepts the harm of moving it all the same


class DrainResult(Data, frozen=True):
    nodes: list[str]
    dry_run: bool
    started: datetime
    finished: datetime
    ending: Ending
    why: str
    exit_code: int
    planned: list[MoveSummary]  # as they were shown
    left: list[Leftover]
    notes: list[str]
    cordoned: list[str] = []  # those of the nodes that are cordoned now
    moves: list[MoveResult] = []
    changes: list[MarkChange] = []
    api_version: str = "rebalancer/v1"
    kind: str = "Drain"


def flag_for(reason: Reason) -> str:
    if not (protection := reason.lifted_by or _LIFTED_IN_A_DRAIN.get(reason)):
        return ""
    flags = (flag for flag, lifted in LIFTED_BY_FLAG.items() if protection in lifted)
    return next(flags, f"--allow {protection}")


def drain_view(result: DrainResult) -> View:
    if result.dry_run:
        return _preview(result)
    outcomes = grouped(result.moves, lambda moved: moved.outcome)
    blocks = [
        *section(
            "Moves", [moves_group(kind, outcomes[kind]) for kind in OUTCOMES if kind in outcomes]
        ),
        *_harm_section("Harm done", [one.move for one in result.moves if one.outcome.disturbed]),
        *changes_section(result.changes),
        *notes_section(result.notes),
        *_left_section("What is left, and why", result.left),
    ]
    footer = "No node was cordoned."
    if result.cordoned:
        footer = f"Cordoned, until `kubectl uncordon`: {some(result.cordoned)}."
    tone = Tone.BAD if result.exit_code else Tone.GOOD
    return View("Drain", drain_verdict(result), tone, blocks, footer)


def drain_verdict(result: DrainResult) -> str:
    nodes = count(len(result.nodes), "node")
    if result.dry_run:
        return f"To drain {nodes}: {'; '.join(_forecast(result))}."
    done = count(sum(one.outcome is Outcome.DONE for one in result.moves), "move")
    said = [f"{nodes} {'not ' * bool(result.exit_code)}drained"]
    said.append(f"{done} done in {span((result.finished - result.started).total_seconds())}")
    if result.left:
        said.append(f"{count(len(result.left), 'pod')} left")
    if result.why:
        said.append(f"stopped: {result.why.rstrip('.')}")
    return "; ".join(said) + "."


def _forecast(result: DrainResult) -> list[str]:
    moves, left = result.planned, result.left
    if not (moves or left):
        return ["no pod has to move"]
    counted = {
        "would wait for a new node": sum(move.target == NEW_NODE for move in moves),
        "would fit nowhere": sum(one.reason is Reason.NO_FIT for one in left),
        "would lose data or have downtime": sum(bool(move.harm) for move in moves),
        "cannot go yet": sum(one.passes for one in left),
        "would stay": sum(not one.passes and one.reason is not Reason.NO_FIT for one in left),
    }
    said = [f"{count(pods, 'pod')} {fate}" for fate, pods in counted.items() if pods]
    fine = "everything fits, with no downtime and no loss of data"
    return [count(len(moves), "move"), *(said or [fine])]


def _preview(result: DrainResult) -> View:
    harms = _harm_section("What would lose data or have downtime", result.planned)
    blocks = [
        *section("Nodes to cordon", [Group(lines=result.nodes)]),
        *move_section(result.planned),
        *harms,
        *notes_section(result.notes),
        *_left_section("What cannot go now, and why", result.left),
    ]
    tone = Tone.WARN if harms or result.left else Tone.GOOD
    return View("Drain", drain_verdict(result), tone, blocks, "Nothing was changed.")


def _harm_section(heading: str, moves: Sequence[MoveSummary]) -> list[Block]:
    """In several short tables: a terminal cuts a long one short, and all harm must be shown."""
    rows = [(f"{move.namespace}/{move.pod}", move.source, move.harm) for move in moves if move.harm]
    columns = ("Pod", "On", "Harm")
    pages = range(0, len(rows), MOST_ROWS)
    return section(
        heading, [Group(columns=columns, rows=rows[at : at + MOST_ROWS]) for at in pages]
    )


def _left_section(heading: str, left: Sequence[Leftover]) -> list[Block]:
    groups = [
        Group(
            f"{reason.summary if reason else 'It has not gone yet'}: {len(found):,}",
            tag=reason or "",
            tone=Tone.WARN,
            columns=("Pod", "On", "Why"),
            rows=[(f"{one.namespace}/{one.pod}", one.node, one.detail) for one in found],
            hint="This may pass by itself. " * passes + f"To move it anyway: {flag}" * bool(flag),
        )
        for (reason, passes, flag), found in grouped(
            left, lambda one: (one.reason, one.passes, one.flag)
        ).items()
    ]
    return section(heading, groups)
