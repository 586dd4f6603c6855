"""Plain data to typed sections and back. An error names the key, the cause and the fix."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec import inspect as types

from rebalancer.cluster.selectors import Requirement, equalities, parse_selector, selector_text
from rebalancer.errors import InputError
from rebalancer.policy.values import Duration, Query, duration_text, parse_duration

S = TypeVar("S", bound=Struct)

_LARGEST = 2**31 - 1
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?")
SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Invalid(Exception):
    """A fault at a key path such as goals.balance.stop."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)
        self.path, self.problem = path, problem


def at(path: str, key: str) -> str:
    key = key if key.isprintable() and key.strip() == key and len(key) < 80 else shown(key)
    return f"{path}.{key}" if path and key else path or key


def shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else value[:57] + "...")
    return "nothing" if value is None else str(value).lower()[:60]


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:80].lower(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = [choice for choice in choices if choice]
    near = nearest(word, choices)
    if near:
        return f"did you mean {near}?"
    return f"use one of {', '.join(choices)}" if choices[1:] else f"use {choices[0]}"


def refuse_unknown(path: str, fix: str) -> None:
    raise Invalid(path, f"unknown key; {fix}")


@cache
def layout(section: type[Struct]) -> types.StructType:
    info = types.type_info(section)
    assert isinstance(info, types.StructType)
    return info


@dataclass(frozen=True)
class Converter:
    """Reads a value by the type that its key calls for, so `no` is text in a list of names."""

    check: Callable[[Any], None] = lambda section: None
    on_unknown: Callable[[str, str], None] = refuse_unknown

    def read(self, value: Any, section: type[S], path: str = "") -> S:
        result: S = self._section({} if value is None else value, layout(section), path)
        return result

    def _section(self, value: Any, kind: types.StructType, path: str) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        if not isinstance(value, dict):
            example = f"{next(iter(fields))}: ..."
            raise Invalid(path, f"expected a mapping such as {{{example}}}, not {shown(value)}")
        given = {}
        for key, item in value.items():
            if key not in fields:
                self.on_unknown(at(path, key), _unknown_key_fix(key, kind))
            elif item is not None:
                given[fields[key].name] = self._value(item, fields[key].type, at(path, key))
        for key, field in fields.items():
            if field.required and field.name not in given:
                raise Invalid(at(path, key), "is required; add it")
        section = kind.cls(**given)
        try:
            self.check(section)
        except Invalid as fault:
            where = ".".join(filter(None, (path, fault.path)))
            raise Invalid(where, fault.problem) from None
        return section

    def _value(self, value: Any, kind: types.Type, path: str) -> Any:
        match kind:
            case types.UnionType():
                options = [t for t in kind.types if not isinstance(t, types.NoneType)]
                return self._value(value, options[0 if _is_number(value) else -1], path)
            case types.StructType():
                return self._section(value, kind, path)
            case types.VarTupleType():
                items = enumerate(value if isinstance(value, list) else [value])
                return tuple(self._value(v, kind.item_type, f"{path}[{i}]") for i, v in items)
            case types.DictType():
                if not isinstance(value, dict):
                    raise Invalid(path, f"expected a mapping of name: value, not {shown(value)}")
                return {k: self._value(v, kind.value_type, at(path, k)) for k, v in value.items()}
        try:
            return _scalar(value, kind)
        except (ValueError, InputError) as error:
            raise Invalid(path, str(error)) from None


def _unknown_key_fix(key: str, kind: types.StructType) -> str:
    names = [field.encode_name for field in kind.fields]
    if not nearest(key, names, cutoff=0.8):
        for field in kind.fields:  # a slip of indentation
            inner = field.type.fields if isinstance(field.type, types.StructType) else ()
            if key in [other.encode_name for other in inner]:
                return f"did you mean {field.encode_name}.{key}?"
    return suggest(key, names)


def _scalar(value: Any, kind: types.Type) -> Any:
    match kind:
        case types.BoolType():
            if isinstance(value, str | bool) and str(value).lower() in SWITCHES:
                return SWITCHES[str(value).lower()]
            raise ValueError(f"expected true or false, not {shown(value)}")
        case types.IntType() | types.FloatType():
            return _number(value, kind)
        case types.LiteralType():
            return _choice(value, kind.values)
        case types.EnumType():
            return _choice(value, kind.cls)
        case types.CustomType(cls=cls) if cls is Duration:
            return parse_duration(_text(value, "a duration such as 10m"))
        case types.CustomType():
            return _query(value)
        case types.StrType():
            return _text(value)
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, str | int | float) and bool(_NUMBER.fullmatch(str(value).strip()))


def _number(value: Any, kind: types.IntType | types.FloatType) -> float:
    whole = isinstance(kind, types.IntType)
    if kind.le == 100 and isinstance(value, str):
        value = value.removesuffix("%")
    readable = type(value) is float or _is_number(value)
    if not readable or (whole and not float(value).is_integer()):
        wanted = "a whole number such as 10" if whole else "a number such as 12.5"
        raise ValueError(f"expected {wanted}, not {shown(value)}")
    low = -_LARGEST - 1 if kind.ge is None else kind.ge
    high = _LARGEST if kind.le is None else kind.le
    if not low <= (number := float(value)) <= high:
        raise ValueError(f"{shown(value)} is out of range; use {low:.0f} to {high:.0f}")
    return int(number) if number.is_integer() else number


def _text(value: Any, wanted: str = "text") -> str:
    if type(value) not in (str, int):
        quote = (
            "; put quotes round it" if wanted == "text" and isinstance(value, int | float) else ""
        )
        raise ValueError(f"expected {wanted}, not {shown(value)}{quote}")
    return str(value).strip()


def _choice(value: Any, choices: Iterable[Any]) -> Any:
    word = str(value).strip() if isinstance(value, str | bool) else ""
    for choice in choices:
        if (word or value == "") and str(choice).lower() == word.lower():
            return choice
    raise ValueError(f"{shown(value)} is not known; {suggest(word, map(str, choices))}")


def _query(value: Any) -> Query:
    """kubectl's text form, or either of the mappings that manifests use."""
    if not isinstance(value, dict):
        return Query(_text(value, "a label selector such as app=web"))
    if not value.keys() & {"matchLabels", "matchExpressions"}:
        if near := next(filter(None, (nearest(key, ["matchLabels"]) for key in value)), None):
            raise ValueError(f"unknown key; did you mean {near}?")
        value = {"matchLabels": value}
    try:
        written = Converter().read(value, _LabelSelector)
    except Invalid as fault:
        raise ValueError(str(fault)) from None
    selector = equalities(written.match_labels) + written.match_expressions
    for requirement in selector:
        if requirement.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise ValueError(
                f"{shown(requirement.operator)} is not an operator; "
                "use In, NotIn, Exists or DoesNotExist"
            )
        if parse_selector(str(requirement)) != (requirement,):
            raise ValueError(
                f"{shown(requirement.key)} has the wrong values; "
                "In and NotIn need label values, and the others take none"
            )
    return Query(selector_text(selector))


class _LabelSelector(Struct, rename="camel"):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


def plain(value: Any, defaults: bool = False) -> Any:
    """The data that `Converter.read` turns back into this value."""
    match value:
        case Struct():
            return {
                field.encode_name: plain(item, defaults)
                for field in layout(type(value)).fields
                if (item := getattr(value, field.name)) != default_of(field) or defaults
            }
        case tuple():
            return [plain(item, defaults) for item in value]
        case dict():
            return {key: plain(item, defaults) for key, item in value.items()}
        case Duration():
            return duration_text(value)
        case Query():
            return value.text
        case Enum():
            return value.value
    return value


def default_of(field: types.Field) -> Any:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
