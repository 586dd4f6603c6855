"""The metrics, and the three ways out: the endpoint, a Pushgateway and a file."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest
from structlog.testing import capture_logs

from rebalancer.control.endpoints import Health, serving
from rebalancer.control.export import exported
from rebalancer.control.metrics import FAMILIES, Metrics
from rebalancer.errors import ClusterError, InputError
from rebalancer.executor.results import Ending, MoveResult, Outcome, RunResult
from rebalancer.planner.plan import (
    Admitted,
    Hold,
    Mark,
    Method,
    MoveSummary,
    Plan,
    PoolSummary,
    Refusal,
)
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Goal, Mode
from testbed.debian import debian_tool
from testbed.monitoring import fetch, free_address, server, total

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MOVE = MoveSummary(
    "apps", "web-1", "u", "apps/Deployment/web", Goal.APART, "", Method.SURGE, "a", "b", 1, (), 1
)
MOVES = [MoveResult(MOVE, Outcome.DONE, predicted=True), MoveResult(MOVE, Outcome.SKIPPED)]
MARKS = [Mark("pdb", "kube-system", name, NOW + timedelta(hours=n)) for n, name in enumerate("ab")]
REFUSALS = [
    Refusal(Goal.APART, Reason.BUDGET, "", "", "a", "apps", "db-1"),
    Refusal(Goal.CONSOLIDATE, Reason.NO_ROOM, "", "", "a"),
]
POOLS = [
    PoolSummary("p", Mode.SPREAD, "", "", 2, 12, 3),
    PoolSummary("q", Mode.PACK, "", "", 2, 40, 40),
]
PLAN = Plan(NOW, [MOVE], REFUSALS, [Hold("c", "q", True, 0.1)], [], 73, 0, POOLS, [], MARKS, [])


def finish(metrics, ending=Ending.FINISHED, moves=MOVES, marks=MARKS):
    for result in moves:
        metrics.move_ended(result)
    code, remaining = (0, PLAN) if ending is Ending.FINISHED else (1, None)
    end = NOW + timedelta(seconds=7)
    metrics.run_ended(
        RunResult(NOW, end, ending, "", code, PLAN, 1, moves, [], remaining, marks, [], 0)
    )


def text_of(metrics):
    return generate_latest(metrics).decode()


def test_a_run_is_counted_and_what_it_left_is_described():
    metrics = Metrics(dry_run=False, watching=True)
    assert total(text_of(metrics), "moves_total") == 0
    assert total(text_of(metrics), "last_success_timestamp_seconds") is None
    finish(metrics)
    finish(metrics)
    text = text_of(metrics)
    assert total(text, "moves_total", goal="apart", method="surge", result="done") == 2
    assert total(text, "landings_total") == total(text, "landings_total", predicted="true") == 2
    assert total(text, "last_run_moves", result="done") == 1
    assert total(text, "refusals", reason="budget") == 1
    assert total(text, "violations") == total(text, "violations", goal="apart") == 2
    assert total(text, "imbalance_ratio") == 0.12
    assert (total(text, "freeable_nodes"), total(text, "freeable_monthly_cost")) == (1, 73)
    assert total(text, "marks", kind="pdb") == 2
    assert total(text, "mark_expiry_timestamp_seconds") == NOW.timestamp()
    assert total(text, "last_run_duration_seconds") == 7


def test_pending_pods_are_counted_by_what_became_of_them():
    def waiting(pod, reason):
        return Refusal(Goal.PENDING, reason, "", "", "", "batch", pod)

    admitted = [Admitted("batch", pod, "a") for pod in ("placed", "overtaken", "later")]
    left = [waiting("overtaken", Reason.NO_ROOM), waiting("giant", Reason.NO_FIT)]
    first = replace(PLAN, admitted=admitted)
    last = replace(PLAN, admitted=admitted[2:], refusals=REFUSALS + left)
    moves = [MoveResult(replace(MOVE, goal=Goal.PENDING), Outcome.DONE)]
    metrics = Metrics(dry_run=False)
    metrics.run_ended(
        RunResult(NOW, NOW, Ending.FINISHED, "", 0, first, 1, moves, [], last, [], [], 0)
    )
    text = text_of(metrics)
    assert (total(text, "pending_pods"), total(text, "pending_pods", reason="no-fit")) == (2, 1)
    assert (total(text, "last_run_admitted_pods"), total(text, "admissible_pods")) == (1, 1)


def test_an_error_hides_no_mark_and_is_no_success():
    metrics = Metrics(dry_run=False, watching=True)
    finish(metrics)
    success = total(text_of(metrics), "last_success_timestamp_seconds")
    finish(metrics, Ending.ERROR, [], [])
    text = text_of(metrics)
    assert total(text, "last_success_timestamp_seconds") == success
    assert (total(text, "marks"), total(text, "runs_total", ending="error")) == (2, 1)
    finish(metrics, marks=[])
    assert total(text_of(metrics), "mark_expiry_timestamp_seconds") == 0


def test_promtool_passes_every_metric():
    metrics = Metrics(dry_run=False, watching=True)
    for family in FAMILIES:
        if not family.labels:
            metrics.set(family, 1)
    finish(metrics)
    assert len([*metrics.collect()]) == len(FAMILIES)
    command = [debian_tool("promtool", "promtool", "prometheus"), "check", "metrics"]
    done = subprocess.run(command, input=text_of(metrics), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(params=["file", "pushgateway"])
def destination(request, tmp_path):
    """The arguments of `exported`, and a function that reads what has arrived."""
    if request.param == "file":
        yield ("", tmp_path / "rebalancer.prom"), (tmp_path / "rebalancer.prom").read_text
        return
    with server(
        debian_tool("prometheus-pushgateway"), "--persistence.file=", folder=tmp_path
    ) as at:
        yield (f"http://{at}", None), lambda: fetch(at, "/metrics")[1]


def test_a_failed_run_reports_and_keeps_the_last_success(destination):
    where, read = destination
    with exported(*where, dry_run=False) as metrics:
        finish(metrics)
    first = read()
    assert (total(first, "last_run_moves"), total(first, "moves_total")) == (2, None)
    with pytest.raises(ClusterError), exported(*where, dry_run=False):
        raise ClusterError("down")
    assert total(read(), "last_run_moves") == 0
    assert total(read(), "last_run_timestamp_seconds") > total(first, "last_run_timestamp_seconds")
    for kept in ("last_success_timestamp_seconds", "marks"):
        assert total(read(), kept) == total(first, kept) > 0


def test_a_pushgateway_that_refuses_does_not_fail_the_run():
    with serving("127.0.0.1:0", Metrics(dry_run=False), Health()) as port, capture_logs() as logs:
        with exported(f"http://127.0.0.1:{port}", None, dry_run=False) as metrics:
            finish(metrics)
        assert [line["event"] for line in logs] == ["cannot push the metrics"]


@pytest.mark.parametrize(
    "url", ["gateway:9091", "ftp://x.invalid", "http://u:secret@x.invalid", "http://x.invalid:y"]
)
def test_a_bad_url_is_refused_before_the_run(url):
    with (
        pytest.raises(InputError, match="--pushgateway") as error,
        exported(url, None, dry_run=False),
    ):
        pytest.fail("it ran")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("name", ["notes.txt", "other.prom", "comment.yaml", "missing/x.prom", "."])
def test_someone_elses_file_is_not_overwritten(tmp_path, name):
    files = {
        "notes.txt": "my own notes\n",
        "other.prom": "node_load1 3\n",
        "comment.yaml": "# mine\n",
    }
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    with (
        pytest.raises(InputError, match="--metrics-file"),
        exported("", tmp_path / name, dry_run=False),
    ):
        pytest.fail("it ran")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_probes():
    health, address = Health(), free_address()

    def statuses():
        return [fetch(address, path)[0] for path in ("/healthz", "/readyz", "/metrics", "/other")]

    with serving(address, Metrics(dry_run=False), health):
        assert statuses() == [200, 503, 200, 404]
        health.ready = True
        health.expect_within(3600)
        assert statuses() == [200, 200, 200, 404]
        health.expect_within(0)
        assert statuses() == [503, 200, 200, 404]
        for bad in (address, "8080", "127.0.0.1:99999"):
            with (
                pytest.raises(InputError, match="--listen"),
                serving(bad, Metrics(dry_run=False), health),
            ):
                pytest.fail("it listened")
