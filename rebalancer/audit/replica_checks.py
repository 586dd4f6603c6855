"""Workloads whose replicas would all fail together."""

from collections.abc import Iterator

from rebalancer.audit.catalogue import ONE_NODE, ONE_ZONE
from rebalancer.audit.commands import patch_pods, run, target_of
from rebalancer.audit.operators import source_of
from rebalancer.audit.platforms import is_managed
from rebalancer.audit.proposals import Diagnosis, Proposal
from rebalancer.audit.survey import Survey
from rebalancer.cluster.marks import TEMPLATE_HASH
from rebalancer.cluster.podspec import HOSTNAME, ZONE
from rebalancer.cluster.workloads import Workload
from rebalancer.policy.schema import Goal


def check_replicas(survey: Survey) -> Iterator[Diagnosis]:
    zones = {name: node.labels.get(ZONE) for name, node in survey.snapshot.nodes.items()}
    spans: dict[frozenset[str], int] = {}  # how many zones a set of nodes covers
    for workload in survey.workloads.all:
        if len(workload.pods) < 2 or workload.kind == "DaemonSet" or workload.in_rollout:
            continue
        homes = {pod.node for pod in workload.pods}
        used = {zones.get(home) for home in homes}
        if "" in homes or (len(homes) > 1 and (len(used) > 1 or None in used)):
            continue
        if not workload.top or _wants_company(workload):
            continue
        usable = survey.eligible(workload.pods[0].spec, in_service=True)
        replicas = f"All {len(workload.pods)} replicas of {workload.name}"
        if len(homes) == 1 and (others := len(usable) - len(homes & usable)):
            evidence = [f"It could use {others} more of the cluster's nodes"]
            summary = f"{replicas} are on node {homes.pop()}"
            yield ONE_NODE.found(
                workload.id, summary, evidence, _spread(survey, workload, HOSTNAME)
            )
        elif len(homes) > 1 and not is_managed(workload.top):
            if usable not in spans:
                spans[usable] = len({zones[name] for name in usable} - {None})
            if spans[usable] > 1:
                evidence = [f"The nodes that it could use are in {spans[usable]} zones"]
                summary = f"{replicas} are in zone {used.pop()}"
                yield ONE_ZONE.found(
                    workload.id, summary, evidence, _spread(survey, workload, ZONE)
                )


def _wants_company(workload: Workload) -> bool:
    """Required pod affinity, or a volume that they share, keeps the replicas together."""
    first, second = (pod.spec for pod in workload.pods[:2])
    near = first.affinity and first.affinity.pod_affinity and first.affinity.pod_affinity.required
    return bool(near) or not set(first.claims).isdisjoint(second.claims)


def _spread(survey: Survey, workload: Workload, key: str) -> Proposal:
    assert workload.top and workload.controller
    spec, target = workload.controller.spec.template.spec, target_of(workload)
    if workload.pods[0].spec.claims:
        return Proposal(
            "Its volumes may hold its pods in place: move a replica's data, then its pod."
        )
    if spec.topology_spread_constraints or not workload.deployment or source_of(survey, target):
        step = run(Goal.APART, [workload.id], "-n", workload.namespace)
        return Proposal("Move some of the replicas to other nodes.", (step,), restarts=1)
    constraint = {
        "topologyKey": key,
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": workload.deployment.spec.selector,
        "matchLabelKeys": [TEMPLATE_HASH],  # or the old pods would count during a rollout
    }
    return Proposal(
        "Ask the scheduler to spread them.",
        (patch_pods(target, topologySpreadConstraints=[constraint]),),
    )
