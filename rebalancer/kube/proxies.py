"""Which HTTP proxy a URL is reached through."""

import ipaddress
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

from rebalancer.errors import InputError


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def choose_proxy(url: str, configured: str = "") -> str | None:
    """As Go does: never the environment's proxy for loopback, and NO_PROXY may hold CIDRs."""
    proxy = configured or _environment_proxy(url)
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.startswith(("http://", "https://")):
        raise InputError(f"{proxy.partition(':')[0]} proxies are not supported: use an HTTP proxy")
    return proxy


def _environment_proxy(url: str) -> str | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies_environment()
    if is_loopback(url) or urllib.request.proxy_bypass(parts.netloc):
        return None
    if address := _address(parts.hostname or ""):
        for entry in proxies.get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return None
    return proxies.get(parts.scheme)
