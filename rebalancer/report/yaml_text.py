"""Plain data as `yaml.dump` writes it, several times as fast.

`yaml.dump` builds a tree of nodes in Python first. A result repeats its keys and most of its
values, so here each distinct one is worked out once, and libyaml is fed directly.
"""

import io
from functools import lru_cache

import yaml

_UNFOLDED = 1 << 30
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_dumper = yaml.SafeDumper(io.StringIO())


def yaml_text(data: object) -> str:
    """`data` is what decoding JSON gives."""
    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    _add(data, events)
    events += yaml.DocumentEndEvent(), yaml.StreamEndEvent()
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, width=_UNFOLDED)
    return text


def _add(data: object, events: list[yaml.Event]) -> None:
    if type(data) is dict:
        events.append(_MAPPING[0])
        for key, value in data.items():
            events.append(_scalar(key))
            _add(value, events)
        events.append(_MAPPING[1])
    elif type(data) is list:
        events.append(_SEQUENCE[0])
        for item in data:
            _add(item, events)
        events.append(_SEQUENCE[1])
    else:
        events.append(_scalar(data))


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: object) -> yaml.ScalarEvent:
    """Text is quoted if it would otherwise be read as something else, such as `no` or `010`."""
    node = _dumper.represent_data(value)
    unquoted = node.tag == _dumper.resolve(yaml.ScalarNode, node.value, (True, False))
    return yaml.ScalarEvent(None, node.tag, (unquoted, isinstance(value, str)), node.value)
