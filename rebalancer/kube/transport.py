"""One authenticated HTTP exchange with the API server: TLS, proxy and fresh credentials."""

import ssl
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import aiohttp
import anyio

from rebalancer import __version__
from rebalancer.errors import InputError
from rebalancer.kube.credentials import Credentials, load_credentials, read_file
from rebalancer.kube.kubeconfig import Cluster, Target
from rebalancer.kube.library import Configuration, RESTClientObject
from rebalancer.kube.proxies import choose_proxy, is_loopback

# Watches hold a connection each, and the Lease must never queue behind them.
UNLIMITED_CONNECTIONS = 0


class Transport:
    def __init__(self, find_target: Callable[[], Target]) -> None:
        self._find_target = find_target
        self.target = find_target()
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
            new, old = await load_credentials(self.target), self._credentials
            if not self._pools or (new.certificate, new.key) != (old.certificate, old.key):
                # The pool before stays open for the watches that still run on it.
                self._pools.append(_open_pool(self.target.cluster, new))
                if len(self._pools) > 2:
                    await self._pools.pop(0).close()
            self._credentials, self._renew_at = new, anyio.current_time() + new.lifetime
            return new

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


def _open_pool(cluster: Cluster, credentials: Credentials) -> RESTClientObject:
    settings: Any = Configuration()
    settings.verify_ssl = not cluster.insecure_skip_tls_verify
    settings.tls_server_name = cluster.tls_server_name or None
    # Python 3.13 rejects many cluster CAs that kubectl accepts, for want of a key identifier.
    settings.disable_strict_ssl_verification = True
    settings.proxy = choose_proxy(cluster.server, cluster.proxy_url)
    settings.trust_env = False
    settings.connection_pool_maxsize = UNLIMITED_CONNECTIONS
    with ExitStack() as files:

        def on_disk(content: bytes) -> str:
            """OpenSSL reads only files; these are private, and gone once it has."""
            path = Path(files.enter_context(tempfile.TemporaryDirectory()), "tls.pem")
            path.write_bytes(content)
            return str(path)

        try:
            if cluster.certificate_authority_data:
                settings.ssl_ca_cert = on_disk(cluster.certificate_authority_data)
            elif cluster.certificate_authority:
                read_file(cluster.certificate_authority, "certificate authority")
                settings.ssl_ca_cert = cluster.certificate_authority
            if credentials.certificate:
                settings.cert_file = on_disk(credentials.certificate + b"\n" + credentials.key)
            pool = RESTClientObject(settings)
        except ssl.SSLError:
            raise InputError(
                "the kubeconfig's certificate authority, client certificate or key is not valid "
                "PEM, or the key does not match: fetch the kubeconfig again"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot hand the certificates to OpenSSL ({error.strerror}): "
                "set TMPDIR to a writable folder"
            ) from None
    # Left on, aiohttp resends a PUT or DELETE whose reply was lost, so success reads as a 409.
    pool.pool_manager._retry_connection = False
    return pool
