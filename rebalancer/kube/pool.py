"""A pool of connections, which kubernetes-asyncio sets up from one cluster and one user."""

import ssl
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from rebalancer.errors import InputError
from rebalancer.kube.credentials import certificate_authority
from rebalancer.kube.kubeconfig import Cluster, User
from rebalancer.kube.proxies import choose_proxy

# Watches hold a connection each, and the Lease must never queue behind them.
UNLIMITED_CONNECTIONS = 0


@asynccontextmanager
async def configured(cluster: Cluster, user: User) -> AsyncIterator[Configuration]:
    """The library's settings, whose certificate files exist only within the block."""
    certificate_authority(cluster)  # This names the file if it cannot be read.
    settings: Any = Configuration()
    try:
        with ExitStack() as files:
            context = {"cluster": "chosen", "user": "chosen"}
            config = {
                "contexts": [{"name": "chosen", "context": context}],
                "clusters": [{"name": "chosen", "cluster": _entry(cluster, files)}],
                "users": [{"name": "chosen", "user": _entry(user, files)}],
            }
            await KubeConfigLoader(config, "chosen").load_and_set(settings)
            # Python 3.13 rejects many cluster CAs that kubectl accepts, for want of a key id.
            settings.disable_strict_ssl_verification = True
            # With trust_env, aiohttp would misread NO_PROXY and take logins from .netrc.
            settings.proxy = choose_proxy(cluster.server, cluster.proxy_url)
            settings.trust_env = False
            settings.connection_pool_maxsize = UNLIMITED_CONNECTIONS
            yield settings
    except (ssl.SSLError, ConfigException):  # The library's messages can quote a token.
        raise InputError(
            "the kubeconfig's certificate authority, client certificate or key is not valid "
            "PEM, or the key does not match: fetch the kubeconfig again"
        ) from None
    except OSError as error:
        raise InputError(
            f"cannot hand the certificates to OpenSSL ({error.strerror}): "
            "set TMPDIR to a writable folder"
        ) from None


def _entry(part: Cluster | User, files: ExitStack) -> dict[str, Any]:
    """Embedded certificates become files here, as the library would leave a key on the disk."""
    entry = msgspec.to_builtins(part, builtin_types=[bytes])
    for key in [key for key in entry if key.endswith("-data")]:
        path = Path(files.enter_context(tempfile.TemporaryDirectory()), "tls.pem")
        path.write_bytes(entry.pop(key))
        entry[key.removesuffix("-data")] = str(path)
    if "username" in entry:
        entry.setdefault("password", "")
    return dict(entry)


def open_pool(settings: Configuration, headers: list[tuple[str, str]]) -> RESTClientObject:
    """Every request carries `headers`, and is sent only once."""
    pool = RESTClientObject(settings)
    plain = pool.pool_manager
    pool.pool_manager = aiohttp.ClientSession(
        connector=plain.connector, headers=headers, middlewares=[_send_once]
    )
    plain.detach()
    return pool


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp resends a PUT or DELETE whose reply was lost, so a success would read as a 409.

    It does so for two kinds of error, which this turns into a third.
    """
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError("the connection was cut off") from error
