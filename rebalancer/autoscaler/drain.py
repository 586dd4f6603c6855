"""What keeps the cluster autoscaler from removing a node, under its default flags.

Where its releases differ the stricter one is followed, so that no node is emptied in vain.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from rebalancer.cluster.objects import Budget, Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, Amounts, amounts, is_gpu
from rebalancer.cluster.workloads import Workload

_PREFIX = "cluster-autoscaler.kubernetes.io/"
SAFE_TO_EVICT = _PREFIX + "safe-to-evict"
SAFE_VOLUMES = _PREFIX + "safe-to-evict-local-volumes"
SCALE_DOWN_DISABLED = _PREFIX + "scale-down-disabled"
THRESHOLD = 0.5
SYSTEM_NAMESPACE = "kube-system"
_EXPENDABLE_BELOW = -10
_UNNEEDED_FOR = timedelta(minutes=10)
_SCALABLE = ("ReplicaSet", "ReplicationController", "StatefulSet")


class Cause(StrEnum):
    OWNER_GONE = "owner-gone"
    BUDGET = "budget"
    UNREPLICATED = "unreplicated"
    ANNOTATED = "annotated"
    LOCAL_STORAGE = "local-storage"
    SYSTEM = "system"


@dataclass(frozen=True, slots=True)
class Obstacle:
    cause: Cause
    detail: str


@dataclass(slots=True)
class _Case:
    pod: Pod
    workload: Workload
    budgets: list[Budget]
    now: datetime


# A rule blocks, says True for "it may go", or abstains with None.
_Verdict = Obstacle | bool | None


def _needs_no_drain(case: _Case) -> _Verdict:
    pod = case.pod
    if pod.tied_to_node or pod.annotations.get(_PREFIX + "daemonset-pod") == "true":
        return True
    gone_in_time = pod.deleting is not None and pod.deleting <= case.now + _UNNEEDED_FOR
    return pod.finished or gone_in_time or pod.spec.priority < _EXPENDABLE_BELOW or None


def _owner_gone(case: _Case) -> _Verdict:
    owner = case.pod.owner
    built_in = owner and owner.kind in _SCALABLE and owner.api_version in ("", "v1", "apps/v1")
    if owner and built_in and not case.workload.controller:
        return Obstacle(Cause.OWNER_GONE, f"its {owner.kind} {owner.name} is gone")
    return None


def _budget(case: _Case) -> _Verdict:
    """Ahead of safe-to-evict, since the API server refuses the eviction whatever that says."""
    if len(case.budgets) > 1:
        names = " and ".join(budget.name for budget in case.budgets)
        return Obstacle(Cause.BUDGET, f"PodDisruptionBudgets {names} overlap, so evictions fail")
    if case.budgets and case.budgets[0].status.disruptions_allowed < 1:
        name = case.budgets[0].name
        return Obstacle(Cause.BUDGET, f"PodDisruptionBudget {name} allows no disruption")
    return None


def _annotation(case: _Case) -> _Verdict:
    value = case.pod.annotations.get(SAFE_TO_EVICT)
    if value in ("false", "on-completion"):
        return Obstacle(Cause.ANNOTATED, f'it is annotated safe-to-evict: "{value}"')
    return value == "true" or None


def _unreplicated(case: _Case) -> _Verdict:
    if (owner := case.pod.owner) is None:
        return Obstacle(Cause.UNREPLICATED, "no controller would replace it")
    if owner.kind not in (*_SCALABLE, "Job"):
        return Obstacle(Cause.UNREPLICATED, f"the autoscaler does not know its owner, {owner.kind}")
    return None


def _local_storage(case: _Case) -> _Verdict:
    if names := local_volumes(case.pod):
        return Obstacle(Cause.LOCAL_STORAGE, f"it has local storage ({', '.join(names)})")
    return None


def _system(case: _Case) -> _Verdict:
    """Releases since 1.33 drain such a pod once it is an hour old; earlier ones never do."""
    if case.pod.namespace == SYSTEM_NAMESPACE and not case.budgets:
        return Obstacle(Cause.SYSTEM, "it is a kube-system pod with no PodDisruptionBudget")
    return None


_RULES: tuple[Callable[[_Case], _Verdict], ...] = (
    _needs_no_drain,
    _owner_gone,
    _budget,
    _annotation,
    _unreplicated,
    _local_storage,
    _system,  # last: when it is the cause, a PDB is the whole cure
)


def pod_obstacle(
    pod: Pod,
    workload: Workload,
    budgets: list[Budget],
    now: datetime,
    waived: Container[Cause] = (),
) -> Obstacle | None:
    """The first verdict wins. `budgets` are those that select the pod."""
    case = _Case(pod, workload, budgets, now)
    for rule in _RULES:
        if (verdict := rule(case)) is True:
            break
        if verdict and verdict.cause not in waived:
            return verdict
    return None


def local_volumes(pod: Pod) -> list[str]:
    """Its hostPaths and disk-backed emptyDirs, but for those declared safe to lose."""
    safe = pod.annotations.get(SAFE_VOLUMES, "").split(",")
    return [
        volume.name
        for volume in pod.spec.volumes
        if volume.host_path or (volume.empty_dir and volume.empty_dir.medium != "Memory")
        if volume.name not in safe
    ]


def utilisation(node: Node, requested: Amounts) -> float:
    """The fuller of CPU and memory; of a node with GPUs, the GPUs alone."""
    size = {r: count for r, count in amounts(node.status.allocatable).items() if count > 0}
    judged = list(filter(is_gpu, size)) or [r for r in (CPU, MEMORY) if r in size]
    return max((requested.get(r, 0) / size[r] for r in judged), default=1.0)


def is_pinned(node: Node) -> bool:
    return node.metadata.annotations.get(SCALE_DOWN_DISABLED) == "true"


def node_blocker(node: Node, left: Amounts) -> str | None:
    """Why the autoscaler would keep the node with only `left` requested on it."""
    if is_pinned(node):
        return 'it is annotated scale-down-disabled: "true"'
    if (used := utilisation(node, left)) >= THRESHOLD:
        return f"what stays on it requests {used:.0%}, and only nodes under {THRESHOLD:.0%} go"
    return None


def can_hand_over(workload: Workload, budgets: list[Budget]) -> bool:
    """Whether a temporary PDB helps on every release. `budgets` are users' PDBs on its pods.

    Since 1.33 a PDB turns the checks of annotations and local storage back on, and so would pin
    a node that was free to go.
    """
    if workload.namespace != SYSTEM_NAMESPACE or budgets or not workload.controller:
        return False
    if workload.controller_kind not in _SCALABLE or not workload.controller.selector:
        return False
    return not any(SAFE_TO_EVICT in pod.annotations or local_volumes(pod) for pod in workload.pods)
