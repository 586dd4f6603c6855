"""What the words of a report mean. Each is explained in the section that uses it."""

import re
from collections.abc import Iterable, Iterator

from rebalancer.report.view import Block, Group, Loads

MEANINGS = {
    "load": "requests for the fullest of CPU, memory, pod slots and GPUs, in % of allocatable",
    "pack": "pods are gathered on fewer nodes, for the autoscaler to remove the rest",
    "spread": "load is evened out over the pool's nodes, and none is freed",
    "repair": "pods move only to mend their placement, not for load or cost",
    "deviation": "the standard deviation of the nodes' load; 0 is perfectly even",
    "wave": "the order of the moves; those of one wave may run at the same time",
    "to": 'the likeliest node; "or 2 others" counts further nodes that would do',
    "surge": "a new pod is Ready before the old one is removed",
    "evict": "the pod is evicted, within its PDB, and its owner then replaces it",
    "pin": "for a few seconds, the new pod can be bound only to the chosen node",
    "steer": "for a while, soft taints keep the new pod off the wrong nodes",
}


def terms_in(blocks: Iterable[Block]) -> dict[str, str]:
    used = {word for block in blocks for word in _words(block)}
    return {term: meaning for term, meaning in MEANINGS.items() if term in used}


def _words(block: Block) -> Iterator[str]:
    if isinstance(block, Loads):
        yield "load"
        yield from re.findall(r"\w+", block.facts.partition("(")[0])
    elif isinstance(block, Group) and block.rows:
        yield from map(str.lower, block.columns)
        if "How" in block.columns:
            how = block.columns.index("How")
            yield from "+".join({row[how] for row in block.rows}).split("+")
