"""Commands for people to paste. Whatever comes from the cluster is quoted for the shell."""

import json
import shlex
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.podspec import NodeSelector, NodeTerm, PodSpec, Taint, Toleration
from rebalancer.cluster.selectors import Requirement
from rebalancer.cluster.workloads import Workload

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Namespace, kind and name.
Target = tuple[str, str, str]


def shell(*words: str) -> str:
    return shlex.join(words)


def compact(value: Any) -> str:
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def kubectl(verb: str, target: Target, *rest: str) -> str:
    namespace, kind, name = target
    where = ("-n", namespace) if namespace else ()
    return shell("kubectl", *where, *verb.split(), f"{kind.lower()}/{name}", *rest)


def patch(target: Target, change: dict[str, Any]) -> str:
    return kubectl("patch", target, "--type=merge", "-p", compact(change))


def patch_pods(target: Target, **spec: Any) -> str:
    """Changes the spec in a workload's template."""
    return patch(target, {"spec": {"template": {"spec": spec}}})


def annotate_pods(target: Target, key: str, value: str | None) -> str:
    return patch(target, {"spec": {"template": {"metadata": {"annotations": {key: value}}}}})


def annotate(target: Target, key: str, value: str | None) -> str:
    """None removes the annotation."""
    change = (f"{key}-",) if value is None else (f"{key}={value}", "--overwrite")
    return kubectl("annotate", target, *change)


def require(target: Target, spec: PodSpec, requirement: Requirement) -> str:
    """Narrows a workload's nodes, keeping the node affinity that it has."""
    required = spec.node_affinity and spec.node_affinity.required
    terms = (required and required.node_selector_terms) or (NodeTerm(),)
    narrowed = [replace(t, match_expressions=(*t.match_expressions, requirement)) for t in terms]
    return patch_pods(target, affinity={"nodeAffinity": {REQUIRED: NodeSelector((*narrowed,))}})


def toleration_for(taint: Taint) -> Toleration:
    return Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)


def tolerate(target: Target, spec: PodSpec, tolerations: Iterable[Toleration]) -> str:
    """Appends, as a list that was written out anew would lose each `tolerationSeconds`."""
    path = "/spec/template/spec/tolerations"
    steps: list[dict[str, Any]] = [] if spec.tolerations else [{"path": path, "value": []}]
    steps += [{"path": f"{path}/-", "value": toleration} for toleration in tolerations]
    return kubectl(
        "patch", target, "--type=json", "-p", compact([{"op": "add"} | s for s in steps])
    )


def target_of(workload: Workload) -> Target:
    return workload.namespace, workload.kind, workload.name


def daemon_set_target(daemon_set: PodOwner) -> Target:
    return daemon_set.namespace, "DaemonSet", daemon_set.name
