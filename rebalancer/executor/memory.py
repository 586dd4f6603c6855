"""Reads and writes the memory ConfigMap."""

from collections.abc import Callable

import msgspec

from rebalancer.cluster.kinds import MEMORY_NAME
from rebalancer.cluster.marks import MANAGED_BY
from rebalancer.cluster.memory import DATA_KEY, Memory, Subject, load_memory
from rebalancer.cluster.objects import ConfigMap
from rebalancer.cluster.snapshot import Store
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, is_gone, may_pass
from rebalancer.executor.timing import Timing

Edit = Callable[[Memory], Memory]


class MemoryKeeper:
    """Keeps changes as edits, so that they can be made again on top of someone else's write."""

    def __init__(self, api: Api, store: Store, timing: Timing) -> None:
        self._api, self._timing = api, timing
        self._collection = store.kinds[MEMORY_NAME].path
        self._stored: ConfigMap | None = store.tables[MEMORY_NAME].get((store.home, MEMORY_NAME))
        self._edits: list[Edit] = []

    def current(self) -> Memory:
        """Raises if what is stored is of an unknown version, so that is never overwritten."""
        memory = load_memory(self._stored)
        for edit in self._edits:
            memory = edit(memory)
        return memory

    def edit(self, edit: Edit) -> None:
        self._edits.append(edit)

    def back_off(self, subject: Subject, name: str, why: str) -> None:
        """Failures that come together count as one."""
        now = self._timing.now()
        self.edit(
            lambda memory: (
                memory
                if name in memory.active(subject, now)
                else memory.backed_off(subject, name, why, now)
            )
        )

    async def save(self) -> None:
        async for last in self._api.tries():
            if not self._edits or (memory := self.current()) == load_memory(self._stored):
                break
            data = {DATA_KEY: memory.dump(self._timing.now())}
            try:
                await self._write(data)
                break
            except ClusterError as error:
                if last or not (may_pass(error) or is_gone(error)):
                    raise
            found = await self._api.find(self._collection, MEMORY_NAME)
            self._stored = msgspec.convert(found, ConfigMap) if found else None
            if self._stored and self._stored.data == data:
                break
        self._edits.clear()

    async def _write(self, data: dict[str, str]) -> None:
        if self._stored:
            metadata = {"resourceVersion": self._stored.metadata.resource_version}
            body = {"metadata": metadata, "data": data}
            reply = await self._api.write("PATCH", f"{self._collection}/{MEMORY_NAME}", body)
        else:
            new = {"metadata": {"name": MEMORY_NAME, "labels": MANAGED_BY}, "data": data}
            reply = await self._api.write("POST", self._collection, new)
        self._stored = msgspec.convert(reply, ConfigMap)
