"""Which nodes carry our taint and for how long, and what follows if a hold was in vain."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from rebalancer.autoscaler.growth import has_regrown, nodes_kept
from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.autoscaler.pools import pool_name
from rebalancer.cluster.marks import Purpose, TaintMark, taint_mark
from rebalancer.cluster.memory import Drain, Subject
from rebalancer.cluster.objects import Node
from rebalancer.errors import ClusterError
from rebalancer.executor.ledger import Ledger
from rebalancer.executor.results import Ending
from rebalancer.planner.plan import Hold

Marks = Mapping[str, TaintMark]  # by node
STEER_FOR = timedelta(minutes=15)
HOLD_FOR = timedelta(minutes=30)  # the autoscaler waits 10, and may pause for 10 more
_RENEW_WITHIN = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class TaintWish:
    """The nodes that are to carry our taint."""

    steering: Collection[str]
    holds: Collection[str]
    emptied: Collection[str] = ()  # their hold starts again now; other holds keep their expiry


def wanted_taints(
    present: Marks, wish: TaintWish, now: datetime, *, paused: bool
) -> dict[str, TaintMark]:
    wanted: dict[str, TaintMark] = {}
    for node in wish.steering:
        mark = present.get(node)
        good = mark and mark.purpose is Purpose.STEER and mark.expires > now + _RENEW_WITHIN
        wanted[node] = mark if mark and good else _mark(Purpose.STEER, now + STEER_FOR)
    for node in wish.holds:
        mark = present.get(node)
        if mark and mark.purpose is Purpose.DRAIN and node not in wish.emptied:
            wanted[node] = mark
        elif not paused:
            wanted[node] = _mark(Purpose.DRAIN, now + HOLD_FOR)
    return wanted


def _mark(purpose: Purpose, expires: datetime) -> TaintMark:
    return TaintMark(purpose, expires.replace(microsecond=0))


def unexpired_taints(present: Marks, now: datetime, *, steering: bool) -> dict[str, TaintMark]:
    """Steering taints are kept only while this run is `steering`."""
    return {
        node: mark
        for node, mark in present.items()
        if (mark.expires > now if mark.purpose is Purpose.DRAIN else steering)
    }


def lasting_taints(present: Marks, ledger: Ledger) -> dict[str, TaintMark]:
    """A node that is half emptied stays held only if the next run may well finish it."""
    kept = {node: mark for node, mark in present.items() if mark.purpose is Purpose.DRAIN}
    if ledger.ending not in (None, Ending.DEADLINE):
        with suppress(ClusterError):
            emptied = {drain.node for drain in ledger.memory.current().drains}
            kept = {node: mark for node, mark in kept.items() if node in emptied}
    return kept


def record_drains(ledger: Ledger, holds: Collection[Hold], nodes: Mapping[str, Node]) -> None:
    known = {d.node for d in ledger.memory.current().drains if _stays(d, nodes.get(d.node))}
    emptied = [hold for hold in holds if hold.emptied and hold.node not in known]
    kept = {name: nodes_kept(own) for name, own in _by_pool(ledger, nodes, emptied).items()}
    new = [
        Drain(
            hold.node, hold.pool, mark.expires - HOLD_FOR if mark else ledger.now(), kept[hold.pool]
        )
        for hold in emptied
        for mark in [hold.node in nodes and taint_mark(nodes[hold.node])]
    ]
    if new:
        ledger.memory.edit(lambda memory: replace(memory, drains=memory.drains + new))


def _by_pool(
    ledger: Ledger, nodes: Mapping[str, Node], wanted: Collection[Hold | Drain]
) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {one.pool: [] for one in wanted}
    for node in nodes.values() if found else ():
        found.get(pool_name(node, ledger.policy.pools), []).append(node)
    return found


def _stays(drain: Drain, node: Node | None) -> Node | None:
    """The node that was emptied; not a later one of the same name."""
    return node if node and node.created <= drain.at else None


def review_drains(ledger: Ledger, nodes: Mapping[str, Node]) -> None:
    """Backs packing off in each pool where emptying a node has saved nothing."""
    now = ledger.now()
    judged: list[Drain] = []
    drains = ledger.memory.current().drains
    pools = _by_pool(ledger, nodes, drains)
    for drain in drains:
        node = _stays(drain, nodes.get(drain.node))
        if has_regrown(pools[drain.pool], drain.at, drain.kept):
            why = f"it grew again within an hour of node {drain.node} being emptied"
        elif node and not is_leaving(node) and now >= drain.at + HOLD_FOR:
            why = f"the autoscaler did not remove node {drain.node} in 30 minutes"
        else:
            continue
        if all(other.pool != drain.pool for other in judged):
            ledger.note(f"Packing of pool {drain.pool} is backed off: {why}")
            ledger.memory.back_off(Subject.POOL, drain.pool, why)
        judged.append(drain)
    if judged:
        ledger.memory.edit(lambda m: replace(m, drains=[d for d in m.drains if d not in judged]))
