"""Policy values that are written as text: durations and label selectors."""

from datetime import timedelta

from rebalancer.cluster.selectors import Labels, matches, parse_selector


class Duration(timedelta):
    """Written as in Go: 90s, 1h30m."""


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
