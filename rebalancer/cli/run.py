"""`run` and `cleanup`: the commands that write to a cluster."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from rebalancer.cli.export import Export
from rebalancer.cli.files import STREAM, read_policy
from rebalancer.cli.logs import configure_logs
from rebalancer.cli.options import Connection, Output, Selection
from rebalancer.cli.output import show, terminal
from rebalancer.cli.plan import plan, plan_for
from rebalancer.cli.sources import look_live
from rebalancer.errors import InputError
from rebalancer.executor.results import CleanupResult
from rebalancer.planner.request import Agreement
from rebalancer.policy.schema import Policy
from rebalancer.report.plan import plan_verdict, plan_view
from rebalancer.report.run import cleanup_view, run_view
from rebalancer.report.unmatched import unmatched
from rebalancer.report.view import View

if TYPE_CHECKING:
    from rebalancer.kube.cache import WatchCache
    from rebalancer.kube.client import Client

Yes = Annotated[bool, Parameter(alias="-y")]


def run(
    *,
    dry_run: bool = False,
    yes: Yes = False,
    selection: Selection = Selection(),
    connection: Connection = Connection(),
    output: Output = Output(),
    export: Export = Export(),
) -> int:
    """Plan, confirm, make the moves and report.

    Parameters
    ----------
    dry_run
        The same as `plan`: no write is made.
    yes
        Do not ask first. Needed where there is no terminal.
    """
    if dry_run:
        plan(selection=selection, connection=connection, output=output, export=export)
        return 0
    request = selection.request()
    policy, notes = _prepare(connection, yes)
    context = None
    if not yes:
        sight = look_live(connection, policy, notes)
        preview, context = plan_for(sight, request), sight.context
        del sight
        idle = not (preview.moves or preview.marks or preview.freed or preview.hand_overs)
        if idle and output.format == "table":
            show(preview, plan_view, output)
            return 0
        if not _confirm(plan_view(preview), plan_verdict(preview), context, output):
            return 0
        request = replace(request, agreed=Agreement.to(preview))

    from rebalancer.cli.progress import following
    from rebalancer.cli.signals import run_until_signal
    from rebalancer.control.run import run as run_waves

    async def work() -> None:
        async with _watching(connection, policy, context) as (client, cache):
            for note in unmatched(cache.snapshot(), policy, request):
                observer.noted(note)
            await run_waves(client, cache, policy, request, observer)

    with export.metrics(connection, dry_run=False) as metrics:
        try:
            with following(connection, *filter(None, [metrics])) as observer:
                for note in notes:
                    observer.noted(note)
                signalled = run_until_signal(work)
        finally:
            if observer.result:
                show(observer.result, run_view, output)
    return (observer.result.exit_code if observer.result else 0) or signalled


def cleanup(
    *,
    dry_run: bool = False,
    yes: Yes = False,
    connection: Connection = Connection(),
    output: Output = Output(),
) -> int:
    """Undo everything temporary, now: our taints, our PDBs and detached pods.

    Parameters
    ----------
    dry_run
        Only list what is there: no write is made.
    yes
        Do not ask first. Needed where there is no terminal.
    """
    policy, _ = _prepare(connection, yes or dry_run)
    result, context, code = _clean(connection, policy, dry_run or not yes)
    if result and result.found and not (dry_run or yes or code):
        if not _confirm(cleanup_view(result), "They will be undone.", context, output):
            return 0
        result, _, code = _clean(connection, policy, dry_run=False, confirmed=context)
    if result:
        show(result, cleanup_view, output)
    return code


def _clean(
    connection: Connection, policy: Policy, dry_run: bool, confirmed: str | None = None
) -> tuple[CleanupResult | None, str, int]:
    """The result unless it was interrupted, the context's name, and the exit code."""
    from rebalancer.cli.progress import Logger
    from rebalancer.cli.signals import run_until_signal
    from rebalancer.control.run import cleanup as undo

    result, context = None, ""

    async def work() -> None:
        nonlocal result, context
        async with _watching(connection, policy, confirmed, read_only=dry_run) as (client, cache):
            context = client.context
            result = await undo(client, cache, policy, Logger(), dry_run)

    signalled = run_until_signal(work)
    return result, context, (result.exit_code if result else 0) or signalled


@asynccontextmanager
async def _watching(
    connection: Connection, policy: Policy, confirmed: str | None, *, read_only: bool = False
) -> AsyncIterator[tuple["Client", "WatchCache"]]:
    """`confirmed` is the context that the user agreed to, if they were asked."""
    from rebalancer.kube.cache import WatchCache

    async with connection.connect(read_only=read_only) as client:
        if confirmed not in (None, client.context):
            raise InputError(f"the current context has become {client.context!r}: start again")
        async with WatchCache.open(client, policy.state_namespace) as cache:
            yield client, cache


def _prepare(connection: Connection, confirmed: bool) -> tuple[Policy, list[str]]:
    loaded = read_policy(connection.policy)
    at_terminal = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    if not confirmed and (not at_terminal or connection.policy == STREAM):
        raise InputError("no terminal to confirm on: pass --yes to act, or --dry-run to only look")
    configure_logs(connection)
    return loaded


def _confirm(view: View, summary: str, context: str, output: Output) -> bool:
    """All on standard error, so that standard output holds only the result."""
    sys.stderr.write(terminal(sys.stderr, output.everything).draw(replace(view, footer="")))
    sys.stderr.write(f"\n{summary}\nGo ahead in context {context!r}? [y/N] ")
    sys.stderr.flush()
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    print("Nothing was changed.", file=sys.stderr)
    return False
