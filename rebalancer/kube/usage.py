"""Real usage, from the metrics API and from Prometheus. What is not known is left out."""

from datetime import datetime

import structlog

from rebalancer.cluster.meta import Object, Wire
from rebalancer.cluster.quantities import CPU, MEMORY, Amounts, Quantities, in_units, nanos
from rebalancer.cluster.usage import QUERY, Usage
from rebalancer.errors import ClusterError
from rebalancer.kube.client import Client
from rebalancer.kube.errors import ApiError
from rebalancer.kube.listing import is_served, read_list
from rebalancer.policy.schema import UsageSettings

log = structlog.get_logger()
METRICS_API = "metrics.k8s.io/v1beta1"
PATIENCE = 5.0
"""Seconds. A metrics-server that is down must not hold up every plan."""


class _Container(Wire):
    usage: Quantities | None = None


class _Reading(Object):
    """A node has `usage`, a pod has `containers`."""

    timestamp: datetime | None = None
    usage: Quantities | None = None
    containers: list[_Container] | None = None

    def amounts(self) -> Amounts:
        parts = [container.usage or {} for container in self.containers or ()] or [self.usage or {}]
        return {
            resource: in_units(resource, sum(nanos(part[resource]) for part in parts))
            for resource in (CPU, MEMORY)
            if all(resource in part for part in parts)
        }


async def read_usage(client: Client, settings: UsageSettings, now: datetime) -> Usage | None:
    """None if the cluster has no source of readings; one that is down gives no readings."""
    oldest = now - settings.max_age
    nodes = await _read_metrics(client, "nodes", oldest)
    if nodes is None and not settings.prometheus:
        return None
    usage = Usage(now, nodes or {}, metrics_api=nodes is not None)
    if nodes:
        usage.pods = await _read_metrics(client, "pods", oldest) or {}
    if settings.prometheus:
        from rebalancer.kube.prometheus import query_nodes

        for node, share in (await query_nodes(settings.prometheus, settings.max_age)).items():
            usage.nodes.setdefault(node, {})[QUERY] = round(share * 1000)
    return usage


async def _read_metrics(client: Client, kind: str, oldest: datetime) -> dict[str, Amounts] | None:
    def keep(reading: _Reading) -> tuple[str, Amounts]:
        key = f"{reading.namespace}/{reading.name}" if reading.namespace else reading.name
        recent = reading.timestamp and reading.timestamp.timestamp() >= oldest.timestamp()
        return key, reading.amounts() if recent else {}

    path = f"/apis/{METRICS_API}/{kind}"
    try:
        readings, _ = await read_list(client, path, _Reading, keep, {}, patience=PATIENCE)
    except ClusterError as error:
        status = error.status if isinstance(error, ApiError) else None
        if status == 404 or (status == 403 and not await is_served(client, METRICS_API)):
            return None
        log.warning("no usage readings", of=kind, error=str(error))
        return None if status == 403 else {}
    return {key: amounts for key, amounts in readings if amounts}
