"""Writes pins to the PinSet, by the API server's clock, and sees that the policy has them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import anyio

from rebalancer.cluster.marks import MANAGED_BY, expiry_text
from rebalancer.cluster.pins import API_VERSION, KIND, PINS_NAME, RESOURCE
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, Document, is_gone, may_pass
from rebalancer.executor.timing import Timing
from rebalancer.kube.client import ApiError, Client, OutcomeUnknown

COLLECTION = f"/apis/{API_VERSION}/{RESOURCE}"
PATH = f"{COLLECTION}/{PINS_NAME}"
# The scheduler waits up to 10 s between two tries, so a pin delays no pod by more than 20 s.
LIFETIME = 10
# An API server looks for new kinds every 30 s, and its policy is silent until it knows ours.
DISCOVERY = 45
_ANSWER = re.compile(r"sees PinSet (?P<uid>\S+) (?P<generation>\d+) at (?P<time>\S+)")
_PROBE = {"dryRun": "All", "fieldManager": "rebalancer-probe"}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


class PinsBroken(ClusterError):
    """Pins do not work on this cluster, or not with these credentials."""


class _Reading(NamedTuple):
    """Of the API server's clock, which was at least `server` at `ours` on the event loop's."""

    server: datetime
    ours: float


class PinSetWriter:
    """Changes that are asked for while a request is under way go together in the next one."""

    def __init__(self, client: Client, timing: Timing) -> None:
        self._client, self._timing, self._api = client, timing, Api(client, timing)
        self._lock = anyio.Lock()
        self._pending: dict[str, Sequence[str]] = {}  # no nodes: the pin is to be removed
        self._batches = 0  # how often the pending changes have been taken
        self._ends: dict[str, float] = {}
        self._clock: _Reading | None = None
        self.broken = ""  # why a write has failed; no pin is set after that

    def seconds_left(self, key: str) -> float:
        """0 for a pin that the policy is not known to enforce."""
        return max(self._ends.get(key, 0) - anyio.current_time(), 0)

    async def set(self, nodes: Mapping[str, Sequence[str]]) -> None:
        """Sets or renews pins, and returns once the policy sees them. Raises `PinsBroken`."""
        self._pending |= nodes
        await self._flush()
        if self.broken:
            raise PinsBroken(self.broken)

    async def remove(self, keys: Iterable[str]) -> None:
        """A pin that cannot be removed ends by itself, so a refusal is not raised."""
        for key in keys:
            self._pending[key] = ()
            self._ends.pop(key, None)
        await self._flush()

    async def connect(self, patience: float) -> None:
        """Creates the PinSet if there is none, and waits for the policy. Raises `PinsBroken`."""
        try:
            stored = await self._api.find(COLLECTION, PINS_NAME)
            if not stored:
                stored, patience = await self._create(), max(patience, DISCOVERY)
            await self._await_policy(stored, patience)
        except (ApiError, OutcomeUnknown) as error:
            raise PinsBroken(_explain(error)) from None

    async def _flush(self) -> None:
        ours = self._batches + 1
        async with self._lock:
            if self._batches >= ours:
                return
            try:
                if not (self._clock or self.broken) and any(self._pending.values()):
                    await self.connect(self._timing.pin_answer)
                changes, self._pending = self._pending, {}
                self._batches += 1
                await self._write({k: v for k, v in changes.items() if not (v and self.broken)})
            except (PinsBroken, ApiError, OutcomeUnknown) as error:
                self.broken = self.broken or _explain(error)

    async def _write(self, changes: dict[str, Sequence[str]]) -> None:
        if not changes:
            return
        until, end = self._next_end() if any(changes.values()) else ("", 0)
        pins = {k: {"nodes": v, "until": until} if v else None for k, v in changes.items()}
        async for last in self._api.tries():
            try:
                stored = await self._api.write("PATCH", PATH, {"pins": pins})
                break
            except ClusterError as error:
                if is_gone(error) and not until:
                    return
                if last or not may_pass(error):
                    raise
        if until:
            await self._await_policy(stored, self._timing.pin_answer)
            kept = (key for key, nodes in changes.items() if nodes and self._pending.get(key) != ())
            self._ends |= dict.fromkeys(kept, end)

    def _next_end(self) -> tuple[str, float]:
        """By the server's clock, and by ours. The computer's time of day plays no part."""
        assert self._clock
        server, ours = self._clock
        seconds = int(anyio.current_time() - ours) + LIFETIME
        # The reading leaves out the fraction of a second, so the pin may end that much sooner.
        return expiry_text(server + timedelta(seconds=seconds)), ours + seconds - 1

    async def _create(self) -> Document:
        metadata = {"name": PINS_NAME, "labels": MANAGED_BY}
        new = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata}
        try:
            return await self._api.write("POST", COLLECTION, new)
        except ClusterError as error:
            if may_pass(error) and (stored := await self._api.find(COLLECTION, PINS_NAME)):
                return stored
            raise

    async def _await_policy(self, stored: Document, patience: float) -> None:
        meta, pause = stored["metadata"], _FIRST_PAUSE
        deadline = anyio.current_time() + patience
        while True:
            late = anyio.current_time() > deadline
            seen = await self._probe()
            if (
                seen
                and seen["uid"] == meta["uid"]
                and int(seen["generation"]) >= meta["generation"]
            ):
                self._clock = _Reading(datetime.fromisoformat(seen["time"]), anyio.current_time())
                return
            if late:
                raise PinsBroken(f"the admission policy {PINS_NAME} does not answer")
            await anyio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _probe(self) -> re.Match[str] | None:
        """The policy refuses this dry run, and says what it sees."""
        try:
            body, timeout = {"probe": "?"}, self._timing.write
            await self._client.request("PATCH", PATH, body, _PROBE, timeout=timeout)
        except (ApiError, OutcomeUnknown) as error:
            if not (seen := _ANSWER.search(str(error))) and not may_pass(error):
                raise
            return seen
        return None


def _explain(error: ClusterError) -> str:
    return f"the {KIND} {PINS_NAME} is missing" if is_gone(error) else str(error)
