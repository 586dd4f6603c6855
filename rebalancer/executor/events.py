"""Kubernetes Events, so that a workload's owner sees who moved it and why."""

import math
from collections.abc import Callable

import anyio

from rebalancer.cluster.meta import OwnerReference
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, Document, is_refusal
from rebalancer.executor.timing import Timing
from rebalancer.kube.client import api_path
from rebalancer.kube.lease import micro_time

_EVENTS = "/apis/events.k8s.io/v1/namespaces/{}/events"
_LONGEST_NOTE = 1024  # bytes
_LONGEST_INSTANCE = 128


class Events:
    """They are sent one at a time and never again, so that they hold up no move."""

    def __init__(self, api: Api, timing: Timing, identity: str, note: Callable[[str], None]):
        self._api, self._timing, self._identity, self._note = api, timing, identity, note
        self._send, self._queue = anyio.create_memory_object_stream[Document](math.inf)
        self._sent = anyio.Event()

    def emit_on(
        self, namespace: str, owner: OwnerReference, reason: str, text: str, warning: bool = False
    ) -> None:
        names = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
        self._emit(names | {"namespace": namespace, "uid": owner.uid}, reason, text, warning)

    def _emit(self, regarding: Document, reason: str, text: str, warning: bool) -> None:
        self._send.send_nowait(
            {
                "metadata": {
                    "generateName": "rebalancer-",
                    "namespace": regarding.get("namespace", "default"),
                },
                "regarding": regarding,
                "eventTime": micro_time(self._timing.now()),
                "type": "Warning" if warning else "Normal",
                "reportingController": "rebalancer",
                "reportingInstance": self._identity[:_LONGEST_INSTANCE],
                "action": "Rebalance",
                "reason": reason,
                "note": text.encode()[:_LONGEST_NOTE].decode(errors="ignore"),
            }
        )

    def emit_on_node(self, name: str, reason: str, text: str) -> None:
        # kubectl describe finds a node's events by its name in place of its uid.
        node = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": name}
        self._emit(node, reason, text, warning=False)

    async def deliver(self) -> None:
        refused: set[str] = set()
        with self._send, self._queue:
            async for event in self._queue:
                if (namespace := event["metadata"]["namespace"]) in refused:
                    continue
                try:
                    await self._api.write("POST", api_path(_EVENTS, namespace), event)
                except ClusterError as error:
                    if is_refusal(error):
                        if not refused:
                            self._note(f"Some Events were not recorded: {error}")
                        refused.add(namespace)
        self._sent.set()

    async def flush(self, seconds: float) -> None:
        self._send.close()
        with anyio.move_on_after(seconds):
            await self._sent.wait()
