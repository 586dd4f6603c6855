"""The API server vouches for the values in its objects; a file that was edited does not.

The checks follow from each field's type, so a field that is added later is checked too.
"""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec import Struct, structs

from rebalancer.cluster.objects import IntOrPercent, scaled
from rebalancer.cluster.quantities import Quantities, nanos

Check = Callable[[Any], None]
# The API keeps these in 64 bits, and every other whole number in 32.
_WIDE = {
    "generation",
    "observed_generation",
    "size_bytes",
    "termination_grace_period_seconds",
    "active_deadline_seconds",
    "nodes",
    "pods",
}


class _Fault(ValueError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.path, self.problem = path, problem


def check_values(part: Struct) -> None:
    """Raises a ValueError that names the field."""
    if check := _for_struct(type(part)):
        check(part)


@cache
def _for_struct(kind: type[Struct]) -> Check | None:
    checks = [
        (field.name, field.encode_name, check)
        for field in structs.fields(kind)
        if (check := _for_type(field.type, 64 if field.name in _WIDE else 32))
    ]

    def check_fields(part: Struct) -> None:
        for name, key, check in checks:
            if (value := getattr(part, name)) or value == "":
                try:
                    check(value)
                except _Fault as fault:
                    raise _Fault(f"{key}.{fault.path}", fault.problem) from None
                except ValueError as error:
                    raise _Fault(key, str(error)) from None

    return check_fields if checks else None


def _for_type(kind: Any, bits: int) -> Check | None:
    """None for a type that has nothing to check, so that such fields cost no time."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind in (IntOrPercent, IntOrPercent | None):
        return _int_or_percent
    if kind == Quantities:
        return _quantities
    if kind is datetime:
        return _time
    if kind is int:
        return lambda number: _fits(number, bits)
    if origin in (Union, UnionType):
        only, *others = (option for option in inner if option is not NoneType)
        return None if others else _for_type(only, bits)
    if origin is Annotated:
        return _for_type(inner[0], bits)
    if origin in (list, dict) or (origin is tuple and inner[-1] is ...):
        check = _for_type(inner[origin is dict], bits)
        return check and _for_each(check)
    return _for_struct(kind) if isinstance(kind, type) and issubclass(kind, Struct) else None


def _for_each(check: Check) -> Check:
    def check_items(items: Any) -> None:
        for item in items.values() if type(items) is dict else items:
            check(item)

    return check_items


def _fits(number: int, bits: int) -> None:
    if number.bit_length() >= bits and number != -(1 << bits - 1):
        raise ValueError(f"the number is too large; the API holds it in {bits} bits")


def _int_or_percent(value: IntOrPercent) -> None:
    _fits(scaled(value, 100, round_up=True), 32)


def _quantities(quantities: Quantities) -> None:
    for quantity in quantities.values():
        if nanos(quantity) < 0:
            raise ValueError(f"{quantity!r} is negative; write 0 or more")


def _time(time: datetime) -> None:
    if not time.tzinfo:
        raise ValueError("it has no time zone; end it in Z")
    if not 1900 <= time.year < 9000:
        raise ValueError(f"the year {time.year} is out of range; write the real time, or null")
