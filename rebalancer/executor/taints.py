"""Our one soft taint, on the nodes that a pod is steered away from or that are being freed."""

from collections.abc import Mapping

import anyio
import msgspec

from rebalancer.cluster.marks import TAINT_KEY, Purpose, TaintMark, taint_mark
from rebalancer.cluster.objects import Node
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Document, is_gone, is_refusal, may_pass, version_guard
from rebalancer.executor.holds import TaintWish, unexpired_taints, wanted_taints
from rebalancer.executor.results import Action
from rebalancer.executor.rights import turn_off
from rebalancer.executor.session import Session
from rebalancer.kube.client import api_path
from rebalancer.kube.tasks import task_group
from rebalancer.planner.plan import Mark

_AT_ONCE = 16


def taint_marks(session: Session) -> dict[str, TaintMark]:
    tainted = (node for node in session.live.nodes if node.spec.taints)
    return {node.name: mark for node in tainted if (mark := taint_mark(node))}


async def reconcile_taints(session: Session, wish: TaintWish) -> bool:
    wanted = wanted_taints(taint_marks(session), wish, session.now(), paused=session.live.paused)
    return await set_taints(session, wanted, "the node is no longer being freed")


async def release_expired(session: Session, *, steering: bool) -> None:
    kept = unexpired_taints(taint_marks(session), session.now(), steering=steering)
    await set_taints(session, kept, "it has outlived its purpose")


async def set_taints(session: Session, wanted: Mapping[str, TaintMark], why: str) -> bool:
    """Leaves exactly these on the cluster, and says whether any node was written to.

    `why` is reported for each hold that ends.
    """
    present, limiter = taint_marks(session), anyio.CapacityLimiter(_AT_ONCE)
    written: list[str] = []

    async def change(name: str) -> None:
        before, after = present.get(name), wanted.get(name)
        with session.guard():
            async with limiter:
                if after and (session.halted or not session.policy.methods.steer):
                    return
                try:
                    if await _write(session, name, after):
                        written.append(name)
                        _report(session, name, before, after, why)
                except ClusterError as error:
                    if before and not after:
                        session.changed(_mark(name, before), Action.FAILED, str(error))
                    if not is_refusal(error):
                        raise
                    turn_off(session, "steer", error)

    async with task_group() as group:
        for name in sorted(present.keys() | wanted.keys()):
            if present.get(name) != wanted.get(name):
                group.start_soon(change, name)

    def shown() -> bool:
        nodes = filter(None, map(session.live.node, written))
        return all(taint_mark(node) == wanted.get(node.name) for node in nodes)

    # Something that owns a node's taints may revert ours, and then it never shows.
    with anyio.move_on_after(session.timing.settle if session.halted else session.timing.lag):
        await session.live.cache.until(shown)
    if not shown() and session.live.cache.fresh and not session.halted:
        turn_off(session, "steer", "something else undoes our changes to nodes' taints")
    return bool(written)


async def _write(session: Session, name: str, mark: TaintMark | None) -> bool:
    """False if the node is gone."""
    path, node = api_path("/api/v1/nodes/{}", name), session.live.node(name)
    async for last in session.api.tries():
        if node is None or taint_mark(node) == mark:
            break
        replaced = node.metadata.resource_version
        try:
            await session.api.write("PATCH", path, [version_guard(replaced), _step(node, mark)])
            break
        except ClusterError as error:
            if is_gone(error):
                return False
            found = await session.api.get(path) if may_pass(error) or is_refusal(error) else None
            node = msgspec.convert(found, Node) if found else None
            # A step that no longer fits the list fails with 422, before the version is compared.
            outdated = node is not None and node.metadata.resource_version != replaced
            if last or not (may_pass(error) or outdated):
                raise
    return node is not None


def _step(node: Node, mark: TaintMark | None) -> Document:
    """Touches our own entry only, so that the others keep even the fields that we do not read."""
    taints = node.spec.taints
    ours = [i for i, t in enumerate(taints) if (t.key, t.effect) == (TAINT_KEY, "PreferNoSchedule")]
    if mark is None:
        return {"op": "remove", "path": f"/spec/taints/{ours[0]}"}
    value = msgspec.to_builtins(mark.taint())
    if ours:
        return {"op": "replace", "path": f"/spec/taints/{ours[0]}", "value": value}
    if taints:
        return {"op": "add", "path": "/spec/taints/-", "value": value}
    return {"op": "add", "path": "/spec/taints", "value": [value]}


def _mark(node: str, mark: TaintMark) -> Mark:
    return Mark("taint", "", node, mark.expires)


def _report(
    session: Session, node: str, before: TaintMark | None, after: TaintMark | None, why: str
) -> None:
    held, holds = (mark is not None and mark.purpose is Purpose.DRAIN for mark in (before, after))
    if after and holds and not held:
        text = "soft-tainted, so that it empties and the autoscaler can remove it"
        session.changed(_mark(node, after), Action.ADDED, text)
        session.events.emit_on_node(node, "Freeing", f"The node is {text}")
    elif before and not holds and (held or (after is None and node not in session.steered)):
        session.changed(_mark(node, before), Action.REMOVED, why)
        session.events.emit_on_node(node, "Released", f"Our soft taint is removed: {why}")
    if after and not holds:
        session.steered.add(node)
