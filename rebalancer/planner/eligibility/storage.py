"""The protections of pods that keep data: on their node, or in a volume."""

from collections.abc import Iterator

from rebalancer.autoscaler.drain import SAFE_VOLUMES
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE, PodSpec, Volume
from rebalancer.cluster.scratch import data_paths
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.facts import Facts
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import volumes
from rebalancer.words import some


def local_data(candidate: Candidate) -> Blocked | None:
    for volume, kind, paths in _local_volumes(candidate):
        where = f", at {some(paths)}" if paths else ""
        return Blocked(Reason.LOCAL_DATA, f"its volume {volume.name} is {kind}{where}")
    return None


def lost_paths(candidate: Candidate) -> list[str]:
    """The folders whose contents its replacement would not have."""
    return [path for _, _, paths in _local_volumes(candidate) for path in paths]


def _local_volumes(candidate: Candidate) -> Iterator[tuple[Volume, str, list[str]]]:
    pod, workload, spec = candidate.pod, candidate.workload, candidate.pod.spec
    for volume in () if pod.finished else spec.volumes:
        if volume.name in pod.annotations.get(SAFE_VOLUMES, "").split(","):
            continue
        if volume.host_path and (paths := _written_paths(spec, volume)):
            yield volume, "a writable hostPath", paths
        elif claim := volume.persistent_volume_claim:
            key = (pod.namespace, claim.claim_name)
            bound = volumes.bound_volume(candidate.facts.snapshot, key)
            if bound and (bound.spec.local or bound.spec.host_path):
                yield volume, "a local volume", []
        elif volume.empty_dir:
            declared = (workload.owner.template or pod).spec.volumes
            if all(other.name != volume.name for other in declared):
                continue  # a webhook injected it, for a sidecar's own use
            if paths := data_paths(spec, volume):
                yield volume, "an emptyDir that may hold data", paths


def _written_paths(spec: PodSpec, volume: Volume) -> list[str]:
    mounts = (m for c in spec.containers + spec.init_containers for m in c.volume_mounts)
    return sorted({m.mount_path for m in mounts if m.name == volume.name and not m.read_only})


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
        Reason.STATEFUL, f"{what}; it moves for a hard rule, or to free a node if a PDB covers it"
    )


def _written_share(pod: Pod) -> str:
    for volume in pod.spec.volumes:
        source = volume.inline_share
        if source and not source.read_only and _written_paths(pod.spec, volume):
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
