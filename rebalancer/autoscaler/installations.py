"""Recognises the cluster autoscaler's own pods and workloads."""

import re
from collections.abc import Iterator, Mapping

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.snapshot import Snapshot

# Not its operator, and not the proportional or the vertical autoscaler.
_NAME = re.compile(r"(?:.+-)?cluster-autoscaler(?:-(?:default|amd64|arm64|s390x|rhel\d+))?")
_NAME_LABELS = ("app.kubernetes.io/name", "app", "k8s-app")


def is_autoscaler(pod: Pod) -> bool:
    """It is the cluster autoscaler's own pod: to move it restarts every scale-down timer."""
    return _runs_autoscaler(pod.labels, pod.spec)


def installed(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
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
