"""The parts that API objects are made of, and questions about them."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from testbed.api import Obj

POOL = "cloud.google.com/gke-nodepool"
ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"

Quantity = float | str | None


def clone(value: Any) -> Any:
    return json.loads(json.dumps(value))


def quantities(cpu: Quantity = None, memory: Quantity = None, gpu: int = 0) -> dict[str, str]:
    """A number means cores or GiB, a string goes in as written, and None leaves it out."""
    found = {GPU: str(gpu)} if gpu else {}
    if cpu is not None:
        found["cpu"] = cpu if isinstance(cpu, str) else f"{round(cpu * 1000)}m"
    if memory is not None:
        found["memory"] = memory if isinstance(memory, str) else f"{round(memory * 1024)}Mi"
    return found


def taint(spec: str | Obj) -> Obj:
    """Reads kubectl's key=value:Effect."""
    if not isinstance(spec, str):
        return spec
    pair, _, effect = spec.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect or "NoSchedule"} | ({"value": value} if value else {})


def owner_reference(owner: Obj) -> Obj:
    link = {key: owner[key] for key in ("apiVersion", "kind")}
    link |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return link | {"controller": True, "blockOwnerDeletion": True}


def pod_template(
    app: str,
    *,
    cpu: Quantity = 0.1,
    memory: Quantity = "128Mi",
    gpu: int = 0,
    labels: dict[str, str] | None = None,
    annotations: dict[str, str] | None = None,
    container: Obj | None = None,
    claims: Sequence[str] = (),
    **spec: Any,
) -> Obj:
    """`container` joins the one container and `spec` the pod spec. Volumes mount at /NAME."""
    volumes = [*spec.pop("volumes", ())]
    volumes += [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    resources = {"requests": quantities(cpu, memory, gpu)}
    resources |= {"limits": quantities(gpu=gpu)} if gpu else {}
    main = {"name": "main", "image": f"registry.example/{app}:1.0", "resources": resources}
    main["readinessProbe"] = {"tcpSocket": {"port": 8080}}
    if volumes:
        spec["volumes"] = volumes
        main["volumeMounts"] = [{"name": v["name"], "mountPath": f"/{v['name']}"} for v in volumes]
    defaults = {
        "containers": [main | (container or {})],
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
    }
    meta = {"labels": {"app": app, **(labels or {})}, "annotations": annotations or {}}
    return clone({"metadata": meta, "spec": defaults | spec})


def running_status(pod: Obj, since: str, ready: bool = True) -> Obj:
    truth = dict.fromkeys(("PodScheduled", "PodReadyToStartContainers", "Initialized"), True)
    truth |= dict.fromkeys(("ContainersReady", "Ready"), ready)
    return {
        "phase": "Running",
        "startTime": since,
        "conditions": [
            {"type": kind, "status": str(holds), "lastTransitionTime": since}
            for kind, holds in truth.items()
        ],
        "containerStatuses": [
            {
                "name": c["name"],
                "image": c["image"],
                "imageID": f"{c['image']}@sha256:{hashlib.sha256(c['image'].encode()).hexdigest()}",
                "ready": ready,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": since}},
            }
            for c in pod["spec"]["containers"]
        ],
    }


def app_of(pod: Obj) -> str:
    return pod["metadata"].get("labels", {}).get("app", "")


def condition(obj: Obj, kind: str) -> Obj:
    """The condition of that type, or an empty dict."""
    return next((c for c in obj.get("status", {}).get("conditions", []) if c["type"] == kind), {})


def is_terminating(obj: Obj) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_ready(pod: Obj) -> bool:
    return not is_terminating(pod) and condition(pod, "Ready").get("status") == "True"
