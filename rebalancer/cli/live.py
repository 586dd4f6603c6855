"""A run's progress on a terminal: a line for each move that ends, above those in flight."""

import contextlib
import time
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rebalancer.executor.results import MarkChange, MoveResult, Observer, Outcome
from rebalancer.planner.plan import MoveSummary, Plan
from rebalancer.report.plan import mark_name, method
from rebalancer.words import count, printable, span

_MOST_SHOWN = 8


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # rich would exit, in the middle of a move


class LiveProgress(Observer):
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._planned: int | None = None
        self._ended = 0
        # By uid: each move, with its state and its start.
        self._flying: dict[str, tuple[MoveSummary, str, float]] = {}
        self._console = _Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._live = Live(
            console=self._console, get_renderable=self._draw, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def planned(self, plan: Plan) -> None:
        self._planned = len(plan.moves)

    def move_started(self, move: MoveSummary) -> None:
        self._flying[move.uid] = (move, f"{method(move)}, leaving {move.source}", time.monotonic())

    def move_landed(self, move: MoveSummary, node: str) -> None:
        self._flying[move.uid] = (move, f"starting on {node}", self._flying[move.uid][2])

    def move_soaking(self, move: MoveSummary) -> None:
        state = f"Ready; soaking for {span(move.soak)}"
        self._flying[move.uid] = (move, state, self._flying[move.uid][2])

    def move_ended(self, result: MoveResult) -> None:
        move = result.move
        del self._flying[move.uid]
        self._ended += result.outcome is not Outcome.SKIPPED
        route = f"{move.source} → {result.landed}" if result.landed else move.source
        text = f"{move.namespace}/{move.pod}  {route}  {result.detail or span(result.seconds)}"
        self._say(result.outcome, "green" if result.outcome is Outcome.DONE else "yellow", text)

    def mark_changed(self, change: MarkChange) -> None:
        mark = change.mark
        self._say(change.action, "cyan", f"{mark.kind} {mark_name(mark)}  {change.detail}")

    def noted(self, note: str) -> None:
        self._say("note", "dim", note)

    def _say(self, label: str, style: str, text: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may have been closed
            self._console.print(Text.assemble((f"{label:9} ", style), printable(text)))

    def _draw(self) -> RenderableType:
        now, flying = time.monotonic(), list(self._flying.values())
        elapsed = span(now - self._began)
        if self._planned is None:
            return Text(f"Reading the cluster and planning… {elapsed}", "dim")
        total = max(self._planned, self._ended + len(flying))
        head = Table.grid(padding=(0, 2))
        head.add_row(
            ProgressBar(max(total, 1), self._ended, width=24),
            f"{self._ended:,} of {count(total, 'move')}, {len(flying)} in flight, {elapsed}",
        )
        lines = [
            f"  {move.namespace}/{move.pod}  {state}  {span(now - since)}"
            for move, state, since in flying[:_MOST_SHOWN]
        ]
        return Group(head, *(Text(printable(line), "dim", no_wrap=True) for line in lines))
