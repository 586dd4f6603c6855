"""Finds the moves of an approved plan that were not made, and why."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from msgspec.structs import asdict

from rebalancer.cluster.snapshot import Snapshot
from rebalancer.executor.results import Ending, Outcome, RunResult
from rebalancer.planner.eligibility.gate import Gate
from rebalancer.planner.facts import Facts
from rebalancer.planner.goals.ranking import gates
from rebalancer.planner.plan import MoveSummary, Plan
from rebalancer.planner.progress import Progress
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.request import Request
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Policy
from rebalancer.report.skipped import ApprovedRun, Skipped


class Review:
    """Holds an approved plan against the cluster as it is now."""

    def __init__(
        self, approved: Plan, snapshot: Snapshot, policy: Policy, request: Request, now: datetime
    ) -> None:
        self._approved, self._snapshot = approved, snapshot
        self._policy, self._request, self._now = policy, request, now

    def of_plan(self, fresh: Plan) -> list[Skipped]:
        return self._skipped({move.uid for move in fresh.moves}, {}, fresh, "")

    def of_run(self, result: RunResult) -> ApprovedRun:
        begun = {one.move.uid for one in result.moves if one.outcome is not Outcome.SKIPPED}
        turned_back = {one.move.uid: one.detail for one in result.moves}
        stopped = "" if result.ending is Ending.FINISHED else result.why or result.ending
        skipped = self._skipped(begun, turned_back, result.remaining or result.plan, stopped)
        return ApprovedRun(**asdict(result), skipped=skipped)

    def _skipped(
        self, begun: set[str], turned_back: dict[str, str], fresh: Plan | None, stopped: str
    ) -> list[Skipped]:
        refusals = fresh.refusals if fresh else []
        of_pod = {(r.namespace, r.pod): r for r in reversed(refusals) if r.pod}
        of_node = {(r.goal, r.node): r for r in reversed(refusals)}
        possible = {move.uid for move in fresh.moves} if fresh else set()

        def why(move: MoveSummary) -> tuple[Reason | None, str]:
            pod = self._snapshot.pods.get((move.namespace, move.pod))
            if not pod or pod.uid != move.uid or pod.deleting or pod.finished:
                return None, "the pod has gone, and the plan does not cover its replacement"
            if move.uid in turned_back:
                return None, turned_back[move.uid]
            if blocked := self._blocked(move):
                return blocked.reason, blocked.detail
            if refusal := of_pod.get((move.namespace, move.pod)):
                return refusal.reason, refusal.detail
            if stopped:
                return None, f"the run stopped first: {stopped}"
            if move.uid in possible:
                return None, "this run reached a limit; apply the plan again to move it"
            if refusal := of_node.get((move.goal, move.source)):
                return refusal.reason, f"of its node: {refusal.detail}"
            return None, "as the cluster is now, no goal gains by moving it"

        # A uid with a + stands for a replacement, which has no name until its first move is made.
        left = (m for m in self._approved.moves if m.uid not in begun and not m.uid.endswith("+"))
        return [Skipped(move, *why(move)) for move in left]

    def _blocked(self, move: MoveSummary) -> Blocked | None:
        """A goal passes over a protected pod in silence, so its gate is asked."""
        if self._request.only and move.goal not in self._request.only:
            return Blocked(Reason.OUT_OF_SCOPE, f"--only leaves out the goal {move.goal}")
        pod = self._snapshot.pods[move.namespace, move.pod]
        verdicts = [gate.ever(pod) for gate in self._gates if gate.motive.name == move.goal]
        blocks = [verdict for verdict in verdicts if isinstance(verdict, Blocked)]
        if not blocks or len(blocks) < len(verdicts):
            return None
        blocked = min(blocks, key=lambda one: one.reason is Reason.OUT_OF_SCOPE)
        if blocked.reason is Reason.NOT_AGREED:
            return Blocked(blocked.reason, "it can no longer surge, and no eviction was approved")
        return blocked

    @cached_property
    def _gates(self) -> list[Gate]:
        request = replace(self._request, onto="")  # it holds no pod, and its nodes may have gone
        facts = Facts(self._snapshot, self._policy, self._now, request, self._now)
        return list(gates(Simulation(facts, Progress())))
