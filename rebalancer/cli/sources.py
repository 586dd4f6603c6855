"""The cluster that a read-only command looks at: a live one, or files."""

import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib import import_module

from rebalancer.cli.files import STREAM, read_policy
from rebalancer.cli.logs import configure_logs
from rebalancer.cli.options import Connection, Source
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.errors import InputError
from rebalancer.policy.schema import Policy
from rebalancer.report.blind_spots import blind_spots, doubts_about_dump

PLANNER = "rebalancer.planner.planner"


@dataclass(frozen=True)
class Sight:
    snapshot: Snapshot
    now: datetime
    policy: Policy
    notes: list[str] = field(default_factory=list)
    context: str = ""  # of a live cluster


def look(connection: Connection, source: Source, preload: str = PLANNER) -> Sight:
    """`preload` is the module that is needed next. It loads while the API server is at work."""
    if [connection.policy, *source.files].count(STREAM) > 1:
        raise InputError("standard input can be read only once: give the other inputs as files")
    time = source.time()
    policy, notes = read_policy(connection.policy)
    if not source.files:
        sight = look_live(connection, policy, notes, preload)
        return replace(sight, now=time or sight.now)
    from rebalancer.cli.dumps import read_dumps

    snapshot, taken = read_dumps(source.files, policy.state_namespace)
    notes += blind_spots(snapshot) + ([] if taken else doubts_about_dump(snapshot))
    if any(map(os.path.isdir, source.files)):
        notes += _doubts_about_folder(snapshot)
    return Sight(snapshot, time or taken or datetime.now(UTC), policy, notes)


def _doubts_about_folder(snapshot: Snapshot) -> list[str]:
    """By default, `kubectl cluster-info dump` writes only kube-system and one other namespace."""
    namespaces = sorted({namespace for namespace, _ in snapshot.pods})
    if "Namespace" not in snapshot.missing or len(namespaces) != 2:
        return []
    return [
        f"Every pod that was read is in namespace {' or '.join(namespaces)}: "
        "unless `kubectl cluster-info dump` was given -A, nodes are fuller than this shows."
    ]


def look_live(
    connection: Connection, policy: Policy, notes: list[str], preload: str = PLANNER
) -> Sight:
    """Through a client that refuses to write."""
    configure_logs(connection)
    import anyio

    from rebalancer.kube.listing import read_store
    from rebalancer.kube.tasks import task_group
    from rebalancer.kube.usage import read_usage

    # Not returned from the task: as it ends, asyncio takes the repr of its result.
    found = []

    async def read() -> None:
        async with connection.connect(read_only=True) as client:
            usage = None

            async def measure() -> None:
                nonlocal usage
                usage = await read_usage(client, policy.usage, datetime.now(UTC))

            async with task_group() as group:
                group.start_soon(measure)
                if preload:
                    group.start_soon(anyio.to_thread.run_sync, partial(import_module, preload))
                store = await read_store(client, policy.state_namespace)
            snapshot = store.snapshot(usage)
            store.clear()
            told = notes + blind_spots(snapshot)
            found.append(Sight(snapshot, datetime.now(UTC), policy, told, client.context))

    anyio.run(read)
    return found[0]
