"""Commands for people to paste, each with its effect.

Whatever comes from the cluster is quoted for the shell. A command may be run twice, and after any
other, so none writes a list out anew.
"""

import dataclasses
import json
import shlex
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from rebalancer.audit.proposals import Deletion, Edit, Proposal, Run, Step, Target
from rebalancer.cluster.objects import PodOwner
from rebalancer.cluster.podspec import NodeSelector, NodeTerm, PodSpec, Taint, Toleration
from rebalancer.cluster.selectors import Requirement
from rebalancer.cluster.workloads import Workload
from rebalancer.policy.schema import Goal

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def shell(*words: str) -> str:
    return shlex.join(words)


def compact(value: Any) -> str:
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def kubectl(verb: str, target: Target, *rest: str) -> str:
    namespace, kind, name = target
    where = ("-n", namespace) if namespace else ()
    return shell("kubectl", *where, *verb.split(), f"{kind.lower()}/{name}", *rest)


def delete(target: Target) -> Step:
    return Step(kubectl("delete", target, "--ignore-not-found"), Deletion(target))


def run(goal: Goal, workloads: Iterable[str], *options: str) -> Step:
    command = shell("rebalancer", "run", "--only", goal, *options)
    return Step(command, Run(goal, frozenset(workloads)))


def under_policy(proposal: Proposal, file: str) -> Proposal:
    steps = (
        Step(f"{step.command} {shell(f'--policy={file}')}", step.effect)
        if file and isinstance(step.effect, Run)
        else step
        for step in proposal.steps
    )
    return dataclasses.replace(proposal, steps=(*steps,))


def patch(target: Target, change: dict[str, Any], setting: str, kind: str = "merge") -> Step:
    command = kubectl("patch", target, f"--type={kind}", "-p", compact(change))
    return Step(command, Edit(target, setting, change))


def _in_pods(**spec: Any) -> dict[str, Any]:
    return {"spec": {"template": {"spec": spec}}}


def patch_pods(target: Target, **spec: Any) -> Step:
    """Changes the spec in a workload's template. A strategic merge adds to a list with keys."""
    kind = "strategic" if any(isinstance(value, list) for value in spec.values()) else "merge"
    return patch(target, _in_pods(**spec), compact(spec), kind)


def _annotation(key: str, value: str | None) -> str:
    return f"no annotation {key}" if value is None else f"the annotation {key}={value}"


def annotate_pods(target: Target, key: str, value: str | None) -> Step:
    change = {"spec": {"template": {"metadata": {"annotations": {key: value}}}}}
    return patch(target, change, _annotation(key, value))


def annotate(target: Target, key: str, value: str | None) -> Step:
    """None removes the annotation."""
    words = (f"{key}-",) if value is None else (f"{key}={value}", "--overwrite")
    edit = Edit(target, _annotation(key, value), {"metadata": {"annotations": {key: value}}})
    return Step(kubectl("annotate", target, *words), edit)


def append(target: Target, path: str, items: Iterable[Any], *, exists: bool) -> str:
    """A list that is absent now is created only if it still is: another fix may have made it."""

    def json_patch(*operations: dict[str, Any]) -> str:
        return kubectl("patch", target, "--type=json", "-p", compact(operations))

    items = list(items)
    appending = json_patch(*({"op": "add", "path": f"{path}/-", "value": item} for item in items))
    if exists:
        return appending
    creating = json_patch(
        {"op": "test", "path": path, "value": None}, {"op": "add", "path": path, "value": items}
    )
    return f"{creating} 2>/dev/null || {appending}"


def require(target: Target, spec: PodSpec, requirement: Requirement) -> list[Step]:
    """Narrows a workload's nodes, keeping the node affinity that it has."""
    required = spec.node_affinity and spec.node_affinity.required
    terms = (required and required.node_selector_terms) or ()
    narrowed = [
        replace(term, match_expressions=(*term.match_expressions, requirement))
        for term in terms or [NodeTerm()]
    ]
    whole = patch_pods(target, affinity={"nodeAffinity": {REQUIRED: NodeSelector((*narrowed,))}})
    path = f"/spec/template/spec/affinity/nodeAffinity/{REQUIRED}/nodeSelectorTerms"
    commands = (
        append(
            target, f"{path}/{at}/matchExpressions", [requirement], exists=bool(t.match_expressions)
        )
        for at, t in enumerate(terms)
    )
    return [Step(command, whole.effect) for command in commands] or [whole]


def toleration_for(taint: Taint) -> Toleration:
    return Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)


def tolerate(target: Target, spec: PodSpec, tolerations: Iterable[Toleration]) -> Step:
    added = tuple(tolerations)
    command = append(
        target, "/spec/template/spec/tolerations", added, exists=bool(spec.tolerations)
    )
    return Step(command, Edit(target, compact({"tolerations": added}), {}, added))


def target_of(workload: Workload) -> Target:
    return workload.namespace, workload.kind, workload.name


def daemon_set_target(daemon_set: PodOwner) -> Target:
    return daemon_set.namespace, "DaemonSet", daemon_set.name
