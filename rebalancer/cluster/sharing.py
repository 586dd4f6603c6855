"""Gives equal parts of objects one identity, which saves most of a cluster's memory."""

from collections import defaultdict
from collections.abc import Callable
from sys import intern
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from rebalancer.cluster.meta import Meta, OwnerReference
from rebalancer.cluster.podspec import Container, PodSpec

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode
Labels = dict[str, str]
Owners = tuple[OwnerReference, ...]


class Parts:
    """Never change in place what has been through here."""

    def __init__(self) -> None:
        self._by_role: defaultdict[str, dict[bytes, Any]] = defaultdict(dict)

    def __len__(self) -> int:
        return sum(map(len, self._by_role.values()))

    def one(self, role: str, part: T, slim: Callable[[T], T] | None = None) -> T:
        """The first part that was equal to it. Those of one `role` must be of one type.

        `slim` is for a part that is new as a whole, but whose own parts mostly are not.
        """
        known, key = self._by_role[role], _encode(part)
        first: T | None = known.get(key)
        if first is None:
            first = known[key] = slim(part) if slim else part
        return first

    def encoded(self, part: object) -> bytes:
        """As MessagePack, for a part that is seldom read."""
        data = _encode(part)
        first: bytes = self._by_role["encoded"].setdefault(data, data)
        return first

    def labels(self, labels: Labels) -> Labels:
        """A workload repeats its labels in its selectors, its template and its pods."""
        return self.one("labels", labels, _interned)

    def owners(self, owners: Owners) -> Owners:
        return self.one("owners", owners, _with_interned_kinds)

    def meta(self, meta: Meta) -> None:
        meta.namespace = intern(meta.namespace)
        meta.labels = self.labels(meta.labels)
        meta.annotations = self.one("annotations", meta.annotations)

    def spec(self, spec: PodSpec) -> PodSpec:
        """Changes it in place. No two workloads have one image, but most of the rest repeats."""
        spec.tolerations = self.one("tolerations", spec.tolerations)
        spec.volumes = self.one("volumes", spec.volumes)
        spec.security_context = self.one("security", spec.security_context)
        spec.scheduler_name = self.one("scheduler", spec.scheduler_name)
        spec.containers = self.one("containers", spec.containers, self._containers)
        if spec.init_containers:
            spec.init_containers = self.one("containers", spec.init_containers, self._containers)
        return spec

    def _containers(self, containers: tuple[Container, ...]) -> tuple[Container, ...]:
        for container in containers:
            container.name, container.image = intern(container.name), intern(container.image)
            container.resources = self.one("resources", container.resources)
            container.security_context = self.one("security", container.security_context)
            container.ports = self.one("ports", container.ports)
            container.volume_mounts = self.one("mounts", container.volume_mounts)
        return containers


def _interned(labels: Labels) -> Labels:
    return {intern(key): intern(value) for key, value in labels.items()}


def _with_interned_kinds(owners: Owners) -> Owners:
    return tuple(
        [replace(one, kind=intern(one.kind), api_version=intern(one.api_version)) for one in owners]
    )
