"""Reads and writes etcd directly: the API server would reset every object's age and status."""

import base64
import http.client
import json
from collections.abc import Iterable
from contextlib import closing

from testbed.api import ApiError, Obj, plural

_FOLDERS = {
    "Node": "minions",
    "Service": "services/specs",
    "ReplicationController": "controllers",
    "Ingress": "ingress",
}
# The API server's own bookkeeping, which it keeps up to date while it runs.
_LEFT_ALONE = (
    "/registry/ranges/",
    "/registry/masterleases/",
    "/registry/leases/kube-system/apiserver-",
)
_MOST_OPERATIONS = 128  # etcd's limit for a transaction


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class Etcd:
    def __init__(self, port: int) -> None:
        self._port = port
        self._baseline: dict[str, Obj] = {}

    def store(self, objects: Iterable[Obj]) -> None:
        def put(obj: Obj) -> Obj:
            folder, meta = _FOLDERS.get(obj["kind"], plural(obj["kind"])), obj["metadata"]
            key = "/".join(filter(None, ("/registry", folder, meta.get("namespace"), meta["name"])))
            return {"requestPut": {"key": _encode(key), "value": _encode(json.dumps(obj))}}

        self._apply([put(obj) for obj in objects])

    def remember(self) -> None:
        """Takes what is stored now as the state that `restore` goes back to."""
        self._baseline = self._everything(values=True)

    def restore(self) -> None:
        now = self._everything(values=False)
        extra = [{"requestDeleteRange": {"key": key}} for key in now if key not in self._baseline]
        changed = [
            {"requestPut": {"key": key, "value": pair["value"]}}
            for key, pair in self._baseline.items()
            if now.get(key, {}).get("mod_revision") != pair["mod_revision"]
        ]
        self._apply(extra + changed)
        if changed:
            self.remember()

    def _everything(self, values: bool) -> dict[str, Obj]:
        span = {"key": _encode("/registry/"), "range_end": _encode("/registry0")}
        pairs = self._call("range", span | {"keys_only": not values})["kvs"]
        return {
            pair["key"]: pair
            for pair in pairs
            if not base64.b64decode(pair["key"]).decode().startswith(_LEFT_ALONE)
        }

    def _apply(self, operations: list[Obj]) -> None:
        for start in range(0, len(operations), _MOST_OPERATIONS):
            self._call("txn", {"success": operations[start : start + _MOST_OPERATIONS]})

    def _call(self, verb: str, body: Obj) -> Obj:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as link:
            link.request("POST", f"/v3/kv/{verb}", json.dumps(body))
            reply = link.getresponse()
            data = reply.read()
        if reply.status != 200:
            raise ApiError(reply.status, data)
        return json.loads(data)
