"""One authenticated HTTP exchange with the API server: TLS, proxy and fresh credentials."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import anyio
from kubernetes_asyncio.client.rest import RESTClientObject

from rebalancer import __version__
from rebalancer.errors import InputError
from rebalancer.kube.credentials import current_login
from rebalancer.kube.impersonation import impersonation_headers
from rebalancer.kube.kubeconfig import Target
from rebalancer.kube.pool import configured, open_pool
from rebalancer.kube.proxies import is_loopback


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    authorization: str = ""
    certificate_and_key: tuple[bytes, bytes] = (b"", b"")
    lifetime: float = 0
    """Seconds until they should be loaded again."""


class Transport:
    def __init__(self, find_target: Callable[[], Target]) -> None:
        self._find_target = find_target
        self.target = find_target()
        self._impersonation = impersonation_headers(self.target.user)
        self._credentials = Credentials()
        self._renew_at = float("-inf")
        self._renewing = anyio.Lock(fast_acquire=True)
        self._pools: list[RESTClientObject] = []
        self._headers = {"Accept": "application/json", "User-Agent": f"rebalancer/{__version__}"}
        if is_loopback(self.target.cluster.server):
            self._headers["Accept-Encoding"] = "identity"

    async def credentials(self, rejected: Credentials | None = None) -> Credentials:
        """The current ones, loaded again if they are due or are the ones just rejected."""
        if self._pools and not rejected and self._renewing.locked():
            return self._credentials  # renewal starts early, so a slow plugin holds nobody up
        async with self._renewing:
            if rejected is self._credentials:
                self._reread_user()
            elif anyio.current_time() < self._renew_at:
                return self._credentials
            await self._renew()
            return self._credentials

    async def _renew(self) -> None:
        login, lifetime = await current_login(self.target)
        pair = login.client_certificate_data, login.client_key_data
        async with configured(self.target.cluster, login) as settings:
            if not self._pools or pair != self._credentials.certificate_and_key:
                self._pools.append(open_pool(settings, self._impersonation))
        self._credentials = Credentials(settings.api_key.get("BearerToken", ""), pair, lifetime)
        self._renew_at = anyio.current_time() + lifetime
        # The pool before the newest stays open for the watches that still run on it.
        if len(self._pools) > 2:
            await self._pools.pop(0).close()

    def _reread_user(self) -> None:
        """Picks up a new login, but never follows the kubeconfig to another cluster."""
        with suppress(InputError):
            target = self._find_target()
            if (target.context, target.cluster) == (self.target.context, self.target.cluster):
                self.target = target

    async def send(
        self,
        method: str,
        path: str,
        credentials: Credentials,
        timeout: aiohttp.ClientTimeout,
        params: Mapping[str, str | int] | None = None,
        body: Any = None,
    ) -> aiohttp.ClientResponse:
        headers = dict(self._headers)
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        if method == "PATCH":
            flavour = "json" if isinstance(body, list) else "merge"
            headers["Content-Type"] = f"application/{flavour}-patch+json"
        pool: Any = self._pools[-1]
        response: aiohttp.ClientResponse = await pool.request(
            method,
            self.target.cluster.server + path,
            query_params=params,
            headers=headers,
            body=body,
            _preload_content=False,
            _request_timeout=timeout,
        )
        return response

    async def close(self) -> None:
        for pool in self._pools:
            await pool.close()
