"""Shortens names to fit a table, so that each can still be told from the others."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile

from rebalancer.words import printable

_WORD = re.compile(r"[\w./-]*\w")
_DOMAIN = re.compile(r"[^.]+((?:\.[a-z0-9-]+)*\.[a-z]+)")
# A Deployment's pod ends in its template's hash, which tells a reader nothing, and a random part.
_TEMPLATE_HASH = re.compile(r"-(?=[a-z]*[0-9])[a-z0-9]{8,10}-(?=[a-z0-9]{5}$)")
_LEAST_FOR_NAMESPACE = 18


class NodeNames:
    """All the nodes of a view, since a short name must not fit a node of another table too."""

    def __init__(self, nodes: set[str]) -> None:
        self.domain = shared_domain(nodes)
        self._nodes = nodes
        self._hosts = {self.plain(node) for node in nodes}
        self._cut: dict[int, dict[str, str]] = {}

    def with_domain_as(self, text: str, replacement: str) -> str:
        """Changes nodes' names alone: the key of a label or a taint may be in their domain too."""
        if not self.domain or self.domain not in text:
            return text

        def replace(found: re.Match[str]) -> str:
            name = found[0]
            return name.replace(self.domain, replacement) if name in self._nodes else name

        return _WORD.sub(replace, text)

    def plain(self, text: str) -> str:
        return printable(self.with_domain_as(text, ""))

    def within(self, width: int) -> dict[str, str]:
        """The short name for each plain one."""
        if width not in self._cut:
            names = {host: host for host in self._hosts}
            if any(len(host) > width for host in names):
                names = _without_shared_start(names)
            short = shortened(names.values(), width)
            self._cut[width] = {host: short[name] for host, name in names.items()}
        return self._cut[width]


def shared_domain(nodes: Collection[str]) -> str:
    """The DNS domain that most nodes' names end in, if they differ without it; or ""."""
    domains = Counter(found[1] for node in nodes if (found := _DOMAIN.fullmatch(node)))
    for domain, _ in domains.most_common(1):
        if len({node.replace(domain, "") for node in nodes}) == len(nodes):
            return domain
    return ""


def _without_shared_start(names: Collection[str]) -> dict[str, str]:
    """Leaves out the words that all of the names begin with."""
    words = zip(*(name.split("-")[:-1] for name in names), strict=False)
    start = sum(len(same[0]) + 1 for same in takewhile(lambda at: len(set(at)) == 1, words))
    return {name: "…" + name[start:] if start > 2 and len(names) > 1 else name for name in names}


def without_hashes(names: Iterable[str]) -> dict[str, str]:
    short = {name: _TEMPLATE_HASH.sub("…", name) for name in names}
    uses = Counter(short.values())
    return {name: cut if uses[cut] == 1 else name for name, cut in short.items()}


def shortened(names: Iterable[str], width: int) -> dict[str, str]:
    """A name stays whole if it fits, or if every way to cut it could stand for another too."""
    short = {name: name for name in names}
    left = {name for name in short if len(name) > width}
    if not left:
        return short
    ways = {name: _cuts(name, width) for name in left}
    taken = set(short)
    while left:
        cuts = {name: cut for name in left if (cut := next(ways[name], None))}
        uses = Counter(cuts.values())
        unique = {name: cut for name, cut in cuts.items() if uses[cut] == 1 and cut not in taken}
        short |= unique
        taken.update(uses)
        left = cuts.keys() - unique.keys()
    return short


def _last_words(name: str, width: int) -> str:
    """The end of a name, from the start of a word unless that would lose most of it."""
    words = name[-width - 1 :].partition("-")[2]
    return words if len(words) > width * 2 // 3 else name[-width:]


def _cuts(name: str, width: int) -> Iterator[str]:
    """Ways to cut a name, the most readable first."""
    namespace, slash, own = name.partition("/")
    if slash and width >= _LEAST_FOR_NAMESPACE:
        # Charts put the release's name first, so the end of a name says the most.
        for most in (width // 3, width // 2):
            space = namespace if len(namespace) <= most else namespace[: most - 1] + "…"
            room = width - len(space) - 1
            yield f"{space}/{own if len(own) <= room else '…' + _last_words(own, room - 1)}"
    head = (width - 1) // 3
    yield f"{name[:head]}…{name[head + 1 - width :]}"
    # What is left differs only in the middle, so a window slides over that.
    end = min(5, width // 3)
    window = max(1, width - 2 - end)
    yield f"{name[: window + 1]}…{name[-end:]}"
    for start in range(1, len(name) - end, max(1, window // 2)):
        yield f"…{name[start : start + window]}…{name[-end:]}"
