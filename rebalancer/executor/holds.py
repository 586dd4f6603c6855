"""Nodes that are held empty for the autoscaler: how long, and what follows if it was in vain."""

from collections.abc import Collection
from datetime import timedelta

from msgspec.structs import replace

from rebalancer.autoscaler.pauses import is_leaving
from rebalancer.autoscaler.pools import pool_name
from rebalancer.cluster.marks import Purpose, TaintMark
from rebalancer.cluster.memory import Drain, Subject
from rebalancer.cluster.objects import Node
from rebalancer.executor.session import Session
from rebalancer.executor.taints import STEER_FOR, mark_for, set_taints, taint_marks
from rebalancer.planner.plan import Hold

HOLD_FOR = timedelta(minutes=30)  # the autoscaler waits 10, and may pause for 10 more
_REGROWTH = timedelta(hours=1)
_RENEW_WITHIN = timedelta(minutes=1)


async def reconcile_taints(
    session: Session, holds: Collection[Hold], steer: Collection[str], emptied: Collection[str] = ()
) -> bool:
    """The hold of a node in `emptied` starts again now; other holds keep their expiry."""
    present, soon = taint_marks(session), session.timing.now() + _RENEW_WITHIN
    wanted: dict[str, TaintMark] = {}
    for node in steer:
        mark = present.get(node)
        good = mark and mark.purpose is Purpose.STEER and mark.expires > soon
        wanted[node] = mark if mark and good else mark_for(session, Purpose.STEER, STEER_FOR)
    for hold in holds:
        mark = present.get(hold.node)
        if mark and mark.purpose is Purpose.DRAIN and hold.node not in emptied:
            wanted[hold.node] = mark
        elif not session.live.paused:
            wanted[hold.node] = mark_for(session, Purpose.DRAIN, HOLD_FOR)
    return await set_taints(session, wanted, "the node is no longer being freed")


def record_drains(session: Session, holds: Collection[Hold]) -> None:
    known = {drain.node for drain in session.memory.current().drains if _stays(session, drain)}
    marks, now = taint_marks(session), session.timing.now()
    new = [
        Drain(hold.node, hold.pool, mark.expires - HOLD_FOR if mark else now)
        for hold in holds
        if hold.emptied and hold.node not in known and not session.live.paused
        for mark in [marks.get(hold.node)]
    ]
    if new:
        session.memory.edit(lambda memory: replace(memory, drains=memory.drains + new))


def _stays(session: Session, drain: Drain) -> Node | None:
    """The node that was emptied; not a later one of the same name."""
    node = session.live.node(drain.node)
    return node if node and node.created <= drain.at else None


def review_drains(session: Session) -> None:
    """Backs packing off in each pool where emptying a node has saved nothing."""
    now = session.timing.now()
    judged: list[Drain] = []
    drains = session.memory.current().drains
    joined = [
        (pool_name(node, session.policy.pools), node.created)
        for node in (session.live.nodes if drains else ())
        if node.created > min(drain.at for drain in drains)
    ]
    for drain in drains:
        node = _stays(session, drain)
        if any(pool == drain.pool and drain.at < at <= drain.at + _REGROWTH for pool, at in joined):
            why = f"it grew again within an hour of node {drain.node} being emptied"
        elif node and not is_leaving(node) and now >= drain.at + HOLD_FOR:
            why = f"the autoscaler did not remove node {drain.node} in 30 minutes"
        else:
            continue
        if all(other.pool != drain.pool for other in judged):
            session.note(f"Packing of pool {drain.pool} is backed off: {why}")
            session.memory.back_off(Subject.POOL, drain.pool, why)
        judged.append(drain)
    if judged:
        session.memory.edit(lambda m: replace(m, drains=[d for d in m.drains if d not in judged]))
