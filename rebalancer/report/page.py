"""Draws a view as one HTML page that needs nothing else. Its policy forbids any network use."""

import base64
import hashlib
import html
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from rebalancer.report.names import NodeNames
from rebalancer.report.terms import MEANINGS, terms_in
from rebalancer.report.view import Bar, Block, Group, Loads, Several, View, nodes_in, sections
from rebalancer.words import printable

_LARGE_POOL = 30
_UNWRAPPED = 64  # characters of a row
_FILTERS = {
    "words": "whatever holds all of them, in a row, a group of pods or a command",
    "node/NAME": "that node alone",
    "ns/NAME": "that namespace alone",
}
_BARS = (
    '<p class="key"><span><i class="before"></i> before</span> '
    '<span><i class="after"></i> after</span> '
    '<span class="freed"><i class="after"></i> after, on a node to be freed</span></p>'
)
_TONES = (
    '<p class="key">Colours: <b class="bad">needs action now</b> <b class="warn">worth a look</b> '
    '<b class="good">went well</b> <span><code>grey-words</code> ids in the JSON</span></p>'
)


def draw_page(view: View) -> Iterator[str]:
    """In pieces, since a page can be huge."""
    # In ASCII it survives a shell that redirects output in another encoding.
    return (piece.encode("ascii", "xmlcharrefreplace").decode() for piece in _page(view))


def _page(view: View) -> Iterator[str]:
    assets = files(__package__)
    style = assets.joinpath("page.css").read_text("utf-8")
    script = assets.joinpath("page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    parts = sections(view.blocks)
    links = "".join(
        f'<a href="#s{n}">{_text(heading)}</a>'
        for n, (heading, _) in enumerate(parts, 1)
        if heading
    )
    nodes = NodeNames(set(nodes_in(view.blocks)))
    yield f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rebalancer: {_text(view.title)}</title>
<style>{style}</style><script>{script}</script></head>
<body><header><p class="kicker">Rebalancer: {_text(view.title)}</p>
<h1 class="{view.tone}">{_text(view.verdict)}</h1>{_legend(nodes.domain)}</header>
<nav><input id="filter" type="search" aria-label="Filter" autocomplete="off" autocapitalize="off"
 placeholder="Filter: words, node/NAME, ns/NAME"><output id="matches"></output>
<div>{links}</div></nav>
<main>"""
    for number, part in enumerate(parts, 1):
        yield from _section(number, *part, nodes)
    yield f"</main>\n<footer>{_text(view.footer)}</footer></body></html>\n"


def _text(text: str) -> str:
    return html.escape(printable(text))


def _name(text: str, nodes: NodeNames) -> str:
    """The nodes' domain is hidden, not left out, so that the filter finds a whole name."""
    return nodes.with_domain_as(_text(text), f"<span hidden>{nodes.domain}</span>")


def _legend(domain: str) -> str:
    names = f"<p>Tables show node names without <code>{domain}</code>.</p>" if domain else ""
    return (
        f'<details id="legend"><summary>Legend and filter help</summary>{_TONES}{names}'
        f"<p>The filter is kept in the page's address. It finds:</p>{_terms(_FILTERS)}</details>"
    )


def _terms(terms: dict[str, str]) -> str:
    entries = (
        f"<div><dt>{_text(t)}</dt> <dd>{_text(said)}</dd></div>" for t, said in terms.items()
    )
    return f"<dl>{''.join(entries)}</dl>" if terms else ""


def _section(number: int, heading: str, blocks: list[Block], nodes: NodeNames) -> Iterator[str]:
    yield f'<section id="s{number}" tabindex="-1">'
    if heading:
        yield f"<h2>{_text(heading)}</h2>"
    if any(isinstance(block, Loads) for block in blocks):
        yield _BARS
    yield _terms(terms_in(blocks))
    for block in blocks:
        match block:
            case Group():
                yield from _group(block, nodes)
            case Loads():
                yield from _loads(block, nodes)
    yield "</section>\n"


def _loads(loads: Loads, nodes: NodeNames) -> Iterator[str]:
    yield f"<article><h3>{_text(loads.pool)} <small>{_text(loads.facts)}</small></h3>"
    bars = loads.bars
    if len(bars) > _LARGE_POOL:
        yield _profile(bars)
        bars = sorted(bars, key=lambda bar: (-abs(bar.after - bar.before), -bar.before))
    yield '<div class="bars list">\n'
    yield from (_bar(bar, nodes) for bar in bars)
    yield "</div></article>\n"


def _profile(bars: Sequence[Bar]) -> str:
    """A whole pool at a glance: the flatter the line, the more even its load."""

    def points(loads: Iterable[float]) -> str:
        ranked = enumerate(sorted(loads, reverse=True))
        return " ".join(f"{rank},{100 - min(load, 100):.1f}" for rank, load in ranked)

    last = len(bars) - 1
    return (
        f'<figure><svg viewBox="0 0 {last} 100" preserveAspectRatio="none" aria-hidden="true">'
        f'<polygon points="0,100 {points(bar.before for bar in bars)} {last},100"/>'
        f'<polyline points="{points(bar.after for bar in bars)}"/></svg>'
        "<figcaption>All nodes from fullest to emptiest, 0 to 100%: grey before, blue after. "
        "Below, those that change most come first.</figcaption></figure>"
    )


def _bar(bar: Bar, nodes: NodeNames) -> str:
    def track(name: str, percent: float) -> str:
        return f'<i class="{name}" style="width:{max(0, min(percent, 100)):.0f}%"></i>'

    return (
        f'<div class="bar{" freed" * bar.freed}"><b>{_name(bar.node, nodes)}</b> '
        f"<span>{_text(bar.remark)}</span> "
        f"<div>{track('before', bar.before)}{track('after', bar.after)}</div> "
        f"<span>{bar.before:.0f}% → {bar.after:.0f}%</span></div>\n"
    )


def _group(group: Group, nodes: NodeNames) -> Iterator[str]:
    yield f'<article class="{group.tone}">'
    if group.title:
        tag = f" <code>{_text(group.tag)}</code>" if group.tag else ""
        title = _text(group.title).replace("/", "/<wbr>")
        yield f"<h3>{title}{tag}</h3>"
    if group.lines:
        # Under a title they describe one thing; alone, each stands for itself.
        yield f'<ul class="{"facts" if group.title else "list"}">'
        yield from (f"<li>{_text(line)}</li>\n" for line in group.lines)
        yield "</ul>"
    if group.rows:
        yield from _table(group, nodes)
    if group.hint:
        yield f'<p class="hint">{_text(group.hint)}</p>'
    for command in group.code:
        yield f'<div class="command"><pre>{_text(command)}</pre></div>\n'
    yield "</article>\n"


def _short_columns(group: Group, nodes: NodeNames) -> list[bool]:
    """Those that never wrap: the narrowest, as many as leave room for the rest on paper."""
    widths = [
        max(len(nodes.plain(cell)) for cell in column) for column in zip(*group.rows, strict=True)
    ]
    short, room = [False] * len(widths), _UNWRAPPED
    for at in sorted(range(len(widths)), key=widths.__getitem__):
        room -= widths[at]
        short[at] = room >= 0
    return short


def _table(group: Group, nodes: NodeNames) -> Iterator[str]:
    def cell(text: str) -> str:
        if not isinstance(text, Several):
            return _name(text, nodes)
        names = "".join(f"<li>{_name(name, nodes)} </li>" for name in text.names)
        return f"<details><summary>{_name(text, nodes)} </summary><ul>{names}</ul></details>"

    yield "<table><thead><tr>"
    for name in group.columns:
        meaning = MEANINGS.get(name.lower())
        title = f' title="{_text(meaning)}"' if meaning else ""
        yield f'<th scope="col"{title}>{_text(name)}</th>'
    yield '</tr></thead><tbody class="list">\n'
    # On a phone a row is a stack, and each cell is labelled with its column's heading.
    starts = [
        f'<td{" class=short" * short} data-label="{_text(name)}">'
        for name, short in zip(group.columns, _short_columns(group, nodes), strict=True)
    ]
    for row in group.rows:
        cells = (start + cell(text) for start, text in zip(starts, row, strict=True))
        yield f"<tr>{' '.join(cells)}</tr>\n"
    yield "</tbody></table>"
