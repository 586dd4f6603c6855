"""The patches to a pod: detach it from its ReplicaSet, put it back, and set its deletion cost."""

from datetime import datetime

import msgspec

from rebalancer.cluster.marks import DELETION_COST, DETACHED, EXPIRES, expiry_text
from rebalancer.cluster.meta import Meta, OwnerReference
from rebalancer.cluster.pods import Pod, WirePod
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Document, is_gone, is_refusal, may_pass
from rebalancer.executor.session import Session
from rebalancer.kube.client import ApiError, api_path


def pod_path(pod: Pod) -> str:
    return api_path("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name)


async def read_pod(session: Session, pod: Pod) -> Document | None:
    """From the API server itself. None if it is gone or going."""
    found = await session.api.get(pod_path(pod))
    if found and found["metadata"]["uid"] == pod.uid:
        return None if "deletionTimestamp" in found["metadata"] else found
    return None


async def confirm_ready(session: Session, others: list[Pod]) -> bool:
    """A watch can stall without a sign. Where all rests on one pod, ask the server about it."""
    if len(others) != 1:
        return bool(others)
    if not (found := await read_pod(session, others[0])):
        return False
    now: Pod = session.live.cache.store.slim(msgspec.convert(found, WirePod))
    return now.ready and now.restarted == others[0].restarted


async def detach(
    session: Session, pod: Pod, label: str, parent: OwnerReference, expires: datetime
) -> bool:
    """False if the pod has changed or gone, and nothing was written."""
    change = {
        "resourceVersion": pod.resource_version,
        "labels": {label: None},
        "annotations": {DETACHED: pod.labels[label], EXPIRES: expiry_text(expires)},
    }
    # The ReplicaSet removes its own reference. Ours makes the pod go if its workload does.
    owners = (*pod.owners, _without_control(parent))
    in_doubt = False
    async for last in session.api.tries():
        try:
            await _patch(session, pod, change, owners)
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


async def put_back(session: Session, pod: Pod, label: str, parent: OwnerReference | None) -> bool:
    """Gives the pod its label again, for its ReplicaSet to adopt it. False if it is gone."""
    # The watch's copy saves a request, which counts when many pods are put back at once.
    seen = session.live.pod(pod)
    meta = seen.as_wire().metadata if seen and DETACHED in seen.annotations else None
    async for last in session.api.tries():
        if meta is None or meta.deletion_timestamp:
            if not (found := await read_pod(session, pod)):
                break
            meta = msgspec.convert(found["metadata"], Meta)
        if DETACHED not in meta.annotations:
            return True
        change = {
            "resourceVersion": meta.resource_version,
            "labels": {label: meta.annotations[DETACHED]},
            "annotations": {DETACHED: None, EXPIRES: None},
        }
        owners = tuple(
            o for o in meta.owner_references if o.controller or not parent or o.uid != parent.uid
        )
        try:
            await _patch(session, pod, change, owners)
            return True
        except ClusterError as error:
            if last or not (may_pass(error) or is_gone(error)):
                raise
        meta = None
    return False


async def name_parent(session: Session, pod: Pod, parent: OwnerReference) -> bool:
    """Gives an ownerless, detached pod our reference again. False if that is not allowed."""
    patch = {"uid": pod.uid, "ownerReferences": msgspec.to_builtins([_without_control(parent)])}
    try:
        await session.api.patch_unless_gone(pod_path(pod), {"metadata": patch})
    except ApiError as error:
        if not is_refusal(error):
            raise
        return False
    return True


def _without_control(parent: OwnerReference) -> OwnerReference:
    return OwnerReference(parent.kind, parent.name, parent.uid, parent.api_version)


async def _patch(
    session: Session, pod: Pod, change: Document, owners: tuple[OwnerReference, ...]
) -> None:
    """Under OwnerReferencesPermissionEnforcement, as on OpenShift, only an account that may
    delete a pod may change its owners. The change is then made without them."""
    if session.may_set_owners:
        references = {"ownerReferences": msgspec.to_builtins(owners) or None}
        try:
            await session.api.write("PATCH", pod_path(pod), {"metadata": change | references})
            return
        except ApiError as error:
            if not (is_refusal(error) and "ownerRef" in error.message):
                raise
            session.may_set_owners = False
    await session.api.write("PATCH", pod_path(pod), {"metadata": change})


async def set_deletion_cost(session: Session, pod: Pod, cost: str | None) -> None:
    """None removes it."""
    patch = {"metadata": {"uid": pod.uid, "annotations": {DELETION_COST: cost}}}
    await session.api.patch_unless_gone(pod_path(pod), patch)
