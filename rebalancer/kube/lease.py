"""One writer at a time, by a coordination.k8s.io Lease.

An urgent writer names itself in an annotation, and the holder hands the Lease straight to it, so
no third one can take it in between. If it has died by then, the Lease runs out like any other.
"""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import anyio
import msgspec
import structlog

from rebalancer.cluster.marks import MANAGED_BY
from rebalancer.errors import ClusterError
from rebalancer.kube.client import Client, api_path
from rebalancer.kube.errors import ApiError, OutcomeUnknown, one_line
from rebalancer.kube.tasks import alongside

log = structlog.get_logger()
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{}/leases"
LONGEST_WAIT = 120
RELEASE_TIMEOUT = 3
MOST_FAILED_CLAIMS = 8
NEXT_HOLDER = (
    "rebalancer/next-holder"  # annotation: the acquireTime and the identity, after a space
)


class LeaseHeld(ClusterError):
    def __init__(self, lease: str, holder: str) -> None:
        self.holder = one_line(holder)
        super().__init__(
            f"{self.holder} is rebalancing now and holds the Lease {lease}: "
            "try again when it has finished"
        )


class LeaseLost(ClusterError):
    def __init__(self, lease: str, why: str) -> None:
        super().__init__(f"lost the Lease {lease} ({why})")


@dataclass(frozen=True, slots=True)
class LeaseTiming:
    """Seconds. The holder stops at `deadline`, well before others take over at `duration`."""

    duration: int = 15
    deadline: float = 10
    retry: float = 2


def micro_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class _Lease:
    def __init__(
        self, client: Client, namespace: str, name: str, identity: str, timing: LeaseTiming
    ) -> None:
        self._client, self._name, self._timing = client, name, timing
        self._label = f"{namespace}/{name}"
        self._collection = api_path(LEASES, namespace)
        self._path = api_path(LEASES + "/{}", namespace, name)
        # The time tells this tenure from that of another process with the same identity.
        self._claim = {"holderIdentity": identity, "acquireTime": micro_time(datetime.now(UTC))}
        self._record: dict[str, Any] = {}
        self._good_until = -math.inf
        self._trouble = "it was not renewed in time"
        self._claimed = False
        self._signature = f"{self._claim['acquireTime']} {identity}"

    def check(self) -> None:
        """Goes by the clock, so it holds even if the event loop was stalled."""
        if anyio.current_time() >= self._good_until:
            raise LeaseLost(self._label, self._trouble)

    async def acquire(self, urgent: bool) -> None:
        seen, seen_at, failures = None, 0.0, 0
        while True:
            spec = await self._read()
            holder = spec.get("holderIdentity")
            if holder and not self._is_ours():
                duration = spec.get("leaseDurationSeconds") or self._timing.duration
                if (seen not in (None, spec) and not urgent) or duration > LONGEST_WAIT:
                    raise LeaseHeld(self._label, holder)
                if seen is None:
                    log.info("waiting for the Lease", holder=one_line(holder), duration=duration)
                if seen != spec:
                    seen, seen_at = spec, anyio.current_time()
                if urgent and not self._next_claim():
                    await self._ask_to_be_next()
                if anyio.current_time() < seen_at + duration:
                    await anyio.sleep(self._timing.retry / 4)
                    continue
            try:
                self._claimed = True
                await self._renew()
                break
            except (ApiError, OutcomeUnknown) as error:
                failures += 1
                if _is_refusal(error) or failures == MOST_FAILED_CLAIMS:
                    raise
                await anyio.sleep(self._client.pause(failures, error))
        if not urgent and (ahead := self._next_claim()):
            raise LeaseHeld(self._label, ahead["holderIdentity"])  # the release hands it over

    async def _ask_to_be_next(self) -> None:
        self._claimed = True
        try:
            await self._write({}, next_holder=self._signature)
        except (ApiError, OutcomeUnknown) as error:
            if _is_refusal(error):
                raise

    async def keep(self, on_wanted: Callable[[str], None] | None) -> None:
        while True:
            with anyio.CancelScope(deadline=self._good_until):
                await anyio.sleep(self._timing.retry)
                await self._renew_persistently()
            self.check()
            if on_wanted and (waiting := self._next_claim()):
                on_wanted(one_line(waiting["holderIdentity"]))

    async def _renew_persistently(self) -> None:
        in_doubt = False
        while True:
            try:
                if in_doubt:
                    await self._read()
                    if not self._is_ours():
                        holder = self._spec.get("holderIdentity")
                        self._trouble = f"{one_line(holder)} took it" if holder else "it was reset"
                        self._good_until = -math.inf
                        return
                await self._renew()
                return
            except ClusterError as error:
                self._trouble = f"renewing failed: {error}"
                if in_doubt:
                    await anyio.sleep(self._timing.retry / 4)
                in_doubt = True

    async def release(self) -> None:
        """Best effort: a Lease that is not released runs out."""
        self._good_until = -math.inf
        with anyio.move_on_after(RELEASE_TIMEOUT, shield=True):
            for _ in range(3 if self._claimed else 0):
                with suppress(ClusterError):
                    await self._read()
                    if self._is_ours():
                        free = {"holderIdentity": "", "leaseDurationSeconds": 1}
                        await self._write(self._hand_over() or free, next_holder="")
                    elif self._next_holder == self._signature:
                        await self._write({})
                    return

    @property
    def _spec(self) -> dict[str, Any]:
        return self._record.get("spec") or {}

    @property
    def _next_holder(self) -> str:
        return str(self._record.get("metadata", {}).get("annotations", {}).get(NEXT_HOLDER, ""))

    def _next_claim(self) -> dict[str, str] | None:
        """That of the writer who has asked to be next, if it can be read."""
        time, _, identity = self._next_holder.partition(" ")
        try:
            time = micro_time(datetime.fromisoformat(time))
        except (ValueError, OverflowError):
            return None
        return {"holderIdentity": identity, "acquireTime": time} if identity else None

    def _hand_over(self) -> dict[str, Any] | None:
        transitions = self._spec.get("leaseTransitions", 0) + 1
        return (claim := self._next_claim()) and claim | {"leaseTransitions": transitions}

    def _is_ours(self) -> bool:
        return self._claim.items() <= self._spec.items()

    async def _renew(self) -> None:
        # Others start their count when they see the write, which is after this moment.
        started = anyio.current_time()
        transitions = self._spec.get("leaseTransitions", 0)
        takeover = bool(self._record) and not self._is_ours()
        await self._write(
            self._claim
            | {
                "renewTime": micro_time(datetime.now(UTC)),
                "leaseDurationSeconds": self._timing.duration,
                "leaseTransitions": transitions + takeover,
            }
        )
        self._good_until = started + self._timing.deadline

    async def _read(self) -> dict[str, Any]:
        try:
            await self._exchange("GET", self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            self._record = {}
        return self._spec

    async def _write(self, changes: dict[str, Any], next_holder: str | None = None) -> None:
        """Unless `next_holder` is given, another's request to be next stays, and our own ends."""
        if self._record:
            if next_holder is None:
                next_holder = "" if self._next_holder == self._signature else self._next_holder
            meta = self._record["metadata"]
            notes = meta.get("annotations", {}) | {NEXT_HOLDER: next_holder}
            if not next_holder:
                del notes[NEXT_HOLDER]
            meta = meta | {"annotations": notes}
            body = self._record | {"metadata": meta, "spec": self._spec | changes}
            await self._exchange("PUT", self._path, body)
        else:
            body = {"metadata": {"name": self._name, "labels": MANAGED_BY}, "spec": changes}
            await self._exchange("POST", self._collection, body)

    async def _exchange(self, method: str, path: str, body: Any = None) -> None:
        # Short, so that one hung request leaves time for another before the deadline.
        timeout = self._timing.deadline / 3
        reply = await self._client.request(method, path, body, timeout=timeout, for_lease=True)
        self._record = msgspec.json.decode(reply)


def _is_refusal(error: ClusterError) -> bool:
    return isinstance(error, ApiError) and error.status < 500 and error.status != 409


def holds_lease(client: Client) -> bool:
    return client.write_guard is not None


@asynccontextmanager
async def hold_lease(
    client: Client,
    namespace: str,
    name: str,
    identity: str,
    timing: LeaseTiming | None = None,
    *,
    urgent: bool = False,
    on_wanted: Callable[[str], None] | None = None,
) -> AsyncIterator[None]:
    """Runs the body as the only writer, or raises `LeaseHeld`.

    An `urgent` writer waits for a live holder instead. That holder's `on_wanted` is given its
    identity, and should bring the body to an end.

    If the Lease is lost, every write raises `LeaseLost`, the body is cancelled, and `LeaseLost`
    comes out. Renewal goes on while a body cancelled from outside puts things back.
    """
    lease = _Lease(client, namespace, name, identity, timing or LeaseTiming())
    earlier_guard = client.write_guard
    try:
        await lease.acquire(urgent)
        client.write_guard = lease.check
        async with alongside(partial(lease.keep, on_wanted)):
            yield
    finally:
        await lease.release()
        client.write_guard = earlier_guard
