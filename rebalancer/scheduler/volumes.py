"""The volume filters, for claims that are already bound."""

from collections.abc import Iterator

import numpy as np

from rebalancer.cluster.objects import Claim, PersistentVolume
from rebalancer.cluster.selectors import Requirement
from rebalancer.cluster.snapshot import Key, Snapshot
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask, NodeTable
from rebalancer.scheduler.state import ClusterState

# A volume's label, and the node's labels that may answer it.
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": (),
    "topology.kubernetes.io/region": (),
    "failure-domain.beta.kubernetes.io/zone": ("topology.kubernetes.io/zone",),
    "failure-domain.beta.kubernetes.io/region": ("topology.kubernetes.io/region",),
}


def bound_volume(snapshot: Snapshot, key: Key) -> PersistentVolume | None:
    claim = snapshot.claims.get(key)
    if not claim or claim.metadata.deletion_timestamp or claim.status.phase == "Lost":
        return None
    return snapshot.volumes.get(claim.spec.volume_name)


def is_exclusive(claim: Claim) -> bool:
    """Only one node at a time can attach it."""
    return not {"ReadWriteMany", "ReadOnlyMany"} & set(claim.spec.access_modes)


def reach(table: NodeTable, volume: PersistentVolume) -> Mask:
    """The nodes that its node affinity and its zone labels allow."""
    mask = table.in_any_term(volume.spec.node_affinity and volume.spec.node_affinity.required)
    for label, fallbacks in _ZONE_LABELS.items():
        if value := volume.metadata.labels.get(label):
            zones, inside, answered = tuple(value.split("__")), table.nowhere, table.nowhere
            for key in (label, *fallbacks):
                inside = inside | (table.meeting(Requirement(key, "In", zones)) & ~answered)
                answered = answered | table.topology(key).labelled
            zoned = np.logical_or.reduce([table.topology(key).labelled for key in _ZONE_LABELS])
            mask = mask & (inside | ~zoned)
    return mask


def volumes_in_reach(state: ClusterState, pod: Newcomer) -> Mask | None:
    mask = None
    for name in pod.spec.claims:
        volume = bound_volume(state.snapshot, (pod.namespace, name))
        allowed = reach(state.table, volume) if volume else state.table.nowhere
        mask = allowed if mask is None else mask & allowed
    return mask


def claims_unused(state: ClusterState, pod: Newcomer) -> Mask | None:
    for name in pod.spec.claims:
        claim = state.snapshot.claims.get((pod.namespace, name))
        single = claim and "ReadWriteOncePod" in claim.spec.access_modes
        if single and state.claim_users.get((pod.namespace, name)):
            return state.table.nowhere
    return None


def within_volume_limits(state: ClusterState, pod: Newcomer) -> Mask | None:
    snapshot = state.snapshot
    wanted = set(_handles(snapshot, [(pod.namespace, name) for name in pod.spec.claims]))
    if not wanted:
        return None
    leftovers: dict[str, set[tuple[str, str]]] = {}
    for attachment in snapshot.attachments.values():
        volume = snapshot.volumes.get(attachment.spec.source.persistent_volume_name)
        if volume and (csi := volume.spec.csi):
            on_node = leftovers.setdefault(attachment.spec.node_name, set())
            on_node.add((csi.driver, csi.volume_handle))
    mask = state.table.everywhere.copy()
    for name, csi_node in snapshot.csi_nodes.items():
        if (node := state.table.index.get(name)) is None:
            continue
        claims, attached = state.claims_on[node], leftovers.get(name, set())
        for driver in csi_node.spec.drivers or ():
            limit = driver.allocatable.count if driver.allocatable else None
            if limit is None or len(claims) + len(attached) + len(wanted) <= limit:
                continue
            in_use = set(_handles(snapshot, list(+claims)))
            new = {handle for handle in wanted - in_use if handle[0] == driver.name}
            held = {handle for handle in in_use | attached if handle[0] == driver.name}
            if new and len(held) + len(new) > limit:
                mask[node] = False
    return mask


def _handles(snapshot: Snapshot, claims: list[Key]) -> Iterator[tuple[str, str]]:
    for key in claims:
        if (volume := bound_volume(snapshot, key)) and (csi := volume.spec.csi):
            yield csi.driver, csi.volume_handle
