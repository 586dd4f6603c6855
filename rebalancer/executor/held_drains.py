"""Notices, from the watch alone, when a PodDisruptionBudget holds up someone else's drain."""

import math
from collections import defaultdict
from typing import Any

from rebalancer.autoscaler.node_drains import held_in_drain, may_be_drained
from rebalancer.cluster.budgets import BudgetIndex
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Store

# Seconds.
_HEAD_START = 1.0  # kubectl lists the pods just after its cordon, and refuses a detached one
_FIRST_RETRY = 10.0  # for a pod that stays held; then the wait doubles


class HeldDrains:
    """Times are seconds on a monotonic clock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._nodes: dict[str, Node] = {}  # those that may be in a drain
        self._changed = True
        self._held: dict[str, float] = {}  # by a pod's uid: from when it calls for a look
        self._looked = -math.inf

    def notice(self, kind: str, old: Any, new: Any) -> None:
        if kind == "Node":
            self._changed |= (new or old).name in self._nodes or bool(new and may_be_drained(new))
        elif kind == "Pod":
            self._changed |= (new or old).node in self._nodes
        elif kind == "PodDisruptionBudget":
            self._changed |= bool(self._nodes)

    def due(self, now: float) -> bool:
        """Whether the planner should look at the cluster now. Ask about once a second."""
        if self._changed:
            self._changed = False
            self._held = {uid: self._held.get(uid, now + _HEAD_START) for uid in self._find()}
        return any(now >= self._next_look(since) for since in self._held.values())

    def looked(self, now: float) -> None:
        self._looked = now

    def _next_look(self, since: float) -> float:
        waited = self._looked - since
        return since if waited < 0 else self._looked + max(_FIRST_RETRY, waited)

    def _find(self) -> list[str]:
        tables = self._store.tables
        self._nodes = {node.name: node for node in tables["Node"].values() if may_be_drained(node)}
        if not self._nodes:
            return []
        hosted: dict[str, list[Pod]] = defaultdict(list)
        for pod in self._store.pods.values():
            if pod.node in self._nodes:
                hosted[pod.node].append(pod)
        budgets = BudgetIndex(tables["PodDisruptionBudget"].values())

        def is_held(pod: Pod) -> bool:
            found = budgets.selecting(pod.namespace, pod.labels)
            return bool(found[1:]) or any(not one.status.disruptions_allowed for one in found)

        held = (held_in_drain(self._nodes[name], pods, is_held) for name, pods in hosted.items())
        return [pod.uid for pods in held for pod in pods]
