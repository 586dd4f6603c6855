"""One writer at a time, by a coordination.k8s.io Lease."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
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

    def check(self) -> None:
        """Goes by the clock, so it holds even if the event loop was stalled."""
        if anyio.current_time() >= self._good_until:
            raise LeaseLost(self._label, self._trouble)

    async def acquire(self) -> None:
        seen, seen_at, failures = None, 0.0, 0
        while True:
            spec = await self._read()
            holder = spec.get("holderIdentity")
            if holder and not self._is_ours():
                duration = spec.get("leaseDurationSeconds") or self._timing.duration
                if seen not in (None, spec) or duration > LONGEST_WAIT:
                    raise LeaseHeld(self._label, holder)
                if seen is None:
                    seen, seen_at = spec, anyio.current_time()
                    log.info("waiting for the Lease", holder=one_line(holder), at_most=duration)
                if anyio.current_time() < seen_at + duration:
                    await anyio.sleep(self._timing.retry / 4)
                    continue
            try:
                self._claimed = True
                await self._renew()
                return
            except (ApiError, OutcomeUnknown) as error:
                failures += 1
                refused = isinstance(error, ApiError) and error.status < 500 and error.status != 409
                if refused or failures == MOST_FAILED_CLAIMS:
                    raise
                await anyio.sleep(self._client.pause(failures, error))

    async def keep(self) -> None:
        while True:
            with anyio.CancelScope(deadline=self._good_until):
                await anyio.sleep(self._timing.retry)
                await self._renew_persistently()
            self.check()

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
                        await self._write({"holderIdentity": "", "leaseDurationSeconds": 1})
                    return

    @property
    def _spec(self) -> dict[str, Any]:
        return self._record.get("spec") or {}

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

    async def _write(self, changes: dict[str, Any]) -> None:
        if self._record:
            body = self._record | {"spec": self._spec | changes}
            await self._exchange("PUT", self._path, body)
        else:
            body = {"metadata": {"name": self._name, "labels": MANAGED_BY}, "spec": changes}
            await self._exchange("POST", self._collection, body)

    async def _exchange(self, method: str, path: str, body: Any = None) -> None:
        # Short, so that one hung request leaves time for another before the deadline.
        timeout = self._timing.deadline / 3
        reply = await self._client.request(method, path, body, timeout=timeout, for_lease=True)
        self._record = msgspec.json.decode(reply)


@asynccontextmanager
async def hold_lease(
    client: Client, namespace: str, name: str, identity: str, timing: LeaseTiming | None = None
) -> AsyncIterator[None]:
    """Runs the body as the only writer, or raises `LeaseHeld`.

    If the Lease is lost, every write raises `LeaseLost`, the body is cancelled, and `LeaseLost`
    comes out. Renewal goes on while a body cancelled from outside puts things back.
    """
    lease = _Lease(client, namespace, name, identity, timing or LeaseTiming())
    earlier_guard = client.write_guard
    try:
        await lease.acquire()
        client.write_guard = lease.check
        async with alongside(lease.keep):
            yield
    finally:
        await lease.release()
        client.write_guard = earlier_guard
