"""Readings of what nodes and pods really use. One that is missing or stale is left out."""

from datetime import datetime

from msgspec import Struct

from rebalancer.cluster.quantities import Amounts

# A Prometheus query gives one figure a node, kept under this name in thousandths.
QUERY = "query"


class Usage(Struct, rename="camel", omit_defaults=True):
    taken: datetime
    nodes: dict[str, Amounts] = {}  # by node name: cpu, memory and QUERY, each where known
    pods: dict[str, Amounts] = {}  # by namespace/name
    metrics_api: bool = True  # the cluster has one, whether or not it answered
