"""Real usage is a ground for a move only once a node has read hot for a while."""

from collections.abc import Iterable
from datetime import timedelta

from rebalancer.cluster.memory import HotSpell
from rebalancer.planner.board import Board
from rebalancer.planner.reasons import Blocked, Reason

_LONGEST_GAP = timedelta(hours=2)  # between two readings of one spell


class Spells:
    def __init__(self, board: Board) -> None:
        self._board = board
        self.hot: dict[str, HotSpell] = {}

    def note(self, nodes: Iterable[str]) -> None:
        """These nodes read hot now."""
        board = self._board
        taken = board.progress.usage.taken if board.progress.usage else board.now
        for name in nodes:
            last = board.snapshot.memory.hot.get(name)
            unbroken = last and taken - last.seen <= _LONGEST_GAP
            self.hot.setdefault(name, HotSpell(last.since if last and unbroken else taken, taken))

    def too_brief(self, node: str) -> Blocked | None:
        spell, needed = self.hot.get(node), self._board.policy.usage.sustain
        if spell and spell.seen - spell.since >= needed:
            return None
        minutes = needed / timedelta(minutes=1)
        return Blocked(Reason.NOT_SUSTAINED, f"it must read hot for {minutes:g} minutes first")
