"""Reasons to leave a pod alone. Each rule blocks or abstains, and the first to block wins."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from rebalancer.autoscaler.drain import SAFE_TO_EVICT, SAFE_VOLUMES, SYSTEM_NAMESPACE
from rebalancer.cluster.marks import ALLOW, PROTECT, SOAK
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE, Volume
from rebalancer.cluster.workloads import Workload
from rebalancer.errors import InputError
from rebalancer.planner.board import Board
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.schema import Goal, Protection, Protections
from rebalancer.policy.values import duration_text, parse_duration
from rebalancer.scheduler import volumes
from rebalancer.scheduler.admission import REVISION

SYSTEM_PRIORITY = 2_000_000_000
_DESCHEDULER = "descheduler.alpha.kubernetes.io/"
# The descheduler's `evict` annotation overrides what its evictor protects, and no more.
_LIFTED_BY_EVICT = frozenset(Protection) - {
    Protection.ANNOTATED,
    Protection.DRIFT,
    Protection.DOWNTIME,
    Protection.ROLLOUT,
    Protection.BACKOFF,
    Protection.SHORT,
    Protection.SELF,
}
_KEEP_UNLESS_FALSE = (PROTECT, "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict")
_NO = ("false", "f", "no", "n", "off", "0")
_STAYS_FOR = timedelta(hours=6)
_LONG_UNREADY = timedelta(minutes=15)
_MOST_HOPS = 3
_SCRATCH = re.compile(
    r"[/._-](tmp|temp|scratch|cache|caches)($|[/._-])|^(/var)?/run($|/)|^/var/log($|/)"
    # Brokers and databases call their data logs too: /kafka-logs, /var/lib/app/log, /data/logs.
    r"|^(?!.*(data|lib|kafka|db)).*/logs?($|/)"
)


@dataclass(slots=True)
class Case:
    board: Board
    pod: Pod
    workload: Workload
    goal: Goal
    settings: Protections
    annotations: dict[str, str]  # the pod's, over its workload's, over its namespace's
    lifted: frozenset[str]

    @classmethod
    def of(cls, board: Board, pod: Pod, goal: Goal, settings: Protections) -> "Case":
        workload, annotations = board.workloads.of(pod), pod.annotations
        for parent in (workload.top, board.snapshot.namespaces.get(pod.namespace)):
            if parent and (inherited := parent.metadata.annotations):
                annotations = {
                    k: inherited[k] for k in (PROTECT, ALLOW, SOAK) if k in inherited
                } | annotations
        lifted: frozenset[str] = frozenset(settings.lift)
        if ALLOW in annotations:
            lifted |= {name.strip() for name in annotations[ALLOW].split(",")}
        if _asks_for_eviction(pod):
            lifted |= _LIFTED_BY_EVICT
        return cls(board, pod, workload, goal, settings, annotations, lifted)


def _asks_for_eviction(pod: Pod) -> bool:
    """The descheduler takes any value for yes. Someone who wrote false meant no."""
    return pod.annotations.get(_DESCHEDULER + "evict", "no").strip().lower() not in _NO


def soak_of(case: Case) -> timedelta:
    if SOAK in case.annotations:
        return parse_duration(case.annotations[SOAK])
    asked = case.board.request.soak
    return case.board.policy.limits.soak if asked is None else asked


def owner(case: Case) -> Blocked | None:
    pod, workload, retiring = case.pod, case.workload, case.goal is Goal.RETIRE
    if pod.tied_to_node:
        if retiring and workload.controller and Protection.DAEMON_SET in case.lifted:
            return None
        return Blocked(Reason.DAEMON_SET, "it is a DaemonSet's pod or a static one")
    if pod.owner is None:
        if retiring and pod.phase == "Failed" and Protection.BARE in case.lifted:
            return None
        return Blocked(Reason.NO_OWNER, "it has no controller")
    if workload.controller or pod.finished:
        return None
    named = f"{pod.owner.kind} {pod.owner.name}"
    if pod.owner.api_version in ("", "v1", "apps/v1") and pod.owner.kind != "Job":
        return Blocked(Reason.NO_OWNER, f"its owner, {named}, is gone or would not replace it")
    return Blocked(Reason.OWNER, f"it belongs to {named}")


def itself(case: Case) -> Blocked | None:
    pod = case.pod
    labelled = pod.labels.get("app.kubernetes.io/name") == "rebalancer" and not pod.finished
    if labelled or case.board.request.own_pod == (pod.namespace, pod.name):
        return Blocked(Reason.SELF, "it is one of the rebalancer's own pods")
    return None


def unprovable(case: Case) -> Blocked | None:
    try:
        soak = soak_of(case)
    except InputError as error:
        return Blocked(Reason.BAD_ANNOTATION, f"its annotation {SOAK}: {error}")
    if soak >= (deadline := case.board.policy.limits.deadline):
        lengths = f"{duration_text(soak)}, and limits.deadline is {duration_text(deadline)}"
        return Blocked(Reason.LIMIT, f"its soak would outlast the run: it is {lengths}")
    return None


def annotated(case: Case) -> Blocked | None:
    for key, value in case.annotations.items():
        if (
            (key == SAFE_TO_EVICT and value != "true")
            or (key in _KEEP_UNLESS_FALSE and value != "false")
            or key == _DESCHEDULER + "prefer-no-eviction"
        ):
            return Blocked(Reason.ANNOTATED, f'it is annotated {key}: "{value}"')
    return None


def local_data(case: Case) -> Blocked | None:
    pod = case.pod
    for volume in () if pod.finished else pod.spec.volumes:
        if volume.name in pod.annotations.get(SAFE_VOLUMES, "").split(","):
            continue
        if kind := _local_kind(case, volume):
            return Blocked(Reason.LOCAL_DATA, f"its volume {volume.name} is {kind}")
    return None


def _local_kind(case: Case, volume: Volume) -> str:
    spec, workload = case.pod.spec, case.workload
    mounts = [
        mount
        for container in spec.containers + spec.init_containers
        for mount in container.volume_mounts
        if mount.name == volume.name
    ]
    if volume.host_path and not all(mount.read_only for mount in mounts):
        return "a writable hostPath"
    if claim := volume.persistent_volume_claim:
        bound = volumes.bound_volume(case.board.snapshot, (case.pod.namespace, claim.claim_name))
        return "a local volume" if bound and (bound.spec.local or bound.spec.host_path) else ""
    if not volume.empty_dir or volume.empty_dir.medium == "Memory":
        return ""
    declared = workload.controller.spec.template.spec.volumes if workload.controller else (volume,)
    injected = all(other.name != volume.name for other in declared)
    scratch = injected or all(_SCRATCH.search(mount.mount_path) for mount in mounts)
    alone = workload.controller_kind == "StatefulSet" or workload.replicas < 2
    return "an emptyDir that no other replica stands in for" if alone and not scratch else ""


def shared_disk(case: Case) -> Blocked | None:
    """The scheduler ignores ReadWriteOnce: the replacement would wait for the disk for ever."""
    board = case.board
    for name in () if case.pod.finished else case.pod.spec.claims:
        key = (case.pod.namespace, name)
        claim = board.snapshot.claims.get(key)
        if claim and volumes.is_exclusive(claim) and len(board.state.claim_users.get(key, ())) > 1:
            return Blocked(Reason.NO_FIT, f"it shares the one-node claim {name} with another pod")
    return None


def stateful(case: Case) -> Blocked | None:
    pod, board = case.pod, case.board
    share = _written_share(pod) if case.workload.replicas < 2 else ""
    if case.workload.controller_kind != "StatefulSet" and not pod.spec.claims and not share:
        return None
    if case.goal in (Goal.RULES, Goal.RETIRE) or (
        case.goal is Goal.CONSOLIDATE and board.budgets(pod)
    ):
        return None
    what = volume_text(board, pod) or share or "it is a StatefulSet's pod"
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


def singleton(case: Case) -> Blocked | None:
    """A surge runs two copies for a while, and hands traffic from one node to another."""
    pod, board = case.pod, case.board
    if case.goal is not Goal.BALANCE or case.workload.replicas > 1:
        return None
    services = board.services.matching(pod.namespace, pod.labels)
    if pod.spec.host_ports:
        why = "its clients reach it at a port of its node"
    elif local := [s.name for s in services if s.spec.external_traffic_policy == "Local"]:
        why = f"Service {local[0]} sends outside traffic to its node alone"
    elif not services and not any(c.readiness_probe for c in pod.spec.containers):
        why = "with no readiness probe and no Service, it may be a worker that must run alone"
    else:
        return None
    return Blocked(Reason.SINGLETON, f"{why}; such a lone replica does not move for load")


def drift(case: Case) -> Blocked | None:
    """A move must not deploy something new, unless the pod has to leave its node."""
    pod, workload = case.pod, case.workload
    if case.goal is Goal.RULES or pod.finished:
        return None
    found = case.board.snapshot.memory.drifted.get(workload.id)
    if found and found.revision == workload.owner.revision:
        return Blocked(Reason.DRIFT, f"{found.why}; it stays until its template changes")
    if workload.kind in ("ReplicaSet", "ReplicationController") and workload.owner.template:
        # A webhook may have pointed an image at a mirror, so the registry is not compared.
        running = {c.name: c.image.rpartition("/")[2] for c in pod.spec.containers}
        for container in workload.owner.template.spec.containers:
            if running.get(container.name) != container.image.rpartition("/")[2]:
                return Blocked(Reason.DRIFT, f"its template now has the image {container.image}")
    return None


def volume_text(board: Board, pod: Pod) -> str:
    """Names one of its volumes: the one that ties it to a zone, if any does."""
    what = ""
    for name in pod.spec.claims:
        what = f"it uses the volume of claim {name}"
        if volume := volumes.bound_volume(board.snapshot, (pod.namespace, name)):
            zone, reach = board.table.topology(ZONE), volumes.reach(board.table, volume)
            zones = sorted({zone.values[domain] or "" for domain in zone.domain[reach]} - {""})
            what += f", {volume.name}"
            if not reach.all():
                return what + (f", in zone {'/'.join(zones)}" if zones else "")
    return what


def system(case: Case) -> Blocked | None:
    spec = case.pod.spec
    critical = spec.priority >= SYSTEM_PRIORITY or spec.priority_class_name.startswith("system-")
    if case.goal in (Goal.RULES, Goal.CONSOLIDATE) or case.pod.finished:
        return None
    if critical or case.pod.namespace == SYSTEM_NAMESPACE:
        return Blocked(Reason.SYSTEM, "system pods move only for a hard rule or to free a node")
    return None


def by_policy(case: Case) -> Blocked | None:
    pod, settings, snapshot = case.pod, case.settings, case.board.snapshot
    if _asks_for_eviction(pod):
        return None
    broken = ""
    if (limit := settings.priority_below) is not None:
        if isinstance(limit, str):
            if limit not in snapshot.priority_classes:
                raise InputError(f"protections.priorityBelow: there is no PriorityClass {limit!r}")
            limit = snapshot.priority_classes[limit].value
        broken = f"priorityBelow is {limit}" if pod.spec.priority >= limit else ""
    if pod.owner and case.workload.replicas < settings.min_replicas:
        broken = f"minReplicas is {settings.min_replicas}"
    if settings.without_budget and not case.board.budgets(pod):
        broken = "withoutBudget is on, and no PDB selects it"
    if settings.any_local_storage and any(v.empty_dir or v.host_path for v in pod.spec.volumes):
        broken = "anyLocalStorage is on"
    for name in pod.spec.claims if settings.claims or settings.storage_classes else ():
        claim = snapshot.claims.get((pod.namespace, name))
        kind = claim.spec.storage_class_name if claim else None
        if not settings.storage_classes or not kind or kind in settings.storage_classes:
            broken = f"{'storageClasses' if settings.storage_classes else 'claims'} covers {name}"
    return Blocked(Reason.POLICY, f"protections.{broken}") if broken else None


def rollout(case: Case) -> Blocked | None:
    workload, revision = case.workload, case.pod.labels.get(REVISION)
    if case.pod.finished:
        return None
    if workload.in_rollout:
        return Blocked(Reason.ROLLOUT, f"{workload.kind} {workload.name} is changing")
    latest = workload.controller.status.update_revision if workload.controller else ""
    if revision and latest and revision != latest:
        return Blocked(Reason.ROLLOUT, "its replacement would be of a newer revision")
    return None


def backoff(case: Case) -> Blocked | None:
    backoffs = case.board.backoffs[Subject.WORKLOAD]
    if backoffs and (found := backoffs.get(case.workload.id)):
        return Blocked(Reason.BACKOFF, f"{found.why}; next try after {found.until:%F %H:%M} UTC")
    return None


def recently_moved(case: Case) -> Blocked | None:
    board, pod = case.board, case.pod
    if case.goal in (Goal.RULES, Goal.RETIRE) or board.onto is not None:
        return None
    for landing in board.earlier_landings(case.workload):
        if landing.target == pod.node and board.now < (until := landing.at + _STAYS_FOR):
            return Blocked(Reason.RECENTLY_MOVED, f"it stays here until {until:%F %H:%M} UTC")
    return None


def restless(case: Case) -> Blocked | None:
    """Bounds a run, whatever the cluster's rules make of each other."""
    board, pod = case.board, case.pod
    if (hops := board.progress.arrivals.get(pod.uid)) and (
        len(hops) >= _MOST_HOPS or (case.goal is Goal.CONSOLIDATE and was_packed(board, pod))
    ):
        return Blocked(Reason.LIMIT, "it has already been moved in this run")
    return None


def was_packed(board: Board, pod: Pod) -> bool:
    return Goal.CONSOLIDATE in board.progress.arrivals.get(pod.uid, ())


def short(case: Case) -> Blocked | None:
    pod, workload = case.pod, case.workload
    if pod.ready:
        ready = case.board.serving(workload) + (not case.board.serves(pod))
        if ready >= workload.replicas:
            return None
        return Blocked(Reason.SHORT, f"only {ready} of its {workload.replicas} replicas are Ready")
    if not pod.finished and _waits_its_turn(pod, workload):
        return Blocked(
            Reason.SHORT, "it would not be made again until the pods before it are Ready"
        )
    long_unready = case.board.now - pod.ready_changed >= _LONG_UNREADY
    if case.goal is Goal.RETIRE or (long_unready and case.goal in (Goal.RULES, Goal.CONSOLIDATE)):
        return None
    return Blocked(Reason.SHORT, "it is not Ready")


def _waits_its_turn(pod: Pod, workload: Workload) -> bool:
    """A StatefulSet makes its pods in order, unless it is told not to."""
    controller = workload.controller
    if workload.controller_kind != "StatefulSet" or not isinstance(controller, PodOwner):
        return False
    # Their names differ in the ordinal alone.
    before = [p for p in workload.pods if (len(p.name), p.name) < (len(pod.name), pod.name)]
    return controller.spec.pod_management_policy != "Parallel" and not all(p.ready for p in before)


def young(case: Case) -> Blocked | None:
    wait = case.pod.created + case.settings.min_age - case.board.now
    if wait > timedelta(0) and case.pod.uid not in case.board.progress.arrivals:
        return Blocked(Reason.YOUNG, f"it may move in {wait // timedelta(minutes=1) + 1} min")
    return None


PROTECTIONS: tuple[Callable[[Case], Blocked | None], ...] = (
    owner,
    itself,
    annotated,
    local_data,
    shared_disk,
    stateful,
    singleton,
    system,
    by_policy,
    rollout,
    drift,
    unprovable,
    backoff,
    recently_moved,
    restless,
    short,
    young,
)


def protection(case: Case) -> Blocked | None:
    for rule in PROTECTIONS:
        if (blocked := rule(case)) and blocked.reason.lifted_by not in case.lifted:
            return blocked
    return None
