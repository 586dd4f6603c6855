"""Draws a view as one HTML page that needs nothing else. Its policy forbids any network use."""

import base64
import hashlib
import html
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from rebalancer.report.view import Bar, Block, Group, Heading, Loads, View
from rebalancer.words import printable

_LARGE_POOL = 30


def draw_page(view: View) -> str:
    assets = files(__package__)
    style = assets.joinpath("page.css").read_text("utf-8")
    script = assets.joinpath("page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    headings = [block.text for block in view.blocks if isinstance(block, Heading)]
    links = "".join(f'<a href="#s{n}">{_text(text)}</a>' for n, text in enumerate(headings, 1))
    page = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rebalancer: {_text(view.title)}</title>
<style>{style}</style></head>
<body><header><p class="kicker">Rebalancer: {_text(view.title)}</p>
<h1 class="{view.tone}">{_text(view.verdict)}</h1></header>
<nav><input id="filter" type="search" aria-label="Filter" autocomplete="off"
 placeholder="Filter by node, pod, namespace or reason"><output id="matches"></output>{links}</nav>
<main>{"".join(_sections(view.blocks))}</main>
<footer>{_text(view.footer)}</footer>
<script>{script}</script></body></html>
"""
    # In ASCII it survives a shell that redirects output in another encoding.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _text(text: str) -> str:
    return html.escape(printable(text))


def _sections(blocks: Iterable[Block]) -> Iterator[str]:
    number = 0
    yield "<section>"
    for block in blocks:
        match block:
            case Heading():
                number += 1
                yield f'</section>\n<section id="s{number}"><h2>{_text(block.text)}</h2>'
            case Group():
                yield from _group(block)
            case Loads():
                yield from _loads(block)
    yield "</section>"


def _loads(loads: Loads) -> Iterator[str]:
    yield f"<article><h3>{_text(loads.pool)} <small>{_text(loads.facts)}</small></h3>"
    bars = loads.bars
    if len(bars) > _LARGE_POOL:
        yield _profile(bars)
        bars = sorted(bars, key=lambda bar: (-abs(bar.after - bar.before), -bar.before))
    yield '<div class="bars list">\n'
    yield from map(_bar, bars)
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


def _bar(bar: Bar) -> str:
    def track(name: str, percent: float) -> str:
        return f'<i class="{name}" style="width:{max(0, min(percent, 100)):.0f}%"></i>'

    return (
        f'<div class="bar{" freed" * bar.freed}"><b>{_text(bar.node)}</b> '
        f"<span>{'freed' if bar.freed else bar.pods}</span> "
        f"<div>{track('before', bar.before)}{track('after', bar.after)}</div> "
        f"<span>{bar.before:.0f}% → {bar.after:.0f}%</span></div>\n"
    )


def _group(group: Group) -> Iterator[str]:
    yield f'<article class="{group.tone}">'
    if group.title:
        tag = f" <code>{_text(group.tag)}</code>" if group.tag else ""
        yield f"<h3>{_text(group.title)}{tag}</h3>"
    if group.lines:
        # Under a title they describe one thing; alone, each stands for itself.
        yield f'<ul class="{"facts" if group.title else "list"}">'
        yield from (f"<li>{_text(line)}</li>\n" for line in group.lines)
        yield "</ul>"
    if group.rows:
        head = "".join(f'<th scope="col">{_text(name)}</th>' for name in group.columns)
        yield f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody class="list">\n'
        yield from (f"<tr><td>{' <td>'.join(map(_text, row))}</tr>\n" for row in group.rows)
        yield "</tbody></table></div>"
    if group.hint:
        yield f'<p class="hint">{_text(group.hint)}</p>'
    if group.code:
        yield "<pre>" + "\n".join(map(_text, group.code)) + "</pre>"
    yield "</article>\n"
