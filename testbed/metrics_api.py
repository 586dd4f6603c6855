"""A stand-in for metrics-server, served by the fault proxy as `proxy.metrics`."""

from datetime import UTC, datetime, timedelta
from typing import Any

ROOT = "/apis/metrics.k8s.io/v1beta1"


class MetricsApi:
    """Absent, as on a bare cluster, until the first reading is set."""

    def __init__(self) -> None:
        self._readings: dict[str, dict[object, tuple[dict[str, Any], float]]] = {
            "nodes": {},
            "pods": {},
        }

    def set_node(self, name: str, cpu: str, memory: str, *, age: float = 0) -> None:
        """`age` is how many seconds old the reading is whenever it is asked for."""
        item = {"metadata": {"name": name}, "usage": {"cpu": cpu, "memory": memory}}
        self._readings["nodes"][name] = item, age

    def set_pod(
        self, namespace: str, name: str, cpu: str, memory: str, *, age: float = 0, app: str = ""
    ) -> None:
        """`app` is the label by which an HPA finds it."""
        item = {
            "metadata": {"namespace": namespace, "name": name, "labels": {"app": app}},
            "containers": [{"name": "main", "usage": {"cpu": cpu, "memory": memory}}],
        }
        self._readings["pods"][namespace, name] = item, age

    def clear(self) -> None:
        for readings in self._readings.values():
            readings.clear()

    def answer(self, path: str, selector: str = "") -> dict[str, Any] | None:
        root, _, kind = path.rpartition("/")
        root, _, namespace = root.partition("/namespaces/")
        if root != ROOT or kind not in self._readings or not any(self._readings.values()):
            return None
        now = datetime.now(UTC)
        items = [
            item
            | {"timestamp": f"{now - timedelta(seconds=age):%Y-%m-%dT%H:%M:%SZ}", "window": "20s"}
            for item, age in list(self._readings[kind].values())
            if namespace in ("", item["metadata"].get("namespace"))
            if selector in ("", f"app={item['metadata'].get('labels', {}).get('app')}")
        ]
        head = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": f"{kind[:-1].title()}MetricsList"}
        return head | {"metadata": {}, "items": items}
