"""Caps on moves: in a run and in an hour; in all, by node and by namespace."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta

from rebalancer.cluster.pods import Pod
from rebalancer.planner.progress import Tally, tallies_of
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Policy

_LEAST_IN_FLIGHT = 20


def in_flight(policy: Policy, nodes: int) -> int:
    """The most moves that are under way at once, not counting those that only soak."""
    return policy.limits.in_flight or max(_LEAST_IN_FLIGHT, nodes // 10)


class Limiter:
    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        limits = sim.facts.policy.limits
        self.in_flight = in_flight(sim.facts.policy, sim.table.count)
        self._past_hour: Counter[Tally] = Counter()
        for landing in sim.facts.snapshot.memory.landings:
            if sim.facts.now - timedelta(hours=1) < landing.at < sim.facts.started:
                namespace = landing.workload.partition("/")[0]
                self._past_hour.update([(), ("node", landing.source), ("namespace", namespace)])
        caps = [  # the name, the cap, which of `tallies_of`, and whether earlier runs count
            ("--max-moves", sim.facts.request.max_moves, 0, False),
            ("limits.moves", limits.moves, 0, False),
            ("limits.perNode", limits.per_node, 1, False),
            ("limits.perNamespace", limits.per_namespace, 2, False),
            ("limits.perHour", limits.per_hour, 0, True),
            ("limits.perNodePerHour", limits.per_node_per_hour, 1, True),
            ("limits.perNamespacePerHour", limits.per_namespace_per_hour, 2, True),
        ]
        self._caps = [(name, cap, at, hourly) for name, cap, at, hourly in caps if cap is not None]

    def exceeded(
        self, pods: Iterable[Pod], goal: str, per_node: int | None, *, afresh: bool = False
    ) -> Blocked | None:
        """The cap that moving all these pods would pass. `per_node` is the goal's own.

        With `afresh`, the moves made so far do not count.
        """
        if not self._caps and per_node is None:
            return None
        planned: Counter[Tally] = Counter()
        for pod in pods:
            counts = tallies_of(pod, goal)
            planned.update(counts)
            for name, cap, at, hourly in self._all_caps(goal, per_node):
                made = self._sim.progress.moves[counts[at]] + hourly * self._past_hour[counts[at]]
                if made * (not afresh) + planned[counts[at]] > cap:
                    return Blocked(Reason.LIMIT, f"{name} is {cap}")
        return None

    def spent(self) -> Blocked | None:
        """The cap that allows no more moves of any pod."""
        for name, cap, at, hourly in self._caps:
            if at == 0 and self._sim.progress.moves[()] + hourly * self._past_hour[()] >= cap:
                return Blocked(Reason.LIMIT, f"{name} is {cap}")
        return None

    def _all_caps(self, goal: str, per_node: int | None) -> Iterator[tuple[str, int, int, bool]]:
        yield from self._caps
        if per_node is not None:
            yield f"goals.{goal}.maxPerNode", per_node, 3, False
