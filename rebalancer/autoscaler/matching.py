"""Which nodes are in which of the autoscaler's groups. Its status names no node and no pool."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from msgspec.structs import replace

from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.autoscaler.providers import GKE_POOL, KOPS_GROUP, machine_set, provider_pool
from rebalancer.autoscaler.status import GroupStatus
from rebalancer.cluster.objects import Node
from rebalancer.cluster.podspec import ZONE
from rebalancer.policy.schema import Pools

# Group names that hold their pool's name.
_PATTERNS = (
    re.compile(r"eks-(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    re.compile(r"eksctl-.+?-nodegroup-(.+)-NodeGroup-\w+"),
    re.compile(r"aks-(\w+)-\d+-vmss"),
    re.compile(r"aks(\w{1,6})"),  # Windows
)
_SCALE_SET = re.compile(r"/virtualMachineScaleSets/([^/]+)/", re.IGNORECASE)
_COUNTED_WITHIN = timedelta(minutes=5)  # a younger node may not be in the status yet
_URL_ZONE = re.compile(r"/zones/([^/]+)/")


@dataclass(frozen=True, slots=True)
class Match:
    """One group, or several whose nodes cannot be told apart."""

    groups: tuple[GroupStatus, ...]
    nodes: tuple[Node, ...]


def short_name(group: GroupStatus) -> str:
    """Without GKE's URL, or the kind and namespace that OpenShift puts first."""
    return group.name.rpartition("/")[2]


def fits(groups: Sequence[GroupStatus], nodes: Sequence[Node], *, closely: bool = False) -> bool:
    """Whether these can be the groups' nodes, going by how many there are.

    A node too many would be emptied and never removed. Too few may be a status that lags.
    """
    written = min((group.written for group in groups if group.written), default=None)
    settled = sum(
        node.ready
        and not is_leaving(node)
        and (written is None or written - node.created > _COUNTED_WITHIN)
        for node in nodes
    )
    joined = sum(group.registered or group.size for group in groups)
    enough = len(nodes) >= joined * (0.9 if closely else 0.5)
    return enough and settled <= sum(group.size for group in groups)


def match_groups(
    groups: Iterable[GroupStatus], pools: Mapping[str, list[Node]], settings: Pools
) -> tuple[list[Match], list[GroupStatus]]:
    """The matches, which share no node, and the groups that have nodes but match none."""
    index = _Index(pools, settings)
    matches: list[Match] = []
    taken: set[str] = set()
    left = list(groups)
    for find in (
        index.by_policy,
        index.by_exact_name,
        index.by_node_name,
        index.by_pool_in_name,
        index.by_label_value,
        index.by_name_prefix,
    ):
        claims: dict[int, tuple[list[Node], list[GroupStatus]]] = {}
        unmatched = []
        for group in left:
            if nodes := find(group):
                claims.setdefault(id(nodes), (nodes, []))[1].append(group)
            else:
                unmatched.append(group)
        for nodes, claimants in claims.values():
            if not (free := [node for node in nodes if node.name not in taken]):
                unmatched += claimants
                continue
            for match in _divide([g for g in claimants if g.size] or claimants, free):
                # A pool that bears a group's very name is that group, even before it is counted.
                uncounted = find == index.by_exact_name and not any(g.size for g in match.groups)
                if uncounted or fits(match.groups, match.nodes):
                    taken.update(node.name for node in match.nodes)
                    matches.append(match)
                else:
                    unmatched += match.groups
        left = unmatched
    return matches, [group for group in left if group.size]


def most_to_lose(matches: list[Match]) -> int | None:
    """How many nodes a GKE pool can surely lose, if it may have one minimum over all its zones.

    Each zone then reports the total less the other zones' sizes, which holds only while those
    stay as they are. Nothing says which kind of minimum a pool has, but sizes can rule this out.
    """
    groups = [group for match in matches for group in match.groups]
    on_gke = all(GKE_POOL in match.nodes[0].labels for match in matches)
    if len(groups) < 2 or not on_gke or not all(_URL_ZONE.search(g.name) for g in groups):
        return None
    spare = max(group.target - group.minimum for group in groups)
    return spare if all(g.minimum == max(0, g.target - spare) for g in groups) else None


class _Index:
    """Each lookup gives the very same list for groups that name the same nodes."""

    def __init__(self, pools: Mapping[str, list[Node]], settings: Pools) -> None:
        self._pools = pools
        self._told = {group: pool.name for pool in settings.settings for group in pool.groups}
        self._provided: dict[str, list[Node]] = defaultdict(list)
        self._stems: dict[str, list[Node]] = defaultdict(list)
        self._nodes = [node for nodes in pools.values() for node in nodes]
        for node in self._nodes:
            self._provided[provider_pool(node)].append(node)
            self._stems[_own_group(node)].append(node)
        self._stems.pop("", None)

    def by_policy(self, group: GroupStatus) -> list[Node] | None:
        return self._pools.get(self._told.get(group.name) or self._told.get(short_name(group), ""))

    def by_exact_name(self, group: GroupStatus) -> list[Node] | None:
        return self._pools.get(short_name(group)) or self._provided.get(short_name(group))

    def by_node_name(self, group: GroupStatus) -> list[Node] | None:
        return self._stems.get(short_name(group).lower())

    def by_pool_in_name(self, group: GroupStatus) -> list[Node] | None:
        name = short_name(group)
        if not group.size or len(name) > 255:  # an empty group's name may fit another's nodes
            return None
        for pattern in _PATTERNS:
            if found := pattern.fullmatch(name):
                return self._provided.get(found[1])
        if name.startswith(("gke-", "gk3-")) and name.endswith("-grp"):
            words = name.split("-")[:-2]  # gke, the cluster's words, the pool's words
            for start in range(2, len(words)):
                if nodes := self._provided.get("-".join(words[start:])):
                    return nodes
        # kOps has POOL.CLUSTER, and on Google's cloud ZONE-POOL-CLUSTER with the zone's letter.
        for pool in self._kops_pools:
            if name.startswith(f"{pool}.") or name[1:].startswith(f"-{pool}-"):
                return self._provided.get(pool)
        return None

    def by_label_value(self, group: GroupStatus) -> list[Node] | None:
        """Under any key, so the size must agree, and no other set of nodes may do as well."""
        keys = self._labelled.get(short_name(group), {}) if group.size else {}
        found = [nodes for nodes in keys.values() if fits([group], nodes, closely=True)]
        return found[0] if len({tuple(map(id, nodes)) for nodes in found}) == 1 else None

    def by_name_prefix(self, group: GroupStatus) -> list[Node] | None:
        """Hetzner adds one random word to the group's name, and Cluster API two."""
        name = short_name(group)
        words = 2 if group.name.startswith("MachineDeployment/") else 1
        nodes = self._prefixed.get((name, words), []) if group.size else []
        return nodes if fits([group], nodes, closely=True) else None

    @cached_property
    def _kops_pools(self) -> list[str]:
        names = {node.labels.get(KOPS_GROUP, "") for node in self._nodes} - {""}
        return sorted(names, key=len, reverse=True)

    @cached_property
    def _labelled(self) -> dict[str, dict[str, list[Node]]]:
        """By value, and then by key."""
        found: dict[str, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for node in self._nodes:
            for key, value in (node.labels | node.metadata.annotations).items():
                found[value][key].append(node)
        return found

    @cached_property
    def _prefixed(self) -> dict[tuple[str, int], list[Node]]:
        found = defaultdict(list)
        for node in self._nodes:
            for words in (1, 2):
                found[node.name.rsplit("-", words)[0], words].append(node)
        return found


def _own_group(node: Node) -> str:
    """The group's name, where the node's own name or identity gives it away."""
    if name := machine_set(node):
        return name
    if GKE_POOL in node.labels:
        return node.name.rpartition("-")[0] + "-grp"
    if scale_set := _SCALE_SET.search(node.spec.provider_id):
        return scale_set[1].lower()
    return node.name[:-6] if node.name.startswith("aks") else ""


def _divide(groups: list[GroupStatus], nodes: list[Node]) -> list[Match]:
    """Shares one pool's nodes among its groups, which are most often one to a zone."""
    zones: dict[str, list[Node]] = defaultdict(list)
    by_name: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        zones[node.labels.get(ZONE, "")].append(node)
        by_name[_own_group(node)].append(node)
    named = [short_name(group).lower() for group in groups]
    if len(set(named)) == len(groups) and all(name in by_name for name in named):
        return [Match((g,), tuple(by_name[n])) for g, n in zip(groups, named, strict=True)]
    if len(groups) > 1 or _URL_ZONE.search(groups[0].name):
        own = [_zone_of(group, zones) for group in groups]
        if all(own) and len(set(own)) == len(groups):
            return [Match((g,), tuple(zones[z])) for g, z in zip(groups, own, strict=True)]
    if len(groups) == len(zones) > 1:
        # Sizes pair them off. Where two are of one size, each gets the larger minimum.
        ranked = sorted(groups, key=lambda group: group.size)
        members = sorted(zones.values(), key=len)
        if [group.size for group in ranked] == list(map(len, members)):
            return [
                Match((_with_largest_minimum(group, groups),), tuple(inside))
                for group, inside in zip(ranked, members, strict=True)
            ]
    return [Match(tuple(groups), tuple(nodes))]


def _with_largest_minimum(group: GroupStatus, groups: list[GroupStatus]) -> GroupStatus:
    minimum = max(other.minimum for other in groups if other.size == group.size)
    return replace(group, minimum=minimum)


def _zone_of(group: GroupStatus, zones: Iterable[str]) -> str:
    return max((zone for zone in zones if zone in group.name), key=len, default="")
