"""Nodes by pool, and what each pool is up to: whether to spread over it, pack it or repair it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rebalancer.autoscaler import advice
from rebalancer.autoscaler.growth import has_grown
from rebalancer.autoscaler.matching import Match, match_groups, most_to_lose, short_name
from rebalancer.autoscaler.pauses import is_leaving, is_suspended, why_paused
from rebalancer.autoscaler.presence import sign_of_autoscaler
from rebalancer.autoscaler.providers import (
    CONTROL_PLANE,
    UNLABELLED,
    is_karpenter,
    platform_pool,
    provider_pool,
)
from rebalancer.autoscaler.spot import is_spot
from rebalancer.autoscaler.status import STALE, GroupStatus, Status, read_status
from rebalancer.autoscaler.trust import believed
from rebalancer.cluster.kinds import AUTOSCALER_STATUS
from rebalancer.cluster.objects import Node
from rebalancer.cluster.quantities import CPU, MEMORY, amounts, is_gpu
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Mode, Pools, PoolSettings
from rebalancer.words import count

HOURS_A_MONTH = 730
# OpenCost's default hourly rates.
_CPU_PRICE, _GIB_PRICE, _GPU_PRICE = 0.031611, 0.004237, 0.95
_SPOT_SHARE = 0.35  # of the price on demand; the clouds take off 60 to 90 per cent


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
    may_grow: bool = False  # an autoscaler could add a node to it now
    doubt: str = ""  # why it is not known whether it may shrink; its holds are to stay
    note: str = ""  # what to put in the policy, or ""
    groups: list[Group] = field(default_factory=list)


def pool_name(node: Node, settings: Pools) -> str:
    if name := node.labels.get(settings.label) or platform_pool(node):
        return name
    # Settings for `unlabelled` cover the smaller platforms' pools that have none of their own.
    name, named = provider_pool(node), {own.name for own in settings.settings}
    return UNLABELLED if UNLABELLED in named and name not in named else name


def hourly_price(node: Node, settings: Pools) -> float:
    """The policy's price for its pool, or else an estimate from its size and whether it is spot."""
    if (price := _settings_of(pool_name(node, settings), settings).price) is not None:
        return price
    size = amounts(node.status.allocatable)
    gpus = sum(number for resource, number in size.items() if is_gpu(resource))
    cores, gibibytes = size.get(CPU, 0) / 1000, size.get(MEMORY, 0) / 2**30
    on_demand = cores * _CPU_PRICE + gibibytes * _GIB_PRICE + gpus * _GPU_PRICE
    return on_demand * _SPOT_SHARE if is_spot(node) else on_demand


def find_pools(
    snapshot: Snapshot, settings: Pools, now: datetime, onto: frozenset[str] = frozenset()
) -> list[Pool]:
    members: dict[str, list[Node]] = defaultdict(list)
    for name in sorted(snapshot.nodes):
        members[pool_name(snapshot.nodes[name], settings)].append(snapshot.nodes[name])
    status = status_of(snapshot)
    matches, unmatched = match_groups(status.groups, members, settings)
    by_pool: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        for name in {pool_name(node, settings) for node in match.nodes}:
            by_pool[name].append(match)

    pools = [
        _pool(name, nodes, by_pool[name], settings, status, now)
        for name, nodes in sorted(members.items())
    ]
    unexplained = {p.name: members[p.name] for p in pools if not p.autoscaled}
    unexplained.pop(CONTROL_PLANE, None)
    sign = sign_of_autoscaler(snapshot, unexplained, now) if unexplained else ""
    for pool in pools:
        if not onto.isdisjoint(pool.nodes):
            pool.mode, pool.why, pool.doubt = Mode.SPREAD, "--onto names its nodes", ""
        elif forced := _settings_of(pool.name, settings).mode or settings.mode:
            pool.mode, pool.why, pool.doubt = forced, "the policy sets its mode", ""
        else:
            if pool.name in unexplained:
                pool.doubt, pool.note = _doubt(pool.name, status, unmatched, unexplained, sign)
            groups = [group for match in by_pool[pool.name] for group in match.groups]
            pool.mode, pool.why = _mode(pool, snapshot, groups, now)
        if _settings_of(pool.name, settings).min_nodes is None:
            _allow_for_total_minimum(pool, by_pool[pool.name])
    return pools


def _pool(
    name: str,
    nodes: list[Node],
    listed: list[Match],
    settings: Pools,
    status: Status,
    now: datetime,
) -> Pool:
    """As the policy and the status describe it, with no mode yet."""
    own = _settings_of(name, settings)
    pool = Pool(name, [node.name for node in nodes], paused=why_paused(nodes, now))
    pool.karpenter = any(map(is_karpenter, nodes))
    told = own.min_nodes is not None or ((own.mode or settings.mode) is Mode.PACK and not listed)
    pool.autoscaled = pool.karpenter or told or bool(listed)
    groups = [group for match in listed for group in match.groups]
    written = [group.written for group in groups] or [status.written]
    stale = next(filter(None, (_staleness(time, now) for time in written)), "")
    growing = status.scaling_up or any(group.scaling_up for group in groups)
    pool.scaling_up = pool.autoscaled and growing and not stale
    pool.may_grow = any(group.may_grow for group in groups) if groups else pool.autoscaled
    staying = [node.name for node in nodes if not is_leaving(node) and not is_suspended(node)]
    if told:
        pool.groups = [Group(name, staying, 1 if own.min_nodes is None else own.min_nodes)]
    elif listed:
        pool.groups, pool.doubt = _groups(listed, staying), stale
    return pool


def _doubt(
    pool: str,
    status: Status,
    strays: list[GroupStatus],
    unexplained: dict[str, list[Node]],
    sign: str,
) -> tuple[str, str]:
    """Why a pool that no status lists may be autoscaled all the same, and what to do about it."""
    if strays:
        why = "some of the autoscaler's groups match no pool, and may be its own"
        return why, advice.on_stray_groups(pool, strays, unexplained)
    if sign and not status.problem:
        why = f"the autoscaler's status is missing, though {sign}"
        return why, advice.on_missing_status(pool, sign)
    return status.problem, ""


def _mode(
    pool: Pool, snapshot: Snapshot, groups: list[GroupStatus], now: datetime
) -> tuple[Mode, str]:
    if pool.karpenter:
        return Mode.REPAIR, "Karpenter consolidates it"
    if pool.doubt:
        return Mode.REPAIR, pool.doubt
    if not pool.autoscaled:
        return Mode.SPREAD, "it has no autoscaler"
    least = sum(group.minimum for group in pool.groups)
    if all(len(group.nodes) <= group.minimum for group in pool.groups):
        return Mode.SPREAD, f"it is at its minimum of {least}"
    if has_grown(snapshot, pool.name, [snapshot.nodes[name] for name in pool.nodes], groups, now):
        return Mode.SPREAD, "it has grown in the past hour"
    return Mode.PACK, f"it is above its minimum of {least}"


def _allow_for_total_minimum(pool: Pool, listed: list[Match]) -> None:
    """Counts a GKE pool's zones as one group, where they may share a minimum."""
    if pool.mode is not Mode.PACK or not (spare := most_to_lose(listed)):
        return
    target = sum(group.target for match in listed for group in match.groups)
    zones = [group for group in pool.groups if group.scalable]
    nodes = sorted(name for group in zones for name in group.nodes)
    whole = Group("+".join(group.name for group in zones), nodes, target - spare)
    pool.groups = [whole, *(group for group in pool.groups if not group.scalable)]
    pool.why += f", but its zones may share a minimum, so it frees {count(spare, 'node')} at a time"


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


def status_of(snapshot: Snapshot) -> Status:
    if AUTOSCALER_STATUS in snapshot.missing:
        return Status(problem=f"ConfigMap {AUTOSCALER_STATUS} could not be read")
    return read_status(believed(snapshot, snapshot.autoscaler_status))


def _staleness(written: datetime | None, now: datetime) -> str:
    if written is None:
        return "the autoscaler's status does not say when it was written"
    if (age := now - written) > STALE:
        return f"the autoscaler's status is {age // timedelta(minutes=1)} minutes old"
    return ""
