from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rebalancer.cluster.selectors import (
    LabelSelector,
    Requirement,
    SelectorIndex,
    matches,
    parse_selector,
    selector_text,
)
from testbed.api import ApiError
from testbed.world import World

seeded = settings(derandomize=True, deadline=None, database=None)

LABELS = {"app": "web", "example.com/tier": "front", "size": "10", "blank": ""}
CASES = {
    "": True,
    "app=web": True,
    "app==web": True,
    " app = web ": True,
    "app=db": False,
    "app!=db": True,
    "missing!=db": True,
    "app": True,
    "missing": False,
    "!missing": True,
    "!app": False,
    "blank": True,
    "blank=": True,
    "missing=": False,
    "app in (db, web)": True,
    "app notin (db,web)": False,
    "missing notin (db)": True,
    "missing in (db)": False,
    "size>9": True,
    "size>10": False,
    "size<11": True,
    "app>1": False,
    "missing<1": False,
    "app=web,example.com/tier in (front,back),!canary": True,
    "app=web,size=9": False,
}
BROKEN = ["=web", "app=web,", "app web", "app in web", "app in (a", "!app=web", "size>big", "a=b=c"]
BROKEN += ["app=-web", "app=" + "x" * 64, "app=w\u00e9b", "a/b/c"]

keys = st.sampled_from(["a", "b", "example.com/c"])
values = st.sampled_from(["x", "y", "1", ""])
requirements = st.one_of(
    st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(())),
    st.builds(
        Requirement,
        keys,
        st.sampled_from(["In", "NotIn"]),
        st.lists(values, min_size=1, max_size=3).map(tuple),
    ),
    st.builds(Requirement, keys, st.sampled_from(["Gt", "Lt"]), st.just(("0",))),
)
selectors = st.lists(requirements, max_size=4).map(tuple)
namespaces = st.sampled_from(["one", "two"])


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_kubectl_syntax(text, expected):
    assert matches(parse_selector(text), LABELS) is expected


@pytest.mark.parametrize("text", BROKEN)
def test_a_broken_selector_is_refused(text):
    with pytest.raises(ValueError, match="is not a label selector"):
        parse_selector(text)


def test_the_api_server_reads_these_selectors_the_same_way(cluster):
    w = World()
    w.pod("web", labels=LABELS)
    cluster.load(w, controllers=False)

    def selects(text):
        return bool(cluster.api.items(f"/api/v1/pods?labelSelector={quote(text)}"))

    assert {text: selects(text) for text in CASES} == CASES
    for text in BROKEN:
        with pytest.raises(ApiError, match="400"):
            selects(text)


def test_labels_and_expressions_must_both_hold():
    selector = LabelSelector({"app": "web"}, (Requirement("tier", "Exists"),)).compiled()
    assert matches(selector, {"app": "web", "tier": "a"})
    assert not matches(selector, {"app": "web"})
    assert not matches(selector, {"tier": "a"})


@seeded
@given(selectors)
def test_text_reads_back_as_the_same_selector(selector):
    assert parse_selector(selector_text(selector)) == selector


@seeded
@given(st.text() | st.text("ab1=!<>,() in/.-", max_size=16))
def test_any_text_is_refused_or_has_one_meaning(text):
    try:
        selector = parse_selector(text)
    except ValueError:
        return
    assert parse_selector(selector_text(selector)) == selector


@seeded
@given(st.lists(st.tuples(namespaces, selectors)), namespaces, st.dictionaries(keys, values))
def test_the_index_finds_what_a_scan_finds(filed, namespace, labels):
    index = SelectorIndex()
    for number, (home, selector) in enumerate(filed):
        index.add(home, selector, number)
    scan = [n for n, (home, s) in enumerate(filed) if home == namespace and matches(s, labels)]
    assert sorted(index.matching(namespace, labels)) == scan
