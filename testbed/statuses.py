"""The statuses that Kubernetes' controllers and its autoscaler would write, for pure tests."""

import math
from typing import Any

import yaml

from testbed.api import Obj
from testbed.objects import Age, Objects
from testbed.shapes import is_ready, is_terminating


def autoscaler_status(
    world: Objects,
    *groups: tuple[str, int, int],
    namespace: str = "kube-system",
    age: Age = "0s",
    scaled_up: Age = "3d",
) -> Obj:
    """Adds a status for groups of any name. Each is a name, a size and a minimum."""
    entries = [
        {
            "name": name,
            "health": {
                "cloudProviderTarget": size,
                "minSize": least,
                "nodeCounts": {"registered": {"total": size, "ready": size}},
            },
            "scaleUp": {"status": "NoActivity", "lastTransitionTime": world.ago(scaled_up)},
        }
        for name, size, least in groups
    ]
    body = {"time": world.ago(age), "autoscalerStatus": "Running", "nodeGroups": entries}
    data = {"status": yaml.safe_dump(body)}
    return world.make("v1", "ConfigMap", "cluster-autoscaler-status", namespace, data=data)


def install_autoscaler(world: Any, namespace: str, node: str) -> None:
    """Its Deployment alone, which is all that a tenant could create."""
    image = {"image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.1"}
    world.deployment(f"scaler-{namespace}", [node], namespace=namespace, container=image)


def bind_cluster_role(world: Objects, role: str, namespace: str) -> Obj:
    """To a service account of that namespace."""
    group = "rbac.authorization.k8s.io"
    return world.make(
        f"{group}/v1",
        "ClusterRoleBinding",
        f"{role}-{namespace}",
        roleRef={"apiGroup": group, "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": "scaler", "namespace": namespace}],
    )


def workload_status(workload: Obj, pods: list[Obj]) -> Obj:
    finished = ("Succeeded", "Failed")
    active = [p for p in pods if not is_terminating(p) and p["status"]["phase"] not in finished]
    count, ready = len(active), sum(map(is_ready, active))
    if workload["kind"] == "Job":
        return {"active": count, "ready": ready}
    seen = {"observedGeneration": workload["metadata"]["generation"]}
    if workload["kind"] == "DaemonSet":
        placed = sum("nodeName" in pod["spec"] for pod in active)
        return seen | {
            "desiredNumberScheduled": count,
            "currentNumberScheduled": placed,
            "updatedNumberScheduled": placed,
            "numberMisscheduled": 0,
            "numberReady": ready,
            "numberAvailable": ready,
        }
    status = seen | {"replicas": count, "readyReplicas": ready, "availableReplicas": ready}
    if workload["kind"] == "ReplicaSet":
        return status | {"fullyLabeledReplicas": count}
    if workload["kind"] == "StatefulSet":
        revision = f"{workload['metadata']['name']}-1"
        status |= {"currentRevision": revision, "updateRevision": revision}
        status |= {"currentReplicas": count}
    return status | {"updatedReplicas": count}


def budget_status(budget: Obj, pods: list[Obj], by_uid: dict[str, Obj]) -> Obj:
    """`pods` are those of the budget's namespace."""
    spec = budget["spec"]
    chosen = [p for p in pods if _selects(spec.get("selector"), p["metadata"]["labels"])]
    least, most = spec.get("minAvailable"), spec.get("maxUnavailable")
    expected = len(chosen) if isinstance(least, int) else _scale(chosen, by_uid)
    status = {"observedGeneration": budget["metadata"]["generation"]}
    if expected is None:
        failed = {"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}
        failed |= {"message": "", "lastTransitionTime": budget["metadata"]["creationTimestamp"]}
        zeros = ("currentHealthy", "desiredHealthy", "expectedPods", "disruptionsAllowed")
        return dict.fromkeys(zeros, 0) | {"conditions": [failed]}
    if most is not None:
        desired = max(0, expected - _amount(most, expected))
    elif least is not None:
        desired = _amount(least, expected)
    else:
        expected = desired = 0
    healthy = sum(map(is_ready, chosen))
    return status | {
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "expectedPods": expected,
        "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
    }


def _amount(value: int | str, total: int) -> int:
    return value if isinstance(value, int) else math.ceil(int(value[:-1]) * total / 100)


def _scale(pods: list[Obj], by_uid: dict[str, Obj]) -> int | None:
    """The sum of the owners' replica counts; None if an owner has none."""

    def owner_of(obj: Obj) -> Obj | None:
        links = obj["metadata"].get("ownerReferences", [])
        return next((by_uid.get(link["uid"], {}) for link in links if link.get("controller")), None)

    replicas = {}
    for owner in map(owner_of, pods):
        if owner is None:
            continue
        if "replicas" not in owner.get("spec", {}):
            return None
        parent = owner_of(owner)
        top = parent if parent and parent["kind"] == "Deployment" else owner
        replicas[top["metadata"]["uid"]] = top["spec"]["replicas"]
    return sum(replicas.values())


def _selects(selector: Obj | None, labels: dict[str, str]) -> bool:
    def holds(rule: Obj) -> bool:
        key = rule["key"]
        found = labels.get(key) in rule["values"] if rule.get("values") else key in labels
        return found == (rule["operator"] in ("In", "Exists"))

    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(map(holds, selector.get("matchExpressions", [])))
    )
