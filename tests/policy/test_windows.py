from datetime import datetime

import pytest

from rebalancer.policy.schema import Window
from rebalancer.policy.values import parse_duration
from rebalancer.policy.windows import is_open

OFFICE = Window("0 9 * * 1-5", parse_duration("8h"), "Europe/Berlin")
NIGHT = Window("0 22 * * 5", parse_duration("4h"))
# Berlin's clocks skip this time on 29 March 2026, and show it twice on 25 October.
SMALL_HOURS = Window("30 2 * * *", parse_duration("20m"), "Europe/Berlin")


@pytest.mark.parametrize(
    ("windows", "now", "is_it"),
    [
        pytest.param((), "2026-01-05T03:00Z", True, id="no-windows"),
        pytest.param((OFFICE,), "2026-01-05T07:59:59Z", False, id="just-before"),
        pytest.param((OFFICE,), "2026-01-05T08:00Z", True, id="opening"),
        pytest.param((OFFICE,), "2026-01-05T15:59:59.5Z", True, id="last-moment"),
        pytest.param((OFFICE,), "2026-01-05T16:00Z", False, id="closing"),
        pytest.param((OFFICE,), "2026-07-06T07:00Z", True, id="summer-time"),
        pytest.param((OFFICE,), "2026-01-10T10:00Z", False, id="saturday"),
        pytest.param((OFFICE,), "2026-01-05T03:00-05:00", True, id="now-in-another-zone"),
        pytest.param((OFFICE, NIGHT), "2026-01-10T01:00Z", True, id="past-midnight"),
        pytest.param((SMALL_HOURS,), "2026-03-29T01:10Z", True, id="skipped-time-opens-late"),
        pytest.param((SMALL_HOURS,), "2026-10-25T00:40Z", True, id="repeated-time-first"),
        pytest.param((SMALL_HOURS,), "2026-10-25T01:25Z", False, id="repeated-time-between"),
        pytest.param((SMALL_HOURS,), "2026-10-25T01:40Z", False, id="repeated-time-opens-once"),
    ],
)
def test_is_open(windows, now, is_it):
    assert is_open(windows, datetime.fromisoformat(now)) is is_it
