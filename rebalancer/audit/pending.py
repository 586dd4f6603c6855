"""What would place a Pending pod, or why nothing can."""

from collections import defaultdict

from msgspec.structs import replace

from rebalancer.audit import remedies
from rebalancer.audit.catalogue import PENDING
from rebalancer.audit.commands import run
from rebalancer.audit.explanation import Placement
from rebalancer.audit.findings import Severity
from rebalancer.audit.placement import placement_of
from rebalancer.audit.proposals import Diagnosis, Proposal
from rebalancer.audit.survey import Survey
from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.pending.waiting import as_newcomer
from rebalancer.planner.plan import Plan
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Goal
from rebalancer.words import count, some

_EXPECTED = (Reason.AUTOSCALER_FIRST, Reason.NOT_FOR_ROOM)


class PendingPods:
    def __init__(self, survey: Survey, plan: Plan) -> None:
        self._survey = survey
        self._admitted = {(one.namespace, one.pod): one.node for one in plan.admitted}
        self._refused = {(r.namespace, r.pod): r for r in plan.refusals if r.goal == Goal.PENDING}
        self._moves = [move for move in plan.moves if move.goal == Goal.PENDING]

    def is_expected(self, pod: Pod) -> bool:
        """It waits its turn, for a gate or an autoscaler, or is meant to wait."""
        refusal = self._refused.get((pod.namespace, pod.name))
        return bool(refusal and refusal.reason in _EXPECTED)

    def answer(self, pod: Pod, placement: Placement) -> tuple[str, list[Proposal]]:
        survey, key = self._survey, (pod.namespace, pod.name)
        if gates := pod.spec.scheduling_gates:
            advice = "The controller that set the gate has to remove it."
            return f"It is Pending at the scheduling gate {gates[0].name}.", [Proposal(advice)]
        if placement.best:
            fits = f"It is Pending, though it fits {count(placement.feasible, 'node')}"
            if doubt := survey.sim.scheduler.doubt(as_newcomer(pod)):
                return f"{fits} as far as can be told: {doubt}.", []
            advice = "If it stays Pending, check that its scheduler is running."
            return f"{fits}: it should land on {placement.best[0].node}.", [Proposal(advice)]
        tally = ", ".join(f"{r.nodes} {r.filter}" for r in placement.rejections)
        answer = f"It is Pending: it fits none of {count(placement.nodes, 'node')} ({tally})."
        if node := self._admitted.get(key):
            moves = [move for move in self._moves if move.source == node]
            how = f", by moving {some([f'{m.namespace}/{m.pod}' for m in moves], 3)}" * bool(moves)
            summary = "Have the rebalancer make room. No workload has to change."
            fix = Proposal(summary, (run(Goal.PENDING, ()),), restarts=len(self._moves))
            return f"{answer} The plan makes room for it on {node}{how}.", [fix]
        if refusal := self._refused.get(key):
            answer += f" The plan makes no room for it: {refusal.detail}."
        return answer, [Proposal(remedies.for_misfit(survey, pod, placement))]


def check_pending(survey: Survey, others: list[Diagnosis]) -> list[Diagnosis]:
    """`others` already say why some workloads have no node. Those only get the pods' names."""
    waiting: dict[str, list[Pod]] = defaultdict(list)
    for pod in survey.sim.state.pending:
        if pod.unschedulable or pod.spec.scheduling_gates:
            waiting[survey.workloads.of(pod).id].append(pod)
    causes, found = {one.finding.subject: one for one in others}, []
    for subject, pods in sorted(waiting.items()):
        if cause := causes.get(subject) or causes.get(f"Namespace/{pods[0].namespace}"):
            names = f"Pending: {', '.join(pod.name for pod in pods)}"
            cause.finding = replace(cause.finding, evidence=(*cause.finding.evidence, names))
        else:
            found.append(subject)
    explainer = PendingPods(survey, survey.plan_for(Goal.PENDING)) if found else None
    return [_finding(survey, explainer, name, waiting[name]) for name in found if explainer]


def _finding(survey: Survey, explainer: PendingPods, subject: str, pods: list[Pod]) -> Diagnosis:
    placements: dict[int, Placement] = {}  # like replicas share a spec
    names: dict[str, list[str]] = defaultdict(list)
    fixes: list[Proposal] = []
    for pod in pods:
        if id(pod.spec) not in placements:
            placements[id(pod.spec)] = placement_of(survey.sim, pod)
        answer, advice = explainer.answer(pod, placements[id(pod.spec)])
        names[answer].append(pod.name)
        fixes += [fix for fix in advice if fix not in fixes]
    workload = survey.workloads.of(pods[0])
    summary = f"{workload.kind} {workload.name} has {count(len(pods), 'Pending pod')}"
    return PENDING.found(
        subject,
        summary if pods[0].owner else f"Pod {workload.name} is Pending",
        [f"{', '.join(alike)}: {answer}" for answer, alike in names.items()],
        Proposal.of_parts(fixes or [Proposal("Its events say why its scheduler refuses it.")]),
        severity=Severity.INFO if all(map(explainer.is_expected, pods)) else None,
    )
