"""Reads a versioned JSON document that one of our ConfigMaps holds."""

from typing import TypeVar

import msgspec

from rebalancer.cluster.objects import ConfigMap
from rebalancer.errors import ClusterError

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def load_versioned(stored: ConfigMap | None, key: str, kind: type[T], version: int, fix: str) -> T:
    """Raises for what it cannot read, so that is never overwritten. `fix` is for damage."""
    if stored is None or not stored.data:
        return kind()
    text, where = stored.data.get(key, ""), f"ConfigMap {stored.namespace}/{stored.name}"
    try:
        if (found := msgspec.json.decode(text, type=_Versioned).version) != version:
            raise ClusterError(
                f"{where} has format version {found}, and this release reads {version}: "
                "upgrade the rebalancer"
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ClusterError(f"{where} cannot be read ({error}): {fix}") from None
