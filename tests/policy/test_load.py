import copy
import json
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rebalancer.errors import InputError
from rebalancer.policy.load import dump_policy, load_policy
from rebalancer.policy.schema import Policy
from rebalancer.policy.values import duration_text, parse_duration

HERE = Path(__file__).parent
SAMPLES = [*sorted(HERE.parent.parent.glob("config/*.yaml")), HERE / "every-field.yaml"]
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=400)


def load(text):
    return load_policy(text.encode(), "p.yaml").policy


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("goals:\nscope:\n  namespaces:\nlimits: {}", "kind: Policy"),
        ("---\n---\nlimits: {moves: 1}\n---\n", "limits: {moves: 1}"),
        ("methods: {surge: no, steer: Off}", "methods: {surge: false, steer: false}"),
        ("methods: {surge: 'false'}", "methods: {surge: false}"),
        ("scope: {namespaces: [no, on, 42]}", "scope: {namespaces: ['no', 'on', '42']}"),
        ("scope: {namespaces: shop}", "scope: {namespaces: [shop]}"),
        ("limits: {moves: '5', perNode: 2.0}", "limits: {moves: 5, perNode: 2}"),
        ("goals: {consolidate: {ceiling: 70%}}", "goals: {consolidate: {ceiling: 70}}"),
        ("pools: {mode: Pack}", "pools: {mode: pack}"),
        ("protections: {priorityBelow: '100'}", "protections: {priorityBelow: 100}"),
        ("protections: {minAge: 0}", "protections: {minAge: 0s}"),
        ("scope: {podSelector: {app: web}}", "scope: {podSelector: app=web}"),
        ("scope: {podSelector: {matchLabels: {app: web}}}", "scope: {podSelector: app=web}"),
        (
            "scope: {podSelector: {matchExpressions: [{key: a, operator: NotIn, values: [b, c]}]}}",
            "scope: {podSelector: 'a notin (b,c)'}",
        ),
        (
            "goals: {retire: {rules: [{conditions: [{status: False}]}]}}",
            "goals: {retire: {rules: [{conditions: [{status: 'False'}]}]}}",
        ),
        ("kind: CronJob\npolicy: {limits: {moves: 1}}", "limits: {moves: 1}"),
        ("kind: ConfigMap\ndata: {policy.yaml: 'limits: {moves: 1}'}", "limits: {moves: 1}"),
    ],
)
def test_a_policy_as_people_type_it(typed, clean):
    assert load(typed) == load(clean)


def window(**changes):
    fields = {"cron": "0 9 * * *", "duration": "1h"} | changes
    return json.dumps({"goals": {"apart": {"windows": [fields]}}})


def balance(text):
    return f"goals: {{balance: {{{text}}}}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("# nothing\n", "is empty"),
        ("- a", "expected keys such as `goals:`, not a list"),
        ("kind: Pod\nmetadata: {name: a}", "holds no policy"),
        ("kind: Policy\n---\nkind: Policy", "holds 2 policies"),
        ("apiVersion: rebalancer/v2", "apiVersion: 'rebalancer/v2' is not known"),
        ("gaols: {}", "gaols: unknown key; did you mean goals?"),
        ("limits: {per_node: 1}", "limits.per_node: unknown key; did you mean perNode?"),
        ("balance: {}", "balance: unknown key; did you mean goals.balance?"),
        ("methods: {xyz: 1}", "methods.xyz: unknown key; use one of surge, steer, handOver"),
        ("goals: {apart: false}", "goals.apart: expected a mapping such as {enabled: ...}"),
        ("methods: {surge: 1}", "methods.surge: expected true or false, not 1"),
        ("limits: {moves: -1}", "limits.moves: -1 is out of range; use 0 to"),
        ("limits: {moves: 010}", "limits.moves: expected a whole number such as 10, not '010'"),
        ("limits: {moves: true}", "limits.moves: expected a whole number"),
        ("limits: {moves: 1.5}", "limits.moves: expected a whole number"),
        ("limits: {deadline: 22:00}", "limits.deadline: '22:00' is not a duration; write one"),
        ("limits: {deadline: 30}", "limits.deadline: '30' is not a duration"),
        ("limits: {deadline: 5mm}", "limits.deadline: '5mm' is not a duration"),
        ("limits: {deadline: -5m}", "limits.deadline: '-5m' is negative"),
        ("limits: {deadline: 0s}", "limits.deadline: must be longer than 0"),
        ("limits: {deadline: 99999d}", "limits.deadline: '99999d' is too long"),
        ("protections: {lift: [localdata]}", "protections.lift[0]: 'localdata' is not known; did"),
        ("scope: {namespaces: 'a, b'}", "scope.namespaces: 'a, b' is not a namespace"),
        ("scope: {namespaces: [~]}", "scope.namespaces[0]: expected text, not nothing"),
        ("scope: {podSelector: 'app: web'}", "scope.podSelector: 'app: web' is not a label sel"),
        ("scope: {podSelector: {app: 'a,b'}}", "scope.podSelector: 'app' has the wrong values"),
        ("scope: {podSelector: {v: 1.10}}", "scope.podSelector: matchLabels.v: expected text"),
        ("scope: {podSelector: {matchLabel: {a: b}}}", "scope.podSelector: unknown key; did you"),
        ("scope: {ownerKinds: [Deployment]}", "scope.ownerKinds: a Deployment does not own"),
        ("goals: {rules: {onlyTaints: ['a:NoSchedule']}}", "goals.rules.onlyTaints: 'a:NoSch"),
        (balance("start: 3"), "goals.balance.stop: 5 is above start (3)"),
        (balance("start: 101"), "goals.balance.start: 101 is out of range; use 0 to 100"),
        (balance("source: prometheus"), "usage.prometheus: is missing"),
        (balance("thresholds: {low: {cpu: 1}}"), "goals.balance.thresholds.high: is required"),
        (
            balance("thresholds: {low: {cpu: 1}, high: {pods: 2}}"),
            "goals.balance.thresholds: low and high must name the same",
        ),
        (
            balance("thresholds: {low: {cpu: 9}, high: {cpu: 2}}"),
            "goals.balance.thresholds.low.cpu: is above high",
        ),
        (
            balance("thresholds: {low: {query: 1}, high: {query: 2}}"),
            "goals.balance.source: thresholds on query need Prometheus",
        ),
        (
            "goals: {consolidate: {below: {memroy: 1}}}",
            "goals.consolidate.below.memroy: unknown resource; did you mean memory?",
        ),
        (
            "goals: {consolidate: {resources: [gpu]}}",
            "goals.consolidate.resources.gpu: unknown resource; did you mean nvidia.com/gpu?",
        ),
        ("goals: {consolidate: {ceiling: 0.85}}", "goals.consolidate.ceiling: is in per cent"),
        (window(cron="@daily"), "goals.apart.windows[0].cron: '@daily' does not have five"),
        (window(cron="0 0 9 * * *"), "goals.apart.windows[0].cron: '0 0 9 * * *' does not have"),
        (window(cron="0 25 * * *"), "goals.apart.windows[0].cron: bad hour"),
        (
            window(timeZone="Europe/Berln"),
            "goals.apart.windows[0].timeZone: 'Europe/Berln' is not a time zone; did you mean Eu",
        ),
        (window(timeZone="Europe"), "goals.apart.windows[0].timeZone: 'Europe' is not a time"),
        ("goals: {retire: {rules: [{}]}}", "goals.retire.rules[0]: has no test"),
        ("goals: {retire: {rules: [{conditions: [{}]}]}}", "goals.retire.rules[0].conditions[0]"),
        ("goals: {retire: {rules: [{states: [failed]}]}}", "goals.retire.rules[0].states: 'fai"),
        (balance("start: 20") + "\nprofiles: [{name: a}]", "goals: has no effect beside profiles"),
        ("profiles: [{name: a}, {name: a}]", "profiles: each needs a name of its own"),
        ("pools: {rules: [{nodes: '', only: [a]}]}", "pools.rules[0].nodes: is empty"),
        ("pools: {rules: [{nodes: a=b}]}", "pools.rules[0]: says nothing"),
        ("usage: {prometheus: {url: 'prom:9090', query: up}}", "usage.prometheus.url: is not a"),
        ("stateNamespace: ../x", "stateNamespace: '../x' is not the name of a namespace"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert str(error.value).startswith(f"p.yaml: {message}")


def test_the_defaults_are_dumped_as_nothing():
    assert dump_policy(Policy()) == "apiVersion: rebalancer/v1\nkind: Policy\n"


@given(st.timedeltas(timedelta(0), timedelta(days=3650)))
@settings(SEEDED, max_examples=100)
def test_a_duration_is_read_back(length):
    length -= timedelta(microseconds=length.microseconds)
    assert parse_duration(duration_text(length)) == length


def loads_faithfully_or_is_refused_in_one_line(data):
    try:
        policy, notes = load_policy(data, "p.yaml")
    except InputError as error:
        assert str(error).startswith("p.yaml: ") and str(error).isprintable()
    else:
        assert load(dump_policy(policy)) == policy
        assert all(note.isprintable() for note in notes)


def slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


PARSED = [json.loads(json.dumps(yaml.safe_load(path.read_text()))) for path in SAMPLES]
WORDS = ["", "1h", "*", "a=b", "Job", "query", "0 0 30 2 *", "1/0 * * * *", "http://[", "Failed"]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


@given(st.sampled_from(PARSED) | st.just(PARSED[-1]), st.data())
@SEEDED
def test_fuzz_values(sample, data):
    document = copy.deepcopy(sample)
    places = list(slots(document))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    parent[key] = data.draw(ANYTHING)
    loads_faithfully_or_is_refused_in_one_line(json.dumps(document).encode())


@given(st.sampled_from(SAMPLES), st.data())
@SEEDED
def test_fuzz_bytes(sample, data):
    text = sample.read_bytes()
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.binary(max_size=4) | st.text(":-{}[]&*!|>'\"#,\n\t ").map(str.encode))
    end = start + data.draw(st.integers(0, 20))
    loads_faithfully_or_is_refused_in_one_line(text[:start] + junk + text[end:])
