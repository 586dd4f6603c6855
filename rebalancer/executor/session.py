"""One writer's turn: the Lease, what all steps share, and how the turn is brought to an end."""

import math
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from typing import TypeVar

import anyio
import anyio.lowlevel
import anyio.to_thread

from rebalancer.cluster.kinds import LEASE_NAME
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, Document
from rebalancer.executor.events import Events
from rebalancer.executor.held_drains import HeldDrains
from rebalancer.executor.ledger import Ledger
from rebalancer.executor.live import Live
from rebalancer.executor.memory import MemoryKeeper
from rebalancer.executor.results import Ending, Observer
from rebalancer.executor.timing import Timing
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import Client, api_path
from rebalancer.kube.lease import hold_lease, holds_lease
from rebalancer.kube.tasks import alongside, task_group
from rebalancer.policy.schema import Policy

T = TypeVar("T")
_DRAIN_TICK = 1  # seconds between looks for a drain that is held up
_LAST_EVENTS = 2  # seconds for them, once the run has been told to stop


def own_identity() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


class Halted(Exception):
    """The run is ending, so work that changes nothing was dropped."""


class Session(Ledger):
    """No step is cancelled half-way. A step sees `halted`, and puts things back by itself."""

    memory: MemoryKeeper

    def __init__(
        self, client: Client, cache: WatchCache, policy: Policy, observer: Observer, timing: Timing
    ) -> None:
        self.client, self.timing = client, timing
        self.identity = own_identity()
        self.api = Api(client, timing)
        super().__init__(policy, observer, MemoryKeeper(self.api, cache.store, timing), timing.now)
        self.live = Live(cache, timing)
        self.events = Events(self.api, timing, self.identity, self.note)
        self.steered: set[str] = set()  # nodes that this run has given a steering taint
        self.may_set_owners = True  # until the API server refuses an owner reference
        self.began = False  # the Lease was taken
        self.halted_at = math.inf  # once past, moves under way are cut short too
        self._droppable: set[anyio.CancelScope] = set()
        self._crash: Exception | None = None

    @property
    def halted(self) -> bool:
        return self.halted_at < math.inf

    def halt(self, ending: Ending, why: str) -> None:
        self.stop(ending, why)
        self.halted_at = min(self.halted_at, anyio.current_time())
        for scope in self._droppable:
            scope.cancel()

    async def read(self, kind: str, namespace: str, name: str) -> Document | None:
        """The whole object, from the API server itself."""
        root, _, resource = self.live.cache.store.kinds[kind].path.rpartition("/")
        scope = api_path("/namespaces/{}", namespace) if namespace else ""
        return await self.api.find(f"{root}{scope}/{resource}", name)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turns an error into a halt, so that the steps beside this one can put things back."""
        try:
            yield
        except Halted:
            pass
        except ClusterError as error:
            self.halt(Ending.ERROR, str(error))
        except Exception as error:
            self._crash = self._crash or error
            self.halt(Ending.ERROR, str(error))

    @contextmanager
    def droppable(self) -> Iterator[None]:
        """For reading and planning, which a halt cancels at once."""
        if self.halted:
            raise Halted
        with anyio.CancelScope() as scope:
            self._droppable.add(scope)
            try:
                yield
            finally:
                self._droppable.remove(scope)
        if scope.cancelled_caught:
            raise Halted

    async def think(self, work: Callable[[], T]) -> T:
        """Plans in a thread, so that the Lease is renewed and the watch followed meanwhile."""
        with self.droppable():
            return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)

    async def wait(self, find: Callable[[], T], seconds: float, owner_uid: str = "") -> T:
        """As `Live.wait`, but a halt ends it too."""
        await self.live.wait(lambda: self.halted or find(), seconds, owner_uid)
        return find()

    async def save_memory(self) -> None:
        try:
            await self.memory.save()
        except ClusterError as error:
            self.note(f"The next run will not know of this one's moves and back-offs: {error}")

    @asynccontextmanager
    async def as_only_writer(self) -> AsyncIterator[None]:
        """A cancellation halts the body, and gets through after `Timing.wind_down` at most."""
        async with self._lease():
            self.began = True
            self.memory.reload()
            body, done = anyio.CancelScope(shield=True), anyio.Event()
            async with alongside(self.events.deliver, self._notice_drains), task_group() as group:
                group.start_soon(self._notice_cancellation, body, done)
                try:
                    with body, self.live.following():
                        yield
                        await self.events.flush(_LAST_EVENTS if self.halted else self.timing.lag)
                finally:
                    done.set()
                if body.cancelled_caught:
                    self.halt(Ending.ERROR, "time ran out: the next run puts back what is left")
            if self._crash:
                raise self._crash
            await anyio.lowlevel.checkpoint()

    def _lease(self) -> AbstractAsyncContextManager[None]:
        """A drain has taken it already, for its cordon and this run together."""
        if holds_lease(self.client):
            return nullcontext()
        home, timing = self.live.cache.store.home, self.timing.lease
        return hold_lease(
            self.client, home, LEASE_NAME, self.identity, timing, on_wanted=self._give_way
        )

    def _give_way(self, identity: str) -> None:
        self.halt(Ending.INTERRUPTED, f"{identity} needs the Lease for a drain")

    async def _notice_drains(self) -> None:
        """Someone else's drain goes ahead of whatever the run is doing."""
        held = HeldDrains(self.live.cache.store)
        unsubscribe = self.live.cache.subscribe(held.notice)
        try:
            while True:
                if held.due(now := anyio.current_time()):
                    held.looked(now)
                    self.look_again()
                await anyio.sleep(_DRAIN_TICK)
        finally:
            unsubscribe()

    async def _notice_cancellation(self, body: anyio.CancelScope, done: anyio.Event) -> None:
        try:
            await done.wait()
        finally:
            if not done.is_set():
                self.halt(Ending.INTERRUPTED, "it was told to stop")
                body.deadline = anyio.current_time() + self.timing.wind_down
