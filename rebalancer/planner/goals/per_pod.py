"""The loop of the goals that mend one pod at a time."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Generator, Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.goal import Goal, disruption
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.scheduler.nodes import Mask, holding

_NODE = attrgetter("node")


@dataclass(slots=True)
class Complaint:
    problem: str
    wanted: Mask  # the nodes that would mend it
    blocked: Blocked | None = None


class PerPodGoal(Goal):
    # Where placement is imprecise, nodes that this many replicas cannot reach are lost to the rest.
    replicas_in_vain = 10

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._queue: list[Workload] | None = None
        self._lines: dict[Workload, int] = {}  # at their longest, for the sake of the last in line
        self._disruptions: dict[Pod, tuple[object, ...]] = {}

    @abstractmethod
    def suspects(self, workload: Workload) -> list[Pod]:
        """Those of its pods that a quick test does not clear."""

    @abstractmethod
    def complaint(self, cost: PlacementCost) -> Complaint | None:
        """What is wrong with where the pod is."""

    def likeness(self, pod: Pod, together: int) -> Hashable:
        """Equal for replicas that have the same complaint. `together` are on the pod's node."""
        return pod.node

    def in_line(self, workload: Workload) -> int:
        """How many of its replicas are known to need a move."""
        return 1

    def reset(self) -> None:
        super().reset()
        self._queue = None

    def moves(self) -> Iterator[Proposal]:
        if self._queue is None:
            everyone = self.sim.workloads.all
            found = [
                w for w in everyone if w.pods and self.suspects(w) and not w.pods[0].tied_to_node
            ]
            self._queue = found[::-1]
        postponed: list[Workload] = []
        try:
            while self._queue:
                if (yield from self._mend(self._queue[-1])):
                    postponed.append(self._queue[-1])
                self._queue.pop()
        finally:
            self._queue += postponed[::-1]

    def _mend(self, workload: Workload) -> Generator[Proposal, None, bool]:
        """Returns whether the workload needs another look once moves have ended."""
        sim, moved = self.sim, False
        together, arrivals = Counter(map(_NODE, workload.pods)), sim.progress.arrivals
        index, refused = sim.table.index, self.refused
        pods = [p for p in self.suspects(workload) if p.node in index and p.uid not in refused]
        costs = self._disruptions
        costs |= {pod: disruption(pod, workload) for pod in pods if pod not in costs}
        pods.sort(key=lambda pod: (pod.uid in arrivals, -together[pod.node], costs[pod]))
        line = self._lines[workload] = max(self._lines.get(workload, 1), self.in_line(workload))
        in_vain: list[tuple[Mask, Blocked]] = []
        no_place: dict[Hashable, tuple[str, Blocked]] = {}  # for like pods
        for pod in pods:
            if not self.gate.reach.covers(pod):
                continue
            like: tuple[Hashable, ...] = (self.facts.exemplar(pod), pod.ready, pod.node)
            if in_vain:
                like = (*like[:2], self.likeness(pod, together[pod.node]))
            if known := no_place.get(like):
                self.refuse(pod, *known)
                continue
            cost = PlacementCost(sim, pod)
            if not (complaint := self.complaint(cost)):
                continue
            result: Eligibility | Proposal | Blocked | Wait
            result = complaint.blocked or self.gate.now(pod)
            if isinstance(result, Eligibility):
                result = self._place(result, cost, complaint, in_vain, line)
                if isinstance(result, Blocked):
                    no_place[like] = (complaint.problem, result)
            if isinstance(result, Proposal):
                moved, in_vain, no_place = True, [], {}
                yield result
                continue
            self.refuse(pod, complaint.problem, result)
            if isinstance(result, Wait):
                return True
        return moved

    def _place(
        self,
        eligible: Eligibility,
        cost: PlacementCost,
        complaint: Complaint,
        in_vain: list[tuple[Mask, Blocked]],
        line: int,
    ) -> Proposal | Blocked | Wait:
        """`in_vain` has the nodes that its replicas have wanted and missed since one last moved."""
        wanted, imprecise = complaint.wanted, not self.placer.is_precise()
        if len(in_vain) >= self.replicas_in_vain and wanted.any() and not cost.pod.spec.claims:
            alike = (why for was, why in reversed(in_vain) if not np.count_nonzero(wanted & ~was))
            if known := next(islice(alike, self.replicas_in_vain - 1, None), None):
                return known
        result = self.placer.place(eligible, cost, wanted, complaint.problem, line=line)
        if imprecise and isinstance(result, Blocked) and result.reason is Reason.BAD_LANDING:
            in_vain.append((wanted, result))
        return result

    def pods_on(self, nodes: Mask, workload: Workload) -> list[Pod]:
        if not np.count_nonzero(nodes.take(homes := self.sim.homes(workload))):
            return []
        names = set(self.sim.table.names_of(nodes & holding(homes, 1, len(nodes))))
        return [pod for pod in workload.pods if pod.node in names]
