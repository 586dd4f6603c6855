"""Nodes by pool, and what each pool is up to: whether to spread over it, pack it or repair it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rebalancer.autoscaler.matching import Match, match_groups, short_name
from rebalancer.autoscaler.pauses import is_leaving, why_paused
from rebalancer.autoscaler.providers import CONTROL_PLANE, is_karpenter, provider_pool
from rebalancer.autoscaler.status import GroupStatus, Status, read_status
from rebalancer.cluster.kinds import AUTOSCALER_STATUS
from rebalancer.cluster.objects import Node
from rebalancer.cluster.quantities import CPU, MEMORY, amounts, is_gpu
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Mode, Pools, PoolSettings
from rebalancer.words import some

HOURS_A_MONTH = 730
_STALE = timedelta(minutes=15)
_GROWN = timedelta(hours=1)
# OpenCost's default hourly rates.
_CPU_PRICE, _GIB_PRICE, _GPU_PRICE = 0.031611, 0.004237, 0.95


@dataclass(slots=True)
class Group:
    """Nodes that the autoscaler keeps at least `minimum` of."""

    name: str
    nodes: list[str]
    minimum: int
    scalable: bool = True  # False for the nodes of its pool that the autoscaler does not manage


@dataclass(slots=True)
class Pool:
    name: str
    nodes: list[str]
    mode: Mode = Mode.SPREAD
    why: str = ""
    paused: str = ""  # why, or ""
    karpenter: bool = False
    autoscaled: bool = False
    scaling_up: bool = False
    note: str = ""  # what to put in the policy, or ""
    groups: list[Group] = field(default_factory=list)


def pool_name(node: Node, settings: Pools) -> str:
    return node.labels.get(settings.label) or provider_pool(node)


def hourly_price(node: Node, settings: Pools) -> float:
    """The policy's price for its pool, or else an estimate from its size."""
    if (price := _settings_of(pool_name(node, settings), settings).price) is not None:
        return price
    size = amounts(node.status.allocatable)
    gpus = sum(count for resource, count in size.items() if is_gpu(resource))
    cores, gibibytes = size.get(CPU, 0) / 1000, size.get(MEMORY, 0) / 2**30
    return cores * _CPU_PRICE + gibibytes * _GIB_PRICE + gpus * _GPU_PRICE


def find_pools(
    snapshot: Snapshot, settings: Pools, now: datetime, onto: frozenset[str] = frozenset()
) -> list[Pool]:
    members: dict[str, list[Node]] = defaultdict(list)
    for name in sorted(snapshot.nodes):
        members[pool_name(snapshot.nodes[name], settings)].append(snapshot.nodes[name])
    status = _status_of(snapshot)
    matches, unmatched = match_groups(status.groups, members, settings)
    by_pool: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        for name in {pool_name(node, settings) for node in match.nodes}:
            by_pool[name].append(match)
    stale = _staleness(status, now)

    pools = []
    for name, nodes in sorted(members.items()):
        own, listed = _settings_of(name, settings), by_pool[name]
        pool = Pool(name, [node.name for node in nodes], paused=why_paused(nodes, now))
        pool.karpenter = any(map(is_karpenter, nodes))
        forced = own.mode or settings.mode
        told = own.min_nodes is not None or (forced is Mode.PACK and not listed)
        pool.autoscaled = pool.karpenter or told or bool(listed)
        growing = status.scaling_up or any(g.scaling_up for match in listed for g in match.groups)
        pool.scaling_up = pool.autoscaled and growing and not stale
        staying = [node.name for node in nodes if not is_leaving(node)]
        if told:
            pool.groups = [Group(name, staying, 1 if own.min_nodes is None else own.min_nodes)]
        elif listed:
            pool.groups = _groups(listed, staying)

        doubt = ""  # why the status does not settle whether it may shrink
        if listed and not told:
            doubt = stale
        elif not pool.autoscaled and name != CONTROL_PLANE:
            doubt = status.problem or _strays(unmatched)
            if unmatched and not forced:
                pool.note = _advice(name, unmatched)

        if not onto.isdisjoint(pool.nodes):
            pool.mode, pool.why = Mode.SPREAD, "--onto names its nodes"
        elif forced:
            pool.mode, pool.why = forced, "the policy sets its mode"
        else:
            pool.mode, pool.why = _mode(pool, nodes, doubt, now)
        pools.append(pool)
    return pools


def _mode(pool: Pool, nodes: list[Node], doubt: str, now: datetime) -> tuple[Mode, str]:
    if pool.karpenter:
        return Mode.REPAIR, "Karpenter consolidates it"
    if doubt:
        return Mode.REPAIR, doubt
    if not pool.autoscaled:
        return Mode.SPREAD, "it has no autoscaler"
    least = sum(group.minimum for group in pool.groups)
    if all(len(group.nodes) <= group.minimum for group in pool.groups):
        return Mode.SPREAD, f"it is at its minimum of {least}"
    if any(now - node.created < _GROWN for node in nodes):
        return Mode.SPREAD, "it has grown in the past hour"
    return Mode.PACK, f"it is above its minimum of {least}"


def _groups(matches: list[Match], staying: list[str]) -> list[Group]:
    left, groups = set(staying), []
    for match in matches:
        inside = sorted(node.name for node in match.nodes if node.name in left)
        left.difference_update(inside)
        name = "+".join(map(short_name, match.groups))
        groups.append(Group(name, inside, sum(group.minimum for group in match.groups)))
    if left:  # such as a MachineSet with no MachineAutoscaler
        groups.append(Group("not autoscaled", sorted(left), len(left), scalable=False))
    return sorted(groups, key=lambda group: group.name)


def _settings_of(name: str, settings: Pools) -> PoolSettings:
    return next((own for own in settings.settings if own.name == name), PoolSettings(name))


def _status_of(snapshot: Snapshot) -> Status:
    if AUTOSCALER_STATUS in snapshot.missing:
        return Status(problem=f"ConfigMap kube-system/{AUTOSCALER_STATUS} could not be read")
    return read_status(snapshot.autoscaler_status) if snapshot.autoscaler_status else Status()


def _staleness(status: Status, now: datetime) -> str:
    if status.written is None:
        return "the autoscaler's status does not say when it was written"
    if (age := now - status.written) > _STALE:
        return f"the autoscaler's status is {age // timedelta(minutes=1)} minutes old"
    return ""


def _strays(unmatched: list[GroupStatus]) -> str:
    return "some of the autoscaler's groups match no pool, and may be its own" if unmatched else ""


def _advice(pool: str, unmatched: list[GroupStatus]) -> str:
    names = sorted(map(short_name, unmatched))
    return (
        f"No pool matches the autoscaler's {'groups' if names[1:] else 'group'} {some(names)}. "
        f"If pool {pool} is autoscaled, name its groups in the policy, as in "
        f'pools: {{settings: [{{name: "{pool}", groups: ["{names[0]}"]}}]}}; '
        "if it is not, give it mode: spread there."
    )
