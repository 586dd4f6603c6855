"""Names and selectors that match nothing. A slip would otherwise read as a cluster in order."""

import fnmatch
from collections.abc import Iterator

from rebalancer.autoscaler.pools import pool_name
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner.request import Request
from rebalancer.policy.convert import nearest
from rebalancer.policy.schema import Policy, Pools, Scope
from rebalancer.policy.values import Query
from rebalancer.words import some


def unmatched(snapshot: Snapshot, policy: Policy, request: Request) -> list[str]:
    return [
        *_in_scope(snapshot, request.scope, "--selector", "--node-selector"),
        *_in_scope(snapshot, policy.scope, "scope.podSelector", "scope.nodeSelector"),
        *_in_pools(snapshot, policy.pools),
    ]


def _in_scope(snapshot: Snapshot, scope: Scope, for_pods: str, for_nodes: str) -> Iterator[str]:
    pods = snapshot.pods.values()
    named = scope.namespaces or scope.exclude_namespaces
    in_use = {pod.namespace for pod in pods} if named else set()
    for pattern in scope.namespaces:
        if not fnmatch.filter(in_use, pattern):
            yield f"No pod is in a namespace named {pattern}."
    # One policy may serve many clusters, so an absent name is a slip only if another is near it.
    for pattern in scope.exclude_namespaces:
        absent = not fnmatch.filter([*in_use, *snapshot.namespaces], pattern)
        if absent and (near := nearest(pattern, sorted(in_use - {*scope.exclude_namespaces}))):
            yield f"scope.excludeNamespaces has {pattern}, which is no namespace; is {near} meant?"
    if scope.pod_selector and not any(scope.pod_selector.matches(pod.labels) for pod in pods):
        yield f"No pod matches {for_pods} {scope.pod_selector.text}."
    yield from _no_node(snapshot, scope.node_selector, for_nodes)


def _in_pools(snapshot: Snapshot, pools: Pools) -> Iterator[str]:
    if pools.settings:
        names = sorted({pool_name(node, pools) for node in snapshot.nodes.values()})
        for name in (pool.name for pool in pools.settings if pool.name not in names):
            yield f"pools.settings has {name}, which has no node; the pools are {some(names, 10)}."
    for rule in pools.rules:
        yield from _no_node(snapshot, rule.nodes, "the pool rule")


def _no_node(snapshot: Snapshot, selector: Query, setting: str) -> Iterator[str]:
    if selector and not any(selector.matches(node.labels) for node in snapshot.nodes.values()):
        yield f"No node matches {setting} {selector.text}."
