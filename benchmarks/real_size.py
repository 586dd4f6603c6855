"""Pads a world's objects with what real ones carry, so that a pod is about 10 kB."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from random import Random
from typing import Any

from testbed.api import Obj
from testbed.shapes import clone

_OLD_REVISIONS, _IMAGES_A_NODE = 3, 50
_PROBE = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [{"path": "ns", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
]


def at_real_size(objects: Iterable[Obj]) -> Iterator[Obj]:
    """Copies, one at a time: a large cluster's would not fit in memory together."""
    for obj in map(clone, objects):
        kind, meta = obj["kind"], obj["metadata"]
        if kind == "Node":
            _pull_images(obj)
        elif kind == "Pod":
            _furnish(obj)
            _admit(obj)
        elif "template" in obj.get("spec", {}):
            _furnish(obj["spec"]["template"])
        if kind == "Deployment":
            applied = json.dumps(obj["spec"])
            meta["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = applied
        if "status" in obj:
            meta["managedFields"] = _managed_fields(obj)
        yield obj
        if kind == "ReplicaSet":
            yield from (_old_revision(obj, number) for number in range(_OLD_REVISIONS))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _furnish(template: Obj) -> None:
    meta, spec = template["metadata"], template["spec"]
    app = meta["labels"]["app"]
    meta["labels"] |= {f"app.kubernetes.io/{key}": app for key in ("name", "instance", "part-of")}
    meta["annotations"] |= {"checksum/config": _digest(app), "prometheus.io/scrape": "true"}
    spec["serviceAccountName"] = "default"
    spec["volumes"] = [
        {"name": "config", "configMap": {"name": app}},
        {"name": "tmp", "emptyDir": {}},
    ]
    spec["containers"][0] |= {
        "env": [{"name": f"SETTING_{n}", "value": _digest(f"{app}{n}")} for n in range(28)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "livenessProbe": _PROBE,
        "readinessProbe": _PROBE,
        "volumeMounts": [
            {"name": v["name"], "mountPath": f"/{v['name']}"} for v in spec["volumes"]
        ],
    }


def _admit(pod: Obj) -> None:
    """What the API server and the kubelet add, which no template has."""
    spec, unique = pod["spec"], _digest(pod["metadata"]["uid"])
    token, main = f"kube-api-access-{unique[:5]}", spec["containers"][0]
    spec["volumes"].append({"name": token, "projected": {"sources": _TOKEN_SOURCES}})
    path = "/var/run/secrets/kubernetes.io/serviceaccount"
    main["volumeMounts"].append({"name": token, "mountPath": path, "readOnly": True})
    pod["metadata"]["annotations"]["cni.projectcalico.org/containerID"] = unique
    pod["status"]["containerStatuses"][0] |= {
        "containerID": f"containerd://{unique}",
        "resources": main["resources"],
        "allocatedResources": main["resources"]["requests"],
        "volumeMounts": main["volumeMounts"],
    }


def _pull_images(node: Obj) -> None:
    apps = Random(node["metadata"]["name"]).sample(range(2000), _IMAGES_A_NODE)
    node["status"]["images"] = [
        {"names": [f"{image}@sha256:{_digest(image)}", f"{image}:1.0"], "sizeBytes": 10**8 + app}
        for app in apps
        for image in [f"registry.example/app-{app}"]
    ]


def _old_revision(replica_set: Obj, number: int) -> Obj:
    old = clone(replica_set)
    meta, spec = old["metadata"], old["spec"]
    digest = _digest(f"{meta['uid']}{number}")
    meta |= {"name": meta["name"][:-10] + digest[:10], "uid": digest[:36]}
    template = spec["template"]
    for labels in (meta["labels"], spec["selector"]["matchLabels"], template["metadata"]["labels"]):
        labels["pod-template-hash"] = digest[:10]
    template["spec"]["containers"][0]["image"] += f"-rc{number}"
    spec["replicas"], old["status"] = 0, {"replicas": 0, "observedGeneration": 1}
    return old


def _managed_fields(obj: Obj) -> list[Obj]:
    entry = {"operation": "Update", "apiVersion": obj["apiVersion"], "fieldsType": "FieldsV1"}
    entry["time"] = obj["metadata"]["creationTimestamp"]
    return [
        entry | {"manager": manager, "fieldsV1": _fields({part: obj[part] for part in parts})}
        for manager, parts in (("controller", ("metadata", "spec")), ("reporter", ("status",)))
    ]


def _fields(value: Any) -> Obj:
    if isinstance(value, dict):
        return {f"f:{key}": _fields(part) for key, part in value.items()}
    named = [v for v in value if "name" in v] if isinstance(value, list) else []
    return {f'k:{{"name":"{part["name"]}"}}': {".": {}} | _fields(part) for part in named}
