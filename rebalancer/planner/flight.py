"""The moves that are under way, and what they have taken up."""

from collections import defaultdict
from collections.abc import Hashable

from msgspec import Struct

from rebalancer.cluster.objects import Budget
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import PodSpec
from rebalancer.planner.plan import Method, MoveSummary
from rebalancer.scheduler.census import Presence


class UnderWay(Struct, frozen=True, gc=False):
    move: MoveSummary
    old: Pod
    new: Pod | None
    leaves: Presence | None  # the old pod, until the move ends; None if it has gone already
    budgets: list[Budget]  # the old pod's, as they were when it was launched


class Flight:
    def __init__(self) -> None:
        self.moves: dict[str, UnderWay] = {}  # by the old pod's uid
        self.arrivals: set[Pod] = set()
        self.unbound: dict[str, str] = {}  # pins that wait for their pods: old uid to key
        self.evictions = 0  # that are charged to some PDB
        self._counts: dict[Hashable, int] = defaultdict(int)

    def __bool__(self) -> bool:
        return bool(self.moves)

    def add(self, one: UnderWay) -> None:
        self.moves[one.old.uid] = one
        if one.new:
            self.arrivals.add(one.new)
        self._count(one, 1)

    def remove(self, one: UnderWay) -> None:
        del self.moves[one.old.uid]
        self.arrivals.discard(one.new)
        self._count(one, -1)

    def of_workload(self, workload: str, method: Method | None = None) -> int:
        return self._counts.get((workload, method), 0)

    def off_node(self, node: str) -> int:
        return self._counts[node]

    def charged_to(self, budget: Budget) -> int:
        """Ready pods that it selects, and that have been evicted with no replacement Ready yet."""
        return self._counts[budget.namespace, budget.name]

    def new_pods(self, namespace: str) -> list[PodSpec]:
        return [pod.spec for pod in self.arrivals if pod.namespace == namespace]

    def _count(self, one: UnderWay, change: int) -> None:
        move, counts = one.move, self._counts
        counts[move.workload, None] += change
        counts[move.workload, move.method] += change
        counts[move.source] += change
        if one.budgets and move.method is Method.EVICT and one.old.ready:
            self.evictions += change
            for budget in one.budgets:
                counts[budget.namespace, budget.name] += change
