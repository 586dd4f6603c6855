"""A move under way, as the window of moves and the code that makes it both see it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from msgspec.structs import replace

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Key
from rebalancer.executor.health import Trouble
from rebalancer.executor.results import MoveResult, Outcome
from rebalancer.planner.move import Move, Verdict
from rebalancer.planner.reasons import Blocked


class Phase(IntEnum):
    """A move that goes wrong jumps to the last."""

    LAUNCHING = auto()  # no other move starts, so that the next prediction sees this landing
    BINDING = auto()  # the move is pinned or its pod is evicted, and no new pod is bound yet
    STARTING = auto()  # the replacement is bound, or none is expected
    READY = auto()
    PROVEN = auto()  # the replacement has stayed Ready for long enough
    ENDED = auto()


@dataclass
class Skip(Exception):
    """The move does not start. Unless `lasting`, a fresh plan may make it again."""

    blocked: Blocked
    lasting: bool = False


class Flight:
    def __init__(self, move: Move, listener: Callable[["Flight"], None]) -> None:
        self.move, self.listeners = move, [listener]
        self.phase = Phase.LAUNCHING
        self.result = MoveResult(move.summary(), Outcome.SKIPPED)
        self.new: Pod | None = None  # the replacement, as it was last seen
        self.verdict: Verdict | None = None
        self.skip: Skip | None = None
        self.trouble: Trouble | None = None  # why the replacement did not prove itself
        self.proved = False  # a scale-down can end a move well before its soak is over
        self.excused = False  # a bad landing is the fault of another of our moves, or of pins
        self.given_up = False  # the planner no longer counts on it, though it has yet to end
        self.drift = ""  # how a new pod differs from the old one
        self.sighted: set[Key] = set()  # the controller's new pods that its pin has caught

    def advance(self, phase: Phase) -> None:
        if phase > self.phase:
            self.phase = phase
            self.proved |= phase is Phase.PROVEN
            for listener in self.listeners:
                listener(self)

    def land(self, new: Pod | None) -> None:
        """`new` is None where no replacement is expected, or none is any longer."""
        if new:
            self.new, self.verdict = new, self.move.judge(new)
            self.amend(replacement=new.name, landed=new.node, predicted=self.verdict.predicted)
        self.advance(Phase.STARTING)

    @property
    def miss(self) -> str:
        """What is wrong with where the replacement landed, or ""."""
        if not self.verdict or self.verdict.good:
            return ""
        if self.verdict.selector_missing:
            return "its replacement did not get the namespace's node selector"
        return f"its replacement landed on {self.result.landed}, not {self.move.target}"

    @property
    def miss_is_failure(self) -> bool:
        """A missing selector backs off the namespace, and not the workload."""
        return not (self.excused or (self.verdict and self.verdict.selector_missing))

    @property
    def frees_room(self) -> bool:
        """Its old pod has gone, or may go at any moment."""
        return self.phase is Phase.PROVEN or self.result.outcome.disturbed

    @property
    def node(self) -> str:
        """Where its replacement is, or is about to be; else ""."""
        if self.new:
            return self.new.node
        return self.move.target if self.phase is Phase.BINDING else ""

    def set_replaced(self) -> None:
        if self.miss:
            self.set(Outcome.MISSED, self.miss, failed=self.miss_is_failure)
        else:
            self.set(Outcome.DONE, self.drift)

    def set(self, outcome: Outcome, detail: str = "", *, failed: bool = False) -> None:
        self.amend(outcome=outcome, detail=detail, failed=failed, drifted=bool(self.drift))

    def amend(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)
