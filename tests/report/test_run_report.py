"""What the report of a run says of its moves, of Pending pods and of an approved plan."""

from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from rebalancer.executor.results import Ending, MoveResult, Outcome, RunResult
from rebalancer.planner.plan import Admitted, Advice, Method, MoveSummary, Plan, Refusal
from rebalancer.planner.reasons import Reason
from rebalancer.report.run import run_view
from rebalancer.report.skipped import ApprovedRun, Skipped
from rebalancer.report.terminal import Terminal

NOW = datetime(2026, 5, 4, 9, tzinfo=UTC)
FROM, TO = (f"ip-10-42-{n}-117.eu-central-1.compute.internal" for n in (101, 102))
WHY = "it gives way to the Pending pod analytics-production/train-0, which needs eight GPUs"
POD = ("storefront-production", "checkout-api-7c9d8f6b54-x2lqp", "uid", "")
MOVE = MoveSummary(*POD, "pending", WHY, Method.SURGE, FROM, TO, 1, (), 1)
EMPTY = Plan(NOW, [], [], [], [], 0, 0, [], [], [], [])
GIANT = Refusal("pending", Reason.NO_FIT, "", "no node is so large", "", "batch", "giant")
ADVICE = Advice("let the cache move", (FROM,), 140, "it starts cold", ("kubectl annotate x",))
FIRST = replace(EMPTY, admitted=[Admitted("analytics-production", "train-0", FROM)])
LEFT = replace(EMPTY, refusals=[GIANT], advice=[ADVICE], currency="EUR")
MOVES = [MoveResult(MOVE, Outcome.DONE, landed=TO)] * 3
RUN = RunResult(NOW, NOW, Ending.FINISHED, "", 0, FIRST, 1, MOVES, [], LEFT, [], [], 0)


def said(result):
    return " ".join(Terminal(None).draw(run_view(result)).split())


def test_a_move_takes_one_line():
    lines = Terminal(80).draw(run_view(RUN)).splitlines()
    rows = [number for number, line in enumerate(lines) if "x2lqp" in line]
    assert (len(rows), rows[-1] - rows[0]) == (3, 2)
    assert max(map(len, lines)) <= 80


def test_pending_pods_and_advice_are_told_as_they_now_stand():
    text = said(RUN)
    assert "made room for 1 Pending pod; 1 pod still Pending." in text
    assert "analytics-production/train-0 room was made for it" in text
    assert "batch/giant still Pending: no node is so large" in text
    assert text.count("batch/giant") == 1
    assert "Let the cache move: 1 more node, €140 a month" in text


def test_no_room_is_claimed_for_a_pod_that_still_waits_or_got_none_from_us():
    for result in (replace(RUN, remaining=FIRST), replace(RUN, moves=[])):
        assert "made room" not in said(result)
    assert "a later run can make room" in said(replace(RUN, remaining=FIRST))


def test_skipped_moves_are_listed_with_why():
    skipped = [Skipped(MOVE, Reason.BUDGET, "its budget allows no disruption")]
    text = said(ApprovedRun(**asdict(replace(RUN, moves=[])), skipped=skipped))
    assert "Nothing was moved; 1 approved move skipped" in text
    assert "its budget allows no disruption" in text
