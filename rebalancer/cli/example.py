"""The cluster that `demo` plans: something for each goal to do, and some pods that must stay."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Goals, Policy, Pools, PoolSettings, Retire, RetireRule
from rebalancer.policy.values import Duration

Document = dict[str, Any]
NOW = datetime(2026, 5, 4, 9, tzinfo=UTC)
POLICY = Policy(
    pools=Pools("pool", settings=(PoolSettings("batch", min_nodes=1),)),
    goals=Goals(retire=Retire(rules=(RetireRule(older_than=Duration(days=30)),))),
)


def example_cluster() -> Snapshot:
    cluster = _Builder()
    app = cluster.deployment

    # Two nodes have just joined a crowded pool.
    for name in ("web-1", "web-2", "web-3"):
        cluster.node(name)
    for name in ("web-4", "web-5"):
        cluster.node(name, age=timedelta(minutes=20))
    app("shop/storefront", "web-1 web-1 web-2 web-2 web-3", cpu=500)
    app("shop/checkout", "web-1 web-1", cpu=400)
    app("shop/search", "web-1 web-2 web-3", cpu=700)
    app("shop/catalog", "web-2 web-3", cpu=600)
    app("shop/mailer", "web-3", cpu=300, age=timedelta(days=45))
    app("shop/ledger", "web-2 web-2", cpu=200)
    cluster.budget("shop/ledger", replicas=2, maxUnavailable=0)

    # A node was set aside for GPU work while other pods were on it.
    cluster.node("gpu-1", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    app("shop/wishlist", "gpu-1", cpu=300, pool="")
    app("shop/licenses", "gpu-1", cpu=200, pool="", strategy="Recreate")
    app("data/notebook", "gpu-1", cpu=400, pool="", annotations={"rebalancer/protect": "true"})

    app("data/crawler", "gpu-1 web-3", cpu=100, pool="", strategy="Recreate")

    # An upgrade's drain hangs on a lone replica's PDB.
    cluster.node("old-1", unschedulable=True)
    app("shop/payments", "old-1", cpu=100, pool="")
    cluster.budget("shop/payments", replicas=1, minAvailable=1)

    # A large pod waits beside free room that is split over two nodes.
    for name in ("ml-1", "ml-2"):
        cluster.node(name)
    app("data/features", "ml-1", cpu=1500)
    app("data/scorer", "ml-2", cpu=2000)
    app("data/trainer", "", cpu=3000, pool="", nodeSelector={"pool": "ml"})

    # Spot capacity is back.
    cluster.node("spot-1")
    on_spot = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["spot"]}]}
    preferred = [{"weight": 100, "preference": on_spot}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    app("data/thumbnails", "web-3", cpu=500, pool="", affinity=affinity)

    # The night's peak is over, and the autoscaled pool is half empty.
    for name in ("batch-1", "batch-2", "batch-3", "batch-4"):
        cluster.node(name)
    app("data/indexer", "batch-1 batch-2 batch-3 batch-4", cpu=700)
    app("data/importer", "batch-1 batch-2", cpu=900)
    app("data/exporter", "batch-3", cpu=400)
    return Snapshot.from_objects(cluster.documents)


class _Builder:
    def __init__(self) -> None:
        self.documents: list[Document] = []
        for name in ("shop", "data"):
            self._add("Namespace", name, {})

    def _add(self, kind: str, path: str, meta: Document, **body: Any) -> Document:
        """Returns the metadata of an object that this one controls."""
        namespace, _, name = path.rpartition("/")
        identity = {"name": name, "uid": f"{kind}/{path}"}
        usual = {"namespace": namespace, "creationTimestamp": NOW - timedelta(days=60)}
        self.documents.append({"kind": kind, "metadata": identity | usual | meta, **body})
        return {"ownerReferences": [identity | {"kind": kind, "controller": True}]}

    def node(self, name: str, age: timedelta = timedelta(days=60), **spec: Any) -> None:
        labels = {HOSTNAME: name, "pool": _pool(name)}
        status = {
            "allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        meta = {"labels": labels, "creationTimestamp": NOW - age}
        self._add("Node", name, meta, spec=spec, status=status)

    def deployment(
        self,
        path: str,
        nodes: str,
        *,
        cpu: int,
        pool: str | None = None,
        age: timedelta = timedelta(days=3),
        strategy: str = "RollingUpdate",
        annotations: dict[str, str] | None = None,
        **spec: Any,
    ) -> None:
        """One replica on each of `nodes`, or with none a Pending one.

        It selects their pool, unless `pool` is empty.
        """
        homes, name, revision = nodes.split() or [""], path.partition("/")[2], _digest(path, 8)
        requests = {"cpu": f"{cpu}m", "memory": f"{cpu * 3}Mi"}
        spec["containers"] = [
            {"name": name, "resources": {"requests": requests}, "readinessProbe": {}}
        ]
        if pool is None:
            spec["nodeSelector"] = {"pool": _pool(homes[0])}
        labels = {"app": name, "pod-template-hash": revision}
        meta = {"labels": labels, "annotations": annotations or {}}
        size = {"replicas": len(homes)}
        own = size | {"selector": {"matchLabels": {"app": name}}, "strategy": {"type": strategy}}
        owned = self._add("Deployment", path, {}, spec=own, status=size)
        template = {"metadata": meta, "spec": spec}
        own = size | {"selector": {"matchLabels": labels}, "template": template}
        owned = self._add("ReplicaSet", f"{path}-{revision}", owned | meta, spec=own, status=size)
        ready = {"type": "Ready", "status": "True"}
        ready_since = {"lastTransitionTime": NOW - age + timedelta(seconds=12)}
        waits = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}
        for index, node in enumerate(homes):
            self._add(
                "Pod",
                f"{path}-{revision}-{_digest(f'{path}{index}', 5)}",
                owned | meta | {"creationTimestamp": NOW - age},
                spec=spec | {"nodeName": node},
                status={"phase": "Running", "conditions": [ready | ready_since]} if node else waits,
            )

    def budget(self, path: str, replicas: int, **spec: Any) -> None:
        spec["selector"] = {"matchLabels": {"app": path.partition("/")[2]}}
        status = dict.fromkeys(("currentHealthy", "desiredHealthy", "expectedPods"), replicas)
        self._add("PodDisruptionBudget", path, {}, spec=spec, status=status)


def _pool(node: str) -> str:
    return node.partition("-")[0]


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
