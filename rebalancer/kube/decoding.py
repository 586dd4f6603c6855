"""Decodes a list while it arrives, so that its JSON is never in memory whole."""

import re
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")
BATCH_BYTES = 1 << 16
MOST_CUTS_TRIED = 8
_ITEMS_OPEN = re.compile(rb'"items"\s*:\s*\[')
_ITEM_START = re.compile(rb'\s*\{\s*"\w+":')


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct, Generic[T]):
    metadata: ListMeta = msgspec.field(default_factory=ListMeta)
    items: list[T] | msgspec.UnsetType | None = msgspec.UNSET


@cache
def _decoders(item: Any) -> tuple[msgspec.json.Decoder[Any], msgspec.json.Decoder[Any]]:
    return msgspec.json.Decoder(list[item]), msgspec.json.Decoder(_List[item])


class ListDecoder(Generic[T]):
    """Cuts the text where an item seems to start, and decodes what lies before as an array.

    A cut inside an item leaves brackets open, so it cannot decode: a wrong guess costs time, never
    correctness. Text with no usable cut is decoded whole by `finish`.
    """

    def __init__(self, item: Any, batch_bytes: int = BATCH_BYTES) -> None:
        self._array, self._whole = _decoders(item)
        self._batch_bytes = self._wait_for = batch_bytes
        self._head = b""
        """The text before the bracket that opens the items, once that has been found."""
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[T]:
        self._buffer += data
        if len(self._buffer) < self._wait_for:
            return []
        items = self._take_items() if self._head or self._take_head() else []
        # Doubling after a miss keeps the work linear.
        self._wait_for = self._batch_bytes if items else 2 * len(self._buffer)
        return items

    def finish(self) -> tuple[list[T], ListMeta]:
        """The last items. Raises msgspec.DecodeError unless the text was a whole list."""
        rest = self._whole.decode(self.remainder())
        if rest.items is msgspec.UNSET:
            raise msgspec.ValidationError("it has no items")
        return rest.items or [], rest.metadata

    def remainder(self) -> bytes:
        """The text so far, without the items that `feed` gave."""
        return self._head + self._buffer

    def _take_head(self) -> bool:
        for end in [match.end() for match in _ITEMS_OPEN.finditer(self._buffer)][:MOST_CUTS_TRIED]:
            try:
                opens_items = self._whole.decode(self._buffer[:end] + b"]}").items == []
            except msgspec.DecodeError:
                continue
            if opens_items:
                self._head = bytes(self._buffer[: end - 1])
                del self._buffer[: end - 1]
                return True
        return False

    def _take_items(self) -> list[T]:
        buffer, cut = self._buffer, len(self._buffer)
        # The first item shows how all of them start.
        if not (first := _ITEM_START.match(buffer, 1)):
            return []
        start = b"," + first[0]
        for _ in range(MOST_CUTS_TRIED):
            cut = buffer.rfind(start, 0, cut)
            if cut < 0:
                break
            text = buffer[: cut + 1]
            text[cut] = ord("]")
            try:
                items: list[T] = self._array.decode(text)
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:
                continue
            self._buffer = bytearray(b"[") + buffer[cut + 1 :]
            return items
        return []
