"""The volume filters, for claims that are already bound."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rebalancer.cluster.objects import Claim, PersistentVolume
from rebalancer.cluster.selectors import Requirement
from rebalancer.cluster.snapshot import Key, Snapshot
from rebalancer.scheduler.nodes import Ints, Mask, NodeTable
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState

# A volume's label, and the node's labels that may answer it.
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": (),
    "topology.kubernetes.io/region": (),
    "failure-domain.beta.kubernetes.io/zone": ("topology.kubernetes.io/zone",),
    "failure-domain.beta.kubernetes.io/region": ("topology.kubernetes.io/region",),
}
_NO_LIMIT = 2**62


class Disk(NamedTuple):
    driver: str
    handle: str


def bound_volume(snapshot: Snapshot, key: Key) -> PersistentVolume | None:
    claim = snapshot.claims.get(key)
    if not claim or claim.metadata.deletion_timestamp or claim.status.phase == "Lost":
        return None
    return snapshot.volumes.get(claim.spec.volume_name)


def is_exclusive(claim: Claim) -> bool:
    """Only one node at a time can attach it."""
    modes = set(claim.spec.access_modes)
    return "ReadWriteMany" not in modes and modes != {"ReadOnlyMany"}


def reach(table: NodeTable, volume: PersistentVolume) -> Mask:
    """The nodes that its node affinity and its zone labels allow."""
    affinity = volume.spec.node_affinity
    mask = table.in_any_term(affinity.required if affinity else None)
    for label, fallbacks in _ZONE_LABELS.items():
        if value := volume.metadata.labels.get(label):
            zones, inside, answered = tuple(value.split("__")), table.nowhere, table.nowhere
            for key in (label, *fallbacks):
                inside = inside | (table.meeting(Requirement(key, "In", zones)) & ~answered)
                answered = answered | table.topology(key).labelled
            zoned = np.logical_or.reduce([table.topology(key).labelled for key in _ZONE_LABELS])
            mask = mask & (inside | ~zoned)
    return mask


def volumes_in_reach(state: ClusterState, pod: Replacement) -> Mask | None:
    mask = None
    for name in pod.spec.claims:
        volume = bound_volume(state.snapshot, (pod.namespace, name))
        allowed = reach(state.table, volume) if volume else state.table.nowhere
        mask = allowed if mask is None else mask & allowed
    return mask


def claims_unused(state: ClusterState, pod: Replacement) -> Mask | None:
    for name in pod.spec.claims:
        claim = state.snapshot.claims.get((pod.namespace, name))
        single = claim and "ReadWriteOncePod" in claim.spec.access_modes
        if single and state.claim_users.get((pod.namespace, name)):
            return state.table.nowhere
    return None


class _Attachments:
    """Each node's limit on attached volumes, and what is attached whether or not a pod uses it."""

    def __init__(self, snapshot: Snapshot, table: NodeTable) -> None:
        self.limits: dict[str, Ints] = {}  # by driver, then node
        for name in snapshot.csi_nodes.keys() & table.index.keys():
            for driver in snapshot.csi_nodes[name].spec.drivers or ():
                if driver.allocatable and driver.allocatable.count is not None:
                    if driver.name not in self.limits:
                        self.limits[driver.name] = np.full(table.count, _NO_LIMIT)
                    self.limits[driver.name][table.index[name]] = driver.allocatable.count
        self.disks: list[set[Disk]] = [set() for _ in table.names]
        for attachment in snapshot.attachments.values():
            volume = snapshot.volumes.get(attachment.spec.source.persistent_volume_name)
            node = table.index.get(attachment.spec.node_name)
            if volume and node is not None and (disk := _disk(volume)):
                self.disks[node].add(disk)
        self.counts = np.fromiter(map(len, self.disks), np.int64, table.count)


_attachments: WeakKeyDictionary[ClusterState, _Attachments] = WeakKeyDictionary()


def within_volume_limits(state: ClusterState, pod: Replacement) -> Mask | None:
    snapshot, table = state.snapshot, state.table
    if not (wanted := _disks(snapshot, [(pod.namespace, name) for name in pod.spec.claims])):
        return None
    if (attached := _attachments.get(state)) is None:
        attached = _attachments[state] = _Attachments(snapshot, table)
    mask = table.everywhere.copy()
    at_most = np.fromiter(map(len, state.claims_on), np.int64) + attached.counts + len(wanted)
    for driver in {disk.driver for disk in wanted} & attached.limits.keys():
        limits = attached.limits[driver]
        for node in (at_most > limits).nonzero()[0].tolist():  # only these need an exact count
            in_use = _disks(snapshot, +state.claims_on[node])
            new = sum(disk.driver == driver for disk in wanted - in_use)
            held = sum(disk.driver == driver for disk in in_use | attached.disks[node])
            if new and held + new > limits[node]:
                mask[node] = False
    return mask


def _disks(snapshot: Snapshot, claims: Iterable[Key]) -> set[Disk]:
    """A claim that is lost, or is being deleted, keeps its disk attached while a pod uses it."""
    names = (claim.spec.volume_name for key in claims if (claim := snapshot.claims.get(key)))
    volumes = filter(None, map(snapshot.volumes.get, names))
    return set(filter(None, map(_disk, volumes)))


def _disk(volume: PersistentVolume) -> Disk | None:
    spec = volume.spec
    if spec.csi:
        return Disk(spec.csi.driver, spec.csi.volume_handle)
    migrated = {
        "ebs.csi.aws.com": spec.aws_elastic_block_store,
        "disk.csi.azure.com": spec.azure_disk,
        "pd.csi.storage.gke.io": spec.gce_persistent_disk,
    }
    return next((Disk(driver, volume.name) for driver, used in migrated.items() if used), None)
