"""Reads every kind that a plan is made from."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import aiohttp
import anyio.lowlevel
import msgspec

from rebalancer.cluster.kinds import DEFAULT_HOME, Kind
from rebalancer.cluster.snapshot import Key, Store
from rebalancer.errors import ClusterError
from rebalancer.kube.client import Client, Params
from rebalancer.kube.decoding import ListDecoder, ListMeta
from rebalancer.kube.errors import ApiError, one_line
from rebalancer.kube.tasks import task_group

T = TypeVar("T")
PAGE_SIZE = 1000
MOST_RESTARTS = 3
# A connection costs both sides more than most lists do, so the short ones take turns.
LISTS_AT_ONCE = 8


class Listing(NamedTuple):
    table: dict[Key, Any]
    version: str | None  # None if the kind is not to be had
    path: str  # where it was read, and so where it can be watched


async def read_store(client: Client, home: str = DEFAULT_HOME) -> Store:
    """From the API server's cache: fast, but it can lag, so writers use a `WatchCache`."""
    store = empty_store(client, home)
    waiting = iter(store.kinds.values())

    async def fill() -> None:
        for kind in waiting:
            store.tables[kind.name] = (await read_table(client, store, kind)).table

    with bulk_load():
        async with task_group() as group:
            for _ in range(LISTS_AT_ONCE - 1):
                group.start_soon(fill)
            await fill()  # so the pods are asked for first, on the connection that is open
    return store


def empty_store(client: Client, home: str) -> Store:
    found = re.match(r"v(\d+)\.(\d+)", client.version)
    return Store(home, version=(int(found[1]), int(found[2])) if found else None)


@contextmanager
def bulk_load() -> Iterator[None]:
    """Spares the collector from scanning, again and again, objects that form no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        if was_enabled:
            gc.enable()


async def read_table(
    client: Client, store: Store, kind: Kind, *, consistent: bool = False
) -> Listing:
    """A new table for the store."""
    forbidden = False
    for scope in kind.scopes:
        try:
            objects, version = await read_list(
                client, scope.path, kind.wire, store.slim, selection(kind), consistent=consistent
            )
        except ApiError as error:
            if kind.essential or error.status not in (403, 404):
                raise
            forbidden = error.status == 403
            continue
        kind.check_count(len(objects))
        store.missing.discard(kind.name)
        store.listed.add(kind.name)
        return Listing({(one.namespace, one.name): one for one in objects}, version, scope.path)
    store.listed.discard(kind.name)
    # Permission is checked first, so a kind that does not exist can be forbidden too.
    if forbidden and not kind.opt_in and await is_served(client, kind.api_version):
        store.missing.add(kind.name)
    else:
        store.missing.discard(kind.name)
    return Listing({}, None, kind.path)


def selection(kind: Kind) -> dict[str, str | int]:
    return {"fieldSelector": kind.field_selector} if kind.field_selector else {}


async def read_list(
    client: Client,
    path: str,
    wire: Any,
    keep: Callable[[Any], T],
    params: Params,
    *,
    consistent: bool = False,
    patience: float | None = None,
) -> tuple[list[T], str]:
    """What `keep` makes of each item as it is decoded, and the list's resourceVersion.

    A consistent list shows every write made before it began. It may have to come from etcd, so it
    is paged; the server's cache is quickest in one piece.
    """

    async def read(response: aiohttp.ClientResponse) -> tuple[list[T], ListMeta]:
        decoder: ListDecoder[Any] = ListDecoder(wire)
        page: list[T] = []
        try:
            async for data in response.content.iter_any():
                page.extend(map(keep, decoder.feed(data)))
                await anyio.lowlevel.checkpoint()  # the Lease shares this loop
            rest, meta = decoder.finish()
            page.extend(map(keep, rest))
        except (msgspec.DecodeError, ValueError) as error:
            raise ClusterError(f"cannot understand {path}: {one_line(str(error))}") from None
        return page, meta

    first: Params = {**params, **({"limit": PAGE_SIZE} if consistent else {"resourceVersion": "0"})}
    kept: list[T] = []
    query, restarts = first, 0
    while True:
        try:
            page, meta = await client.stream(
                path, query, read, silence=patience, retry_for=patience
            )
        except ApiError as error:
            if error.status != 410 or restarts == MOST_RESTARTS:
                raise
            kept, query, restarts = [], first, restarts + 1  # etcd compacted between two pages
            continue
        kept += page
        if not meta.next_page:
            return kept, meta.resource_version
        query = {**params, "limit": PAGE_SIZE, "continue": meta.next_page}


async def is_served(client: Client, api_version: str) -> bool:
    try:
        if api_version != "v1":
            await client.stream(
                f"/apis/{api_version}", {}, aiohttp.ClientResponse.read, retry_for=2
            )
    except ApiError as error:
        return error.status != 404
    return True
