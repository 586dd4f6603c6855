"""Reasons to leave a pod alone. Each rule blocks or abstains, and the first to block wins."""

from collections.abc import Callable
from datetime import timedelta

from rebalancer.autoscaler.drain import SAFE_TO_EVICT
from rebalancer.cluster.marks import PROTECT, SOAK
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.errors import InputError
from rebalancer.planner.cost.node_kinds import is_system
from rebalancer.planner.duration import SETTLE
from rebalancer.planner.eligibility.candidate import DESCHEDULER, Candidate, asks_for_eviction
from rebalancer.planner.eligibility.storage import local_data, shared_disk, stateful
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.schema import Protection
from rebalancer.policy.values import duration_text
from rebalancer.scheduler.admission import REVISION

_KEEP_UNLESS_FALSE = (PROTECT, "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict")
_STAYS_FOR = timedelta(hours=6)
_MOST_HOPS = 3
_OURS = Blocked(Reason.SELF, "it is one of the rebalancer's own pods")


def owner(candidate: Candidate) -> Blocked | None:
    pod, workload, in_place = candidate.pod, candidate.workload, candidate.motive.in_place
    if pod.tied_to_node:
        if in_place and workload.controller and Protection.DAEMON_SET in candidate.lifted:
            return None
        return Blocked(Reason.DAEMON_SET, "it is a DaemonSet's pod or a static one")
    # Nothing would replace such a pod, so it goes only with its node, or once it has failed.
    may_vanish = candidate.motive.urgent or (in_place and pod.phase == "Failed")
    vanishes = may_vanish and Protection.BARE in candidate.lifted
    if pod.owner is None:
        return None if vanishes else Blocked(Reason.NO_OWNER, "it has no controller")
    if workload.controller or pod.finished:
        return None
    named = f"{pod.owner.kind} {pod.owner.name}"
    if pod.owner.api_version in ("", "v1", "apps/v1") and pod.owner.kind != "Job":
        detail = f"its owner, {named}, is gone or would not replace it"
        return None if vanishes else Blocked(Reason.NO_OWNER, detail)
    return Blocked(Reason.OWNER, f"it belongs to {named}")


def labelled_ours(candidate: Candidate) -> Blocked | None:
    pod = candidate.pod
    ours = pod.labels.get("app.kubernetes.io/name") == "rebalancer" and not pod.finished
    return _OURS if ours else None


def itself(candidate: Candidate) -> Blocked | None:
    pod = candidate.pod
    return _OURS if candidate.facts.request.own_pod == (pod.namespace, pod.name) else None


def unprovable(candidate: Candidate) -> Blocked | None:
    try:
        soak = candidate.soak
    except InputError as error:
        return Blocked(Reason.BAD_ANNOTATION, f"its annotation {SOAK}: {error}")
    if soak >= (deadline := candidate.facts.policy.limits.deadline):
        lengths = f"{duration_text(soak)}, and limits.deadline is {duration_text(deadline)}"
        return Blocked(Reason.LIMIT, f"its soak would outlast the run: it is {lengths}")
    return None


def unsoakable(candidate: Candidate) -> Blocked | None:
    """Beside its old pod, the new one would earn it a replica for good. Alone, it might crash."""
    lone = candidate.workload.replicas == 1 and not candidate.motive.must_leave
    if not (lone and candidate.overlap_adds_replica) or candidate.soak.total_seconds() <= SETTLE:
        return None
    cause = "its HPA would add a replica while its only pod and the new one ran side by side"
    return Blocked(Reason.DOWNTIME, f"{cause}; annotate it {SOAK}=5s to move it with no soak")


def annotated(candidate: Candidate) -> Blocked | None:
    for key, value in candidate.annotations.items():
        if (
            (key == SAFE_TO_EVICT and value != "true")
            or (key in _KEEP_UNLESS_FALSE and value != "false")
            or key == DESCHEDULER + "prefer-no-eviction"
        ):
            return Blocked(Reason.ANNOTATED, f'it is annotated {key}: "{value}"')
    return None


def singleton(candidate: Candidate) -> Blocked | None:
    """A surge runs two copies for a while, and hands traffic from one node to another."""
    pod, facts = candidate.pod, candidate.facts
    if candidate.motive.moves_singletons or candidate.workload.replicas > 1:
        return None
    services = facts.services.matching(pod.namespace, pod.labels)
    if pod.spec.host_ports:
        why = "its clients reach it at a port of its node"
    elif local := [s.name for s in services if s.spec.external_traffic_policy == "Local"]:
        why = f"Service {local[0]} sends outside traffic to its node alone"
    elif services or "Service" in facts.snapshot.missing:
        return None
    elif not any(container.readiness_probe for container in pod.spec.containers):
        why = "with no readiness probe and no Service, it may be a worker that must run alone"
    else:
        return None
    return Blocked(Reason.SINGLETON, f"{why}; such a lone replica does not move for load")


def drift(candidate: Candidate) -> Blocked | None:
    """A move must not deploy something new, unless the pod has to leave its node."""
    pod, workload = candidate.pod, candidate.workload
    if candidate.motive.must_leave or pod.finished:
        return None
    found = candidate.facts.snapshot.memory.drifted.get(workload.id)
    if found and found.revision == workload.owner.revision:
        return Blocked(Reason.DRIFT, f"{found.why}; it stays until its template changes")
    if workload.kind in ("ReplicaSet", "ReplicationController") and workload.owner.template:
        # A webhook may have pointed an image at a mirror, so the registry is not compared.
        running = {c.name: c.image.rpartition("/")[2] for c in pod.spec.containers}
        for container in workload.owner.template.spec.containers:
            if running.get(container.name) != container.image.rpartition("/")[2]:
                return Blocked(Reason.DRIFT, f"its template now has the image {container.image}")
    return None


def system(candidate: Candidate) -> Blocked | None:
    pod, motive = candidate.pod, candidate.motive
    if motive.moves_system or pod.finished or not is_system(pod):
        return None
    if motive.parts_replicas and sum(p.node == pod.node for p in candidate.workload.pods) > 1:
        return None
    detail = "system pods move only for a hard rule, to free a node, or to leave a replica's node"
    return Blocked(Reason.SYSTEM, detail)


def by_policy(candidate: Candidate) -> Blocked | None:
    pod, settings, snapshot = candidate.pod, candidate.settings, candidate.facts.snapshot
    if asks_for_eviction(pod):
        return None
    broken = ""
    if (limit := settings.priority_below) is not None:
        if isinstance(limit, str):
            if limit not in snapshot.priority_classes:
                raise InputError(f"protections.priorityBelow: there is no PriorityClass {limit!r}")
            limit = snapshot.priority_classes[limit].value
        broken = f"priorityBelow is {limit}" if pod.spec.priority >= limit else ""
    if pod.owner and candidate.workload.replicas < settings.min_replicas:
        broken = f"minReplicas is {settings.min_replicas}"
    if settings.without_budget and not candidate.facts.budgets(pod):
        broken = "withoutBudget is on, and no PDB selects it"
    if settings.any_local_storage and any(v.empty_dir or v.host_path for v in pod.spec.volumes):
        broken = "anyLocalStorage is on"
    for name in pod.spec.claims if settings.claims or settings.storage_classes else ():
        claim = snapshot.claims.get((pod.namespace, name))
        kind = claim.spec.storage_class_name if claim else None
        if not settings.storage_classes or not kind or kind in settings.storage_classes:
            broken = f"{'storageClasses' if settings.storage_classes else 'claims'} covers {name}"
    return Blocked(Reason.POLICY, f"protections.{broken}") if broken else None


def rollout(candidate: Candidate) -> Blocked | None:
    workload, revision = candidate.workload, candidate.pod.labels.get(REVISION)
    if candidate.pod.finished:
        return None
    if workload.in_rollout:
        return Blocked(Reason.ROLLOUT, f"{workload.kind} {workload.name} is changing")
    latest = workload.controller.status.update_revision if workload.controller else ""
    if revision and latest and revision != latest:
        return Blocked(Reason.ROLLOUT, "its replacement would be of a newer revision")
    return None


def backoff(candidate: Candidate) -> Blocked | None:
    backoffs = candidate.facts.backoffs[Subject.WORKLOAD]
    if backoffs and (found := backoffs.get(candidate.workload.id)):
        return Blocked(Reason.BACKOFF, f"{found.why}; next try after {found.until:%F %H:%M} UTC")
    return None


def recently_moved(candidate: Candidate) -> Blocked | None:
    facts, pod = candidate.facts, candidate.pod
    if candidate.motive.moves_again or facts.onto is not None:
        return None
    for landing in facts.earlier_landings(candidate.workload):
        # Packing only ever leaves fewer nodes, so to go on with it is no back-and-forth.
        goes_on = candidate.motive.frees_node and landing.goal == candidate.motive.name
        if (
            not goes_on
            and landing.target == pod.node
            and facts.now < (until := landing.at + _STAYS_FOR)
        ):
            return Blocked(Reason.RECENTLY_MOVED, f"it stays here until {until:%F %H:%M} UTC")
    return None


def restless(candidate: Candidate) -> Blocked | None:
    """Bounds a run, whatever the cluster's rules make of each other."""
    if len(candidate.sim.progress.arrivals.get(candidate.pod.uid, ())) >= _MOST_HOPS:
        return Blocked(Reason.LIMIT, "it has already been moved in this run")
    return None


def short(candidate: Candidate) -> Blocked | None:
    pod, workload = candidate.pod, candidate.workload
    if pod.ready:
        # A surge takes nothing from a short workload. `Methods` asks again before an eviction.
        return None if candidate.motive.urgent else lacks_replicas(candidate)
    if not pod.finished and _waits_its_turn(pod, workload):
        return Blocked(
            Reason.SHORT, "it would not be made again until the pods before it are Ready"
        )
    after = candidate.motive.moves_unready_after
    if after is not None and candidate.facts.now - pod.ready_changed >= after:
        return None
    return Blocked(Reason.SHORT, "it is not Ready")


def lacks_replicas(candidate: Candidate) -> Blocked | None:
    workload = candidate.workload
    ready = candidate.sim.serving(workload) + (not candidate.facts.serves(candidate.pod))
    if ready >= workload.replicas:
        return None
    return Blocked(Reason.SHORT, f"only {ready} of its {workload.replicas} replicas are Ready")


def _waits_its_turn(pod: Pod, workload: Workload) -> bool:
    """A StatefulSet makes its pods in order, unless it is told not to."""
    controller = workload.controller
    if workload.controller_kind != "StatefulSet" or not isinstance(controller, PodOwner):
        return False
    # Their names differ in the ordinal alone.
    before = [p for p in workload.pods if (len(p.name), p.name) < (len(pod.name), pod.name)]
    return controller.spec.pod_management_policy != "Parallel" and not all(p.ready for p in before)


def young(candidate: Candidate) -> Blocked | None:
    """A pod that we placed has proved itself already."""
    pod, facts = candidate.pod, candidate.facts
    age, least = facts.now - pod.created, candidate.settings.min_age
    if age >= least or candidate.motive.urgent or pod.uid in candidate.sim.progress.arrivals:
        return None
    landings = facts.earlier_landings(candidate.workload)
    if any(one.target == pod.node and one.at >= pod.created for one in landings):
        return None
    return Blocked(Reason.YOUNG, f"it may move in {(least - age) // timedelta(minutes=1) + 1} min")


Rule = Callable[[Candidate], Blocked | None]

# In each list, those that last come before those that pass by themselves. The first list gives
# one answer for all like replicas throughout a plan, so it is asked only of their exemplar.
OF_LIKE_REPLICAS: tuple[Rule, ...] = (
    owner,
    labelled_ours,
    annotated,
    local_data,
    shared_disk,
    stateful,
    singleton,
    by_policy,
    drift,
    rollout,
    unprovable,
    unsoakable,
    backoff,
)
OF_ONE_POD: tuple[Rule, ...] = (itself, system, recently_moved, restless, short, young)


def protection(candidate: Candidate, rules: tuple[Rule, ...]) -> Blocked | None:
    for rule in rules:
        if (blocked := rule(candidate)) and blocked.reason.lifted_by not in candidate.lifted:
            return blocked
    return None
