"""Requests to the API server: paced, timed out, and retried only where that is safe."""

import os
import random
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import anyio
import msgspec
import tenacity

from rebalancer.errors import ClusterError, InputError
from rebalancer.kube.errors import ApiError, OutcomeUnknown, Unreachable
from rebalancer.kube.kubeconfig import find_target
from rebalancer.kube.transport import Credentials, Transport

__all__ = ["ApiError", "Client", "Limits", "OutcomeUnknown", "Unreachable", "api_path", "connect"]

T = TypeVar("T")
Params = Mapping[str, str | int]
Reader = Callable[[aiohttp.ClientResponse], Awaitable[T]]
TRANSPORT_ERRORS = (aiohttp.ClientError, OSError)


@dataclass(frozen=True, slots=True)
class Limits:
    """Times are in seconds."""

    rate: float = 100
    burst: int = 200
    connect: float = 5
    request: float = 30
    silence: float = 75
    """The longest pause within a list; the server itself gives up on one after 60."""
    retry_for: float = 30
    first_pause: float = 0.1
    longest_pause: float = 10


@dataclass(frozen=True, slots=True)
class _Request:
    method: str
    path: str
    timeout: aiohttp.ClientTimeout
    params: Params | None = None
    body: Any = None
    for_lease: bool = False

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


def api_path(template: str, *segments: str) -> str:
    """Fills each {} with a name, which stays one segment whatever it holds."""
    for segment in segments:
        if segment in ("", ".", ".."):
            raise InputError(f"{segment!r} is not a valid Kubernetes name")
    return template.format(*(quote(segment, safe="") for segment in segments))


class Client:
    """A request returns the reply's bytes, or raises `ApiError` for a refusal.

    With no answer, a read raises `Unreachable` and a write `OutcomeUnknown`.
    """

    def __init__(self, transport: Transport, limits: Limits, read_only: bool) -> None:
        self.server = transport.target.cluster.server
        self.context = transport.target.context
        self.version = ""
        """The server's gitVersion, such as v1.34.1; empty if it does not tell."""
        self.limits = limits
        self.read_only = read_only
        self.write_guard: Callable[[], None] | None = None
        """Called just before each attempt at a write; it raises to forbid it."""
        self.calls: Counter[str] = Counter()
        """Requests sent, by HTTP method, retries included."""
        self._transport = transport
        self._next_turn = float("-inf")

    async def get(self, path: str, params: Params | None = None) -> bytes:
        return await self.request("GET", path, params=params)

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Params | None = None,
        *,
        timeout: float | None = None,
        for_lease: bool = False,
    ) -> bytes:
        """A PATCH of a dict is a merge patch, and of a list a JSON patch.

        `for_lease` skips the rate limit and the write guard, which exist for other traffic.
        """
        if self.read_only and method != "GET":
            raise AssertionError(f"{method} {path} on a read-only client")
        limit = aiohttp.ClientTimeout(timeout or self.limits.request, self.limits.connect)
        request = _Request(method, path, limit, params, body, for_lease)
        return await self._with_retries(request, aiohttp.ClientResponse.read, self.limits.retry_for)

    async def stream(
        self,
        path: str,
        params: Params,
        read: Reader[T],
        *,
        silence: float | None = None,
        retry_for: float | None = None,
    ) -> T:
        """A GET whose reply `read` takes as it arrives; on a retry, `read` starts again."""
        limit = aiohttp.ClientTimeout(
            connect=self.limits.connect, sock_read=silence or self.limits.silence
        )
        request = _Request("GET", path, limit, params)
        patience = self.limits.retry_for if retry_for is None else retry_for
        return await self._with_retries(request, read, patience)

    async def greet(self) -> None:
        """Fails within seconds if the server is not there, where later requests would persist."""
        request = _Request("GET", "/version", aiohttp.ClientTimeout(self.limits.connect))
        try:
            try:
                reply = await self._with_retries(request, aiohttp.ClientResponse.read, patience=1.5)
            except ApiError as error:
                if not _may_retry(request, error):
                    raise
                reply = await self.get(request.path)  # it is there, only busy
            self.version = str(msgspec.json.decode(reply)["gitVersion"])
        except ApiError as error:
            if error.status not in (403, 404):  # some gateways hide the version
                raise
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ClusterError(
                f"{self.server} is not a Kubernetes API server: check the kubeconfig's server"
            ) from None

    def pause(self, failures: int, error: BaseException | None) -> float:
        """Exponential with jitter, and no sooner than the server asked."""
        asked = (error.retry_after or 0) if isinstance(error, ApiError) else 0
        grown = self.limits.first_pause * 2.0 ** min(failures - 1, 16)
        return min(max(asked, grown), self.limits.longest_pause) * random.uniform(1, 1.5)

    async def _with_retries(self, request: _Request, read: Reader[T], patience: float) -> T:
        retrying = tenacity.AsyncRetrying(
            sleep=anyio.sleep,
            reraise=True,
            retry=tenacity.retry_if_exception(lambda error: _may_retry(request, error)),
            wait=lambda state: self.pause(
                state.attempt_number, state.outcome.exception() if state.outcome else None
            ),
            stop=tenacity.stop_before_delay(patience),
        )
        try:
            return await retrying(self._authenticated, request, read)
        except TRANSPORT_ERRORS as error:
            # aiohttp's errors carry the request's headers, so they are not chained.
            kind = Unreachable if request.method == "GET" else OutcomeUnknown
            raise kind(self._describe(request, error)) from None
        except ApiError as error:
            if request.method != "GET" and error.status in (502, 504):
                raise OutcomeUnknown(f"{error}; it may have taken effect") from None
            raise

    async def _authenticated(self, request: _Request, read: Reader[T]) -> T:
        credentials = await self._transport.credentials()
        try:
            return await self._attempt(request, credentials, read)
        except ApiError as error:
            if error.status != 401:
                raise
        return await self._attempt(request, await self._transport.credentials(credentials), read)

    async def _attempt(self, request: _Request, credentials: Credentials, read: Reader[T]) -> T:
        if not request.for_lease:
            await self._wait_for_turn()
            if request.method != "GET" and self.write_guard:
                self.write_guard()
        self.calls[request.method] += 1
        response = await self._transport.send(
            request.method, request.path, credentials, request.timeout, request.params, request.body
        )
        try:
            if response.status < 300:
                return await read(response)
            body = await response.read()
            if secret := credentials.authorization.partition(" ")[2]:
                body = body.replace(secret.encode(), b"[hidden]")  # gateways may echo headers
            asked = response.headers.get("Retry-After", "")
            retry_after = float(asked) if asked.isdecimal() else None
            raise ApiError(str(request), response.status, body, retry_after)
        finally:
            response.release()

    async def _wait_for_turn(self) -> None:
        """A token bucket, kept as the time at which the next request may go."""
        now, gap = anyio.current_time(), 1 / self.limits.rate
        turn = max(self._next_turn, now - (self.limits.burst - 1) * gap)
        self._next_turn = turn + gap
        await anyio.sleep(max(turn - now, 0))

    def _describe(self, request: _Request, error: BaseException) -> str:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", "it does not verify")
            return (
                f"the certificate of {self.server} is not trusted ({why}): "
                "check the kubeconfig's certificate-authority and tls-server-name"
            )
        if isinstance(error, ssl.SSLError):
            return f"TLS with {self.server} failed: check its port, and the client certificate"
        if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
            return f"the proxy did not connect to {self.server}: check proxy-url or HTTPS_PROXY"
        if isinstance(error, aiohttp.ClientConnectorDNSError):
            why = "its name does not resolve"
        elif isinstance(error, aiohttp.ClientConnectorError):
            why = os.strerror(error.errno).lower() if error.errno else "no connection"
        else:
            why = f"{request} {'timed out' if isinstance(error, TimeoutError) else 'was cut off'}"
        return (
            f"cannot reach the API server {self.server} ({why}): "
            f"check the network, and that {self.context!r} is the right context"
        )


def _may_retry(request: _Request, error: BaseException) -> bool:
    """A write is sent again only when the server is known not to have acted on it."""
    reading = request.method == "GET"
    if isinstance(error, ApiError):
        if error.status == 429:
            return not (error.by_disruption_budget or "admission webhook" in error.message)
        return reading and error.status in (500, 502, 503, 504)
    if isinstance(error, aiohttp.ClientSSLError):
        return False
    never_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    return never_sent or (reading and isinstance(error, TRANSPORT_ERRORS))


@asynccontextmanager
async def connect(
    kubeconfig: Path | None = None,
    context: str | None = None,
    *,
    as_user: str = "",
    as_groups: Sequence[str] = (),
    read_only: bool = False,
    limits: Limits | None = None,
) -> AsyncIterator[Client]:
    transport = Transport(lambda: find_target(kubeconfig, context, as_user, as_groups))
    try:
        client = Client(transport, limits or Limits(), read_only)
        await client.greet()
        yield client
    finally:
        with anyio.move_on_after(2, shield=True):
            await transport.close()
