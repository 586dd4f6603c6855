"""The base of `World`: a list of API objects with stable uids, ages and computed statuses."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import durationpy

from testbed.api import Obj
from testbed.shapes import app_of, clone

Age = str | timedelta


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Objects:
    def __init__(self, now: datetime | None = None) -> None:
        self.now = now or datetime.now(UTC).replace(microsecond=0)
        self._objects: list[Obj] = []
        self._namespaces: dict[str, Obj] = {}
        self._by_uid: dict[str, Obj] = {}
        self._pods_in: dict[str, list[Obj]] = defaultdict(list)
        self._computed: dict[str, tuple[Callable[[], Obj], Obj]] = {}

    @property
    def objects(self) -> list[Obj]:
        """Everything, with computed statuses brought up to date unless a test has edited them."""
        for uid, (compute, last) in list(self._computed.items()):
            if self._by_uid[uid].get("status") == last:
                self._keep_status(self._by_uid[uid], compute)
        return self._objects

    def snapshot(self) -> Any:
        from rebalancer.cluster.snapshot import Snapshot

        return Snapshot.from_objects(self.objects)

    def ago(self, age: Age) -> str:
        return timestamp(self.now - (durationpy.from_str(age) if isinstance(age, str) else age))

    def add(self, obj: Obj, age: Age = "3d") -> Obj:
        """Takes any object, fills in what the server would, and makes sure of its namespace."""
        meta = obj["metadata"]
        identity = f"{obj['kind']}/{meta.get('namespace', '')}/{meta['name']}"
        meta.setdefault("uid", str(uuid.uuid5(uuid.NAMESPACE_URL, identity)))
        if meta["uid"] in self._by_uid:
            raise ValueError(f"this world already has {identity}")
        meta.setdefault("creationTimestamp", self.ago(age))
        meta.setdefault("resourceVersion", "1")
        if "namespace" in meta:
            meta.setdefault("generation", 1)
            self.namespace(meta["namespace"])
        if obj["kind"] == "Namespace":
            self._namespaces[meta["name"]] = obj
        if obj["kind"] == "Pod":
            meta.setdefault("labels", {})
            self._pods_in[meta["namespace"]].append(obj)
        self._objects.append(obj)
        self._by_uid[meta["uid"]] = obj
        return obj

    def make(
        self,
        version: str,
        kind: str,
        name: str,
        namespace: str | None = None,
        *,
        meta: Obj | None = None,
        age: Age = "3d",
        **body: Any,
    ) -> Obj:
        """`add`, in fewer words: make("v1", "ConfigMap", "settings", "apps", data={...})."""
        metadata = {"name": name, "labels": {}, "annotations": {}} | (meta or {})
        metadata |= {"namespace": namespace} if namespace else {}
        obj = {"apiVersion": version, "kind": kind, "metadata": metadata, **body}
        return self.add(clone(obj), age)

    def remove(self, obj: Obj) -> None:
        self._objects.remove(obj)
        self._computed.pop(obj["metadata"]["uid"], None)
        del self._by_uid[obj["metadata"]["uid"]]
        if obj["kind"] == "Pod":
            self._pods_in[obj["metadata"]["namespace"]].remove(obj)

    def namespace(
        self,
        name: str,
        *,
        labels: dict[str, str] | None = None,
        annotations: dict[str, str] | None = None,
    ) -> Obj:
        """Adds the namespace, or adds labels and annotations to the one that is there."""
        if name not in self._namespaces:
            meta = {"labels": {"kubernetes.io/metadata.name": name}}
            body = {"spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
            self.make("v1", "Namespace", name, meta=meta, **body)
        found = self._namespaces[name]
        found["metadata"].setdefault("labels", {}).update(labels or {})
        found["metadata"].setdefault("annotations", {}).update(annotations or {})
        return found

    def all(self, kind: str) -> list[Obj]:
        return [obj for obj in self._objects if obj["kind"] == kind]

    def get(self, kind: str, name: str) -> Obj:
        (found,) = (obj for obj in self.all(kind) if obj["metadata"]["name"] == name)
        return found

    def pods(self, app: str | None = None) -> list[Obj]:
        return [pod for pod in self.all("Pod") if app in (None, app_of(pod))]

    def _keep_status(self, obj: Obj, compute: Callable[[], Obj]) -> None:
        obj["status"] = compute()
        self._computed[obj["metadata"]["uid"]] = (compute, clone(obj["status"]))
