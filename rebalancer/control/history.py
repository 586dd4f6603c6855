"""Reads the record of past runs, and adds a run to it."""

from collections import Counter
from datetime import datetime

import anyio
import msgspec
from msgspec.structs import replace

from rebalancer.cluster.history import (
    DATA_KEY,
    HISTORY_NAME,
    PastMove,
    PastRun,
    Record,
    Savings,
    load_record,
)
from rebalancer.cluster.marks import MANAGED_BY
from rebalancer.cluster.memory import Memory
from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.snapshot import Store
from rebalancer.control.savings import Nodes, followed, savings, with_emptied
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, is_gone, may_pass
from rebalancer.executor.results import Outcome, RunResult
from rebalancer.executor.session import Session
from rebalancer.executor.timing import Timing
from rebalancer.kube.client import Client, api_path
from rebalancer.kube.listing import empty_store, read_table
from rebalancer.policy.schema import Pools

_PATIENCE, _HURRIED = 15, 2  # seconds; the second is for a run that has been told to stop


async def read_history(client: Client, home: str, now: datetime) -> Record:
    """As of now, though no run may have seen the latest changes to the nodes."""
    record = load_record(await _find(Api(client, Timing()), home))
    if all(node.regrown for node in record.nodes):
        return record
    store = empty_store(client, home)
    store.tables["Node"] = (await read_table(client, store, store.kinds["Node"])).table
    return followed(record, _nodes(store), now)


def with_run(
    record: Record, result: RunResult, memory: Memory, before: Nodes, after: Nodes, pools: Pools
) -> Record:
    """`before` and `after` are the nodes around the run. A run that did nothing adds no entry."""
    record = followed(record, before, result.started)
    # A node that was empty already would have gone without us.
    worked_on = {landing.source for landing in memory.landings}
    for plan in filter(None, (result.plan, result.remaining)):
        worked_on.update(node for budget in plan.hand_overs for node in budget.nodes)
    drains = [drain for drain in memory.drains if drain.node in worked_on]
    record = _with_moves(with_emptied(record, drains, before, pools), result)
    if record.runs or record.nodes:
        record = replace(record, began=record.began or result.started)
    return followed(record, after, result.finished).trimmed(result.finished)


def _with_moves(record: Record, result: RunResult) -> Record:
    begun = [one for one in result.moves if one.outcome is not Outcome.SKIPPED]
    # A write whose answer was lost may have recorded this run already.
    if not begun or any(run.started == result.started for run in record.runs):
        return record
    moves = [
        PastMove(
            run=result.started,
            namespace=one.move.namespace,
            pod=one.move.pod,
            workload=one.move.workload,
            goal=one.move.goal,
            method=one.move.method,
            source=one.move.source,
            landed=one.landed,
            outcome=one.outcome,
        )
        for one in begun
    ]
    outcomes = Counter(move.outcome for move in moves)
    namespaces = tuple(sorted({move.namespace for move in moves}))
    run = PastRun(result.started, result.finished, result.ending, dict(outcomes), namespaces)
    return replace(
        record,
        runs=[*record.runs, run],
        moves=record.moves + moves,
        total_runs=record.total_runs + 1,
        total_moves=record.total_moves + outcomes[Outcome.DONE],
    )


class Recorder:
    """Make it before a run's first move."""

    def __init__(self, store: Store) -> None:
        self._store, self._before = store, _nodes(store)
        self.savings: Savings | None = None  # known once the record is saved

    async def save(self, session: Session, result: RunResult) -> None:
        """The moves have been made, so a failure here is only noted."""
        problem = "the API server did not answer in time"
        with anyio.move_on_after(_HURRIED if session.halted else _PATIENCE):
            try:
                self.savings = savings(await self._update(session, result), result.finished)
                return
            except ClusterError as error:
                problem = str(error)
        session.note(f"The history was not brought up to date: {problem}")

    async def _update(self, session: Session, result: RunResult) -> Record:
        api, home, memory = session.api, self._store.home, session.memory.current()
        async for last in api.tries():
            stored = await _find(api, home)
            old, after = load_record(stored), _nodes(self._store)
            new = with_run(old, result, memory, self._before, after, session.policy.pools)
            try:
                if new != old:
                    await _write(api, home, stored, new)
                break
            except ClusterError as error:
                if last or not (may_pass(error) or (stored and is_gone(error))):
                    raise
        return new


def _nodes(store: Store) -> Nodes:
    return {name: node for (_, name), node in store.tables["Node"].items()}


def _collection(home: str) -> str:
    return api_path("/api/v1/namespaces/{}/configmaps", home)


async def _find(api: Api, home: str) -> ConfigMap | None:
    found = await api.find(_collection(home), HISTORY_NAME)
    return msgspec.convert(found, ConfigMap) if found else None


async def _write(api: Api, home: str, stored: ConfigMap | None, record: Record) -> None:
    data = {DATA_KEY: record.dump().decode()}
    if stored:
        unchanged = {"resourceVersion": stored.metadata.resource_version}
        path = f"{_collection(home)}/{HISTORY_NAME}"
        await api.write("PATCH", path, {"metadata": unchanged, "data": data})
    else:
        named = {"name": HISTORY_NAME, "labels": MANAGED_BY}
        await api.write("POST", _collection(home), {"metadata": named, "data": data})
