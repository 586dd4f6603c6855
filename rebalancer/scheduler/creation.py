"""Why the API server would refuse to create a pod, although one like it is running."""

from collections.abc import Iterator

from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.snapshot import Snapshot

_ENFORCE = "pod-security.kubernetes.io/enforce"
_BUILT_IN_PRIORITIES = ("", "system-cluster-critical", "system-node-critical")


def creation_refusal(snapshot: Snapshot, namespace: str, spec: PodSpec) -> str:
    """The cause, or "". Admission looks at a pod only once, so either can have changed since."""
    name = spec.priority_class_name
    known = name in _BUILT_IN_PRIORITIES or "PriorityClass" in snapshot.missing
    if not known and name not in snapshot.priority_classes:
        return f"its PriorityClass {name} no longer exists"
    found = snapshot.namespaces.get(namespace)
    level = found.metadata.labels.get(_ENFORCE) if found else None
    if level in ("baseline", "restricted") and (fault := next(_insecure(spec, level), None)):
        return f"its namespace enforces the {level} Pod Security Standard, and {fault}"
    return ""


def _insecure(spec: PodSpec, level: str) -> Iterator[str]:
    """The usual ways to fail a Pod Security Standard; not all of them."""
    containers = spec.containers + spec.init_containers
    if spec.host_network or spec.host_ports:
        yield "it uses the node's network or ports"
    if any(volume.host_path for volume in spec.volumes):
        yield "it has a hostPath volume"
    if any(c.security_context and c.security_context.privileged for c in containers):
        yield "it has a privileged container"
    # The API server gives every pod a context, so one without is from a file that left it out.
    if level != "restricted" or (shared := spec.security_context) is None:
        return
    linux = not (spec.os and spec.os.name == "windows")
    for container in containers:
        own = container.security_context
        if not (shared.run_as_non_root or (own and own.run_as_non_root)):
            yield f"container {container.name} does not set runAsNonRoot: true"
        if linux and not (own and own.allow_privilege_escalation is False):
            yield f"container {container.name} does not set allowPrivilegeEscalation: false"
        if linux and not (own and own.capabilities and "ALL" in (own.capabilities.drop or ())):
            yield f"container {container.name} does not drop ALL capabilities"
        if linux and not (shared.seccomp_profile or (own and own.seccomp_profile)):
            yield f"container {container.name} has no seccompProfile"
