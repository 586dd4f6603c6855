"""Karpenter's NodePools and NodeClaims, cut down to what decides whether it removes a node."""

from msgspec import field

from rebalancer.cluster.meta import Condition, Object, Wire, find_condition
from rebalancer.cluster.quantities import Quantities

API_VERSION = "karpenter.sh/v1"


class DisruptionBudget(Wire):
    nodes: int | str = "10%"
    reasons: tuple[str, ...] | None = None  # None: every reason
    schedule: str = ""
    duration: str = ""


class Disruption(Wire):
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str = "0s"
    budgets: tuple[DisruptionBudget, ...] | None = None  # None: one of 10%


class NodePoolSpec(Wire):
    disruption: Disruption = field(default_factory=Disruption)
    limits: Quantities = {}
    replicas: int | None = None  # only a static pool has it


class NodePoolStatus(Wire):
    resources: Quantities = {}


class NodePool(Object):
    spec: NodePoolSpec = field(default_factory=NodePoolSpec)
    status: NodePoolStatus = field(default_factory=NodePoolStatus)


class NodeClaimSpec(Wire):
    termination_grace_period: str = ""


class NodeClaimStatus(Wire):
    node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class NodeClaim(Object):
    spec: NodeClaimSpec = field(default_factory=NodeClaimSpec)
    status: NodeClaimStatus = field(default_factory=NodeClaimStatus)

    def has(self, condition: str) -> bool:
        found = find_condition(self.status.conditions, condition)
        return found is not None and found.status == "True"
