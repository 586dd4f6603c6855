"""What a run that was cut short has left behind."""

from collections.abc import Iterator

from rebalancer.audit.catalogue import DETACHED_POD
from rebalancer.audit.commands import shell
from rebalancer.audit.proposals import Diagnosis, Proposal, Step
from rebalancer.audit.survey import Survey
from rebalancer.cluster.marks import expiry, expiry_text


def check_marks(survey: Survey) -> Iterator[Diagnosis]:
    for pod in survey.workloads.detached:
        ends = expiry(pod.annotations)
        evidence = [f"Its move {'is' if ends > survey.now else 'was'} due by {expiry_text(ends)}"]
        fix = Proposal(
            "If no run is under way, finish or undo the move.",
            (Step(shell("rebalancer", "cleanup")),),
        )
        summary = f"Pod {pod.name} on node {pod.node} is detached from its ReplicaSet"
        yield DETACHED_POD.found(f"{pod.namespace}/Pod/{pod.name}", summary, evidence, fix)
