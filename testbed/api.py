"""A small blocking client for an API server on loopback."""

import http.client
import json
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Obj = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"{status}: {body[:600].decode(errors='replace')}")
        self.status = status


def plural(kind: str) -> str:
    name = kind.lower()
    if name.endswith("y"):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith("s") else "s")


def collection_of(obj: Obj, all_namespaces: bool = False) -> str:
    version, namespace = obj["apiVersion"], obj["metadata"].get("namespace")
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{namespace}" if namespace and not all_namespaces else ""
    return f"{root}{scope}/{plural(obj['kind'])}"


def path_of(target: Obj | str) -> str:
    if isinstance(target, str):
        return target
    return f"{collection_of(target)}/{target['metadata']['name']}"


class Api:
    """Safe to share between threads. A `target` is a path, or the object that lives there."""

    def __init__(self, port: int, token: str, ca: Path) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cafile=ca)
        self._auth = {"Authorization": f"Bearer {token}"}
        self._local = threading.local()

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=90)

    def raw(self, method: str, path: str, body: Any = None) -> bytes:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = (method, path, None if body is None else json.dumps(body))
        headers = self._auth | {"Content-Type": kind}
        link = getattr(self._local, "link", None) or self._connect()
        self._local.link = None
        try:
            link.request(*request, headers)
            reply = link.getresponse()
        except (ConnectionError, ssl.SSLEOFError):  # the server closed an idle connection
            link.close()
            link = self._connect()
            link.request(*request, headers)
            reply = link.getresponse()
        data = reply.read()
        self._local.link = link
        if reply.status >= 300:
            raise ApiError(reply.status, data)
        return data

    def call(self, method: str, path: str, body: Any = None) -> Obj:
        return json.loads(self.raw(method, path, body))

    def get(self, target: Obj | str) -> Obj:
        return self.call("GET", path_of(target))

    def items(self, path: str) -> list[Obj]:
        """A list's members, each with the kind and apiVersion that the server leaves out."""
        found = self.get(path)
        header = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [header | item for item in found.get("items") or ()]

    def create(self, obj: Obj, dry_run: bool = False) -> Obj:
        fresh = obj | {"metadata": obj["metadata"] | {"resourceVersion": None}}
        return self.call("POST", collection_of(obj) + ("?dryRun=All" if dry_run else ""), fresh)

    def patch(self, target: Obj | str, change: Obj) -> Obj:
        return self.call("PATCH", path_of(target), change)

    def delete(self, target: Obj | str, **options: Any) -> Obj:
        return self.call("DELETE", path_of(target), options)

    def evict(self, pod: Obj) -> Obj:
        meta = {key: pod["metadata"][key] for key in ("name", "namespace")}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": meta}
        return self.call("POST", f"{path_of(pod)}/eviction", eviction)

    def watch(
        self, path: str, version: str = "0", timeout: float | None = None
    ) -> Iterator[tuple[str, Obj]]:
        """Changes after `version` until the stream ends; from "0", existing objects come first."""
        link = self._connect()
        link.timeout = timeout
        try:
            query = f"watch=1&resourceVersion={version}&timeoutSeconds=86400"
            link.request("GET", f"{path}{'&' if '?' in path else '?'}{query}", headers=self._auth)
            reply = link.getresponse()
            if reply.status != 200:
                raise ApiError(reply.status, reply.read())
            for line in reply:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["type"], event["object"]
        except (OSError, http.client.HTTPException, json.JSONDecodeError):
            return
        finally:
            link.close()
