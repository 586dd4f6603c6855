"""The moves of an approved plan that a run did not make, and why."""

from collections.abc import Sequence

from rebalancer.executor.results import RunResult
from rebalancer.planner.plan import Data, MoveSummary
from rebalancer.planner.reasons import Reason
from rebalancer.report.view import Block, Group, Tone, section


class Skipped(Data, frozen=True):
    move: MoveSummary  # as it was approved
    reason: Reason | None  # None if nothing holds the pod: it has gone, or need not move
    detail: str


class ApprovedRun(RunResult, frozen=True):
    """A run that was bound to a plan."""

    skipped: list[Skipped] = []


def skipped_section(heading: str, skipped: Sequence[Skipped]) -> list[Block]:
    rows = [(f"{s.move.namespace}/{s.move.pod}", s.move.source, s.detail) for s in skipped]
    group = Group(tone=Tone.WARN, columns=("Pod", "On", "Why"), rows=rows)
    return section(heading, [group] if rows else [])
