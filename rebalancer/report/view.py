"""What a report says, apart from how it is drawn. The terminal and the page both draw these."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

Row = Sequence[str]


class Tone(StrEnum):
    PLAIN = "plain"
    GOOD = "good"
    WARN = "warn"
    BAD = "bad"
    QUIET = "quiet"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Group:
    """Things of one sort. Each part may be left out; they are drawn in this order."""

    title: str = ""
    tag: str = ""  # a stable id, as in the JSON
    tone: Tone = Tone.PLAIN
    lines: Sequence[str] = ()
    columns: Row = ()
    rows: Sequence[Row] = ()  # the last cell is prose, and may wrap
    hint: str = ""
    code: Sequence[str] = ()  # commands to paste, so never wrapped


@dataclass(frozen=True, slots=True)
class Bar:
    node: str
    before: float
    after: float
    pods: str
    freed: bool = False


@dataclass(frozen=True)
class Loads:
    """One pool's nodes."""

    pool: str
    facts: str
    bars: Sequence[Bar]


Block = Heading | Group | Loads


@dataclass(frozen=True)
class View:
    title: str
    verdict: str
    tone: Tone
    blocks: Sequence[Block]
    footer: str = ""


def section(heading: str, blocks: Sequence[Block]) -> list[Block]:
    return [Heading(heading), *blocks] if blocks else []


def notes_section(notes: Sequence[str]) -> list[Block]:
    return section("Notes", [Group(lines=notes)] if notes else [])
