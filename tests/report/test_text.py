import json
import re
from datetime import timedelta

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rebalancer.audit.findings import AuditResult, Finding, Fix, Severity
from rebalancer.executor.results import Ending, MoveResult, Outcome, RunResult
from rebalancer.report.audit import audit_view
from rebalancer.report.data import as_json, as_yaml
from rebalancer.report.plan import plan_view
from rebalancer.report.run import run_view
from rebalancer.report.terminal import Terminal
from rebalancer.report.yaml_text import yaml_text

HOSTILE = "\x1b[2J\x9b1m\r\n\u202e[/bold]:x:é"


def drawn(plan, **settings):
    return Terminal(**settings).draw(plan_view(plan))


def test_a_plan_reads_from_verdict_to_refusals(make_plan):
    text = drawn(make_plan())
    assert text.splitlines()[0] == (
        "3 moves in 2 waves, about 3 min; would free 1 node and save about $146 a month; "
        "2 pods must stay."
    )
    assert re.findall(r"(?m)^([A-Z]+)[A-Z, ]*$", text) == [
        "LOAD", "MOVES", "NODES", "NODES", "WHAT", "TEMPORARY", "NOTES"
    ]  # fmt: skip
    assert f"node-0001  {'█' * 20} 119% → {'█' * 10}{'░' * 10}  50%  9 → 5 pods" in text
    assert re.search(r"web-0001 +node-0001 +node-0002 or 2 others +evict\+steer +its node is", text)


def test_replicas_share_a_row_that_says_how_to_lift_it(make_plan):
    stays = drawn(make_plan()).partition("WHAT STAYS")[2]
    assert stays.count("hostPath /data") == 1
    assert "shop/Deployment/web (2 pods)" in stays
    assert 'rebalancer/allow="local-data"' in stays


def test_a_large_plan_is_summarised_unless_all_is_asked_for(make_plan):
    plan = make_plan(1000)
    short, whole = drawn(plan), drawn(plan, everything=True)
    assert len(short.splitlines()) < 60
    assert "990 more; --all" in short
    assert "994 more nodes" in short
    assert all(move.pod in whole for move in plan.moves)
    assert whole.count("%  9 → 5 pods") == 999


def test_a_common_finding_does_not_bury_a_rare_one(make_plan):
    findings = [
        Finding(name, Severity.INFO, f"Node/{index}", "Wrong", (), "Waste", Fix("Mend it"))
        for index, name in enumerate(["common"] * 100 + ["rare"])
    ]
    view = audit_view(AuditResult(make_plan().created, findings, 0, [], []))
    short = Terminal().draw(view)
    assert (short.count("[common]"), short.count("[rare]")) == (3, 1)
    assert "97 more of common" in short
    assert Terminal(everything=True).draw(view).count("[common]") == 100


@pytest.mark.parametrize("width", [70, 80, 120])
def test_lines_fit_the_terminal_and_lose_no_word(make_plan, width):
    plan = replace(make_plan(), notes=["word " * 60])
    text = drawn(plan, width=width)
    assert max(map(len, text.splitlines())) <= width
    assert text.count("word") == 60
    # Each move has its reason beside it, or else one note gives the reason for all three.
    assert text.count("its node is hot") == (1 if "Why: its node is hot" in text else 3)


def test_colour_adds_nothing_but_colour(make_plan):
    coloured = drawn(make_plan(), colour=True)
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == drawn(make_plan())


@pytest.mark.parametrize("render", [drawn, as_json, as_yaml])
def test_text_from_the_cluster_cannot_drive_a_terminal(make_plan, render):
    text = "".join(render(make_plan(text=HOSTILE)))
    assert text.replace("\n", "").isprintable()
    assert "[/bold]:x:" in text


@pytest.mark.parametrize("text", [HOSTILE, ": no", "\n- 1", " #", "'\"", "\U0001f600"])
def test_json_and_yaml_hold_the_same_data(make_plan, text):
    awkward = ["no", "010", "1e3", "22:00", "", "~", "null", "2026-05-04", "-", "0x1f", text]
    plan = replace(make_plan(text=text), notes=awkward)
    data = json.loads("".join(as_json(plan)))
    assert data["notes"] == awkward
    assert yaml.safe_load("".join(as_yaml(plan))) == data


@pytest.mark.parametrize("count", [0, 1, 100, 101, 250])
def test_long_lists_read_as_if_written_in_one_piece(make_plan, count):
    plan = make_plan()
    plan = replace(plan, moves=plan.moves[:1] * count, notes=[str(n) for n in range(count)])
    whole = json.loads(msgspec.json.encode(plan))
    assert "".join(as_json(plan)) == json.dumps(whole, indent=2, ensure_ascii=False) + "\n"
    assert yaml.safe_load("".join(as_yaml(plan))) == whole


def test_a_run_reports_trouble_first_and_real_loads(make_plan):
    plan = make_plan()
    after = replace(plan, moves=[], nodes=[replace(node, before=61) for node in plan.nodes])
    moves = [
        MoveResult(plan.moves[0], Outcome.DONE, landed="node-0002", seconds=4),
        MoveResult(plan.moves[1], Outcome.UNREADY, "it crashed", failed=True),
    ]
    ended = plan.created + timedelta(seconds=12)
    result = RunResult(
        plan.created,
        ended,
        Ending.FAILURES,
        "too many failed",
        1,
        plan,
        1,
        moves,
        [],
        after,
        [],
        [],
        9,
    )
    text = Terminal().draw(run_view(result))
    assert text.startswith("1 move done in 12 s; 1 unready;")
    assert "stopped: too many failed." in text
    assert text.index("it crashed") < text.index("[done]")
    assert re.search(r"node-0001 .* 119% → .* 61%", text)


_PLAIN_DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False).filter(lambda number: str(number) != "-0.0")
    | st.sampled_from([0, 1, 0.0, 1.0, "1", "no", "010", "~", "", "<<", "=", "2026-05-04"])
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), _PLAIN_DATA))
def test_yaml_is_what_the_library_would_write(data):
    data = json.loads(json.dumps(data))  # the library gives a list that stands twice an anchor
    whole = yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False, width=1 << 30)
    assert yaml_text(data) == whole
