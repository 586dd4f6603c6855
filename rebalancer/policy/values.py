"""Policy values that are written as text: durations, URLs and label selectors."""

import re
from collections.abc import Iterable
from datetime import timedelta
from fnmatch import fnmatchcase
from urllib.parse import SplitResult, urlsplit

import durationpy

from rebalancer.cluster.selectors import Labels, matches, parse_selector
from rebalancer.errors import InputError

LONGEST = timedelta(days=3650)
# Narrower than durationpy, to which 5mm is five months.
DURATION_SYNTAX = r"^(0|((\d+(\.\d+)?|\.\d+)(ns|us|µs|ms|s|m|h|d|w) ?)+)$"


class Duration(timedelta):
    """Written as in Go: 90s, 1h30m. Days and weeks are taken too."""


def parse_duration(text: str) -> Duration:
    if not re.match(DURATION_SYNTAX, text := text.strip(), re.ASCII):
        fault = "is negative" if text.startswith("-") else "is not a duration"
        raise InputError(f"{text[:40]!r} {fault}; write one such as 90s, 10m, 1h30m or 7d")
    try:
        length = durationpy.from_str(text.replace(" ", ""))
    except durationpy.DurationError:
        length = timedelta.max
    if length > LONGEST:
        raise InputError(f"{text[:40]!r} is too long; the limit is {LONGEST.days}d")
    return Duration(length.days, length.seconds, length.microseconds)


def duration_text(length: timedelta) -> str:
    """The shortest form that `parse_duration` reads back."""
    rest = length - timedelta(days=length.days)
    days = f"{length.days}d" if length.days else ""
    return days + (durationpy.to_str(rest) if rest else "") or "0s"


def http_url(text: str) -> SplitResult | None:
    """Its parts, if it is an HTTP or HTTPS URL with a host and a usable port."""
    try:
        url = urlsplit(text)
        (url.hostname or "").encode("idna")  # The resolver raises on an empty or overlong label.
        return url if url.scheme in ("http", "https") and url.hostname and url.port != 0 else None
    except ValueError:
        return None


class Query:
    """A label selector in kubectl's syntax. The empty one matches everything."""

    __slots__ = ("selector", "text")

    def __init__(self, text: str = "") -> None:
        self.text = text.strip()
        self.selector = parse_selector(text)

    def matches(self, labels: Labels) -> bool:
        return matches(self.selector, labels)

    def __bool__(self) -> bool:
        return bool(self.selector)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self.selector == other.selector

    def __hash__(self) -> int:
        return hash(self.selector)

    def __repr__(self) -> str:
        return f"Query({self.text!r})"


def named_in(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
