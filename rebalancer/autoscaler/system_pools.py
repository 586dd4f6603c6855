"""Pools that are set aside for the cluster's own components, whether or not a taint says so."""

import re

from rebalancer.autoscaler.drain import SYSTEM_NAMESPACE
from rebalancer.autoscaler.pools import pool_name
from rebalancer.autoscaler.providers import AKS_MODE, ROLE
from rebalancer.cluster.objects import Node
from rebalancer.policy.schema import Pools
from rebalancer.policy.values import named_in

_TAINTS = ("CriticalAddonsOnly", "components.gke.io/gke-managed-components")
_ROLES = ("control-plane", "master", "infra", "system")
_NAME = re.compile(r"(?:^|-)sys(?:tem)?(?:pool)?(?:$|-)")


def in_system_pool(node: Node, settings: Pools) -> bool:
    """A rule's `homeOf` does not make one, since it lets applications run there too."""
    marks = {*node.labels, *(taint.key for taint in node.spec.taints)}
    return (
        node.labels.get(AKS_MODE, "").lower() == "system"
        or not marks.isdisjoint(_TAINTS)
        or any(ROLE + role in marks for role in _ROLES)
        or _NAME.search(pool_name(node, settings)) is not None
        or any(
            named_in(SYSTEM_NAMESPACE, rule.only) and rule.nodes.matches(node.labels)
            for rule in settings.rules
        )
    )


def has_place_on(node: Node, namespace: str, settings: Pools) -> bool:
    """One of the policy's pool rules says that the namespace belongs there."""
    return any(
        named_in(namespace, rule.only + rule.home_of) and rule.nodes.matches(node.labels)
        for rule in settings.rules
    )
