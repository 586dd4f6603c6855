"""What a pod's status says about whether it is starting well."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

from rebalancer.cluster.pods import ContainerStatus, Pod
from rebalancer.kube.errors import one_line
from rebalancer.policy.schema import Limits

_LONGEST_START = timedelta(minutes=30)
# The kubelet's reasons for a waiting container that more waiting is unlikely to mend.
_HOPELESS = frozenset(
    {
        "CrashLoopBackOff",
        "CreateContainerConfigError",
        "CreateContainerError",
        "ErrImageNeverPull",
        "ErrImagePull",
        "ImageInspectError",
        "ImagePullBackOff",
        "InvalidImageName",
        "PostStartHookError",
        "PreCreateHookError",
        "PreStartHookError",
        "RegistryUnavailable",
        "RunContainerError",
        "SignatureValidationFailed",
    }
)


class Symptom(Enum):
    """How far a new pod got, which tells whether its node may be the cause."""

    REJECTED = auto()  # the kubelet would not take it
    STUCK = auto()  # no container was started, and none reports an error
    NOT_READY = auto()  # a container cannot start, crashes, or never passes its probe
    UNSTEADY = auto()  # it was Ready, and did not stay so
    DELETED = auto()


@dataclass(frozen=True, slots=True)
class Trouble:
    symptom: Symptom
    why: str


def start_allowance(pod: Pod, siblings: Iterable[Pod], limits: Limits) -> float:
    """Three times what the old pod took to start, within the policy's limits."""

    def took(one: Pod) -> timedelta | None:
        # After a restart or a failed probe, the last change of Ready is not its start.
        span = one.ready_changed - (one.status.start_time or one.created)
        return span if one.ready and span <= _LONGEST_START else None

    usual = took(pod)
    if usual is None:
        usual = max(filter(None, map(took, siblings)), default=timedelta(0))
    # A wait that the deadline cut short would back nothing off, and recur in every run.
    return max(min(3 * usual, limits.deadline / 2), limits.start_timeout).total_seconds()


def restarts(pod: Pod) -> int:
    return sum(container.restart_count for container in _containers(pod)) if pod.restarted else 0


def start_trouble(pod: Pod) -> Trouble | None:
    """Why a pod that has not been Ready is given up at once.

    One crash is forgiven, since many programs exit if they start before their sidecar does.
    """
    if pod.phase == "Failed":
        reason = one_line(pod.status.reason)
        if reason and not pod.image_ids:
            return Trouble(Symptom.REJECTED, f"node {pod.node} rejected its replacement: {reason}")
        return Trouble(Symptom.NOT_READY, f"its replacement failed: {reason or crash_of(pod)}")
    for container in _containers(pod):
        state = container.state
        hopeless = state and state.waiting and state.waiting.reason in _HOPELESS
        crashes = container.restart_count + bool(
            state and state.terminated and state.terminated.exit_code
        )
        if hopeless or crashes > 1:
            return Trouble(Symptom.NOT_READY, f"its replacement cannot start: {_state(container)}")
    return None


def relapse(pod: Pod, first_ready: Pod) -> Trouble | None:
    """What has befallen a pod since it was first seen Ready."""
    if restarts(pod) > restarts(first_ready):
        return Trouble(Symptom.UNSTEADY, f"its replacement was Ready, then {crash_of(pod)}")
    if not pod.ready or pod.ready_changed != first_ready.ready_changed:
        return Trouble(Symptom.UNSTEADY, "its replacement was Ready, then stopped being so")
    return None


def lateness(pod: Pod) -> Trouble:
    """For a pod whose time to become Ready is up."""
    states = [c.state for c in _containers(pod) if c.state]
    waiting = [state.waiting.reason for state in states if state.waiting]
    why = "no replacement became Ready in time"
    if pod.phase != "Pending" or len(waiting) < len(states):
        return Trouble(Symptom.NOT_READY, why)
    state = one_line(waiting[0]) if waiting else "Pending"
    return Trouble(Symptom.STUCK, f"{why}: it is still {state} on {pod.node}")


def crash_of(pod: Pod) -> str:
    """Such as "container web restarted (OOMKilled, exit code 137)"."""
    ended = [c for c in _containers(pod) if c.restart_count or (c.state and c.state.terminated)]
    if not ended:
        return "no container says why"
    return _state(max(ended, key=lambda container: container.restart_count))


def _containers(pod: Pod) -> tuple[ContainerStatus, ...]:
    status = pod.status
    return status.container_statuses + status.init_container_statuses


def _state(container: ContainerStatus) -> str:
    state, last = container.state, container.last_state
    if state and state.waiting and state.waiting.reason:
        text = f"container {container.name} is in {state.waiting.reason}"
    else:
        text = f"container {container.name} {'restarted' if container.restart_count else 'ended'}"
    if ended := (state and state.terminated) or (last and last.terminated):
        text += f" ({ended.reason or 'Error'}, exit code {ended.exit_code})"
    return one_line(text)
