"""Draws a view as lines of text. Long lists are cut short unless everything is asked for."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rebalancer.report.names import NodeNames
from rebalancer.report.table import lay_out
from rebalancer.report.terms import terms_in
from rebalancer.report.view import (
    Bar,
    Block,
    Group,
    Loads,
    Row,
    Several,
    Tone,
    View,
    nodes_in,
    sections,
)
from rebalancer.words import change, count, printable

T = TypeVar("T")
MOST_ROWS = 25  # of one group; a longer one shows only its first rows
FIRST_ROWS = 10
MOST_ALIKE = 8  # groups with one tag
FIRST_ALIKE = 3
MOST_BARS = 40  # over all pools; past that, each pool shows its extremes
EXTREMES = 3
BAR_WIDTH = 20
LEAST_BAR = 5
_BOLD = "1"
_COLOURS = {Tone.PLAIN: "", Tone.GOOD: "32", Tone.WARN: "33", Tone.BAD: "31", Tone.QUIET: "2"}


@dataclass(frozen=True)
class Terminal:
    width: int | None = None  # None: a file or a pipe, where a row stays on one line
    colour: bool = False
    everything: bool = False

    def draw(self, view: View) -> str:
        lines = self._prose(view.verdict, "", view.tone, bold=True)
        crowded = sum(len(b.bars) for b in view.blocks if isinstance(b, Loads)) > MOST_BARS
        # In a pipe, names stay whole for other programs to match.
        nodes = NodeNames(set(nodes_in(view.blocks)) if self.width else set())
        explained: dict[str, str] = {}
        shown = view.blocks if self.everything else _first_of_each_tag(view.blocks)
        for heading, blocks in sections(shown):
            if heading:
                lines += ["", self._paint(printable(heading).upper(), bold=True)]
            for index, block in enumerate(blocks):
                if index or not heading:
                    lines.append("")
                match block:
                    case Group():
                        lines += self._group(block, nodes)
                    case Loads():
                        lines += self._loads(block, nodes, crowded and not self.everything)
            terms = {t: meaning for t, meaning in terms_in(blocks).items() if t not in explained}
            lines += self._terms(terms)
            explained |= terms
        footer = view.footer
        if nodes.domain:
            footer = f"{footer} Node names are shown without {nodes.domain}.".lstrip()
        if footer:
            lines += ["", *self._prose(footer, "", Tone.QUIET)]
        return "\n".join(lines) + "\n"

    def _paint(self, text: str, tone: Tone = Tone.PLAIN, bold: bool = False) -> str:
        codes = self.colour and ";".join(filter(None, (_BOLD * bold, _COLOURS[tone])))
        return f"\x1b[{codes}m{text}\x1b[0m" if codes and text else text

    def _prose(
        self, text: str, indent: str, tone: Tone = Tone.PLAIN, bold: bool = False
    ) -> list[str]:
        """`indent` may end in a bullet, which only the first line gets."""
        lines = [indent + printable(text)]
        if self.width and len(lines[0]) > self.width:
            lines = textwrap.wrap(
                printable(text),
                self.width,
                initial_indent=indent,
                subsequent_indent=" " * len(indent),
                break_long_words=False,
                break_on_hyphens=False,
            )
        return [self._paint(line, tone, bold) for line in lines]

    def _cut(self, items: Sequence[T]) -> Sequence[T]:
        return items if self.everything or len(items) <= MOST_ROWS else items[:FIRST_ROWS]

    def _more(self, left_out: int, indent: str) -> list[str]:
        text = f"… and {left_out:,} more; --all lists them"
        return self._prose(text, indent, Tone.QUIET) if left_out else []

    def _terms(self, terms: dict[str, str]) -> Iterator[str]:
        if terms:
            yield ""
        for term, meaning in terms.items():
            yield from self._prose(meaning, f"  {term}: ", Tone.QUIET)

    def _group(self, group: Group, nodes: NodeNames) -> Iterator[str]:
        indent = "    " if group.title else "  "
        if group.title:
            title = f"{group.title} [{group.tag}]" if group.tag else group.title
            yield from self._prose(title, "  ", group.tone, bold=True)
        lines = self._cut(group.lines)
        for line in lines:
            yield from self._prose(line, indent if group.title else indent + "- ")
        yield from self._more(len(group.lines) - len(lines), indent)
        if rows := self._cut(group.rows):
            yield from self._table(group, rows, nodes, indent)
            yield from self._more(len(group.rows) - len(rows), indent)
        if group.hint:
            yield from self._prose(group.hint, indent, Tone.QUIET)
        yield from (f"{indent}  {printable(command)}" for command in group.code)

    def _table(
        self, group: Group, rows: Sequence[Row], nodes: NodeNames, indent: str
    ) -> Iterator[str]:
        room = self.width and self.width - len(indent)
        table = lay_out(group.columns, rows, nodes, room, group.one_line)
        yield self._paint(indent + table.heading, Tone.QUIET)
        for row, (cells, prose) in zip(rows, table.rows, strict=True):
            if table.prose_below or not prose:
                yield (indent + cells).rstrip()
                yield from self._prose(prose, indent + "  ") if prose else ()
            else:
                yield from self._prose(prose, indent + cells)
            for cell in row if self.everything else ():
                if isinstance(cell, Several):
                    names = nodes.plain(", ".join(cell.names))
                    yield from self._prose(names, indent + "  ", Tone.QUIET)
        for label, prose in table.notes:
            yield from self._prose(prose, f"{indent}{label} ")

    def _loads(self, loads: Loads, nodes: NodeNames, crowded: bool) -> Iterator[str]:
        yield from self._prose(f"{loads.pool}: {loads.facts}", "  ", bold=True)
        bars, middle = list(loads.bars), []
        if crowded and len(bars) > 2 * EXTREMES + 1:
            bars.sort(key=lambda bar: -bar.before)
            middle = bars[EXTREMES:-EXTREMES]
            del bars[EXTREMES:-EXTREMES]
        moving = any(bar.before != bar.after for bar in loads.bars)
        remarks = max((len(bar.remark) for bar in bars), default=0)
        room = (self.width or 999) - len("      100%  " + " →  100%" * moving) - remarks - 1
        short = nodes.within(room - LEAST_BAR * (1 + moving))
        names = [short.get(name, name) for name in (nodes.plain(bar.node) for bar in bars)]
        width = max(map(len, names), default=0)
        size = max(LEAST_BAR, min(BAR_WIDTH, (room - width) // (1 + moving)))
        for index, (name, bar) in enumerate(zip(names, bars, strict=True)):
            if middle and index == EXTREMES:
                yield from self._prose(_between(middle), "    ", Tone.QUIET)
            after = f" → {self._bar(bar.after, size)}" if moving else ""
            remark = self._paint(bar.remark, Tone.GOOD if bar.freed else Tone.PLAIN)
            yield f"    {name:{width}}  {self._bar(bar.before, size)}{after}  {remark}"

    def _bar(self, percent: float, size: int) -> str:
        filled = max(0, min(size, round(percent * size / 100)))
        full = self._paint("█" * filled, Tone.WARN if percent > 85 else Tone.GOOD)
        return f"{full}{self._paint('░' * (size - filled), Tone.QUIET)} {percent:3.0f}%"


def _first_of_each_tag(blocks: Sequence[Block]) -> Iterator[Block]:
    """An audit may have one finding a thousand times."""
    total = Counter(block.tag for block in blocks if isinstance(block, Group) and block.tag)
    seen: Counter[str] = Counter()
    for block in blocks:
        if not isinstance(block, Group) or total[block.tag] <= MOST_ALIKE:
            yield block
            continue
        seen[block.tag] += 1
        if seen[block.tag] <= FIRST_ALIKE:
            yield block
        if seen[block.tag] == FIRST_ALIKE:
            rest = total[block.tag] - FIRST_ALIKE
            yield Group(hint=f"… and {rest:,} more of {block.tag}; --all lists them")


def _between(bars: list[Bar]) -> str:
    before, after = [bar.before for bar in bars], [bar.after for bar in bars]
    ranges = (f"{min(loads):.0f} to {max(loads):.0f}%" for loads in (before, after))
    return f"… {count(len(bars), 'more node')}: {change(*ranges)}"
