"""Results as JSON or YAML, for other programs. They come in pieces, since a plan can be huge."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

_BATCH = 100
# JSON lets these through as they are, and a terminal would obey them.
_CONTROLS = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def as_json(result: object) -> Iterator[str]:
    before, in_list = "{\n", False
    for piece, continues in _pieces(result):
        text = msgspec.json.format(piece, indent=2).decode()[2:-2]
        if continues:
            text = text.partition("\n")[2]
        elif in_list:
            before = "\n  ]" + before
        in_list = text.endswith("\n  ]")
        text = before + text.removesuffix("\n  ]")
        yield text if text.isascii() else _CONTROLS.sub(lambda m: json.dumps(m[0])[1:-1], text)
        before = ",\n"
    yield "\n  ]" * in_list + "\n}\n"


def as_yaml(result: object) -> Iterator[str]:
    from rebalancer.report.yaml_text import yaml_text

    for piece, continues in _pieces(result):
        text = yaml_text(msgspec.json.decode(piece))
        yield text.partition("\n")[2] if continues else text


def _pieces(result: Any) -> Iterator[tuple[bytes, bool]]:
    """A JSON object for each field or batch of a list, and whether it continues the last."""
    if isinstance(result, msgspec.Struct):
        result = {f.encode_name: getattr(result, f.name) for f in msgspec.structs.fields(result)}
    for key, value in result.items():
        if isinstance(value, list) and value:
            for start in range(0, len(value), _BATCH):
                yield msgspec.json.encode({key: value[start : start + _BATCH]}), start > 0
        else:
            yield msgspec.json.encode({key: value}), False
