import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rebalancer.errors import InputError
from rebalancer.policy.documents import HAND_WRITTEN, MAX_DEPTH, read_documents

DOCUMENT = {"kind": "Policy", "names": ["zürich", "b"], "limits": {"moves": 3, "on": True}}


def read(text):
    return read_documents(text.encode(), "f.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump(DOCUMENT, allow_unicode=True),
        json.dumps(DOCUMENT, indent="\t", ensure_ascii=False),
    ],
    ids=["yaml", "json"],
)
def test_how_a_file_is_saved_makes_no_difference(text, newline, encoding):
    assert read_documents(text.replace("\n", newline).encode(encoding), "f") == [DOCUMENT]


@pytest.mark.parametrize(
    "text", ["22:00", "06:00", "on", "no", "010", "1_000", "2026-01-02", "1e3"]
)
def test_what_yaml_1_1_would_misread_stays_text(text):
    assert read(f"a: {text}") == [{"a": text}]


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("", []),
        ("# only this\n---\n", []),
        ("---\n---\na: 1\n---\n...\n", [{"a": 1}]),
        ("a: 1\n---\nb: 2", [{"a": 1}, {"b": 2}]),
        ('{"a": 1}\n{"b": 2}\n', [{"a": 1}, {"b": 2}]),
        ('{"a": 1, b: 2,}  # flow style', [{"a": 1, "b": 2}]),
        ("[1.5, -2, True, ~, '3', !!str 4]", [[1.5, -2, True, None, "3", "4"]]),
        ("1: a\ntrue: b", [{"1": "a", "true": "b"}]),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: *a}", [[{"x": 1, "y": 1}, {"x": 1, "y": 2}]]),
        ("<<: [{x: 1}, {x: 2, y: 2}]", [{"x": 1, "y": 2}]),
    ],
)
def test_documents(text, documents):
    assert read(text) == documents


def _laughs():
    return "l0: &l0 [ha]\n" + "".join(
        f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 12)
    )


def _alias_chain():
    return "l0: &l0 [a]\n" + "".join(f"l{n}: &l{n} [*l{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: 1\nb: 2\na: 3", "line 3: the key 'a' appears twice", id="duplicate"),
        pytest.param('{"a": 1, "a": 2}', "the key 'a' appears twice", id="duplicate-json"),
        pytest.param("a:\n\tb: 1", "line 2: .*indent with spaces", id="tab"),
        pytest.param("a: 1\n  b: 2", "line 2: .*indentation", id="indentation"),
        pytest.param("cron: */5 * * * *", r"quotes round a value that starts with \*", id="cron"),
        pytest.param("a: [*-prod]", r"quotes round a value that starts with \*", id="glob"),
        pytest.param("podSelector: !canary", "quotes round", id="tag"),
        pytest.param("a:\xa01\nb: 2", "no-break space", id="pasted-from-a-page"),
        pytest.param("```yaml\na: 1\n```", "remove the ``` lines", id="pasted-from-markdown"),
        pytest.param("a: 'b", "close the quote", id="open-quote"),
        pytest.param("a: {{ .Values.a }}", "render it first", id="template"),
        pytest.param("a: &a [*a]", "no anchor comes before", id="cycle"),
        pytest.param("<<: 1", "only merge mappings", id="merge"),
        pytest.param("a: \x07\x1b", "control characters", id="binary"),
        pytest.param("[" * 10**6, "100 levels", id="deep"),
        pytest.param("- " * 10**6, "more than 100 levels", id="deep-block"),
        pytest.param('{"a":' * 10**5, "more than 100 levels", id="deep-json"),
        pytest.param(_alias_chain(), "more than 100 levels", id="deep-by-aliases"),
        pytest.param(_laughs(), "aliases stand for more than 16 MiB", id="laughs"),
        pytest.param('{"a": "' + "x" * HAND_WRITTEN, "not valid JSON.*whole", id="cut-dump"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=f"^f.yaml: .*{message}"):
        read(text)


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert read(text) == [json.loads(text)]


def test_other_encodings_are_named():
    with pytest.raises(InputError, match="line 2: not UTF-8 text; save it as UTF-8"):
        read_documents("a: 1\n# für".encode("cp1252"), "f")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**18), 10**18) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text().filter("<<".__ne__), inner),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_what_a_library_writes_is_read_back(value):
    document = {"value": value}
    assert read(yaml.safe_dump(document)) == read(json.dumps(document)) == [document]
