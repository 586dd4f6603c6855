"""Label selectors: the API's form, kubectl's text form, and an index over many of them."""

import re
from collections.abc import Mapping
from typing import Generic, TypeVar

from msgspec import Struct

Labels = Mapping[str, str]
T = TypeVar("T")


class Requirement(Struct, frozen=True, omit_defaults=True, gc=False):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, passes."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                if _INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0]):
                    excess = int(value) - int(self.values[0])
                    return excess > 0 if self.operator == "Gt" else excess < 0
        return False

    def __str__(self) -> str:
        listed = ",".join(self.values)
        if self.operator in ("In", "NotIn") and len(self.values) != 1:
            return f"{self.key} {self.operator.lower()} ({listed})"
        sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(self.operator, "")
        return f"{'!' if self.operator == 'DoesNotExist' else ''}{self.key}{sign}{listed}"


# Every requirement must hold, so the empty selector matches everything.
Selector = tuple[Requirement, ...]


class LabelSelector(Struct, rename="camel", omit_defaults=True, gc=False):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def compiled(self) -> Selector:
        return equalities(self.match_labels) + self.match_expressions


def equalities(labels: Labels) -> Selector:
    return tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels.items())])


def matches(selector: Selector, labels: Labels) -> bool:
    for requirement in selector:  # noqa: SIM110 (a hot path, and all() is slower)
        if not requirement.accepts(labels.get(requirement.key)):
            return False
    return True


def selector_text(selector: Selector) -> str:
    return ",".join(map(str, selector))


_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)
_NAME = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = re.compile(rf"(?:{_NAME})?", re.ASCII)
_TERM = re.compile(
    rf"(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*(?P<sign>==|!=|=|>|<)\s*(?P<value>{_NAME}|)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,\s*(?=\S)|\Z)",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_OPERATORS |= {">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> Selector:
    """Reads kubectl's syntax: `app=web,tier in (a,b),!canary`."""
    text, position, found = text.strip(), 0, []
    problem = ValueError(f"{text!r} is not a label selector, such as app=web,tier in (a,b)")
    while position < len(text):
        if not (term := _TERM.match(text, position)):
            raise problem
        position = term.end()
        if term["absent"]:
            found.append(Requirement(term["absent"], "DoesNotExist"))
        elif sign := term["sign"] or term["set"]:
            values = tuple(v.strip() for v in (term["value"] or term["values"] or "").split(","))
            if not all(map((_INTEGER if sign in "<>" else _VALUE).fullmatch, values)):
                raise problem
            found.append(Requirement(term["key"], _OPERATORS[sign], values))
        else:
            found.append(Requirement(term["key"], "Exists"))
    return tuple(found)


class SelectorIndex(Generic[T]):
    """Finds the selectors that match a set of labels without trying them all."""

    def __init__(self) -> None:
        self._filed: dict[tuple[str, ...], list[tuple[Selector, T]]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def add(self, namespace: str, selector: Selector, value: T) -> None:
        """Files it under whichever of its labels has the fewest others so far."""
        choices: list[list[tuple[str, ...]]] = [
            [(namespace, r.key, v) for v in set(r.values)] for r in selector if r.operator == "In"
        ] or [[(namespace,)]]
        if len(choices) > 1:
            choices.sort(key=lambda keys: sum(len(self._filed.get(key, ())) for key in keys))
        for key in choices[0]:
            self._filed.setdefault(key, []).append((selector, value))

    def matching(self, namespace: str, labels: Labels) -> list[T]:
        filed = self._filed
        return [
            value
            for key in ((namespace,), *[(namespace, k, v) for k, v in labels.items()])
            for selector, value in filed.get(key, ())
            if matches(selector, labels)
        ]
