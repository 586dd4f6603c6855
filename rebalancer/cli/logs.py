"""Logs on standard error: text on a terminal, JSON lines elsewhere."""

import contextlib
import sys
from typing import Any

from rebalancer.cli.options import Connection
from rebalancer.words import printable


class _Stderr:
    """A closed pipe or terminal must not stop a run from putting things back."""

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.flush()


def configure_logs(connection: Connection) -> None:
    """Call it before anything else imports structlog."""
    _import_structlog_without_rich()
    import structlog
    from structlog import processors

    stream: Any = _Stderr()
    structlog.configure(
        processors=[
            processors.add_log_level,
            processors.TimeStamper(fmt="iso", key="time"),
            processors.format_exc_info,
            _as_text if connection.logs_as_text else processors.JSONRenderer(default=str),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(connection.log_level),
        logger_factory=structlog.WriteLoggerFactory(stream),
    )


def _import_structlog_without_rich() -> None:
    """It would spend 50 ms on loading rich, for tracebacks that we never print."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import structlog  # noqa: F401
        finally:
            del sys.modules["rich"]


def _as_text(_logger: object, _method: str, event: Any) -> str:
    lead = f"{event.pop('time')[11:19]} {event.pop('level'):7} {event.pop('event')}"
    return printable(" ".join([lead, *(f"{key}={value}" for key, value in event.items())]))
