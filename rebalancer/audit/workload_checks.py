"""Workloads that could not replace a pod, because no node would take the new one."""

from collections.abc import Container, Iterator

from rebalancer.audit.catalogue import HOMELESS
from rebalancer.audit.commands import target_of, tolerate, toleration_for
from rebalancer.audit.proposals import Diagnosis, Proposal
from rebalancer.audit.survey import Survey, demands, template_of
from rebalancer.cluster.workloads import Workload
from rebalancer.scheduler.nodes import tolerates
from rebalancer.words import count, some


def check_workloads(survey: Survey, explained: Container[str]) -> Iterator[Diagnosis]:
    """`explained` are the workloads and namespaces for which another finding gives the cause."""
    for workload in survey.by_id.values() if survey.snapshot.nodes else ():
        if workload.kind == "DaemonSet" or not workload.controller or not workload.replicas:
            continue
        if workload.id in explained or f"Namespace/{workload.namespace}" in explained:
            continue
        if survey.homes(workload, survey.new_pod(workload).spec).any():
            continue
        if not survey.grows_from_zero or any(not pod.node for pod in workload.pods):
            yield _homeless(survey, workload)


def _homeless(survey: Survey, workload: Workload) -> Diagnosis:
    spec = survey.new_pod(workload).spec
    selected = survey.selected(spec)
    reachable = selected.intersection(survey.table.names_of(survey.in_reach(workload)))
    running = [pod.node for pod in workload.pods if pod.node]
    if not selected:
        why = f"It asks for {demands(spec)}, which no node has"
        fix = Proposal("Label or add the nodes that were meant, or relax what it asks for.")
    elif not reachable:
        why = "Its volumes are out of reach of every node that it selects"
        fix = Proposal("Add a node that it selects in its volumes' zone, or move its data.")
    else:
        lacking = {
            node: [t for t in survey.own_taints[node] if not tolerates(spec.tolerations, t)]
            for node in sorted(reachable.intersection(running) or reachable)
        }
        taints = min(lacking.values(), key=len)
        listed = some([*map(str, taints)])
        why = f"Every node that it could use has a taint that it does not tolerate: {listed}"
        fix = Proposal(f"Remove the taint {listed} from some nodes, or have it tolerate that.")
        # Only its own choice of nodes, or its running there, shows that it belongs on them.
        if survey.is_patchable(workload) and (demands(spec) or reachable.intersection(running)):
            step = tolerate(target_of(workload), template_of(workload), map(toleration_for, taints))
            fix = Proposal(fix.summary, (step,), "It may then run on any node with that taint.")
    return HOMELESS.found(
        workload.id,
        f"New pods of {workload.kind} {workload.name} would have no node",
        [why, f"It has {count(len(running), 'pod')} on nodes, and wants {workload.replicas}"],
        fix,
    )
