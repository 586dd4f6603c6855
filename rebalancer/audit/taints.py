"""The steps that taint nodes without driving off what belongs there."""

from collections.abc import Iterable

from rebalancer.audit.commands import target_of, tolerate, toleration_for
from rebalancer.audit.proposals import Step
from rebalancer.audit.survey import Survey, template_of
from rebalancer.cluster.podspec import Taint
from rebalancer.cluster.workloads import Workload
from rebalancer.scheduler.nodes import tolerates


def daemon_sets_on(survey: Survey, nodes: Iterable[str]) -> list[Workload]:
    pods = (pod for node in nodes for pod in survey.on_node[node] if pod.tied_to_node)
    return [workload for workload in survey.workloads_of(pods) if workload.kind == "DaemonSet"]


def letting_in(survey: Survey, workloads: Iterable[Workload], taint: Taint) -> list[Step]:
    """Gives the toleration to each workload that lacks it and has a template to hold it."""
    newest = {w.id: survey.by_id[w.id] for w in workloads if survey.is_patchable(w)}
    return [
        tolerate(target_of(workload), template_of(workload), [toleration_for(taint)])
        for _, workload in sorted(newest.items())
        if not tolerates(template_of(workload).tolerations, taint)
    ]
