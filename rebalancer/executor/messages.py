"""The cluster's own words on a failure. The watch does not keep them, so they are asked for."""

from contextlib import suppress
from datetime import datetime

from rebalancer.cluster.meta import OwnerReference, find_condition
from rebalancer.cluster.owners import Controller
from rebalancer.cluster.pods import Pod
from rebalancer.errors import ClusterError
from rebalancer.executor.pods import read_pod
from rebalancer.executor.session import Session
from rebalancer.kube.client import api_path
from rebalancer.kube.errors import one_line

_EVENTS = "/api/v1/namespaces/{}/events"


def cannot_create(controller: Controller | None) -> bool:
    """Admission refuses its pods. Only ReplicaSets and their like say so in their status."""
    found = find_condition(controller.status.conditions, "ReplicaFailure") if controller else None
    return found is not None and found.status == "True"


async def with_pod_message(session: Session, why: str, pod: Pod) -> str:
    """Adds what the kubelet or the scheduler says of the pod, if either says anything."""
    with suppress(ClusterError):
        status = (await read_pod(session, pod) or {}).get("status", {})
        containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        said = [status, *(c.get("state", {}).get("waiting", {}) for c in containers)]
        said += [c for c in status.get("conditions", ()) if c["type"] == "PodScheduled"]
        for part in said:
            if part.get("message"):
                return f"{why}: {one_line(part['message'])}"
    return why


async def replica_failure(session: Session, namespace: str, controller: OwnerReference) -> str:
    """For a controller that `cannot_create`."""
    why = f"its {controller.kind} cannot create a replacement"
    with suppress(ClusterError):
        found = await session.read(controller.kind, namespace, controller.name) or {}
        for condition in found.get("status", {}).get("conditions", ()):
            if condition["type"] == "ReplicaFailure":
                return f"{why}: {one_line(condition.get('message', ''))}"
    return why


async def failed_create(
    session: Session, namespace: str, controller: OwnerReference, since: datetime
) -> str:
    """For other controllers, which tell only by an Event. "" if there is none, or none is seen."""
    with suppress(ClusterError):
        wanted = f"involvedObject.uid={controller.uid},reason=FailedCreate"
        for event in await session.api.select(api_path(_EVENTS, namespace), wanted):
            if (at := event.get("lastTimestamp")) and datetime.fromisoformat(at) >= since:
                said = one_line(event.get("message", ""))
                return f"its {controller.kind} cannot create a replacement: {said}"
    return ""
