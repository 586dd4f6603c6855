"""Real usage is a ground for a move only once a node has read hot for a while."""

from collections.abc import Iterable
from datetime import timedelta

from rebalancer.cluster.memory import HotSpell
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Simulation

_LONGEST_GAP = timedelta(hours=2)  # between two readings of one spell


class SustainedLoad:
    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        self._hot = sim.progress.hot = {} if sim.progress.hot is None else sim.progress.hot

    def note(self, nodes: Iterable[str]) -> None:
        """These nodes read hot now."""
        sim = self._sim
        taken = sim.progress.usage.taken if sim.progress.usage else sim.facts.now
        for name in nodes:
            last = sim.facts.snapshot.memory.hot.get(name)
            unbroken = last and taken - last.seen <= _LONGEST_GAP
            self._hot.setdefault(name, HotSpell(last.since if last and unbroken else taken, taken))

    def too_brief(self, node: str) -> Blocked | None:
        spell, needed = self._hot.get(node), self._sim.facts.policy.usage.sustain
        if spell and spell.seen - spell.since >= needed:
            return None
        minutes = needed / timedelta(minutes=1)
        return Blocked(Reason.NOT_SUSTAINED, f"it must read hot for {minutes:g} minutes first")
