"""Results as JSON or YAML, for other programs."""

import json
import re

import msgspec

# JSON lets these through as they are, and a terminal would obey them.
_CONTROLS = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def as_json(result: object) -> str:
    text = msgspec.json.format(msgspec.json.encode(result), indent=2).decode() + "\n"
    return text if text.isascii() else _CONTROLS.sub(lambda m: json.dumps(m[0])[1:-1], text)


def as_yaml(result: object) -> str:
    import yaml

    plain = msgspec.json.decode(msgspec.json.encode(result))
    return yaml.dump(plain, Dumper=yaml.CSafeDumper, sort_keys=False, width=1 << 30)
