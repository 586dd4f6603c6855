import json
import random
from typing import Any

import msgspec
import pytest

from rebalancer.kube.decoding import ListDecoder

DECOYS = ['},{"metadata":', ',{"kind":', '"items":[', "]}", "\\", '"', "é☃", "items"]
KEYS = ["metadata", "apiVersion", "kind", "items", 'x"items', "spec"]


def tricky(dice, depth):
    shape = dice.choice(["text", "number", "list", "object"] if depth else ["text", "number"])
    if shape == "list":
        return [an_object(dice, depth - 1) for _ in range(dice.randrange(4))]
    if shape == "object":
        return an_object(dice, depth - 1)
    return dice.choice(DECOYS) if shape == "text" else dice.randrange(100)


def an_object(dice, depth):
    keys = dice.sample(KEYS, dice.randrange(4))
    if dice.random() < 0.7:
        keys.insert(0, "metadata")
    return {key: tricky(dice, depth) for key in keys}


def decode_in_pieces(text, sizes, batch_bytes, item=Any):
    """Returns the items that came early, the rest, and the list's metadata."""
    decoder, early, at = ListDecoder(item, batch_bytes), [], 0
    while at < len(text):
        size = sizes()
        early += decoder.feed(text[at : at + size])
        at += size
    return early, *decoder.finish()


def compact(document):
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()


def test_any_list_cut_anywhere_decodes_as_it_would_whole():
    streamed = 0
    for seed in range(1500):
        dice = random.Random(seed)
        items = [an_object(dice, 3) for _ in range(dice.randrange(30))]
        fields = [
            ("items", items),
            ("metadata", {"resourceVersion": "7", "continue": "next"}),
            ("other", {"items": [an_object(dice, 2) for _ in range(3)]}),
            ('x"items', [an_object(dice, 2) for _ in range(3)]),
        ]
        dice.shuffle(fields)
        document = dict(fields)
        text = compact(document) if seed % 5 else json.dumps(document, indent=1).encode()
        largest = dice.choice([1, 7, 100, 3000])
        early, rest, meta = decode_in_pieces(
            text, lambda d=dice, n=largest: d.randint(1, n), dice.choice([1, 50, 500])
        )
        assert early + rest == items, f"seed {seed}"
        assert (meta.resource_version, meta.next_page) == ("7", "next"), f"seed {seed}"
        streamed += bool(early)
    assert streamed > 500


@pytest.mark.parametrize("first_key", ["metadata", "apiVersion"])
def test_little_is_held_back_even_with_nested_lookalikes(first_key):
    claims = [{"metadata": {"name": "data"}}] * 3
    items = [{first_key: index, "claims": claims} for index in range(2000)]
    early, rest, _ = decode_in_pieces(compact({"items": items}), lambda: 333, 1000)
    assert early + rest == items
    assert len(rest) < 20


def test_null_items_are_no_items():
    assert decode_in_pieces(b'{"metadata":{},"items":null}', lambda: 3, 1)[:2] == ([], [])


def test_a_list_that_was_cut_short_is_never_taken_for_whole():
    text = compact({"items": [{"metadata": {"name": str(n)}} for n in range(8)]})
    for length in range(len(text)):
        with pytest.raises(msgspec.DecodeError):
            decode_in_pieces(text[:length], lambda: 10, 1)


def test_an_answer_that_is_no_list_is_not_taken_for_an_empty_one():
    with pytest.raises(msgspec.DecodeError, match="no items"):
        decode_in_pieces(b'{"kind":"Status"}', lambda: 100, 1)


def test_an_item_of_the_wrong_type_is_an_error_not_a_gap():
    text = compact({"items": [{"metadata": 1}, {"metadata": "one"}, *[{"metadata": 2}] * 9]})
    with pytest.raises(msgspec.ValidationError):
        decode_in_pieces(text, lambda: 10, 1, dict[str, int])
