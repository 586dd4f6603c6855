"""Reads and writes the memory ConfigMap."""

from collections.abc import Callable
from datetime import datetime
from functools import reduce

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


class MemoryDraft:
    """Keeps changes as edits, so that they can be made again on top of someone else's write."""

    def __init__(self, load: Callable[[], Memory], now: Callable[[], datetime]) -> None:
        self._load, self._now = load, now
        self._edits: list[Edit] = []
        self._current: Memory | None = None

    def current(self) -> Memory:
        """Raises if what is stored is of an unknown version, so that is never overwritten."""
        if self._current is None:
            self._current = reduce(lambda memory, edit: edit(memory), self._edits, self._load())
        return self._current

    def edit(self, edit: Edit) -> None:
        self._edits.append(edit)
        self._current = self._current and edit(self._current)

    def back_off(self, subject: Subject, name: str, why: str, node: str = "") -> None:
        """Failures that come together count as one."""
        now = self._now()
        self.edit(
            lambda memory: (
                memory
                if name in memory.active(subject, now)
                else memory.backed_off(subject, name, why, now, node)
            )
        )


class MemoryKeeper(MemoryDraft):
    def __init__(self, api: Api, store: Store, timing: Timing) -> None:
        super().__init__(lambda: load_memory(self._stored), timing.now)
        self._api, self._store = api, store
        self._collection = store.kinds[MEMORY_NAME].path
        self.reload()

    def reload(self) -> None:
        """From the watch. The edits that are not yet saved stay."""
        store = self._store
        self._stored: ConfigMap | None = store.tables[MEMORY_NAME].get((store.home, MEMORY_NAME))
        self._current = None

    async def save(self) -> None:
        saved = 0  # moves go on meanwhile, and may add edits
        async for last in self._api.tries():
            saved = len(self._edits)
            if not saved or (memory := self.current()) == load_memory(self._stored):
                break
            data = {DATA_KEY: memory.dump(self._now())}
            try:
                await self._write(data)
                break
            except ClusterError as error:
                if last or not (may_pass(error) or is_gone(error)):
                    raise
            found = await self._api.find(self._collection, MEMORY_NAME)
            self._stored = msgspec.convert(found, ConfigMap) if found else None
            self._current = None
            if self._stored and self._stored.data == data:
                break
        if saved:
            del self._edits[:saved]
            self._current = None

    async def _write(self, data: dict[str, str]) -> None:
        if self._stored:
            metadata = {"resourceVersion": self._stored.metadata.resource_version}
            body = {"metadata": metadata, "data": data}
            reply = await self._api.write("PATCH", f"{self._collection}/{MEMORY_NAME}", body)
        else:
            new = {"metadata": {"name": MEMORY_NAME, "labels": MANAGED_BY}, "data": data}
            reply = await self._api.write("POST", self._collection, new)
        self._stored = msgspec.convert(reply, ConfigMap)
