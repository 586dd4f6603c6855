"""Which pods and nodes the policy and the command line take in."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import parse_selector
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.errors import InputError
from rebalancer.policy.schema import Scope
from rebalancer.policy.values import named_in
from rebalancer.scheduler.nodes import Mask, NodeTable

NEW_FOR = timedelta(hours=1)


class Reach:
    """What several scopes all take in."""

    def __init__(self, snapshot: Snapshot, table: NodeTable, scopes: Iterable[Scope]) -> None:
        self._snapshot, self._table = snapshot, table
        self.scopes = [scope for scope in scopes if scope != Scope()]
        self._namespaces: dict[str, bool] = {}
        self.sources = table.selected(sum((s.node_selector.selector for s in self.scopes), ()))
        narrower = table.selected(sum((s.target_selector.selector for s in self.scopes), ()))
        self.targets = self.sources & narrower

    def covers(self, pod: Pod) -> bool:
        if not self.scopes:
            return True
        node = self._table.index.get(pod.node)
        kind = pod.owner.kind if pod.owner else ""
        return (
            self._covers_namespace(pod.namespace)
            and (node is None or bool(self.sources[node]))
            and all(
                scope.pod_selector.matches(pod.labels)
                and (not scope.owner_kinds or kind in scope.owner_kinds)
                and kind not in scope.exclude_owner_kinds
                for scope in self.scopes
            )
        )

    def _covers_namespace(self, name: str) -> bool:
        if name not in self._namespaces:
            namespace = self._snapshot.namespaces.get(name)
            self._namespaces[name] = all(
                (not scope.namespaces or named_in(name, scope.namespaces))
                and not named_in(name, scope.exclude_namespaces)
                and (
                    scope.namespace_selector.matches(namespace.metadata.labels)
                    if namespace
                    else not scope.namespace_selector
                )
                for scope in self.scopes
            )
        return self._namespaces[name]


def resolve_onto(table: NodeTable, onto: str, now: datetime) -> Mask:
    """The nodes that --onto names. "new" may well be none; anything else must match."""
    if onto == "new":
        return table.where(lambda node: now - node.created < NEW_FOR)
    names = [name.strip() for name in onto.split(",")]
    if any(name in table.index for name in names):
        if unknown := [name for name in names if name not in table.index]:
            raise InputError(f"--onto: there is no node {unknown[0]!r}")
        return table.named(names)
    try:
        mask = table.selected(parse_selector(onto))
    except ValueError as error:
        raise InputError(f"--onto takes new, node names or a selector: {error}") from None
    if not mask.any():
        raise InputError(f"--onto: no node has the name or the labels {onto!r}")
    return mask
