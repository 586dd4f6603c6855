"""`history`."""

from datetime import UTC, datetime
from typing import Annotated

import anyio
from cyclopts import Parameter

from rebalancer.cli.files import read_policy
from rebalancer.cli.logs import configure_logs
from rebalancer.cli.options import Connection, Output, Selection, Text
from rebalancer.cli.output import show
from rebalancer.cluster.history import Record
from rebalancer.errors import InputError
from rebalancer.policy.values import parse_duration
from rebalancer.report.history import history_view


def history(
    *,
    since: Annotated[Text, Parameter(metavar="WHEN")] = "",
    namespace: Annotated[tuple[str, ...], Parameter(alias="-n", metavar="NAME")] = (),
    connection: Connection = Connection(),
    output: Output = Output(),
) -> None:
    """Show recent runs and moves, the nodes that went, and the saving so far. Changes nothing.

    Parameters
    ----------
    since
        Only what came after this: a duration such as 7d, or a date or a time, in UTC by default.
    namespace
        Only the runs and moves that concern these namespaces; may hold * and ?.
    """
    now = datetime.now(UTC)
    start = _start(since, now) if since else None
    namespaces = Selection(namespace=namespace).request().scope.namespaces
    policy, _ = read_policy(connection.policy)
    configure_logs(connection)
    from rebalancer.control.history import read_history
    from rebalancer.control.savings import summed_up

    async def read() -> Record:
        async with connection.connect(read_only=True) as client:
            return await read_history(client, policy.state_namespace, now)

    record = anyio.run(read)
    currency = record.currency or policy.pools.currency
    show(summed_up(record, now, start, namespaces, currency), history_view, output)


def _start(text: str, now: datetime) -> datetime:
    """A date or a time with no zone is in UTC, as all output is."""
    try:
        if "-" not in text:
            return now - parse_duration(text)
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (InputError, ValueError, OverflowError):
        raise InputError(
            f"--since {text[:40]!r}: give a duration such as 7d, or a date such as 2026-05-04"
        ) from None
