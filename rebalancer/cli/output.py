"""Prints a result in the format that was asked for."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TextIO, TypeVar

from rebalancer.cli.files import write_stdout
from rebalancer.cli.options import Output
from rebalancer.report.data import as_json, as_yaml

if TYPE_CHECKING:
    from rebalancer.report.terminal import Terminal
    from rebalancer.report.view import View

T = TypeVar("T")


def show(result: T, view: Callable[[T], "View"], output: Output) -> None:
    match output.format:
        case "json":
            pieces: Iterable[str] = as_json(result)
        case "yaml":
            pieces = as_yaml(result)
        case "html":
            from rebalancer.report.page import draw_page

            pieces = draw_page(view(result))
        case "table":
            pieces = [terminal(sys.stdout, output.everything).draw(view(result))]
    write_stdout(piece.encode(errors="replace") for piece in pieces)


def terminal(stream: TextIO, everything: bool = False) -> "Terminal":
    """COLUMNS sets the width, even of a pipe, such as one to a pager."""
    from rebalancer.report.terminal import Terminal

    columns = os.environ.get("COLUMNS", "")
    width = int(columns) if columns.isdecimal() else 0
    if not stream.isatty():
        return Terminal(width or None, everything=everything)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = width or os.get_terminal_size(stream.fileno()).columns
    return Terminal(width or None, colour, everything)
