"""Builds a cluster's API objects as they would stand after days of running."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import yaml

from testbed.api import Obj
from testbed.objects import Age
from testbed.shapes import GPU, HOST, POOL, ZONE, Quantity, quantities, taint
from testbed.statuses import budget_status
from testbed.workloads import Workloads

__all__ = ["GPU", "HOST", "POOL", "ZONE", "World"]


class World(Workloads):
    """Every builder returns the dict that it added. `Workloads` and `Objects` hold the rest."""

    def node(
        self,
        name: str,
        *,
        cpu: Quantity = 4,
        memory: Quantity = "16Gi",
        gpu: int = 0,
        pods: int = 110,
        pool: str | None = "default",
        zone: str | None = None,
        labels: dict[str, str] | None = None,
        annotations: dict[str, str] | None = None,
        taints: Sequence[str | Obj] = (),
        allocatable: dict[str, str] | None = None,
        age: Age = "3d",
        cordoned: bool = False,
        ready: bool = True,
    ) -> Obj:
        own = {HOST: name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        own |= {key: value for key, value in {POOL: pool, ZONE: zone}.items() if value}
        spec: Obj = {"providerID": f"testbed://{name}", "taints": [*map(taint, taints)]}
        if cordoned:
            spec["unschedulable"] = True
            spec["taints"].append(taint("node.kubernetes.io/unschedulable:NoSchedule"))
        if not ready:
            spec["taints"].append(taint("node.kubernetes.io/not-ready:NoSchedule"))
            spec["taints"].append(taint("node.kubernetes.io/not-ready:NoExecute"))
        room = quantities(cpu, memory, gpu) | {"pods": str(pods), "ephemeral-storage": "100Gi"}
        room |= allocatable or {}
        health = {"type": "Ready", "status": str(ready), "lastTransitionTime": self.ago(age)}
        meta = {"labels": own | (labels or {}), "annotations": annotations or {}}
        status = {"capacity": room, "allocatable": room, "conditions": [health]}
        return self.make("v1", "Node", name, meta=meta, age=age, spec=spec, status=status)

    def nodes(self, *names: str, **options: Any) -> list[Obj]:
        return [self.node(name, **options) for name in names]

    def pdb(
        self, app: str, *, name: str | None = None, namespace: str = "apps", **spec: Any
    ) -> Obj:
        """pdb("web", minAvailable=1) selects app=web, unless given a `selector`."""
        spec = {"selector": {"matchLabels": {"app": app}}} | spec
        budget = self.make("policy/v1", "PodDisruptionBudget", name or app, namespace, spec=spec)
        pods = self._pods_in[namespace]
        self._keep_status(budget, lambda: budget_status(budget, pods, self._by_uid))
        return budget

    def hpa(
        self,
        target: str,
        minimum: int = 1,
        maximum: int = 10,
        *,
        kind: str = "Deployment",
        namespace: str = "apps",
    ) -> Obj:
        replicas = self.get(kind, target)["spec"]["replicas"]
        goal = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": target},
            "minReplicas": minimum,
            "maxReplicas": maximum,
            "metrics": [{"type": "Resource", "resource": goal}],
        }
        status = {"currentReplicas": replicas, "desiredReplicas": replicas}
        return self.make(
            "autoscaling/v2", "HorizontalPodAutoscaler", target, namespace, spec=spec, status=status
        )

    def service(
        self, name: str, selector: dict[str, str] | None = None, *, namespace: str = "apps"
    ) -> Obj:
        """A headless Service that selects app=NAME, unless given a selector."""
        spec = {"selector": {"app": name} if selector is None else selector}
        spec |= {"type": "ClusterIP", "clusterIP": "None", "ports": [{"port": 80}]}
        return self.make("v1", "Service", name, namespace, spec=spec)

    def quota(
        self,
        hard: dict[str, str],
        used: dict[str, str] | None = None,
        *,
        name: str = "quota",
        namespace: str = "apps",
        **spec: Any,
    ) -> Obj:
        """`used` is for pure tests: on a control plane the real controller counts it again."""
        status = {"hard": hard, "used": dict.fromkeys(hard, "0") | (used or {})}
        return self.make(
            "v1", "ResourceQuota", name, namespace, spec={"hard": hard, **spec}, status=status
        )

    def limit_range(self, *, name: str = "limits", namespace: str = "apps", **limit: Any) -> Obj:
        """limit_range(defaultRequest={"cpu": "1"}); its `type` is Container unless given."""
        spec = {"limits": [{"type": "Container"} | limit]}
        return self.make("v1", "LimitRange", name, namespace, spec=spec)

    def volume(
        self,
        claim: str,
        *,
        namespace: str = "apps",
        access: str = "ReadWriteOnce",
        zone: str | None = None,
        local_to: str | None = None,
        driver: str = "disk.csi.example",
        labels: dict[str, str] | None = None,
    ) -> tuple[Obj, Obj]:
        """A PersistentVolume and the claim bound to it. Pods mount it with claims=[CLAIM]."""
        name, size = f"pv-{namespace}-{claim}", {"storage": "10Gi"}
        shared = {"accessModes": [access], "storageClassName": "", "volumeMode": "Filesystem"}
        pvc = self.make(
            "v1",
            "PersistentVolumeClaim",
            claim,
            namespace,
            meta={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            spec=shared | {"volumeName": name, "resources": {"requests": size}},
            status={"phase": "Bound", "accessModes": [access], "capacity": size},
        )
        link = {key: pvc["metadata"][key] for key in ("name", "namespace", "uid")}
        spec = shared | {"capacity": size, "claimRef": link | {"kind": "PersistentVolumeClaim"}}
        if local_to:
            spec["local"] = {"path": f"/mnt/{claim}"}
        else:
            spec["csi"] = {"driver": driver, "volumeHandle": name}
        if place := local_to or zone:
            rule = {"key": HOST if local_to else ZONE, "operator": "In", "values": [place]}
            spec["nodeAffinity"] = {
                "required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
            }
        meta, status = {"labels": labels or {}}, {"phase": "Bound"}
        return self.make("v1", "PersistentVolume", name, meta=meta, spec=spec, status=status), pvc

    def csi_node(self, node: str, limit: int | None, driver: str = "disk.csi.example") -> Obj:
        entry: Obj = {"name": driver, "nodeID": node}
        entry |= {} if limit is None else {"allocatable": {"count": limit}}
        return self.make("storage.k8s.io/v1", "CSINode", node, spec={"drivers": [entry]})

    def priority_class(self, name: str, value: int) -> Obj:
        return self.make("scheduling.k8s.io/v1", "PriorityClass", name, value=value)

    def karpenter(
        self,
        nodes: Sequence[str] | None = None,
        *,
        pool: str = "general",
        drifted: Sequence[str] = (),
        spec: Obj | None = None,
        **disruption: Any,
    ) -> Obj:
        """A NodePool with a NodeClaim for each of these nodes, or of all. No controller acts."""
        self.definition("karpenter.sh/v1", "NodePool", "Cluster")
        self.definition("karpenter.sh/v1", "NodeClaim", "Cluster")
        labels = {"karpenter.sh/nodepool": pool}
        for name in nodes or [node["metadata"]["name"] for node in self.all("Node")]:
            own = self.get("Node", name)["metadata"]["labels"]
            own.pop(POOL, None)
            own |= labels | {"karpenter.sh/initialized": "true"}
            true = ["Initialized", "Consolidatable", *["Drifted"] * (name in drifted)]
            status = {"nodeName": name, "conditions": [{"type": t, "status": "True"} for t in true]}
            body = {"meta": {"labels": labels}, "spec": {}, "status": status}
            self.make("karpenter.sh/v1", "NodeClaim", name, **body)
        own = {"disruption": disruption, **(spec or {})}
        return self.make("karpenter.sh/v1", "NodePool", pool, spec=own)

    def autoscaler(
        self, minimums: dict[str, int] | None = None, /, *, age: Age = "0s", **more: int
    ) -> Obj:
        """The cluster autoscaler's status: autoscaler(default=1), after the nodes are added."""
        sizes = Counter(node["metadata"]["labels"].get(POOL) for node in self.all("Node"))
        probed = {"lastProbeTime": self.ago(age), "lastTransitionTime": self.ago("3d")}

        def blocks(count: int, **limits: int) -> Obj:
            counts = {"registered": {"total": count, "ready": count, "notStarted": 0}}
            return {
                "health": {"status": "Healthy", "nodeCounts": counts, **limits, **probed},
                "scaleUp": {"status": "NoActivity", **probed},
                "scaleDown": {"status": "NoCandidates", **probed},
            }

        groups = [
            {"name": pool}
            | blocks(n, cloudProviderTarget=n, minSize=least, maxSize=max(2 * n, least))
            for pool, least in ((minimums or {}) | more).items()
            for n in [sizes[pool]]
        ]
        time = self.ago(age).replace("T", " ").replace("Z", ".000000001 +0000 UTC")
        status = {"time": time, "autoscalerStatus": "Running"}
        status |= {"clusterWide": blocks(sizes.total()), "nodeGroups": groups}
        return self.make(
            "v1",
            "ConfigMap",
            "cluster-autoscaler-status",
            "kube-system",
            meta={"annotations": {"cluster-autoscaler.kubernetes.io/last-updated": time}},
            data={"status": yaml.safe_dump(status, sort_keys=False)},
        )
