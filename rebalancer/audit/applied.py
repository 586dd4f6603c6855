"""The cluster and the policy as they would be once some fixes were applied.

Pods get their new template where they stand, since where a rollout would put them is not known.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from rebalancer.audit.proposals import Edit, Effect, LowerMinimum, NewBudget, NewTaint
from rebalancer.audit.survey import Survey
from rebalancer.cluster.budgets import desired_healthy
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.objects import Budget, BudgetStatus, PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Policy, PoolSettings

T = TypeVar("T")


def patched(value: T, patch: dict[str, Any]) -> T:
    if not patch:
        return value
    merged = _merge(msgspec.to_builtins(value), msgspec.to_builtins(patch))
    return msgspec.convert(merged, type(value))


def _merge(value: Any, patch: Any) -> Any:
    """A JSON merge patch, as RFC 7386 defines it."""
    if not isinstance(patch, dict):
        return patch
    old = value if isinstance(value, dict) else {}
    merged = old | {key: _merge(old.get(key), part) for key, part in patch.items()}
    return {key: part for key, part in merged.items() if part is not None}


def edited_spec(spec: PodSpec, edit: Edit) -> PodSpec:
    spec = patched(spec, edit.template.get("spec", {}))
    if not edit.tolerations:
        return spec
    return structs.replace(spec, tolerations=spec.tolerations + edit.tolerations)


def applied(survey: Survey, effects: Iterable[Effect]) -> tuple[Snapshot, Policy]:
    """Covers what the fixes that free nodes or lead to moves change."""
    draft, lowered = _Draft(survey), Counter[str]()
    for effect in effects:
        match effect:
            case Edit():
                draft.edit(effect)
            case NewTaint(taint, names):
                for node in (draft.nodes[name] for name in names):
                    spec = structs.replace(node.spec, taints=(*node.spec.taints, taint))
                    draft.nodes[node.name] = structs.replace(node, spec=spec)
            case NewBudget(budget, workload):
                pods = survey.by_id[workload].pods
                draft.budgets[budget.namespace, budget.name] = _with_status(budget, pods)
            case LowerMinimum():
                lowered[effect.pool] += effect.by
    return draft.snapshot(), _with_minimums(survey, lowered)


def _with_status(budget: Budget, pods: list[Pod]) -> Budget:
    healthy, desired = sum(pod.ready for pod in pods), desired_healthy(budget, len(pods))
    allowed = max(0, healthy - desired)
    status = BudgetStatus(budget.metadata.generation, allowed, healthy, desired, len(pods))
    return structs.replace(budget, status=status)


def _with_minimums(survey: Survey, lowered: Counter[str]) -> Policy:
    pools = survey.policy.pools
    settings = {own.name: own for own in pools.settings}
    for pool in (pool for pool in survey.pools if pool.name in lowered):
        least = sum(group.minimum for group in pool.groups) - lowered[pool.name]
        own = settings.get(pool.name, PoolSettings(pool.name))
        settings[pool.name] = structs.replace(own, min_nodes=max(0, least))
    changed = structs.replace(pools, settings=(*settings.values(),))
    return structs.replace(survey.policy, pools=changed)


class _Draft:
    def __init__(self, survey: Survey) -> None:
        self._survey, snapshot = survey, survey.snapshot
        self.nodes, self.budgets = dict(snapshot.nodes), dict(snapshot.budgets)
        self._pods = dict(snapshot.pods)
        self._owners = {
            "ReplicaSet": dict(snapshot.replica_sets),
            "StatefulSet": dict(snapshot.stateful_sets),
            "DaemonSet": dict(snapshot.daemon_sets),
        }

    def snapshot(self) -> Snapshot:
        return replace(
            self._survey.snapshot,
            nodes=self.nodes,
            budgets=self.budgets,
            pods=self._pods,
            replica_sets=self._owners["ReplicaSet"],
            stateful_sets=self._owners["StatefulSet"],
            daemon_sets=self._owners["DaemonSet"],
        )

    def edit(self, edit: Edit) -> None:
        namespace, kind, name = edit.target
        key = (namespace, name)
        if kind == "Node":
            self.nodes[name] = patched(self.nodes[name], edit.patch)
        elif kind == "PodDisruptionBudget":
            budget = patched(self.budgets[key], edit.patch)
            self.budgets[key] = _with_status(budget, self._survey.covered.get(key, []))
        elif kind == "Pod":
            self._pods[key] = _annotated(self._pods[key], edit.patch)
        elif edit.rolls_out:
            self._roll_out(edit)

    def _roll_out(self, edit: Edit) -> None:
        workload = self._survey.by_id["/".join(edit.target)]
        assert isinstance(workload.controller, PodOwner)
        owners = self._owners[workload.controller_kind]
        owner = owners[key := (workload.namespace, workload.controller.name)]
        old = owner.spec.template
        meta = patched(old.metadata, edit.template.get("metadata", {}))
        template = structs.replace(old, metadata=meta, spec=edited_spec(old.spec, edit))
        owners[key] = structs.replace(owner, spec=structs.replace(owner.spec, template=template))
        specs: dict[int, PodSpec] = {}  # replicas go on sharing one
        for pod in (self._pods[was.namespace, was.name] for was in workload.pods):
            if id(pod.spec) not in specs:
                specs[id(pod.spec)] = edited_spec(pod.spec, edit)
            new = structs.replace(_annotated(pod, edit.template), spec=specs[id(pod.spec)])
            self._pods[pod.namespace, pod.name] = new


def _annotated(pod: Pod, patch: dict[str, Any]) -> Pod:
    meta = patched(Meta(annotations=pod.annotations), patch.get("metadata", {}))
    return structs.replace(pod, annotations=meta.annotations)
