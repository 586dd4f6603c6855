"""What every goal is to the planner, and the loop shared by those that mend one pod at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.landing import Proposal
from rebalancer.planner.methods import LATER
from rebalancer.planner.mover import Mover, Permit
from rebalancer.planner.plan import Refusal
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.scheduler.nodes import Mask

# Where the scheduler samples, nodes that this many replicas cannot reach are lost to the rest.
_REPLICAS_IN_VAIN = 10


class Pursuit(ABC):
    """One goal of one profile. What it has refused, it does not try again until `reset`."""

    def __init__(self, mover: Mover) -> None:
        self.mover, self.board = mover, mover.board
        self.deferred = False  # it has moves left for a later wave
        self.refusals: dict[str, Refusal] = {}  # by the pod's uid, or the node's name

    @abstractmethod
    def moves(self) -> Iterator[Proposal]:
        """The wave's moves. Each is on the board, or given up, before the next is asked for."""

    def reset(self) -> None:
        self.refusals = {}

    def refuse(self, subject: Pod | str, problem: str, blocked: Blocked) -> None:
        if blocked is LATER:
            self.deferred = True
            return
        known = (self.mover.goal, blocked.reason, problem, blocked.detail)
        if isinstance(subject, str):
            self.refusals[subject] = Refusal(*known, subject)
        else:
            workload = self.board.workloads.of(subject).id
            self.refusals[subject.uid] = Refusal(
                *known, subject.node, subject.namespace, subject.name, workload
            )


def disruption(pod: Pod, workload: Workload) -> tuple[object, ...]:
    """Orders pods by what it costs to move them, the cheapest first."""
    spec = pod.spec
    grace = spec.termination_grace_period_seconds
    return pod.ready, spec.priority, bool(spec.claims), -workload.replicas, grace, pod.name


@dataclass(slots=True)
class Complaint:
    problem: str
    wanted: Mask  # the nodes that would mend it
    blocked: Blocked | None = None


class Mending(Pursuit):
    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._waiting: list[Workload] | None = None

    @abstractmethod
    def suspects(self, workload: Workload) -> list[Pod]:
        """Those of its pods that a quick test does not clear."""

    @abstractmethod
    def complaint(self, standing: Standing) -> Complaint | None:
        """What is wrong with where the pod is."""

    def reset(self) -> None:
        super().reset()
        self._waiting = None

    def moves(self) -> Iterator[Proposal]:
        if self._waiting is None:
            everyone = self.board.workloads.all
            found = [
                w for w in everyone if w.pods and self.suspects(w) and not w.pods[0].tied_to_node
            ]
            self._waiting = found[::-1]
        postponed: list[Workload] = []
        try:
            while self._waiting:
                if (yield from self._mend(self._waiting[-1])):
                    postponed.append(self._waiting[-1])
                self._waiting.pop()
        finally:
            self._waiting += postponed[::-1]

    def _mend(self, workload: Workload) -> Generator[Proposal, None, bool]:
        """Returns whether the workload needs another look in the next wave."""
        board, mover, moved = self.board, self.mover, False
        together, arrivals = Counter(pod.node for pod in workload.pods), board.progress.arrivals
        pods = [p for p in self.suspects(workload) if p.node in board.table.index]
        pods.sort(key=lambda p: (p.uid in arrivals, -together[p.node], disruption(p, workload)))
        in_vain: list[tuple[Mask, Blocked]] = []
        for pod in pods:
            if pod.uid in self.refusals or not mover.reach.covers(pod):
                continue
            standing = Standing(board, pod)
            if not (complaint := self.complaint(standing)):
                continue
            result: Permit | Proposal | Blocked = complaint.blocked or mover.permit(pod)
            if isinstance(result, Permit):
                result = self._place(result, standing, complaint, in_vain)
            if isinstance(result, Proposal):
                moved, in_vain = True, []
                yield result
                continue
            self.refuse(pod, complaint.problem, result)
            if result is LATER:
                return True
        return moved

    def _place(
        self,
        permit: Permit,
        standing: Standing,
        complaint: Complaint,
        in_vain: list[tuple[Mask, Blocked]],
    ) -> Proposal | Blocked:
        """`in_vain` has the nodes that its replicas have wanted and missed since one last moved."""
        wanted, sampled = complaint.wanted, self.board.scheduler.samples
        if in_vain and wanted.any() and not standing.pod.spec.claims:
            alike = (why for was, why in reversed(in_vain) if not np.count_nonzero(wanted & ~was))
            if known := next(islice(alike, _REPLICAS_IN_VAIN - 1, None), None):
                return known
        result = self.mover.place(permit, standing, wanted, complaint.problem)
        if sampled and isinstance(result, Blocked) and result.reason is Reason.BAD_LANDING:
            in_vain.append((wanted, result))
        return result

    def _pods_on(self, nodes: Mask, workload: Workload) -> list[Pod]:
        index = self.board.table.index
        if not np.count_nonzero(nodes.take(self.board.homes(workload))):
            return []
        return [pod for pod in workload.pods if pod.node in index and nodes[index[pod.node]]]
