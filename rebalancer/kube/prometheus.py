"""One instant query to Prometheus, on a connection that knows nothing of the cluster's login."""

import math
import re
import ssl
from datetime import timedelta
from typing import Any

import aiohttp
import msgspec
import structlog

from rebalancer.errors import InputError
from rebalancer.kube.credentials import token_in_file
from rebalancer.kube.errors import one_line
from rebalancer.kube.promql import without_stale_samples
from rebalancer.kube.proxies import choose_proxy
from rebalancer.policy.schema import Prometheus
from rebalancer.policy.values import http_url

log = structlog.get_logger()
TIMEOUT = aiohttp.ClientTimeout(total=20, connect=5)
# Rates overshoot 1 a little. Far beyond that, the query gives a percentage or an amount.
LARGEST_SHARE = 1.5


class _Sample(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float]  # The second is sent as text, and may be NaN.


class _Vector(msgspec.Struct):
    result: list[_Sample]


class _Answer(msgspec.Struct):
    data: _Vector


class _GoogleError(msgspec.Struct):
    message: str


class _Refusal(msgspec.Struct):
    error: str | _GoogleError


async def query_nodes(source: Prometheus, max_age: timedelta) -> dict[str, float]:
    """Each node's share from 0 to 1. An outage gives none; a wrong setting is an `InputError`."""
    # Google's managed service refuses any parameter but query, time and timeout.
    form = {"query": without_stale_samples(source.query, max_age), "timeout": f"{TIMEOUT.total}s"}
    try:
        status, body = await _post(source, form)
    except aiohttp.ClientConnectorCertificateError as error:
        why = getattr(error.certificate_error, "verify_message", "it does not verify")
        raise InputError(
            f"the certificate of Prometheus is not trusted ({why}): "
            "check usage.prometheus.caFile, and the host in its url"
        ) from None
    except ValueError:
        raise InputError(
            "usage.prometheus.url cannot be used: write http(s)://HOST:PORT, "
            "with no login in it if tokenFile is set"
        ) from None
    except (aiohttp.ClientError, OSError) as error:
        log.warning("no usage readings", of="prometheus", error=type(error).__name__)
        return {}
    if status == 429 or status >= 500:
        log.warning("no usage readings", of="prometheus", error=f"status {status}")
        return {}
    if status in (401, 403):
        raise InputError(
            f"Prometheus refused the login ({status}): check usage.prometheus.tokenFile"
        )
    if refusal := _decode(body, _Refusal):
        why = refusal.error if isinstance(refusal.error, str) else refusal.error.message
        raise InputError(f"Prometheus refused usage.prometheus.query: {one_line(why)}")
    if status != 200:
        raise InputError(f"usage.prometheus.url answered {status}: point it at Prometheus itself")
    answer = _decode(body, _Answer)
    if answer is None:
        raise InputError("usage.prometheus gave no instant vector: check its url and its query")
    return _shares(answer.data.result, source.node_label)


async def _post(source: Prometheus, form: dict[str, str]) -> tuple[int, bytes]:
    if not http_url(source.url):
        raise ValueError
    token = source.token_file and token_in_file(source.token_file)
    async with aiohttp.request(
        "POST",
        source.url.rstrip("/") + "/api/v1/query",
        data=form,
        headers={"Authorization": f"Bearer {token}"} if token else {},
        ssl=_trusting(source.ca_file) if source.ca_file else True,
        proxy=choose_proxy(source.url),
        allow_redirects=False,
        timeout=TIMEOUT,
    ) as response:
        return response.status, await response.read()


def _trusting(ca_file: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except (OSError, ValueError) as error:
        missing = isinstance(error, OSError) and not isinstance(error, ssl.SSLError)
        why = "cannot be read" if missing else "holds no PEM certificate"
        raise InputError(f"usage.prometheus.caFile {ca_file!r} {why}: check the path") from None
    # Python 3.13 rejects many private CAs that Go accepts, for want of a key identifier.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _decode(body: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(body, type=shape, strict=False)
    except (ValueError, RecursionError):
        return None


def _shares(samples: list[_Sample], label: str) -> dict[str, float]:
    if samples and not any(label in sample.metric for sample in samples):
        raise InputError(
            f"no sample of usage.prometheus.query has the label {label!r}: "
            "set usage.prometheus.nodeLabel to the label that holds the node's name"
        )
    shares: dict[str, float] = {}
    for sample in samples:
        node, share = re.sub(r":\d+$", "", sample.metric.get(label, "")), sample.value[1]
        if not (node and math.isfinite(share) and share >= 0):
            continue
        if share > LARGEST_SHARE:
            raise InputError(
                f"usage.prometheus.query gives {share:g} for {one_line(node)}: "
                "it must give a share from 0 to 1"
            )
        shares[node] = max(min(share, 1), shares.get(node, 0))
    return shares
