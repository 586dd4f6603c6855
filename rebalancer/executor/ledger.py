"""What a run has done and learned so far, and whether it is ending. No I/O."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from rebalancer.executor.memory import MemoryDraft
from rebalancer.executor.results import Action, Ending, MarkChange, MoveResult, Observer, Outcome
from rebalancer.planner.plan import Mark
from rebalancer.planner.reasons import Blocked
from rebalancer.policy.schema import Policy
from rebalancer.words import count


class Ledger:
    def __init__(
        self, policy: Policy, observer: Observer, memory: MemoryDraft, now: Callable[[], datetime]
    ) -> None:
        self.policy, self.observer, self.memory, self.now = policy, observer, memory, now
        self.moves: list[MoveResult] = []
        self.changes: list[MarkChange] = []
        self.notes: list[str] = []
        self.skipped: dict[str, Blocked] = {}  # workloads that are left alone for this run
        # What counts towards `limits.failures`, by the workload or the node that is to blame.
        self.failures: dict[str, str] = {}
        self.ending: Ending | None = None  # once set, no move starts
        self.why = ""
        self.looks_asked = 0
        self.on_look_asked: Callable[[], None] = lambda: None

    def look_again(self) -> None:
        """Someone has begun a drain: the run looks at the cluster again, however busy it is."""
        self.looks_asked += 1
        self.on_look_asked()

    @property
    def failed(self) -> bool:
        return (
            self.ending in (Ending.ERROR, Ending.FAILURES)
            or any(result.outcome is Outcome.STRANDED for result in self.moves)
            or any(change.action is Action.FAILED for change in self.changes)
        )

    def stop(self, ending: Ending, why: str) -> None:
        """The first cause is the one reported, but none hides an error."""
        if self.ending is None or (ending is Ending.ERROR and self.ending is not Ending.ERROR):
            self.ending, self.why = ending, why

    def count_failure(self, culprit: str, why: str) -> None:
        self.failures[culprit] = why
        if len(self.failures) >= self.policy.limits.failures:
            self.memory.edit(lambda memory: replace(memory, wary=True))
            failed = count(len(self.failures), "move")
            self.stop(Ending.FAILURES, f"{failed} failed; the last, for {culprit}: {why}")

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            self.observer.noted(note)

    def changed(self, mark: Mark, action: Action, detail: str) -> None:
        if (change := MarkChange(mark, action, detail)) not in self.changes:
            self.changes.append(change)
            self.observer.mark_changed(change)
