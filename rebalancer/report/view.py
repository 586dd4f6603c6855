"""What a report says, apart from how it is drawn. The terminal and the page both draw these."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self, TypeVar

from rebalancer.words import some

K = TypeVar("K")
T = TypeVar("T")
Row = Sequence[str]
# Under these headings, a cell begins with a node's name.
NODE_COLUMNS = frozenset({"Node", "From", "To", "On", "Landed on"})
NOTHING = "-"  # the cell of a row that has no such thing


class Several(str):
    """A cell that stands for several names. The page lists them, and its filter finds them."""

    names: Sequence[str]

    def __new__(cls, text: str, names: Sequence[str]) -> Self:
        cell = super().__new__(cls, text)
        cell.names = names
        return cell


def several(names: Sequence[str]) -> str:
    return Several(some(names, 1), names) if len(names) > 1 else names[0]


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
    one_line: bool = False  # in a terminal, prose that does not fit its row becomes a note


@dataclass(frozen=True, slots=True)
class Bar:
    node: str
    before: float
    after: float
    pods: str
    freed: bool = False

    @property
    def remark(self) -> str:
        return "to be freed" if self.freed else self.pods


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


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def sections(blocks: Iterable[Block]) -> list[tuple[str, list[Block]]]:
    """Each heading with its blocks. Those ahead of the first heading come under ""."""
    found: list[tuple[str, list[Block]]] = [("", [])]
    for block in blocks:
        if isinstance(block, Heading):
            found.append((block.text, []))
        else:
            found[-1][1].append(block)
    return [(heading, under) for heading, under in found if heading or under]


def nodes_in(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Loads):
            yield from (bar.node for bar in block.bars)
        elif isinstance(block, Group):
            for at, heading in enumerate(block.columns):
                if heading in NODE_COLUMNS:
                    names = (row[at].partition(" ")[0] for row in block.rows)
                    yield from (name for name in names if name not in ("", NOTHING))


def section(heading: str, blocks: Sequence[Block]) -> list[Block]:
    return [Heading(heading), *blocks] if blocks else []


def notes_section(notes: Sequence[str]) -> list[Block]:
    return section("Notes", [Group(lines=notes)] if notes else [])
