"""`run` and `cleanup`: the commands that write to a cluster."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec import structs

from rebalancer.cli.export import Export
from rebalancer.cli.files import STREAM, read_policy
from rebalancer.cli.logs import configure_logs
from rebalancer.cli.options import Connection, File, Output, Selection
from rebalancer.cli.output import show, terminal
from rebalancer.cli.plan import plan, plan_for
from rebalancer.cli.sources import Sight, look_live
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.errors import InputError
from rebalancer.executor.results import CleanupResult
from rebalancer.planner.request import Agreement, Request
from rebalancer.policy.schema import Policy
from rebalancer.report.plan import plan_verdict, plan_view
from rebalancer.report.run import cleanup_view, run_view
from rebalancer.report.unmatched import unmatched
from rebalancer.report.view import View

if TYPE_CHECKING:
    from rebalancer.cli.plan_file import PlanFile
    from rebalancer.kube.cache import WatchCache
    from rebalancer.kube.client import Client

Yes = Annotated[bool, Parameter(alias="-y")]


def run(
    *,
    dry_run: bool = False,
    yes: Yes = False,
    plan_file: Annotated[File, Parameter(name="--plan")] = "",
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
    plan_file
        Apply a plan that `plan -o json` saved, without asking. No other pod is moved.
    """
    if dry_run and not plan_file:
        plan(selection=selection, connection=connection, output=output, export=export)
        return 0
    from rebalancer.cli.plan_file import PlanFile, onto_as_planned

    if plan_file == connection.policy == STREAM:
        raise InputError("standard input can be read only once: give the policy as a file")
    saved = PlanFile.read(plan_file) if plan_file else None
    request = saved.request(selection) if saved else selection.request()
    policy, notes = prepare_to_write(connection, yes or bool(saved))
    approved, context = None, None
    if saved:
        approved = saved.plan
        notes += saved.check_policy(policy, given=bool(connection.policy))
        if dry_run:
            _rehearse(saved, request, look_live(connection, policy, notes), output)
            return 0
    elif not yes:
        sight = look_live(connection, policy, notes)
        approved, context = plan_for(sight, request), sight.context
        del sight
        idle = not (approved.moves or approved.marks or approved.freed or approved.hand_overs)
        if idle and output.format == "table":
            show(approved, plan_view, output)
            return 0
        if not confirm(plan_view(approved), plan_verdict(approved), context, output):
            return 0
        request = replace(request, agreed=Agreement.to(approved))

    from rebalancer.cli.progress import following
    from rebalancer.cli.signals import run_until_signal
    from rebalancer.control.approval import Review
    from rebalancer.control.run import run as make_moves

    review: Review | None = None

    def checked(snapshot: Snapshot, context: str) -> Request:
        if saved:
            saved.check_cluster(snapshot, context)
        for note in unmatched(snapshot, policy, request):
            observer.noted(note)
        return onto_as_planned(request, approved, snapshot) if approved else request

    async def work() -> None:
        nonlocal review
        async with watching(connection, policy, context) as (client, cache):
            asked = checked(cache.snapshot(), client.context)
            try:
                await make_moves(client, cache, policy, asked, observer)
            finally:
                if approved and observer.result:
                    ended = observer.result.finished
                    review = Review(approved, cache.snapshot(), policy, asked, ended)

    with export.metrics(connection, dry_run=False) as metrics:
        try:
            with following(connection, *filter(None, [metrics])) as observer:
                for note in notes:
                    observer.noted(note)
                signalled = run_until_signal(work)
        finally:
            if observer.result:
                result = review.of_run(observer.result) if review else observer.result
                show(result, run_view, output)
    return (observer.result.exit_code if observer.result else 0) or signalled


def _rehearse(saved: "PlanFile", request: Request, sight: Sight, output: Output) -> None:
    """Shows what is left of a saved plan, with a note on each move that would be skipped."""
    from rebalancer.cli.plan_file import onto_as_planned
    from rebalancer.control.approval import Review

    saved.check_cluster(sight.snapshot, sight.context)
    request = onto_as_planned(request, saved.plan, sight.snapshot)
    fresh = plan_for(sight, request)
    skipped = Review(saved.plan, sight.snapshot, sight.policy, request, sight.now).of_plan(fresh)
    notes = [f"{s.move.namespace}/{s.move.pod} would be skipped: {s.detail}." for s in skipped]
    show(structs.replace(fresh, notes=fresh.notes + notes), plan_view, output)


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
    policy, _ = prepare_to_write(connection, yes or dry_run)
    result, context, code = _clean(connection, policy, dry_run or not yes)
    if result and result.found and not (dry_run or yes or code):
        if not confirm(cleanup_view(result), "They will be undone.", context, output):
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
        async with watching(connection, policy, confirmed, read_only=dry_run) as (client, cache):
            context = client.context
            result = await undo(client, cache, policy, Logger(), dry_run)

    signalled = run_until_signal(work)
    return result, context, (result.exit_code if result else 0) or signalled


@asynccontextmanager
async def watching(
    connection: Connection, policy: Policy, confirmed: str | None, *, read_only: bool = False
) -> AsyncIterator[tuple["Client", "WatchCache"]]:
    """`confirmed` is the context that the user agreed to, if they were asked."""
    from rebalancer.kube.cache import WatchCache

    async with connection.connect(read_only=read_only) as client:
        if confirmed not in (None, client.context):
            raise InputError(f"the current context has become {client.context!r}: start again")
        async with WatchCache.open(client, policy.state_namespace) as cache:
            yield client, cache


def prepare_to_write(connection: Connection, confirmed: bool) -> tuple[Policy, list[str]]:
    loaded = read_policy(connection.policy)
    at_terminal = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    if not confirmed and (not at_terminal or connection.policy == STREAM):
        raise InputError("no terminal to confirm on: pass --yes to act, or --dry-run to only look")
    configure_logs(connection)
    return loaded


def confirm(view: View, summary: str, context: str, output: Output) -> bool:
    """All on standard error, so that standard output holds only the result."""
    sys.stderr.write(terminal(sys.stderr, output.everything).draw(replace(view, footer="")))
    sys.stderr.write(f"\n{summary}\nGo ahead in context {context!r}? [y/N] ")
    sys.stderr.flush()
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    print("Nothing was changed.", file=sys.stderr)
    return False
