"""The part of `World` that builds workloads and their pods.

Every builder takes `pod_template`'s arguments: cpu, memory, gpu, labels, annotations (both of the
pods), container, claims, and any field of a pod spec. `ready` is how many of the pods are Ready,
`age` is the pods' age, and `spec` joins the workload's own spec.
"""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from testbed.api import Obj, plural
from testbed.objects import Age, Objects
from testbed.shapes import clone, owner_reference, pod_template, running_status
from testbed.statuses import workload_status

Homes = Sequence[str | None]

_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_NODE_TROUBLE = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
    for state in ("not-ready", "unreachable")
]


class Workloads(Objects):
    def deployment(
        self,
        name: str,
        on: Homes = (),
        *,
        namespace: str = "apps",
        strategy: str | Obj = "RollingUpdate",
        spec: Obj | None = None,
        age: Age = "1d",
        ready: int | None = None,
        **template: Any,
    ) -> Obj:
        """`strategy` is a type, a whole strategy, or just {"maxSurge": 0, "maxUnavailable": 1}."""
        pod = pod_template(name, **template)
        revision = {"annotations": {"deployment.kubernetes.io/revision": "1"}}
        own = {"replicas": len(on), "strategy": _strategy(strategy), **(spec or {})}
        deployment = self._owner("apps/v1", "Deployment", name, namespace, pod, own, revision)
        owner = self._revision(deployment, "pod-template-hash", revision)
        pods = self.replicas_of(owner, on, age, ready)
        self._keep_status(deployment, lambda: workload_status(deployment, self._present(pods)))
        return deployment

    def rollout(
        self,
        name: str,
        on: Homes = (),
        *,
        namespace: str = "apps",
        strategy: Obj | None = None,
        spec: Obj | None = None,
        status: Obj | None = None,
        age: Age = "1d",
        ready: int | None = None,
        **template: Any,
    ) -> Obj:
        """An Argo Rollout, by default a Healthy and fully promoted canary. No controller acts."""
        version, pod = "argoproj.io/v1alpha1", pod_template(name, **template)
        self.definition(version, "Rollout", "Namespaced")
        own = {"replicas": len(on), "strategy": strategy or {"canary": {}}, **(spec or {})}
        rollout = self._owner(version, "Rollout", name, namespace, pod, own)
        self.replicas_of(self._revision(rollout, "rollouts-pod-template-hash", {}), on, age, ready)
        hashes = {"stableRS": _digest(name), "currentPodHash": _digest(name)}
        rollout["status"] = {"phase": "Healthy", "observedGeneration": "1"} | hashes
        rollout["status"] |= status or {}
        return rollout

    def definition(self, api_version: str, kind: str, scope: str) -> None:
        """A CustomResourceDefinition that takes any fields, unless the world has it already."""
        (group, version), resource = api_version.split("/"), plural(kind)
        name, known = f"{resource}.{group}", self.all("CustomResourceDefinition")
        if any(one["metadata"]["name"] == name for one in known):
            return
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": resource}}
        spec["versions"] = [served | {"schema": {"openAPIV3Schema": schema}}]
        self.make("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)

    def _revision(self, parent: Obj, label: str, meta: Obj) -> Obj:
        """The ReplicaSet of a Deployment or a Rollout."""
        name, namespace = parent["metadata"]["name"], parent["metadata"]["namespace"]
        hashed, digest = clone(parent["spec"]["template"]), _digest(name)
        labels = hashed["metadata"]["labels"]
        labels[label] = digest
        meta = meta | {"labels": labels, "ownerReferences": [owner_reference(parent)]}
        own = {"replicas": parent["spec"]["replicas"]}
        own["selector"] = clone(parent["spec"]["selector"])
        own["selector"].setdefault("matchLabels", {})[label] = digest
        return self._owner(
            "apps/v1", "ReplicaSet", f"{name}-{digest}", namespace, hashed, own, meta
        )

    def replicaset_of(self, deployment: str) -> Obj:
        (found,) = (
            rs for rs in self.all("ReplicaSet") if rs["metadata"]["name"][:-11] == deployment
        )
        return found

    def replicaset(
        self,
        name: str,
        on: Homes = (),
        *,
        namespace: str = "apps",
        spec: Obj | None = None,
        age: Age = "1d",
        ready: int | None = None,
        **template: Any,
    ) -> Obj:
        """A ReplicaSet that no Deployment owns."""
        pod, own = pod_template(name, **template), {"replicas": len(on), **(spec or {})}
        owner = self._owner("apps/v1", "ReplicaSet", name, namespace, pod, own)
        self.replicas_of(owner, on, age, ready)
        return owner

    def statefulset(
        self,
        name: str,
        on: Homes = (),
        *,
        namespace: str = "apps",
        spec: Obj | None = None,
        age: Age = "1d",
        ready: int | None = None,
        **template: Any,
    ) -> Obj:
        # OnDelete: a real controller hashes the template its own way, and would replace every pod.
        own = {"replicas": len(on), "serviceName": name, "updateStrategy": {"type": "OnDelete"}}
        own |= {"podManagementPolicy": "OrderedReady", **(spec or {})}
        pod = pod_template(name, **template)
        owner = self._owner("apps/v1", "StatefulSet", name, namespace, pod, own)
        for index, replica in enumerate(self.replicas_of(owner, on, age, ready)):
            replica["spec"] |= {"hostname": f"{name}-{index}", "subdomain": name}
            replica["metadata"]["labels"] |= {
                "statefulset.kubernetes.io/pod-name": f"{name}-{index}",
                "apps.kubernetes.io/pod-index": str(index),
                "controller-revision-hash": f"{name}-1",
            }
        return owner

    def daemonset(
        self,
        name: str,
        on: Homes | None = None,
        *,
        namespace: str = "kube-system",
        spec: Obj | None = None,
        age: Age = "1d",
        ready: int | None = None,
        **template: Any,
    ) -> Obj:
        """By default it tolerates everything, and runs on every node added so far."""
        if on is None:
            wanted = template.get("nodeSelector", {}).items()
            nodes = (node["metadata"] for node in self.all("Node"))
            on = [node["name"] for node in nodes if wanted <= node["labels"].items()]
        pod = pod_template(name, **{"tolerations": [{"operator": "Exists"}]} | template)
        own = {"updateStrategy": {"type": "OnDelete"}, **(spec or {})}
        owner = self._owner("apps/v1", "DaemonSet", name, namespace, pod, own)
        self.replicas_of(owner, on, age, ready)
        return owner

    def job(
        self,
        name: str,
        on: Homes = (),
        *,
        namespace: str = "apps",
        spec: Obj | None = None,
        age: Age = "1d",
        ready: int | None = None,
        **template: Any,
    ) -> Obj:
        pod = pod_template(name, **{"restartPolicy": "Never"} | template)
        own = {"parallelism": len(on), "completions": len(on), "manualSelector": True}
        owner = self._owner("batch/v1", "Job", name, namespace, pod, own | (spec or {}))
        self.replicas_of(owner, on, age, ready)
        return owner

    def pod(
        self,
        name: str,
        on: str | None = None,
        *,
        namespace: str = "apps",
        owner: Obj | None = None,
        age: Age = "1d",
        ready: bool = True,
        phase: str | None = None,
        terminating: bool = False,
        **template: Any,
    ) -> Obj:
        """One pod, which has no owner unless given one."""
        pod = self._pod(name, namespace, pod_template(name, **template), on, owner, age, ready)
        if phase:
            pod["status"] = running_status(pod, self.ago(age), ready and phase == "Running")
            pod["status"]["phase"] = phase
        if terminating:
            self.terminate(pod)
        return pod

    def terminate(self, pod: Obj) -> None:
        """Marks a pod as deleted just now, and still shutting down."""
        grace = pod["spec"]["terminationGracePeriodSeconds"]
        pod["metadata"]["deletionTimestamp"] = self.ago(-timedelta(seconds=grace))
        pod["metadata"]["deletionGracePeriodSeconds"] = grace

    def _owner(
        self,
        version: str,
        kind: str,
        name: str,
        namespace: str,
        template: Obj,
        spec: Obj,
        meta: Obj | None = None,
    ) -> Obj:
        app = {"app": template["metadata"]["labels"]["app"]}
        spec = {"selector": {"matchLabels": app}, "template": template} | spec
        return self.make(
            version, kind, name, namespace, meta={"labels": app} | (meta or {}), spec=spec
        )

    def replicas_of(self, owner: Obj, on: Homes, age: Age, ready: int | None) -> list[Obj]:
        name, namespace = owner["metadata"]["name"], owner["metadata"]["namespace"]
        template, healthy = owner["spec"]["template"], len(on) if ready is None else ready
        pods = [
            self._pod(f"{name}-{index}", namespace, template, node, owner, age, index < healthy)
            for index, node in enumerate(on)
        ]
        self._keep_status(owner, lambda: workload_status(owner, self._present(pods)))
        return pods

    def _present(self, pods: list[Obj]) -> list[Obj]:
        return [pod for pod in pods if pod["metadata"]["uid"] in self._by_uid]

    def _pod(
        self,
        name: str,
        namespace: str,
        template: Obj,
        node: str | None,
        owner: Obj | None,
        age: Age,
        ready: bool,
    ) -> Obj:
        meta = template["metadata"] | (
            {"ownerReferences": [owner_reference(owner)]} if owner else {}
        )
        pod = self.make("v1", "Pod", name, namespace, meta=meta, age=age, spec=template["spec"])
        spec = pod["spec"]
        spec.setdefault("priority", _PRIORITIES.get(spec.get("priorityClassName"), 0))
        # What the DefaultTolerationSeconds admission plugin adds to every pod.
        own = spec.get("tolerations", [])
        covered = {t.get("key", "") for t in own if t.get("effect", "") in ("", "NoExecute")}
        added = [t for t in _NODE_TROUBLE if not covered & {"", t["key"]}]
        spec["tolerations"] = own + [t | {"tolerationSeconds": 300} for t in added]
        if node:
            spec["nodeName"] = node
            pod["status"] = running_status(pod, self.ago(age), ready)
        else:
            refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            refusal["lastTransitionTime"] = self.ago(age)
            pod["status"] = {"phase": "Pending", "conditions": [refusal]}
        asks = any(c.get("resources", {}).get("requests") for c in spec["containers"])
        pod["status"]["qosClass"] = "Burstable" if asks else "BestEffort"
        return pod


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:10]


def _strategy(given: str | Obj) -> Obj:
    if isinstance(given, str):
        given = {"type": given}
    elif not given.keys() & {"type", "rollingUpdate"}:
        given = {"rollingUpdate": given}
    if given.get("type") == "Recreate":
        return given
    limits = {"maxSurge": "25%", "maxUnavailable": "25%"} | given.get("rollingUpdate", {})
    return {"type": "RollingUpdate", "rollingUpdate": limits}
