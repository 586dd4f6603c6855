"""Why one pod stays, or where it goes."""

from collections import defaultdict

from rebalancer.audit import remedies
from rebalancer.audit.explanation import PodExplanation
from rebalancer.audit.findings import Fix
from rebalancer.audit.pending import PendingPods
from rebalancer.audit.placement import placement_of
from rebalancer.audit.survey import Survey
from rebalancer.cluster.marks import is_detached
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Key
from rebalancer.planner.goals.ranking import gates
from rebalancer.planner.plan import MoveSummary, Plan, Refusal
from rebalancer.planner.reasons import Blocked, Reason


class PodExplainer:
    """The survey shows the cluster as it is now; the plan, what becomes of it."""

    def __init__(self, survey: Survey, plan: Plan) -> None:
        self._survey, self._sim = survey, survey.sim
        self.moves: dict[Key, list[MoveSummary]] = defaultdict(list)
        self.refusals: dict[Key, list[Refusal]] = defaultdict(list)
        for move in plan.moves:
            self.moves[move.namespace, move.pod].append(move)
        for refusal in plan.refusals:
            self.refusals[refusal.namespace, refusal.pod].append(refusal)
        self._pending = PendingPods(survey, plan)
        self._gates = list(gates(survey.sim))

    def is_in_plan(self, pod: Pod) -> bool:
        key = (pod.namespace, pod.name)
        return bool(self.moves.get(key) or self.refusals.get(key))

    def is_replaceable(self, pod: Pod) -> bool:
        """It runs on a known node, and something would start another if it went."""
        running = pod.node in self._sim.table.index and not (pod.finished or pod.deleting)
        return running and pod.owner is not None and not pod.tied_to_node

    def explain(self, pod: Pod, *, with_placement: bool) -> PodExplanation:
        waiting = not (pod.node or pod.finished or pod.deleting)
        placed = waiting or (with_placement and self.is_replaceable(pod))
        placement = placement_of(self._sim, pod) if placed else None
        reason, advice = None, list[Fix]()
        if moves := self.moves.get((pod.namespace, pod.name)):
            answer = _told(moves)
        elif waiting and placement:
            answer, proposals = self._pending.answer(pod, placement)
            advice = remedies.settled(self._survey, proposals)
        elif not (answer := self._passing_state(pod)):
            answer, reason = self._stays(pod)
            advice = remedies.for_held_pod(self._survey, pod, reason) if reason else []
        shown = placement if with_placement else None
        lines = (*remedies.as_lines(advice),)
        return PodExplanation(
            pod.namespace, pod.name, pod.node, answer, reason, shown, lines, (*advice,)
        )

    def _passing_state(self, pod: Pod) -> str:
        if pod.deleting:
            return "It is being deleted."
        if pod.finished:
            return f"It has finished ({pod.phase}), and holds no room."
        if is_detached(pod):
            return "It is being replaced in a move; the next run finishes or undoes that."
        if pod.node not in self._sim.table.index:
            return f"Its node, {pod.node}, is not among the cluster's nodes."
        return ""

    def _stays(self, pod: Pod) -> tuple[str, Reason | None]:
        for refusal in self.refusals.get((pod.namespace, pod.name), []):
            problem = refusal.problem.rstrip(".")
            return f"It stays on {pod.node}, though {problem}: {refusal.detail}.", refusal.reason
        if not self._gates:
            return f"It stays on {pod.node}: the policy turns every goal off.", None
        verdicts = [gate.ever(pod) for gate in self._gates]
        blocks = [verdict for verdict in verdicts if isinstance(verdict, Blocked)]
        blocks.sort(key=lambda blocked: blocked.reason is Reason.OUT_OF_SCOPE)
        if len(blocks) == len(verdicts):
            return f"It stays on {pod.node}: {blocks[0].detail}.", blocks[0].reason
        if blocks and blocks[0].reason is not Reason.OUT_OF_SCOPE:
            answer = f"It stays on {pod.node}: no goal that may move it would gain"
            return f"{answer} ({blocks[0].detail}).", blocks[0].reason
        return f"It stays on {pod.node}: it is free to move, but no goal needs it to.", None


def _told(moves: list[MoveSummary]) -> str:
    first, last = moves[0], moves[-1]
    if not last.target:
        return f"The plan evicts it, with no replacement: {first.why}."
    return f"The plan moves it from {first.source} to {last.target} ({first.method}): {first.why}."
