"""Follows each emptied node: whether it goes, and whether its pool grows back. No I/O."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from rebalancer.autoscaler.growth import nodes_kept
from rebalancer.autoscaler.pauses import is_emptied_by_us, is_leaving
from rebalancer.autoscaler.pools import HOURS_A_MONTH, hourly_price, pool_name
from rebalancer.cluster.history import EmptiedNode, Record, Savings
from rebalancer.cluster.memory import Drain
from rebalancer.cluster.objects import Node
from rebalancer.executor.holds import HOLD_FOR
from rebalancer.policy.schema import Pools, PoolSettings
from rebalancer.policy.values import named_in
from rebalancer.report.history import FreedNode, History, Totals
from rebalancer.report.view import grouped

Nodes = Mapping[str, Node]
_OVERLAP = timedelta(hours=1)  # for which a node and its replacement may both be in service


def savings(record: Record, now: datetime) -> Savings:
    saving = [node.hourly_cost for node in record.nodes if node.is_saving]
    saved = record.trimmed_saving + sum(node.saved(now) for node in record.nodes)
    return Savings(round(saved, 2), round(sum(saving) * HOURS_A_MONTH, 2), len(saving))


def summed_up(
    record: Record, now: datetime, since: datetime | None, namespaces: Sequence[str], currency: str
) -> History:
    """What `history` shows. A node belongs to no namespace, so `namespaces` leaves those alone."""

    def is_wanted(time: datetime, *own: str) -> bool:
        concerned = not (namespaces and own) or any(named_in(name, namespaces) for name in own)
        return concerned and time >= (since or time)

    runs = [run for run in record.runs if is_wanted(run.finished, *run.namespaces)]
    ends = {run.started: run.finished for run in record.runs}
    moves = [m for m in record.moves if is_wanted(ends.get(m.run, m.run), m.namespace)]
    nodes = [
        FreedNode(n.name, n.pool, n.hourly_cost, n.emptied, n.gone, n.regrown, round(saved, 2))
        for n in record.nodes
        if n.gone and is_wanted(n.regrown or now)
        for saved in [n.saved(now, since)]
    ]
    whole = savings(record, now)
    gone = record.trimmed_nodes + sum(bool(node.gone) for node in record.nodes)
    saved = whole.saved
    if since and record.began and since > record.began:
        saved = round(sum(node.saved(now, since) for node in record.nodes), 2)
    return History(
        created=now,
        since=since,
        runs=runs[::-1],
        moves=moves[::-1],
        nodes=nodes[::-1],
        awaited=[node.name for node in record.nodes if not node.gone],
        saved=saved,
        monthly_saving=whole.monthly_saving,
        currency=currency,
        totals=Totals(record.began, record.total_runs, record.total_moves, gone, whole.saved),
    )


def with_emptied(record: Record, drains: Iterable[Drain], nodes: Nodes, settings: Pools) -> Record:
    """`nodes` are from before the run, since an emptied one may have gone by its end."""
    known = {(one.name, one.emptied) for one in record.nodes}
    new = {
        drain.node: drain
        for drain in drains
        if (drain.node, drain.at) not in known and _is_there(drain.node, drain.at, nodes)
    }
    if not new:
        return record
    others = [one for one in record.nodes if one.gone or one.name not in new]
    awaited = new.keys() | {one.name for one in others if not one.gone}
    sizes = {
        pool: sum(node.name in awaited or nodes_kept([node]) for node in members)
        for pool, members in _by_pool(nodes, settings).items()
    }
    added = [
        EmptiedNode(name, pool, price, drain.at, drain.at + HOLD_FOR, sizes[pool])
        for name, drain in new.items()
        for pool, price in [(pool_name(nodes[name], settings), hourly_price(nodes[name], settings))]
    ]
    return replace(
        record,
        nodes=others + added,
        currency=settings.currency,
        pool_label=settings.label,
        pool_names=tuple(pool.name for pool in settings.settings),
    )


def followed(record: Record, nodes: Nodes, now: datetime) -> Record:
    """Brought up to date with the cluster's nodes."""
    if not record.nodes:
        return record
    settings = Pools(record.pool_label, settings=tuple(map(PoolSettings, record.pool_names)))
    pools = {
        pool: sorted(node.created for node in members if nodes_kept([node]))
        for pool, members in _by_pool(nodes, settings).items()
    }
    entries = _note_departures(record.nodes, nodes, now)
    latest: dict[str, datetime] = {}
    for one in entries:
        latest[one.pool] = max(one.gone or one.emptied, latest.get(one.pool, one.emptied))
    judged = [_note_growth(one, pools.get(one.pool, []), latest[one.pool], now) for one in entries]
    return replace(record, nodes=judged)


def _by_pool(nodes: Nodes, settings: Pools) -> dict[str, list[Node]]:
    return grouped(nodes.values(), lambda node: pool_name(node, settings))


def _is_there(name: str, emptied: datetime, nodes: Nodes) -> bool:
    """A later node of the same name is another node."""
    return name in nodes and nodes[name].created <= emptied


def _note_departures(
    entries: Collection[EmptiedNode], nodes: Nodes, now: datetime
) -> list[EmptiedNode]:
    """Each node that goes leaves a smaller pool for the next to go from."""
    went: Counter[str] = Counter()
    found = []
    for one in entries:
        if not one.gone and not _is_there(one.name, one.emptied, nodes):
            size, gone = one.pool_size - went[one.pool], max(min(now, one.due), one.emptied)
            went[one.pool] += 1
            found.append(replace(one, gone=gone, pool_size=size))
        elif one.gone or now <= one.due:
            found.append(one)
        elif is_leaving(nodes[one.name]) or is_emptied_by_us(nodes[one.name]):
            found.append(replace(one, due=now + HOLD_FOR))
    return [
        one if one.gone else replace(one, pool_size=one.pool_size - went[one.pool]) for one in found
    ]


def _note_growth(
    one: EmptiedNode, created: list[datetime], latest: datetime, now: datetime
) -> EmptiedNode:
    """`created` has the pool's nodes in service, oldest first. `latest` is when we last shrank it.

    The pool's size is what counts, so a node that takes the place of another is no growth.
    """
    if not one.gone:
        return one
    surplus = created[max(one.pool_size - 1, 0) :]
    if not one.regrown:
        joined = [time for time in surplus if time > one.emptied]
        return replace(one, regrown=max(joined[0], one.gone)) if joined else one
    # A replacement may join before the node that it replaces is taken out of service.
    newcomer_stays = bool(created) and created[-1] >= one.regrown.replace(microsecond=0)
    replaced = not surplus and newcomer_stays and latest <= one.regrown > now - _OVERLAP
    return replace(one, regrown=None) if replaced else one
