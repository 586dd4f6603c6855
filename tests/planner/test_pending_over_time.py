"""A queue of jobs must not keep the services moving."""

from collections import Counter

import pytest

from testbed.job_queue import JobQueue


@pytest.mark.parametrize("endless", [True, False], ids=["endless", "hourly"])
def test_room_is_made_once_and_then_used_by_job_after_job(endless):
    day = JobQueue(1).day(endless=endless)
    assert day.started >= (100 if endless else 15)
    assert day.started >= 4 * day.placed > 0
    goals = Counter(move.goal for _, move in day.moves)
    assert goals["pending"] <= 6 * day.placed
    assert sum(hour >= 12 for hour, _ in day.moves) <= 5
