"""The result of `history`, and its view."""

from datetime import datetime

from rebalancer.cluster.history import PastMove, PastRun
from rebalancer.planner.plan import Data
from rebalancer.report.view import NOTHING, Block, Group, Row, Tone, View, section
from rebalancer.words import count, moment, money, span


class FreedNode(Data, frozen=True):
    """A node that went after a run emptied it."""

    name: str
    pool: str
    hourly_cost: float
    emptied: datetime
    gone: datetime
    regrown: datetime | None  # when its pool grew back, which ended its saving
    saved: float


class Totals(Data, frozen=True):
    """Since the record began, with the entries that have been trimmed."""

    began: datetime | None
    runs: int
    moves: int
    nodes: int
    saved: float


class History(Data, frozen=True):
    """Its lists have the newest first."""

    created: datetime
    since: datetime | None
    runs: list[PastRun]
    moves: list[PastMove]
    nodes: list[FreedNode]
    awaited: list[str]  # nodes that are emptied, and have yet to go
    saved: float  # from `since` on
    monthly_saving: float
    currency: str
    totals: Totals
    api_version: str = "rebalancer/v1"
    kind: str = "History"


def history_view(history: History) -> View:
    totals = history.totals
    if not totals.began:
        return View("History", "No run has moved a pod yet.", Tone.PLAIN, [])
    awaited = [Group(columns=("Node",), rows=[(name,) for name in history.awaited])]
    blocks = [
        *_nodes_section(history),
        *section("Emptied, and waiting for the autoscaler", awaited if history.awaited else []),
        *_table("Runs", ("Started (UTC)", "Took", "Ending", "Moves"), [*map(_run, history.runs)]),
        *_table(
            "Moves",
            ("Run (UTC)", "Pod", "From", "Landed on", "Outcome"),
            [*map(_move, history.moves)],
        ),
    ]
    footer = (
        f"In all, since {moment(totals.began)}: {count(totals.runs, 'run')}, "
        f"{count(totals.moves, 'move')} done, {count(totals.nodes, 'node')} gone, "
        f"about {money(totals.saved, history.currency)} saved."
    )
    return View("History", _verdict(history), Tone.PLAIN, blocks, footer)


def _verdict(history: History) -> str:
    said = [count(len(history.runs), "run"), count(len(history.moves), "move")]
    if history.nodes or history.saved:
        said.append(f"{count(len(history.nodes), 'node')} gone")
        said.append(f"about {money(history.saved, history.currency)} saved")
    if history.monthly_saving:
        said.append(f"now saving about {money(history.monthly_saving, history.currency)} a month")
    since = f"Since {moment(history.since)}: " if history.since else ""
    return since + "; ".join(said) + "."


def _nodes_section(history: History) -> list[Block]:
    rows: list[Row] = [
        (
            node.name,
            node.pool,
            _minute(node.gone),
            money(node.saved, history.currency),
            f"pool grew back {_minute(node.regrown)}" if node.regrown else "still saving",
        )
        for node in history.nodes
    ]
    columns = ("Node", "Pool", "Gone (UTC)", "Saved", "Now")
    hint = "By the policy's prices, or else by an estimate from each node's size."
    return _table("Nodes that went after they were emptied", columns, rows, hint)


def _table(heading: str, columns: Row, rows: list[Row], hint: str = "") -> list[Block]:
    group = Group(columns=columns, rows=rows, hint=hint, one_line=True)
    return section(heading, [group] if rows else [])


def _run(run: PastRun) -> Row:
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in run.outcomes.items())
    took = span((run.finished - run.started).total_seconds())
    return (_minute(run.started), took, run.ending, outcomes)


def _move(move: PastMove) -> Row:
    pod, outcome = f"{move.namespace}/{move.pod}", f"{move.outcome} ({move.goal})"
    return (_minute(move.run), pod, move.source or NOTHING, move.landed or NOTHING, outcome)


def _minute(time: datetime) -> str:
    return moment(time).rpartition(":")[0]
