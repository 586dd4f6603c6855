"""A store that follows the cluster: list, then watch, and list again when the watch has expired."""

import math
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

import aiohttp
import anyio
import anyio.lowlevel
import msgspec
import structlog

from rebalancer.cluster.kinds import DEFAULT_HOME, Kind
from rebalancer.cluster.meta import Object
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Key, Snapshot, Store
from rebalancer.cluster.usage import Usage
from rebalancer.errors import RebalancerError
from rebalancer.kube.client import Client, Params
from rebalancer.kube.errors import ApiError, Unreachable
from rebalancer.kube.listing import bulk_load, empty_store, read_table, selection
from rebalancer.kube.tasks import alongside

log = structlog.get_logger()
Subscriber = Callable[[str, Any, Any], None]
"""Gets the `Kind.name` and the stored object before and after; None where there was none."""

# A new watch first replays what was missed. It has caught up at its first pause.
QUIET = 0.1
LONGEST_CATCH_UP = 2.0
RECONNECT_GRACE = 5.0
HEALTHY_WATCH = 5.0
ABSENT_KIND_RECHECK = 300.0


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


_decode_event = msgspec.json.Decoder(_Event).decode


class WatchCache:
    def __init__(self, client: Client, home: str) -> None:
        self.store: Store = empty_store(client, home)
        self._followers = [_Follower(self, client, kind) for kind in self.store.kinds.values()]
        self._subscribers: list[Subscriber] = []
        self._changed = anyio.Event()

    @classmethod
    @asynccontextmanager
    async def open(cls, client: Client, home: str = DEFAULT_HOME) -> AsyncIterator[Self]:
        """Yields once the cache shows every write made before the call.

        Until then a failure is raised; afterwards it only makes the cache stale, until it passes.
        """
        cache = cls(client, home)
        async with alongside(*(follower.run for follower in cache._followers)):
            with bulk_load():
                await cache.until(lambda: cache.fresh and all(f.started for f in cache._followers))
            yield cache

    @property
    def fresh(self) -> bool:
        """False while a kind that safety rests on is not being followed: do not act then."""
        return all(follower.current for follower in self._followers if follower.kind.essential)

    def snapshot(self, usage: Usage | None = None) -> Snapshot:
        return self.store.snapshot(usage)

    async def until(self, predicate: Callable[[], object]) -> None:
        """Tests the predicate now, and after each change of the store or of `fresh`."""
        await anyio.lowlevel.checkpoint()
        while not predicate():
            await self._changed.wait()

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        self._subscribers.append(subscriber)
        return partial(self._subscribers.remove, subscriber)

    def _announce(self, kind: Kind, old: Any, new: Any) -> None:
        for subscriber in tuple(self._subscribers):
            subscriber(kind.name, old, new)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()


class _Follower:
    """Keeps one kind's table up to date."""

    def __init__(self, cache: WatchCache, client: Client, kind: Kind) -> None:
        self.kind = kind
        self.started = False
        self._cache, self._client = cache, client
        self._decode = msgspec.json.Decoder(kind.wire).decode
        self._version: str | None = None
        self._path = kind.path
        self._current_until = -math.inf

    @property
    def current(self) -> bool:
        return anyio.current_time() < self._current_until

    async def run(self) -> None:
        failures, failing_since = 0, math.inf
        while True:
            began = anyio.current_time()
            try:
                await self._follow()
                failures = 0
                continue
            except RebalancerError as error:
                trouble = error
            self._trust_until(-math.inf)
            now, status = anyio.current_time(), getattr(trouble, "status", 0)
            if status in (404, 410, 504):  # 504: our version is ahead, as after a restore
                self._version = None
            if not self.started:
                self._give_up_if_hopeless(trouble, now - min(failing_since, began))
                failing_since = min(failing_since, began)
            failures = 1 if now - began > HEALTHY_WATCH else failures + 1
            if failures == 3:  # once an outage, and not for a routine break
                log.warning("cannot follow the cluster", kind=self.kind.name, error=str(trouble))
            await anyio.sleep(self._client.pause(failures, trouble))

    def _give_up_if_hopeless(self, trouble: RebalancerError, failing_for: float) -> None:
        if isinstance(trouble, ApiError):
            may_pass = trouble.status in (410, 429) or trouble.status >= 500
        else:
            may_pass = isinstance(trouble, Unreachable)
        if not may_pass or failing_for > self._client.limits.retry_for:
            raise trouble

    async def _follow(self) -> None:
        if self._version is None:
            await self._relist()
        if self._version is not None:
            try:
                await self._watch(self._version)
                return
            except ApiError as error:
                if self.kind.essential or error.status != 403:
                    raise
        # An optional kind that cannot be watched is listed now and then.
        self._version, self.started = None, True
        self._cache._wake()
        await anyio.sleep(ABSENT_KIND_RECHECK)

    async def _relist(self) -> None:
        store, name = self._cache.store, self.kind.name
        # Consistent, since one API server's cache can be far behind what another has accepted.
        table, self._version, self._path = await read_table(
            self._client, store, self.kind, consistent=True
        )
        before = store.tables[name].copy()
        store.tables[name].clear()
        store.tables[name].update(table)
        if self._cache._subscribers:
            for key in before.keys() | table.keys():
                old, new = before.get(key), table.get(key)
                if _version_of(old) != _version_of(new):
                    self._cache._announce(self.kind, old, new)
        self._cache._wake()

    async def _watch(self, version: str) -> None:
        # The server ends each watch before our silence limit, so silence means a dead connection.
        duration = self._client.limits.silence * random.uniform(0.6, 0.9)
        params: Params = {
            **selection(self.kind),
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": math.ceil(duration),
        }
        began = anyio.current_time()
        await self._client.stream(self._path, params, self._read, retry_for=0)
        if anyio.current_time() - began < duration / 2:
            raise Unreachable(f"the API server ended the watch of {self.kind.resource} early")
        self._trust_until(anyio.current_time() + RECONNECT_GRACE)

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        caught_up_by: float | None = anyio.current_time() + LONGEST_CATCH_UP
        partial_line = b""
        while not response.content.at_eof():
            with anyio.move_on_after(QUIET if caught_up_by else None) as pause:
                *lines, partial_line = (partial_line + await response.content.readany()).split(
                    b"\n"
                )
                for line in filter(None, lines):
                    self._apply(line)
            if caught_up_by and (pause.cancelled_caught or anyio.current_time() > caught_up_by):
                caught_up_by, self.started = None, True
                self._current_until = math.inf
            self._cache._wake()
            await anyio.lowlevel.checkpoint()

    def _apply(self, line: bytes) -> None:
        store = self._cache.store
        table = store.tables[self.kind.name]
        try:
            event = _decode_event(line)
            if event.type == "ERROR":
                code = msgspec.json.decode(event.object, type=_Failure).code
                raise ApiError(f"watching {self.kind.resource}", code, bytes(event.object))
            if event.type == "BOOKMARK":
                self._version = _version_of(msgspec.json.decode(event.object, type=Object))
                return
            wire = self._decode(event.object)
            key: Key = wire.namespace, wire.name
            old = table.get(key)
            if event.type == "DELETED":
                table.pop(key, None)
            else:
                store.put(self.kind, [wire])
        except (msgspec.DecodeError, ValueError):
            self._version = None  # an event was lost
            raise Unreachable(f"the watch of {self.kind.resource} sent a broken event") from None
        self._version = wire.metadata.resource_version
        self._cache._announce(self.kind, old, table.get(key))

    def _trust_until(self, moment: float) -> None:
        self._current_until = moment
        self._cache._wake()


def _version_of(stored: Object | Pod | None) -> str | None:
    if isinstance(stored, Object):
        return stored.metadata.resource_version
    return stored.resource_version if stored else None
