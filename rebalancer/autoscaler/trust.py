"""Which statuses are an autoscaler's. Any tenant can create a ConfigMap of that name."""

from collections.abc import Iterable

from rebalancer.autoscaler.installations import installed
from rebalancer.autoscaler.providers import is_openshift
from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.words import some

_PLATFORM_NAMESPACES = ("kube-", "openshift-")
_WORD = "autoscal"


def believed(snapshot: Snapshot, statuses: Iterable[ConfigMap]) -> list[ConfigMap]:
    statuses = list(statuses)
    unknown = {one.namespace for one in statuses if not _is_set_aside(snapshot, one.namespace)}
    if unknown:
        unknown -= _homes_of_autoscalers(snapshot)
    return [one for one in statuses if one.namespace not in unknown]


def notes_on_ignored(snapshot: Snapshot) -> list[str]:
    found = snapshot.autoscaler_status
    ignored = {one.namespace for one in found} - {s.namespace for s in believed(snapshot, found)}
    if not ignored:
        return []
    return [
        f"The autoscaler's status in {some(sorted(ignored))} is ignored, because nothing shows "
        "that a cluster autoscaler runs there with its rights. If it is real, give its pools "
        "their minNodes under pools.settings in the policy."
    ]


def _is_set_aside(snapshot: Snapshot, namespace: str) -> bool:
    """Only an administrator names a namespace, but on OpenShift anyone can start a project."""
    if namespace.startswith(_PLATFORM_NAMESPACES):
        return True
    return _WORD in namespace and not any(map(is_openshift, snapshot.nodes.values()))


def _homes_of_autoscalers(snapshot: Snapshot) -> set[str]:
    """A tenant can run a pod that looks like the autoscaler, but cannot bind a ClusterRole."""
    bindings = snapshot.cluster_role_bindings.values()
    homes = {namespace for namespace, _ in installed(snapshot)}
    if not bindings:  # every cluster has some, so they were not read
        return homes
    return homes & {
        subject.namespace
        for binding in bindings
        if _WORD in binding.role_ref.name or binding.role_ref.name == "cluster-admin"
        for subject in binding.subjects or ()
    }
