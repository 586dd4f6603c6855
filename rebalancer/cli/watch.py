"""`watch`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rebalancer.cli.files import STREAM, read_policy
from rebalancer.cli.logs import configure_logs
from rebalancer.cli.options import Connection, Selection, duration
from rebalancer.errors import InputError


def watch(
    *,
    interval: Annotated[str, Parameter(metavar="DURATION")] = "5m",
    listen: Annotated[str, Parameter(metavar="HOST:PORT")] = "127.0.0.1:8080",
    dry_run: bool = False,
    selection: Selection = Selection(),
    connection: Connection = Connection(),
) -> None:
    """Keep running: on an interval, and soon after nodes change.

    Parameters
    ----------
    interval
        From the end of one run to the start of the next, such as 90s or 1h.
    listen
        Where /metrics, /healthz and /readyz are served. :8080 is every address.
    dry_run
        Only report, in the log and the metrics. Changes nothing.
    """
    request, pause = selection.request(), _interval(interval)
    configure_logs(connection)
    import structlog

    from rebalancer.cli.progress import Broadcast, Logger
    from rebalancer.cli.signals import run_until_signal
    from rebalancer.control.endpoints import serving
    from rebalancer.control.metrics import Metrics
    from rebalancer.control.policy_file import PolicyFile
    from rebalancer.control.watch import Controller

    path = None if connection.policy in ("", STREAM) else Path(connection.policy)
    source = PolicyFile(path, lambda: read_policy(connection.policy))
    metrics = Metrics(dry_run=dry_run, watching=True)
    observer = Broadcast(Logger(), metrics)
    controller = Controller(source, request, pause, metrics, observer, dry_run=dry_run)

    async def work() -> None:
        async with connection.connect(read_only=dry_run) as client:
            await controller.watch(client)

    with serving(listen, metrics, controller.health) as port:
        structlog.get_logger().info("serving metrics and probes", port=port)
        run_until_signal(work)  # a signal is how it is meant to end, so the exit code is 0


def _interval(text: str) -> timedelta:
    if (interval := duration("--interval", text)) < timedelta(seconds=1):
        raise InputError(f"--interval {text!r}: give at least 1s")
    return interval
