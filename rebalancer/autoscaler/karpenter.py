"""Which of its nodes Karpenter would remove, and what stops it. See docs/karpenter.md."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum

import durationpy
from cronsim import CronSimError

from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.autoscaler.providers import is_karpenter
from rebalancer.cluster.karpenter import DisruptionBudget, NodeClaim, NodePool
from rebalancer.cluster.objects import Node, scaled
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import Taint
from rebalancer.cluster.quantities import nanos
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Window
from rebalancer.policy.values import Duration
from rebalancer.policy.windows import is_open

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")
_NODE_POOL, _INITIALIZED = "karpenter.sh/nodepool", "karpenter.sh/initialized"
_BALANCED = "Balanced"
_CONSOLIDATING = ("WhenEmptyOrUnderutilized", _BALANCED)
_LEAST_BALANCED_SCORE = 0.5
_CRON_NAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


class Disruption(StrEnum):
    """Why Karpenter removes a node, as a NodePool's budgets name it."""

    DRIFTED = "Drifted"
    UNDERUTILIZED = "Underutilized"
    EMPTY = "Empty"


class Karpenter:
    """Nodes are given by name."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        self._snapshot, self._now = snapshot, now
        self.nodes = {name: node for name, node in snapshot.nodes.items() if is_karpenter(node)}
        claims = {claim.status.node_name: claim for claim in snapshot.node_claims.values()}
        self._claims = {name: claims[name] for name in self.nodes.keys() & claims.keys()}
        self.drifted = {name for name, claim in self._claims.items() if claim.has("Drifted")}
        self.deleting = {
            name for name, node in self.nodes.items() if _is_deleting(node, claims.get(name))
        }
        self._sizes: Counter[str] = Counter()
        self._disrupted: Counter[str] = Counter()
        for name, claim in self._claims.items():
            node = self.nodes[name]
            if _is_initialized(node) and not claim.has("InstanceTerminating"):
                self._sizes[self.pool_name(name)] += 1
                self._disrupted[self.pool_name(name)] += name in self.deleting or not node.ready
        self._allowed: dict[tuple[str, Disruption], int] = {}

    def pool_name(self, node: str) -> str:
        return self.nodes[node].labels.get(_NODE_POOL, "")

    def pool(self, node: str) -> NodePool | None:
        return self._snapshot.node_pools.get(self.pool_name(node))

    def unknown(self, node: str) -> str:
        """Why it cannot be told what Karpenter would do with the node, or ""."""
        if not self.pool(node):
            return "its NodePool was not read, so it is not known whether Karpenter may remove it"
        return "" if node in self._claims else "no NodeClaim for it was read"

    def is_exempt(self, node: str) -> bool:
        return self.nodes[node].metadata.annotations.get(DO_NOT_DISRUPT) == "true"

    def never(self, node: str, reason: Disruption) -> str:
        """The setting that keeps the node for as long as it stands, or ""."""
        if self.is_exempt(node):
            return f'the node is annotated {DO_NOT_DISRUPT}: "true"'
        if not (pool := self.pool(node)) or reason is Disruption.DRIFTED:
            return ""
        policy = pool.spec.disruption.consolidation_policy
        if pool.spec.replicas is not None:
            return f"NodePool {pool.name} is static, so it keeps its number of nodes"
        if pool.spec.disruption.consolidate_after == "Never":
            return f"NodePool {pool.name} has consolidateAfter: Never"
        if reason is Disruption.UNDERUTILIZED and policy not in _CONSOLIDATING:
            return f"NodePool {pool.name} has consolidationPolicy: {policy}"
        return ""

    def not_yet(self, node: str, reason: Disruption) -> str:
        """What the node itself has to wait for, or "". Its NodePool and NodeClaim must be known."""
        pool = self.pool(node)
        assert pool
        if not _is_initialized(self.nodes[node]):
            return "Karpenter has yet to initialize it"
        if reason is Disruption.DRIFTED or self._claims[node].has("Consolidatable"):
            return ""
        wait = pool.spec.disruption.consolidate_after
        return f"its pods have changed within its NodePool's consolidateAfter of {wait}"

    def allowed(self, node: str, reason: Disruption) -> int:
        """How many of its NodePool's nodes may be disrupted at once for that reason, just now."""
        if not (pool := self.pool(node)):
            return 0
        if (key := (pool.name, reason)) not in self._allowed:
            self._allowed[key] = _allowed(pool, self._sizes[pool.name], reason, self._now)
        return self._allowed[key]

    def over_budget(self, node: str, reason: Disruption, ahead: int = 0) -> str:
        """Why the budgets have no place for it, behind that many other nodes; or ""."""
        name, allowed = self.pool_name(node), self.allowed(node, reason)
        budgets = f"the disruption budgets of NodePool {name} allow"
        if not allowed:
            return f"{budgets} no {reason} node to go now"
        if (taken := self._disrupted[name] + ahead) < allowed:
            return ""
        return f"{budgets} {allowed} at a time, with {taken} already going or NotReady"

    def overrides_pods(self, node: str, reason: Disruption) -> bool:
        """With a terminationGracePeriod, no pod keeps a drifted node."""
        claim = self._claims.get(node)
        return reason is Disruption.DRIFTED and bool(claim and claim.spec.termination_grace_period)

    def is_worth_removing(self, node: str, share_of_cost: float, share_of_pods: float) -> bool:
        """The policy Balanced weighs what a pool saves against how many of its pods restart."""
        pool = self.pool(node)
        if not pool or pool.spec.disruption.consolidation_policy != _BALANCED:
            return True
        return share_of_cost >= _LEAST_BALANCED_SCORE * share_of_pods

    def may_add_node_like(self, node: str) -> bool:
        """False where a readable NodePool is static, or would pass its limits."""
        if node not in self.nodes or not (pool := self.pool(node)):
            return True
        size, used = self.nodes[node].status.allocatable | {"nodes": 1}, pool.status.resources
        return pool.spec.replicas is None and all(
            nanos(used.get(resource, 0)) + nanos(size.get(resource, 0)) <= nanos(limit)
            for resource, limit in pool.spec.limits.items()
        )

    def exempt_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """Those whose do-not-disrupt keeps their node now. A DaemonSet's pod counts too."""
        annotated = (pod for pod in pods if DO_NOT_DISRUPT in pod.annotations)
        return [p for p in annotated if not (p.finished or p.deleting) and _is_exempt(p, self._now)]


def _is_initialized(node: Node) -> bool:
    return node.labels.get(_INITIALIZED) == "true"


def _is_deleting(node: Node, claim: NodeClaim | None) -> bool:
    going = claim and (claim.metadata.deletion_timestamp or claim.has("InstanceTerminating"))
    return bool(going) or is_leaving(node)


def _is_exempt(pod: Pod, now: datetime) -> bool:
    """The value is "true", or a duration that counts from the pod's start."""
    if (value := pod.annotations[DO_NOT_DISRUPT]) == "true":
        return True
    try:
        length = _duration(value)
    except ValueError:
        return False
    return now - (pod.status.start_time or now) < length


def _allowed(pool: NodePool, size: int, reason: Disruption, now: datetime) -> int:
    """The least that any active budget allows. As in Karpenter, a broken one allows nothing."""
    budgets, least = pool.spec.disruption.budgets, size
    try:
        for budget in (DisruptionBudget(),) if budgets is None else budgets:
            if _is_active(budget, now):
                nodes = scaled(budget.nodes, size, round_up=True)
                if budget.reasons is None or reason in budget.reasons:
                    least = min(least, nodes)
    except (ValueError, OverflowError, CronSimError):
        return 0
    return least


def _is_active(budget: DisruptionBudget, now: datetime) -> bool:
    if not (budget.schedule or budget.duration):
        return True
    cron = _CRON_NAMES.get(budget.schedule, budget.schedule).replace("?", "*")
    length = Duration(seconds=_duration(budget.duration).total_seconds())
    return is_open((Window(cron=cron, duration=length, time_zone=str(UTC)),), now)


def _duration(text: str) -> timedelta:
    """Raises ValueError."""
    try:
        length: timedelta = durationpy.from_str(text)
    except (durationpy.DurationError, OverflowError) as error:
        raise ValueError(str(error)) from None
    return length
