"""Kubernetes quantities, such as 250m or 1.5Gi, as exact integers."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
NANO = 10**9

# As written in an object. Hand-written YAML may hold bare numbers.
Quantities = dict[str, str | int | float]
# As the scheduler counts: millicores for CPU, whole units for the rest.
Amounts = dict[str, int]

_LARGEST = (2**63 - 1) * NANO
_SUFFIXES = {
    **{unit + "i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    "": Fraction(1),
}
_SYNTAX = re.compile(
    r"([+-]?(?:\d{1,64}\.?\d{0,64}|\.\d{1,64}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]|))",
    re.ASCII,
)


@lru_cache(maxsize=1 << 14)
def nanos(quantity: str | float) -> int:
    """Billionths of a unit, rounded up as Kubernetes does."""
    match = _SYNTAX.fullmatch(str(quantity))
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity, such as 250m, 2 or 1.5Gi")
    number, exponent, suffix = match.groups()
    scale = Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix]
    value = Fraction(number) * scale * NANO
    size = min(math.ceil(abs(value)), _LARGEST)
    return -size if value < 0 else size


# Extended resources that stand for a network address or a kernel feature, which any node has.
_NOT_DEVICES = (
    "kubernetes.io/",
    "vpc.amazonaws.com/p",
    "vpc.amazonaws.com/P",
    "networking.gke.io",
    "kubevirt.io/",
    "/fuse",
    "/tun",
)


def in_units(resource: str, billionths: int) -> int:
    return -(-billionths // (NANO // 1000 if resource == CPU else NANO))


def amount(resource: str, quantity: str | float) -> int:
    return in_units(resource, nanos(quantity))


def amounts(quantities: Mapping[str, str | float]) -> Amounts:
    return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu") or resource.startswith(("gpu.intel.com/", "nvidia.com/mig-"))


def is_device(resource: str) -> bool:
    """An extended resource that a pod takes whole, such as a GPU, a TPU or an FPGA."""
    return "/" in resource and not any(word in resource for word in _NOT_DEVICES)


def describe(resource: str, units: float) -> str:
    """An amount for people: 0.25 CPU, 1.5Gi of memory."""
    if resource == CPU:
        return f"{units / 1000:g} CPU"
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        size = f"{round(units / 2**30, 1):g}Gi" if units >= 2**30 else f"{units / 2**20:.0f}Mi"
        return f"{size} of {resource}"
    return f"{units:g} {resource}"
