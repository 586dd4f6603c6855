"""A proxy on loopback that stands before the real API server and misbehaves on demand.

with FaultProxy(cluster.kubeconfig, seed=7, rates={Fault.SHED: 0.1}) as proxy:
    proxy.inject(Fault.LOST_REPLY, lambda call: call.path.endswith("/eviction"))
    proxy.after_write = lambda call: process.kill()
    ...  # point the product at proxy.kubeconfig
    assert not proxy.writes
"""

import asyncio
import json
import random
import secrets
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import aiohttp
from aiohttp import web

from rebalancer.kube.kubeconfig import find_target
from rebalancer.kube.transport import Transport
from testbed.metrics_api import MetricsApi


class Fault(StrEnum):
    SHED = "429 from priority and fairness"
    BUDGET = "429 from a disruption budget"
    WEBHOOK = "429 from an admission webhook"
    ERROR = "500, with nothing done"
    FORBIDDEN = "403"
    DROP = "connection dropped, with nothing done"
    HANG = "no answer, with nothing done"
    LOST_REPLY = "connection dropped after the write took effect"
    LATE_TIMEOUT = "504 after the write took effect"
    LATE_HANG = "no answer after the write took effect"
    CUT = "a list or watch cut in the middle"
    GONE = "410 inside a watch"
    EXPIRED_TOKEN = "401, and a new token in the token file"


@dataclass(slots=True)
class Call:
    method: str
    path: str
    query: dict[str, str]
    body: Any
    fault: Fault | None = None
    status: int | None = None
    """What the API server said, or the proxy in its place."""

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch") in ("1", "true")

    @property
    def is_lease(self) -> bool:
        return self.path.startswith("/apis/coordination.k8s.io/")

    def can_suffer(self, fault: Fault) -> bool:
        match fault:
            case Fault.BUDGET | Fault.WEBHOOK:
                return self.path.endswith("/eviction")
            case Fault.LOST_REPLY | Fault.LATE_TIMEOUT | Fault.LATE_HANG:
                return self.is_write
            case Fault.CUT:
                return not self.is_write
            case Fault.GONE:
                return self.is_watch
        return True


Hook = Callable[[Call], Fault | None]
"""Runs in a thread while the write waits, and may return a fault for it. Before the write, DROP
keeps it from the API server; after, any fault loses the reply."""

# Faults that a healthy client rides out without waiting for a time-out.
STORM = {
    Fault.SHED: 0.03,
    Fault.BUDGET: 0.1,
    Fault.ERROR: 0.03,
    Fault.DROP: 0.02,
    Fault.LOST_REPLY: 0.05,
    Fault.LATE_TIMEOUT: 0.05,
    Fault.CUT: 0.05,
    Fault.GONE: 0.05,
    Fault.EXPIRED_TOKEN: 0.005,
}


@dataclass(slots=True)
class _Rule:
    fault: Fault
    when: Callable[[Call], bool]
    times: float


def _status(code: int, reason: str, message: str, **more: Any) -> dict[str, Any]:
    head = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
    return head | {"code": code, "reason": reason, "message": message} | more


_REFUSALS = {
    Fault.BUDGET: _status(
        429,
        "TooManyRequests",
        "Cannot evict pod as it would violate the pod's disruption budget.",
        details={"causes": [{"reason": "DisruptionBudget", "message": "no disruption allowed"}]},
    ),
    Fault.WEBHOOK: _status(
        429, "", 'admission webhook "zones.example" denied the request: another zone is down'
    ),
    Fault.ERROR: _status(500, "InternalError", "etcdserver: leader changed"),
    Fault.FORBIDDEN: _status(403, "Forbidden", 'forbidden: User "proxied" cannot do this'),
    Fault.EXPIRED_TOKEN: _status(401, "Unauthorized", "Unauthorized"),
    Fault.LATE_TIMEOUT: _status(504, "Timeout", "request did not complete within the timeout"),
}
_AFTER_THE_WRITE = (Fault.LOST_REPLY, Fault.LATE_TIMEOUT, Fault.LATE_HANG)


class FaultProxy:
    """Runs in its own thread, so it serves subprocesses and async tests alike."""

    def __init__(
        self,
        upstream: Path,
        *,
        seed: int = 0,
        rates: Mapping[Fault, float] | None = None,
        anonymous: bool = False,
    ) -> None:
        """`anonymous` asks for no token, since Go's clients send none over plain HTTP."""
        self._anonymous = anonymous
        self.rates = dict(rates or {})
        self.calls: list[Call] = []
        self.before_write: Hook | None = None
        self.after_write: Hook | None = None
        self.metrics = MetricsApi()
        self._upstream, self._seed = Path(upstream), seed
        self._rules: list[_Rule] = []
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._watches: set[asyncio.BaseTransport] = set()
        self._stalled_until = 0.0
        self._port = 0
        self._runner: web.BaseRunner | None = None

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory()
        self.kubeconfig = Path(self._folder.name, "kubeconfig")
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._transport = Transport(lambda: find_target(self._upstream, None))
        self.expire_token()
        self.come_up()
        config = {
            "current-context": "proxied",
            "contexts": [{"name": "proxied", "context": {"cluster": "proxy", "user": "proxied"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": self.url}}],
            "users": [{"name": "proxied", "user": {"tokenFile": "token"}}],
        }
        self.kubeconfig.write_text(json.dumps(config))
        return self

    def __exit__(self, *_: object) -> None:
        self.go_down()
        self._run(self._transport.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._folder.cleanup()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}"

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.is_write]

    def inject(
        self, fault: Fault, when: Callable[[Call], bool] = lambda _: True, times: float = 1
    ) -> None:
        """The next `times` requests that match, and can suffer it, do; math.inf means all."""
        self._rules.append(_Rule(fault, when, times))

    def heal(self) -> None:
        self._rules, self.rates = [], {}

    def expire_token(self) -> None:
        token = secrets.token_hex(16)
        draft = self.kubeconfig.with_name("token.new")
        draft.write_text(token)
        draft.replace(self.kubeconfig.with_name("token"))
        self.token = token

    def cut_watches(self) -> None:
        for connection in list(self._watches):
            self._loop.call_soon_threadsafe(connection.abort)  # type: ignore[attr-defined]

    def stall_watches(self, seconds: float) -> None:
        """They stay open, and deliver nothing for that long."""
        self._stalled_until = time.monotonic() + seconds

    def go_down(self) -> None:
        """Drops every connection and refuses new ones, like a server that is restarting."""
        if runner := self._runner:
            self._runner = None
            self._run(runner.cleanup())

    def come_up(self) -> None:
        async def listen() -> None:
            server = web.Server(self._handle, handler_cancellation=True, access_log=None)
            self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
            self._port = self._runner.addresses[0][1]

        self._run(listen())

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    def _choose(self, call: Call) -> Fault | None:
        for rule in self._rules:
            if rule.times > 0 and call.can_suffer(rule.fault) and rule.when(call):
                rule.times -= 1
                return rule.fault
        # Keyed by the request, so the order in which concurrent ones arrive does not matter.
        key = (call.method, call.path)
        self._repeats[key] += 1
        dice = random.Random(f"{self._seed} {key} {self._repeats[key]}")
        hits = (f for f, rate in self.rates.items() if dice.random() < rate and call.can_suffer(f))
        return next(hits, None)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        text = await request.read()
        body = json.loads(text) if text else None
        call = Call(request.method, request.path, dict(request.query), body)
        self.calls.append(call)
        if not self._anonymous and request.headers.get("Authorization") != f"Bearer {self.token}":
            return await self._misbehave(request, call, Fault.EXPIRED_TOKEN)
        call.fault = self._choose(call)
        if call.is_write and self.before_write:
            call.fault = _as_fault(await asyncio.to_thread(self.before_write, call)) or call.fault
        if call.fault is Fault.EXPIRED_TOKEN:
            self.expire_token()
        if call.fault and call.fault not in (Fault.CUT, *_AFTER_THE_WRITE):
            return await self._misbehave(request, call, call.fault)
        if (
            readings := self.metrics.answer(call.path, call.query.get("labelSelector", ""))
        ) is not None:
            call.status = 200
            return web.json_response(readings)
        with suppress(aiohttp.ClientError, OSError):
            if call.is_write:
                # A write that was sent goes through, even if its sender has been killed.
                reply = await asyncio.shield(self._write(request, call))
                return await self._misbehave(request, call, call.fault) if call.fault else reply
            return await self._read(request, call)
        return _drop(request)

    async def _forward(self, request: web.BaseRequest, call: Call) -> aiohttp.ClientResponse:
        credentials = await self._transport.credentials()
        timeout = aiohttp.ClientTimeout(connect=5, sock_read=600)
        reply = await self._transport.send(
            call.method, request.raw_path, credentials, timeout, body=call.body
        )
        call.status = reply.status
        return reply

    async def _write(self, request: web.BaseRequest, call: Call) -> web.Response:
        async with await self._forward(request, call) as reply:
            body = await reply.read()
        if self.after_write and _as_fault(await asyncio.to_thread(self.after_write, call)):
            call.fault = Fault.LOST_REPLY
        return web.Response(status=reply.status, body=body, headers=_headers(reply))

    async def _read(self, request: web.BaseRequest, call: Call) -> web.StreamResponse:
        connection = request.transport
        async with await self._forward(request, call) as reply:
            response = web.StreamResponse(status=reply.status, headers=_headers(reply))
            if call.is_watch and connection:
                self._watches.add(connection)
            try:
                await response.prepare(request)
                async for data in reply.content.iter_any():
                    if call.fault is Fault.CUT:
                        await response.write(data[: len(data) // 2])
                        return _drop(request)
                    if call.is_watch:
                        await asyncio.sleep(max(self._stalled_until - time.monotonic(), 0))
                    await response.write(data)
            finally:
                self._watches.discard(connection)  # type: ignore[arg-type]
        return response

    async def _misbehave(
        self, request: web.BaseRequest, call: Call, fault: Fault
    ) -> web.StreamResponse:
        if refusal := _REFUSALS.get(fault):
            call.status = call.status or refusal["code"]
            return web.json_response(refusal, status=refusal["code"])
        if fault is Fault.SHED:
            call.status = 429
            text = "Too many requests, please try again later."
            return web.Response(status=429, text=text, headers={"Retry-After": "1"})
        if fault is Fault.GONE:
            event = {"type": "ERROR", "object": _status(410, "Expired", "too old resource version")}
            return web.Response(text=json.dumps(event) + "\n", content_type="application/json")
        if fault in (Fault.HANG, Fault.LATE_HANG):
            await asyncio.Event().wait()  # until the client hangs up
        return _drop(request)


def _as_fault(returned: object) -> Fault | None:
    """Hooks are often lambdas, which return whatever their last call did."""
    return returned if isinstance(returned, Fault) else None


def _headers(reply: aiohttp.ClientResponse) -> dict[str, str]:
    return {
        key: reply.headers[key] for key in ("Content-Type", "Retry-After") if key in reply.headers
    }


def _drop(request: web.BaseRequest) -> web.Response:
    if request.transport:
        request.transport.close()
    return web.Response()
