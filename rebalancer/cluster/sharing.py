"""Gives equal parts of objects one identity, which saves most of a cluster's memory."""

from collections import defaultdict
from sys import intern
from typing import Any, TypeVar

import msgspec

from rebalancer.cluster.meta import Meta
from rebalancer.cluster.podspec import PodSpec

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


def interned(labels: dict[str, str]) -> dict[str, str]:
    """For labels that are unique as a whole, but whose keys and values mostly are not."""
    return {intern(key): intern(value) for key, value in labels.items()}


class Parts:
    """Never change in place what has been through here."""

    def __init__(self) -> None:
        self._by_role: defaultdict[str, dict[bytes, Any]] = defaultdict(dict)

    def __len__(self) -> int:
        return sum(map(len, self._by_role.values()))

    def one(self, role: str, part: T) -> T:
        """The first part that was equal to it. Those of one `role` must be of one type."""
        first: T = self._by_role[role].setdefault(_encode(part), part)
        return first

    def meta(self, meta: Meta) -> None:
        meta.namespace = intern(meta.namespace)
        meta.labels = interned(meta.labels)
        meta.annotations = self.one("annotations", meta.annotations)

    def spec(self, spec: PodSpec) -> None:
        """No two workloads have one image, but most of the rest repeats."""
        spec.tolerations = self.one("tolerations", spec.tolerations)
        spec.volumes = self.one("volumes", spec.volumes)
        spec.scheduler_name = intern(spec.scheduler_name)
        for container in spec.containers + spec.init_containers:
            container.name, container.image = intern(container.name), intern(container.image)
            container.resources = self.one("resources", container.resources)
            container.security_context = self.one("security", container.security_context)
            container.ports = self.one("ports", container.ports)
            container.volume_mounts = self.one("mounts", container.volume_mounts)
