"""Which HTTP proxy a URL is reached through, by the rules of Go and so of kubectl."""

import ipaddress
import os
import re
from contextlib import suppress
from urllib.parse import urlsplit

from rebalancer.errors import InputError
from rebalancer.policy.values import http_url

_WITH_PORT = re.compile(r"(?:\[(?P<ipv6>.*)\]|(?P<host>[^:]*)):(?P<port>[^:]*)")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def choose_proxy(url: str, configured: str = "") -> str | None:
    """`configured` is a kubeconfig's proxy-url, to which NO_PROXY does not apply."""
    if not (proxy := configured or _environment_proxy(url)):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        raise InputError(f"{proxy.partition(':')[0]} proxies are not supported: use an HTTP proxy")
    if not http_url(proxy):  # It is not quoted, as it may hold a password.
        raise InputError("the proxy is not a URL: set proxy-url or HTTPS_PROXY to http://HOST:PORT")
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _environment_proxy(url: str) -> str:
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    entries = _variable("no_proxy").lower().split(",")
    if is_loopback(url) or any(_covers(entry.strip(), host, port) for entry in entries):
        return ""
    return _variable(f"{parts.scheme}_proxy")


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is *, a CIDR, or an address or a domain that may have a port."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
    if split := _WITH_PORT.fullmatch(entry):
        if split["port"] not in ("", str(port)):
            return False
        entry = split["ipv6"] or split["host"]
    if address or not entry:
        return address is not None and address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")
