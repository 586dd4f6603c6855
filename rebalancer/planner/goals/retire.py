"""Opt-in: replaces pods that are old, keep restarting, or have failed."""

from collections.abc import Iterator

from rebalancer.cluster.pods import Pod
from rebalancer.planner.landing import Proposal
from rebalancer.planner.mover import Mover, Permit
from rebalancer.planner.pursuit import Pursuit
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.retire_rules import retirement
from rebalancer.planner.standing import Standing


class Retirement(Pursuit):
    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._due: list[tuple[Pod, str]] | None = None

    def moves(self) -> Iterator[Proposal]:
        if self._due is None:
            self._due = self._find()
        for pod, why in self._due:
            if pod.uid in self.board.progress.departures or pod.uid in self.refusals:
                continue
            permit = self.mover.permit(pod)
            result = permit if isinstance(permit, Blocked) else self._propose(permit, why)
            if isinstance(result, Blocked):
                self.refuse(pod, why, result)
            else:
                yield result

    def _find(self) -> list[tuple[Pod, str]]:
        board, mover = self.board, self.mover
        due: dict[Pod, str] = {}
        for rule in mover.profile.goals.retire.rules:
            reach = board.reach(mover.profile.scope, mover.settings.scope, rule.scope)
            for pod in board.workloads.pods:
                new = pod.uid in board.progress.arrivals or pod.created > board.progress.started
                if not pod.node or pod.deleting or new or pod in due or not reach.covers(pod):
                    continue
                if why := retirement(rule, pod, board.now):
                    due[pod] = why
        return sorted(due.items(), key=lambda item: (item[0].ready, item[0].created))

    def _propose(self, permit: Permit, why: str) -> Proposal | Blocked:
        pod = permit.case.pod
        if pod.finished or pod.tied_to_node or pod.node not in self.board.table.index:
            return Proposal(permit.case, why)
        standing = Standing(self.board, pod)
        return self.mover.place(permit, standing, self.mover.targets(standing), why)
