"""The protections of pods that keep data: on their node, or in a volume."""

import re

from rebalancer.autoscaler.drain import SAFE_VOLUMES
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE, Volume
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.facts import Facts
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import volumes

_SCRATCH = re.compile(
    r"[/._-](tmp|temp|scratch|cache|caches)($|[/._-])|^(/var)?/run($|/)|^/var/log($|/)"
    # Brokers and databases call their data logs too: /kafka-logs, /var/lib/app/log, /data/logs.
    r"|^(?!.*(data|lib|kafka|db)).*/logs?($|/)"
)


def local_data(candidate: Candidate) -> Blocked | None:
    pod = candidate.pod
    for volume in () if pod.finished else pod.spec.volumes:
        if volume.name in pod.annotations.get(SAFE_VOLUMES, "").split(","):
            continue
        if kind := _local_kind(candidate, volume):
            return Blocked(Reason.LOCAL_DATA, f"its volume {volume.name} is {kind}")
    return None


def _local_kind(candidate: Candidate, volume: Volume) -> str:
    spec, workload = candidate.pod.spec, candidate.workload
    mounts = [
        mount
        for container in spec.containers + spec.init_containers
        for mount in container.volume_mounts
        if mount.name == volume.name
    ]
    if volume.host_path and not all(mount.read_only for mount in mounts):
        return "a writable hostPath"
    if claim := volume.persistent_volume_claim:
        bound = volumes.bound_volume(
            candidate.facts.snapshot, (candidate.pod.namespace, claim.claim_name)
        )
        return "a local volume" if bound and (bound.spec.local or bound.spec.host_path) else ""
    if not volume.empty_dir or volume.empty_dir.medium == "Memory":
        return ""
    declared = workload.controller.spec.template.spec.volumes if workload.controller else (volume,)
    injected = all(other.name != volume.name for other in declared)
    scratch = injected or all(_SCRATCH.search(mount.mount_path) for mount in mounts)
    alone = workload.controller_kind == "StatefulSet" or workload.replicas < 2
    return "an emptyDir that no other replica stands in for" if alone and not scratch else ""


def shared_disk(candidate: Candidate) -> Blocked | None:
    """The scheduler ignores ReadWriteOnce: the replacement would wait for the disk for ever."""
    sim = candidate.sim
    for name in () if candidate.pod.finished else candidate.pod.spec.claims:
        key = (candidate.pod.namespace, name)
        claim = sim.facts.snapshot.claims.get(key)
        if claim and volumes.is_exclusive(claim) and len(sim.state.claim_users.get(key, ())) > 1:
            return Blocked(Reason.NO_FIT, f"it shares the one-node claim {name} with another pod")
    return None


def stateful(candidate: Candidate) -> Blocked | None:
    pod, facts = candidate.pod, candidate.facts
    share = _written_share(pod) if candidate.workload.replicas < 2 else ""
    if candidate.workload.controller_kind != "StatefulSet" and not pod.spec.claims and not share:
        return None
    motive = candidate.motive
    if motive.moves_stateful or (motive.moves_stateful_under_budget and facts.budgets(pod)):
        return None
    what = volume_text(facts, pod) or share or "it is a StatefulSet's pod"
    return Blocked(
        Reason.STATEFUL, f"{what}; it moves for a hard rule or, under a PDB, to free a node"
    )


def _written_share(pod: Pod) -> str:
    spec = pod.spec
    for volume in spec.volumes:
        if (source := volume.inline_share) and not source.read_only:
            mounts = (m for c in spec.containers + spec.init_containers for m in c.volume_mounts)
            if any(mount.name == volume.name and not mount.read_only for mount in mounts):
                return f"it is the only writer of its volume {volume.name}"
    return ""


def volume_text(facts: Facts, pod: Pod) -> str:
    """Names one of its volumes: the one that ties it to a zone, if any does."""
    what = ""
    for name in pod.spec.claims:
        what = f"it uses the volume of claim {name}"
        if volume := volumes.bound_volume(facts.snapshot, (pod.namespace, name)):
            zone, reach = facts.table.topology(ZONE), volumes.reach(facts.table, volume)
            zones = sorted({zone.values[domain] or "" for domain in zone.domain[reach]} - {""})
            what += f", {volume.name}"
            if not reach.all():
                return what + (f", in zone {'/'.join(zones)}" if zones else "")
    return what
