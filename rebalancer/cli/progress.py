"""Follows a run: as a live display on a terminal, and as log lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from rebalancer.cli.options import Connection
from rebalancer.executor.results import Action, MarkChange, MoveResult, Observer, RunResult
from rebalancer.planner.plan import MoveSummary, Plan
from rebalancer.report.plan import mark_name

log = structlog.get_logger()


@contextmanager
def following(connection: Connection, *others: Observer) -> Iterator["Broadcast"]:
    if connection.logs_as_text and sys.stderr.isatty():
        from rebalancer.cli.live import LiveProgress

        with LiveProgress() as display:
            yield Broadcast(display, *others)
    else:
        yield Broadcast(Logger(), *others)


class Broadcast(Observer):
    """Tells several observers, and keeps the result, which a cancelled run cannot return."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers
        self.result: RunResult | None = None

    def planned(self, plan: Plan) -> None:
        for observer in self._observers:
            observer.planned(plan)

    def move_started(self, move: MoveSummary) -> None:
        for observer in self._observers:
            observer.move_started(move)

    def move_landed(self, move: MoveSummary, node: str) -> None:
        for observer in self._observers:
            observer.move_landed(move, node)

    def move_soaking(self, move: MoveSummary) -> None:
        for observer in self._observers:
            observer.move_soaking(move)

    def move_ended(self, result: MoveResult) -> None:
        for observer in self._observers:
            observer.move_ended(result)

    def mark_changed(self, change: MarkChange) -> None:
        for observer in self._observers:
            observer.mark_changed(change)

    def noted(self, note: str) -> None:
        for observer in self._observers:
            observer.noted(note)

    def run_ended(self, result: RunResult) -> None:
        self.result = result
        for observer in self._observers:
            observer.run_ended(result)


class Logger(Observer):
    def planned(self, plan: Plan) -> None:
        log.info("planned", moves=len(plan.moves), refusals=len(plan.refusals))

    def move_started(self, move: MoveSummary) -> None:
        log.info("move started", **_fields(move), target=move.target, why=move.why)

    def move_landed(self, move: MoveSummary, node: str) -> None:
        log.debug("move landed", **_fields(move), landed=node)

    def move_soaking(self, move: MoveSummary) -> None:
        log.debug("move soaking", **_fields(move), seconds=move.soak)

    def move_ended(self, result: MoveResult) -> None:
        (log.warning if result.failed else log.info)(
            "move ended",
            **_fields(result.move),
            outcome=result.outcome,
            landed=result.landed,
            replacement=result.replacement,
            detail=result.detail,
            seconds=round(result.seconds, 1),
        )

    def mark_changed(self, change: MarkChange) -> None:
        (log.error if change.action is Action.FAILED else log.info)(
            "mark changed",
            kind=change.mark.kind,
            name=mark_name(change.mark),
            action=change.action,
            detail=change.detail,
        )

    def noted(self, note: str) -> None:
        log.info("note", note=note)

    def run_ended(self, result: RunResult) -> None:
        (log.error if result.exit_code else log.info)(
            "run ended",
            ending=result.ending,
            why=result.why,
            moves=len(result.moves),
            marks=len(result.marks),
        )


def _fields(move: MoveSummary) -> dict[str, str]:
    names = ("namespace", "pod", "workload", "goal", "method", "source")
    return {name: getattr(move, name) for name in names}
