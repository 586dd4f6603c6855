"""What a run did, as plain data. Encoded as JSON, these are the output of `run -o json`."""

from datetime import datetime
from enum import StrEnum

from rebalancer.cluster.history import Savings
from rebalancer.planner.plan import Data, Mark, MoveSummary, Plan


class Outcome(StrEnum):
    DONE = "done"  # the replacement is Ready on a good node, and the old pod is gone or going
    SKIPPED = "skipped"  # nothing was touched: the cluster had changed, or a PDB said no
    UNDONE = "undone"  # a surge was given up, and the old pod was put back
    DISPLACED = "displaced"  # a surge was given up, but its ReplicaSet deleted an original pod
    MISSED = "missed"  # the pod was replaced, on a node that is no better
    UNREADY = "unready"  # the pod was evicted, and no replacement became Ready and stayed so
    UNWATCHED = (
        "unwatched"  # the pod was evicted, and the run ended before its replacement was proven
    )
    STRANDED = "stranded"  # a surge could be neither finished nor undone: the next run does that

    @property
    def disturbed(self) -> bool:
        """An original pod was taken down."""
        return self not in (Outcome.SKIPPED, Outcome.UNDONE, Outcome.STRANDED)


class MoveResult(Data, frozen=True):
    move: MoveSummary
    outcome: Outcome
    detail: str = ""  # why, unless it is done
    replacement: str = ""  # the new pod's name
    landed: str = ""  # and its node
    predicted: bool | None = None  # it was one of the likely nodes; None if nothing landed
    failed: bool = False  # it counts towards `limits.failures`, and backs something off
    seconds: float = 0.0
    discarded: int = 0  # replacements that landed badly, and were evicted before they were Ready
    drifted: bool = False  # a new pod does not run what the old one did


class Action(StrEnum):
    ADDED = "added"
    REMOVED = "removed"  # a taint, a PDB, a pin or a deletion cost
    FINISHED = "finished"  # a detached pod was evicted
    PUT_BACK = "put-back"  # a detached pod was given back to its ReplicaSet
    FAILED = "failed"  # it is still there


class MarkChange(Data, frozen=True):
    """Something done to a mark outside a move. Steering taints that come and go are not listed."""

    mark: Mark
    action: Action
    detail: str = ""


class Ending(StrEnum):
    FINISHED = "finished"  # nothing more can be moved now
    PAUSED = "paused"
    DEADLINE = "deadline"
    INTERRUPTED = "interrupted"  # by SIGTERM or Ctrl-C
    FAILURES = "failures"  # `limits.failures` moves failed
    ERROR = "error"  # the API server failed, or the Lease was lost


class RunResult(Data, frozen=True):
    started: datetime
    finished: datetime
    ending: Ending
    why: str  # one line on the ending; "" if it finished
    exit_code: int  # 0, or 1 after repeated failures, a failed undo or an error
    plan: Plan | None  # made before the first move; None if the run ended sooner
    waves: int
    moves: list[MoveResult]
    changes: list[MarkChange]
    remaining: Plan | None  # what is left to do, and what is refused; None if it was cut short
    marks: list[Mark]  # left in the cluster
    notes: list[str]
    api_calls: int
    savings: Savings | None = None  # of all runs so far; None if the record could not be kept
    api_version: str = "rebalancer/v1"
    kind: str = "Run"


class CleanupResult(Data, frozen=True):
    dry_run: bool
    found: list[Mark]
    changes: list[MarkChange]  # none in a dry run
    marks: list[Mark]  # left in the cluster
    notes: list[str]
    exit_code: int  # 1 if something could not be undone
    api_version: str = "rebalancer/v1"
    kind: str = "Cleanup"


class Observer:
    """Hears of a run as it goes. Override what you need; no method may block."""

    def planned(self, plan: Plan) -> None:
        """Before the first move."""

    def move_started(self, move: MoveSummary) -> None:
        """Always followed by `move_ended`."""

    def move_landed(self, move: MoveSummary, node: str) -> None:
        """The replacement is bound, and is starting."""

    def move_soaking(self, move: MoveSummary) -> None:
        """The replacement is Ready, and has yet to stay so for the move's soak."""

    def move_ended(self, result: MoveResult) -> None:
        pass

    def mark_changed(self, change: MarkChange) -> None:
        pass

    def noted(self, note: str) -> None:
        pass

    def run_ended(self, result: RunResult) -> None:
        """Also when the run is cancelled, and so returns nothing."""
