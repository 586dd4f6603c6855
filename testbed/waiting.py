"""Waiting for a real cluster to catch up."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(predicate: Callable[[], T], timeout: float = 60, what: str = "") -> T:
    """Returns the predicate's first true value."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or predicate}")
        time.sleep(pause)
        pause = min(0.2, pause * 1.5)
    return value
