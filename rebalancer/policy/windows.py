"""The times at which a goal may act."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from rebalancer.policy.schema import Window


def is_open(windows: tuple[Window, ...], now: datetime) -> bool:
    """A window is open from each time that its cron names, for its duration. None: always."""
    return not windows or any(_covers(window, now.astimezone(UTC)) for window in windows)


def _covers(window: Window, now: datetime) -> bool:
    earliest = now - window.duration
    # Compared in UTC: in the hour that repeats each autumn, local times are out of order.
    for opening in CronSim(window.cron, earliest.astimezone(ZoneInfo(window.time_zone))):
        if opening.astimezone(UTC) > earliest:
            return opening.astimezone(UTC) <= now
    return False
