"""Lays a table out for a terminal. A name is never broken across lines: it is shortened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rebalancer.report.names import NodeNames, shortened, without_hashes
from rebalancer.report.view import NODE_COLUMNS, Row

GAP = "  "
_LEAST_PROSE = 36  # columns in which wrapped prose is still easy to read
_LEAST_NAME = 9
_ROOMY_NAME = 36  # columns in which a pod's namespace and workload can still be recognised


@dataclass(frozen=True)
class Table:
    heading: str
    rows: Sequence[tuple[str, str]]  # the aligned cells, and the prose that follows them
    prose_below: bool = False
    notes: Sequence[tuple[str, str]] = ()  # a label, and the prose it stands for


def lay_out(
    columns: Row, rows: Sequence[Row], nodes: NodeNames, width: int | None, one_line: bool
) -> Table:
    *names, last = columns
    *cells, prose = ([nodes.plain(cell) for cell in column] for column in zip(*rows, strict=True))
    longest = max(map(len, [last, *prose]))
    if width is None or _width(names, cells) + longest <= width:
        return _aligned(names, cells, last, prose)
    if one_line:
        return _with_notes(names, cells, last, prose, nodes, width)
    if longest <= _LEAST_PROSE // 2:
        return _aligned(names, _fitted(names, cells, nodes, width - longest), last, prose)
    words = {word for text in prose for word in text.split(" ")}
    if _width(names, cells) + max(_LEAST_PROSE, *map(len, words)) <= width:
        return _aligned(names, cells, last, prose)
    short = shortened(words, max(_LEAST_NAME, width - len(GAP)))
    prose = [" ".join(short[word] for word in text.split(" ")) for text in prose]
    table = _aligned(names, _fitted(names, cells, nodes, width + len(GAP)), "", prose)
    return Table(table.heading, table.rows, prose_below=True)


def _with_notes(
    names: list[str],
    cells: list[list[str]],
    last: str,
    prose: list[str],
    nodes: NodeNames,
    width: int,
) -> Table:
    """Each row keeps to one line, and its prose becomes a note that like rows share."""
    alike = len(set(prose)) == 1  # then one note does for all, with no labels
    room = width + len(GAP) if alike else width - max(len(last), len(f"[{len(prose)}]"))
    fitted = _fitted(names, cells, nodes, room)
    cramped = any(
        name not in NODE_COLUMNS and cut != whole and max(map(len, cut)) < _ROOMY_NAME
        for name, cut, whole in zip(names, fitted, cells, strict=True)
    )
    if cramped and "How" in names:
        at = names.index("How")
        prose = [f"{how}: {why}" for how, why in zip(cells[at], prose, strict=True)]
        rest = (names[:at] + names[at + 1 :], cells[:at] + cells[at + 1 :])
        return _with_notes(*rest, "Note", prose, nodes, width)
    if alike:
        table = _aligned(names, fitted, "", [""] * len(prose))
        return Table(table.heading, table.rows, notes=[(f"{last}:", prose[0])])
    labels = {text: f"[{n}]" for n, text in enumerate(dict.fromkeys(filter(None, prose)), 1)}
    table = _aligned(names, fitted, last, [labels.get(text, "") for text in prose])
    return Table(table.heading, table.rows, notes=[(n, text) for text, n in labels.items()])


def _widths(names: Row, cells: Sequence[Row]) -> list[int]:
    return [max(len(name), *map(len, column)) for name, column in zip(names, cells, strict=True)]


def _width(names: Row, cells: Sequence[Row]) -> int:
    return sum(_widths(names, cells)) + len(GAP) * len(names)


def _aligned(names: Row, cells: Sequence[Row], last: str, prose: Row) -> Table:
    widths = _widths(names, cells)

    def line(row: Row) -> str:
        return "".join(cell.ljust(width) + GAP for cell, width in zip(row, widths, strict=True))

    rows = [(line(row), text) for *row, text in zip(*cells, prose, strict=True)]
    return Table((line(names) + last).upper().rstrip(), rows)


def _fitted(names: Row, cells: list[list[str]], nodes: NodeNames, room: int) -> list[list[str]]:
    """A cell is a name, and perhaps some words after it. Only the name is shortened."""
    if _width(names, cells) <= room:
        return cells
    parts = [[cell.partition(" ") for cell in column] for column in cells]
    for heading, column in zip(names, parts, strict=True):
        if heading not in NODE_COLUMNS:
            plain = without_hashes(name for name, _, _ in column)
            column[:] = [(plain[name], space, rest) for name, space, rest in column]
    shapes = [{(len(name), len(space + rest)) for name, space, rest in column} for column in parts]
    node_sizes = [
        {(name, len(space + rest)) for name, space, rest in column} if at in NODE_COLUMNS else None
        for at, column in zip(names, parts, strict=True)
    ]

    def needs(for_nodes: int, for_others: int) -> Iterator[int]:
        short = nodes.within(for_nodes)
        for heading, shape, of_nodes in zip(names, shapes, node_sizes, strict=True):
            sizes = [min(name, for_others) + rest for name, rest in shape]
            if of_nodes:
                sizes = [len(short.get(name, name)) + rest for name, rest in of_nodes]
            yield max(len(heading), *sizes) + len(GAP)

    # Pods' names are about three times as long as nodes', and harder to recognise when cut.
    for limit in range(room, _LEAST_NAME, -1):
        for_nodes = max(_LEAST_NAME, limit // 3)
        if sum(needs(for_nodes, limit)) <= room:
            break
    else:
        for_nodes = limit = _LEAST_NAME
    fitted = []
    for heading, column in zip(names, parts, strict=True):
        if heading in NODE_COLUMNS:
            short = nodes.within(for_nodes)
        else:
            short = shortened((name for name, _, _ in column), limit)
        fitted.append([short.get(name, name) + space + rest for name, space, rest in column])
    return fitted
