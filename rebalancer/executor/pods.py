"""The three writes to a pod: evict it, detach it from its ReplicaSet, and put it back."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

import msgspec

from rebalancer.cluster.marks import DETACHED, EXPIRES, TEMPLATE_HASH, expiry_text
from rebalancer.cluster.meta import Object
from rebalancer.cluster.pods import Pod
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Document, is_gone, is_refusal, may_pass
from rebalancer.executor.session import Session
from rebalancer.kube.client import ApiError, OutcomeUnknown, api_path


class Answer(Enum):
    EVICTED = auto()
    GONE = auto()  # before we came to it
    BUDGET = auto()  # its PDB allows no disruption now
    OVERLAP = auto()  # several PDBs select it
    REFUSED = auto()  # by a role or by admission
    AGAIN = auto()  # nothing was done, for a reason that may pass
    UNKNOWN = auto()  # the pod is still there, but the request may yet take effect


@dataclass(frozen=True, slots=True)
class Reply:
    answer: Answer
    detail: str = ""


def _path(pod: Pod) -> str:
    return api_path("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name)


async def read_pod(session: Session, pod: Pod) -> Document | None:
    """From the API server itself. None if it is gone or going."""
    found = await session.api.get(_path(pod))
    if found and found["metadata"]["uid"] == pod.uid:
        return None if "deletionTimestamp" in found["metadata"] else found
    return None


async def confirm_ready(session: Session, others: list[Pod]) -> bool:
    """A watch can stall without a sign. Where all rests on one pod, ask the server about it."""
    if len(others) != 1:
        return bool(others)
    found = await read_pod(session, others[0])
    conditions = found["status"].get("conditions", ()) if found else ()
    return any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)


async def evict(session: Session, pod: Pod) -> Reply:
    """One try. The caller checks again, before another, that the pod may still go."""
    options: Document = {"preconditions": {"uid": pod.uid}}
    if (grace := session.policy.limits.grace_period_seconds) is not None:
        options["gracePeriodSeconds"] = grace
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": options,
    }
    session.live.leaving.add(pod.uid)
    try:
        await session.api.write("POST", f"{_path(pod)}/eviction", eviction)
        return Reply(Answer.EVICTED)
    except (ApiError, OutcomeUnknown) as error:
        reply = _understand(error)
    if reply.answer in (Answer.AGAIN, Answer.UNKNOWN) and not await read_pod(session, pod):
        return Reply(Answer.EVICTED if reply.answer is Answer.UNKNOWN else Answer.GONE)
    if reply.answer is not Answer.UNKNOWN:
        session.live.leaving.discard(pod.uid)
    return reply


def _understand(error: ApiError | OutcomeUnknown) -> Reply:
    if isinstance(error, OutcomeUnknown):
        return Reply(Answer.UNKNOWN, str(error))
    if error.by_disruption_budget:
        said = " ".join(cause.message for cause in error.causes) or error.message
        return Reply(Answer.BUDGET, f"its PodDisruptionBudget refused the eviction: {said}")
    if "more than one PodDisruptionBudget" in error.message:
        return Reply(Answer.OVERLAP, "several PodDisruptionBudgets select it")
    if is_refusal(error):
        return Reply(Answer.REFUSED, str(error))
    if error.status == 401:
        raise error
    return Reply(Answer.UNKNOWN if error.status >= 500 else Answer.AGAIN, str(error))


async def detach(session: Session, pod: Pod, deployment: Object, expires: datetime) -> bool:
    """False if the pod has changed or gone, and nothing was written."""
    marks = {DETACHED: pod.labels[TEMPLATE_HASH], EXPIRES: expiry_text(expires)}
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name}
    # The ReplicaSet removes its own reference. Ours makes the pod go if its Deployment does.
    owners = [*msgspec.to_builtins(pod.owners), owner | {"uid": deployment.metadata.uid}]
    patch = {
        "metadata": {
            "resourceVersion": pod.resource_version,
            "labels": {TEMPLATE_HASH: None},
            "annotations": marks,
            "ownerReferences": owners,
        }
    }
    in_doubt = False
    async for last in session.api.tries():
        try:
            await session.api.write("PATCH", _path(pod), patch)
            return True
        except ClusterError as error:
            if is_gone(error):
                break
            if last or not may_pass(error):
                raise
            in_doubt |= not (isinstance(error, ApiError) and error.status == 409)
        # Sent again with the same version, at most one of the patches can take effect.
        found = await read_pod(session, pod) if in_doubt else None
        if not found or found["metadata"]["resourceVersion"] != pod.resource_version:
            return found is not None and DETACHED in found["metadata"].get("annotations", ())
    return False


async def put_back(session: Session, pod: Pod) -> bool:
    """Gives the pod its label again, for its ReplicaSet to adopt it. False if it is gone."""
    async for last in session.api.tries():
        if not (found := await read_pod(session, pod)):
            break
        meta = found["metadata"]
        if (template_hash := meta.get("annotations", {}).get(DETACHED)) is None:
            return True
        owners = [
            owner
            for owner in meta.get("ownerReferences", ())
            if owner["kind"] != "Deployment" or owner.get("controller")
        ]
        patch = {
            "resourceVersion": meta["resourceVersion"],
            "labels": {TEMPLATE_HASH: template_hash},
            "annotations": {DETACHED: None, EXPIRES: None},
            "ownerReferences": owners or None,
        }
        try:
            await session.api.write("PATCH", _path(pod), {"metadata": patch})
            return True
        except ClusterError as error:
            if last or not (may_pass(error) or is_gone(error)):
                raise
    return False
