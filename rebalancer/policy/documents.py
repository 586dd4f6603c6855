"""JSON or YAML, as people save it, to plain data."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

from rebalancer.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED = 16 << 20  # about as many bytes as aliases may stand for in one file
# JSON above this size was written by a program, so it is spared the checks for slips of the hand.
HAND_WRITTEN = 4 << 20

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
_SPACE = re.compile(r"\s*")
# Narrower than YAML 1.1, in which 22:00 is 1320, 010 is 8 and Norway's `no` is false.
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30})")
_DECIMAL = re.compile(r"(?:[-+]?[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+][0-9]{1,2})?")
_WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_HINTS = {
    "\N{NO-BREAK SPACE}": "a no-break space was pasted near there; type a plain one",
    "==== START logs": "give `kubectl cluster-info dump` an --output-directory, and name that",
    "```": "remove the ``` lines",
    "scanning an alias": "put quotes round a value that starts with *",
    "cannot start any token": "indent with spaces, and quote a value that starts with @ or %",
    "tab character": "indent with spaces",
    "end of stream": "close the quote, or check that the file is whole",
    "nesting depth": f"the limit is {MAX_DEPTH} levels",
}
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"


def read_documents(data: bytes, source: str, *, unique_keys: bool = True) -> list[Any]:
    """Every document that is not empty. Keys are always text.

    Without `unique_keys`, the last of two equal keys counts.
    """
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}: line {line}: not UTF-8 text; save it as UTF-8") from None
    try:
        documents = (_read_json if _JSON_START.match(text) else _read_yaml)(text, unique_keys)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{source}: {_syntax_error(error, text)}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(f"{source}: holds control characters; give a YAML or JSON file") from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    return [document for document in documents if document is not None]


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> str:
    """The line itself is never quoted: a file given by mistake may hold a token."""
    cause = f"{error.problem} {error.context or ''}".strip()
    line, place = (mark.line, mark.index) if (mark := error.problem_mark) else (0, 0)
    clues = cause + text[max(place - 200, 0) : place + 200]
    usual = "check the indentation, brackets and quotes there"
    hint = next((hint for clue, hint in _HINTS.items() if clue in clues), usual)
    return f"line {line + 1}: not valid YAML: {cause}; {hint}"


def _read_json(text: str, unique_keys: bool) -> list[Any]:
    by_hand = len(text) <= HAND_WRITTEN
    hook = _without_duplicates if by_hand and unique_keys else None
    decoder = json.JSONDecoder(object_pairs_hook=hook)
    documents, position = [], 0
    try:
        while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            document, position = decoder.raw_decode(text, position)
            documents.append(document)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        cut_short = error.pos == len(text) or error.msg.startswith("Unterminated")
        if by_hand and not cut_short:
            return _read_yaml(text, unique_keys)  # YAML's flow style starts as JSON does
        fix = "check that the file is whole"
        raise ValueError(f"line {error.lineno}: not valid JSON: {error.msg}; {fix}") from None
    if by_hand:
        _check_json(documents, MAX_DEPTH)
    return documents


def _check_json(value: Any, levels: int) -> None:
    """Holds JSON to what the YAML parser allows, so that later steps can rely on it."""
    if isinstance(value, str) and _HALF_CHARACTER.search(value):
        raise ValueError("a \\u escape stands for half a character; write the character itself")
    if isinstance(value, dict | list):
        if levels < 0:
            raise ValueError(_TOO_DEEP)
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_json(item, levels - 1)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(_twice(key))
        mapping[key] = value
    return mapping


def _twice(key: str) -> str:
    return f"the key {key[:80]!r} appears twice in one mapping; merge the two"


@dataclass(slots=True)
class _Node:
    value: Any
    anchor: str | None
    size: int = 8  # with aliases written out
    height: int = 0
    key: str | None = None  # of a mapping, while it waits for that key's value

    def add(self, child: "_Node", unique_keys: bool) -> None:
        self.size += child.size
        if child.height >= self.height:
            self.height = child.height + 1
            if self.height > MAX_DEPTH:
                raise ValueError(_TOO_DEEP)
        if type(self.value) is list:
            self.value.append(child.value)
        elif self.key is not None:
            self.value[self.key], self.key = child.value, None
        elif type(child.value) is not str:
            raise ValueError("a key must be text; if this is a {{ template }}, render it first")
        elif unique_keys and child.value in self.value:
            raise ValueError(_twice(child.value))
        else:
            self.key = child.value

    def close(self) -> None:
        if type(self.value) is dict and "<<" in self.value:
            bases = self.value.pop("<<")
            for base in bases if isinstance(bases, list) else [bases]:
                if not isinstance(base, dict):
                    raise ValueError("<< can only merge mappings; give it the alias of one")
                self.value = base | self.value


def _read_yaml(text: str, unique_keys: bool) -> list[Any]:
    """Builds from the parser's events, so that a limit is met before any work is done past it."""
    stack = [_Node([], None)]
    anchors: dict[str, _Node] = {}
    aliased = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        try:
            if isinstance(event, yaml.ScalarEvent):
                is_key = stack[-1].key is None and type(stack[-1].value) is dict
                node = _Node(_scalar(event, is_key), event.anchor, 8 + len(event.value))
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(stack) > MAX_DEPTH:
                    raise ValueError(_TOO_DEEP)
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                stack.append(_Node({} if is_mapping else [], event.anchor))
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                node = stack.pop()
                node.close()
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError(
                        f"no anchor comes before this alias; {_HINTS['scanning an alias']}"
                    )
                node = anchors[event.anchor]
                if (aliased := aliased + node.size) > MAX_ALIASED:
                    limit = f"{MAX_ALIASED >> 20} MiB"
                    raise ValueError(f"aliases stand for more than {limit}, which is the limit")
            else:
                continue
            if node.anchor:
                anchors[node.anchor] = node
            stack[-1].add(node, unique_keys)
        except ValueError as error:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ValueError(f"line {line}: {error}") from None
    return list(stack[0].value)


def _scalar(event: yaml.ScalarEvent, is_key: bool) -> Any:
    text = event.value
    if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
        raise ValueError("YAML reads a leading ! as a tag; put quotes round the value")
    if is_key or event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text
