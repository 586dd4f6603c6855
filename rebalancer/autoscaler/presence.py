"""Signs of a cluster autoscaler whose status is absent. It deletes that whenever it restarts."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from rebalancer.autoscaler.status import read_status
from rebalancer.autoscaler.taints import DELETION_CANDIDATE, TO_BE_DELETED
from rebalancer.cluster.marks import Purpose, taint_mark
from rebalancer.cluster.memory import KEPT_FOR
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Goal

# Not its operator, and not the proportional or the vertical autoscaler.
_NAME = re.compile(r"(?:.+-)?cluster-autoscaler(?:-(?:default|amd64|arm64|s390x|rhel\d+))?")
_NAME_LABELS = ("app.kubernetes.io/name", "app", "k8s-app")
_LONGEST_RESTART = timedelta(hours=1)


def is_autoscaler(pod: Pod) -> bool:
    """It is the cluster autoscaler's own pod: to move it restarts every scale-down timer."""
    return _runs_autoscaler(pod.labels, pod.spec)


def sign_of_autoscaler(
    snapshot: Snapshot, unexplained: Mapping[str, list[Node]], now: datetime
) -> str:
    """Why an autoscaler that no status speaks for may manage these pools, or ""."""
    return next(_signs(snapshot, unexplained, now), "")


def _signs(snapshot: Snapshot, pools: Mapping[str, list[Node]], now: datetime) -> Iterator[str]:
    for stored in snapshot.vanished_status:
        if (written := read_status([stored]).written) and now - written < _LONGEST_RESTART:
            yield f"it was in namespace {stored.namespace} within the hour"
    # A namespace holds one status at most, which need not be in the autoscaler's own.
    installed = dict(sorted(_installed(snapshot)))
    if len(installed) > len(snapshot.autoscaler_status):
        namespace = min(installed.keys() - {s.namespace for s in snapshot.autoscaler_status})
        yield f"it is installed as {namespace}/{installed[namespace]}"
    nodes = {node.name: node for members in pools.values() for node in members}
    for name, node in nodes.items():
        if any(taint.key in (TO_BE_DELETED, DELETION_CANDIDATE) for taint in node.spec.taints):
            yield f"node {name} has its taint"
        if (mark := taint_mark(node)) and mark.purpose is Purpose.DRAIN and mark.expires > now:
            yield f"node {name} is being held empty for it"
    if snapshot.autoscaler_status:
        return  # a pool that was packed, and is no longer listed, has left the autoscaler's care
    for drain in snapshot.memory.drains:
        if drain.pool in pools and now - drain.at < KEPT_FOR:
            yield f"node {drain.node} was emptied for it in the past day"
    elsewhere = {drain.node for drain in snapshot.memory.drains} | (snapshot.nodes.keys() - nodes)
    for move in snapshot.memory.landings:
        packed = move.goal == Goal.CONSOLIDATE and now - move.at < KEPT_FOR
        if packed and move.target in nodes and move.source not in elsewhere:
            yield f"pods were packed onto node {move.target} for it in the past day"


def _installed(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The namespace and name of each autoscaler that runs, or is meant to."""
    for key, deployment in snapshot.deployments.items():
        if "autoscaler" in key[1] and deployment.spec.replicas and _NAME.fullmatch(key[1]):
            yield key
    for (namespace, name), owner in snapshot.replica_sets.items():
        template, parent = owner.spec.template, owner.metadata.controller
        if owner.spec.replicas and _runs_autoscaler(template.metadata.labels, template.spec):
            yield namespace, parent.name if parent else name
    for key in [key for key in snapshot.pods if "autoscaler" in key[1]]:
        pod = snapshot.pods[key]
        counted = pod.owner and (key[0], pod.owner.name) in snapshot.replica_sets
        if not counted and not pod.finished and is_autoscaler(pod):
            yield key


def _runs_autoscaler(labels: Mapping[str, str], spec: PodSpec) -> bool:
    names = [labels.get(key, "") for key in _NAME_LABELS]
    for container in spec.containers:
        names.append(container.name)
        if "autoscaler" in container.image:
            names.append(container.image.partition("@")[0].rpartition("/")[2].partition(":")[0])
    return any("autoscaler" in name and _NAME.fullmatch(name) for name in names)
