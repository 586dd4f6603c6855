"""`plan` and `demo`."""

import re
import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from rebalancer.cli.export import Export
from rebalancer.cli.options import Connection, Output, Selection, Source
from rebalancer.cli.output import show
from rebalancer.cli.sources import Sight, look
from rebalancer.errors import InputError
from rebalancer.planner.plan import Plan
from rebalancer.planner.request import Request
from rebalancer.report.unmatched import unmatched

if TYPE_CHECKING:
    from rebalancer.report.view import View


def plan(
    *,
    add_nodes: Annotated[tuple[str, ...], Parameter(group="What if", metavar="POOL=N")] = (),
    without_node: Annotated[tuple[str, ...], Parameter(group="What if", metavar="NAME")] = (),
    selection: Selection = Selection(),
    source: Source = Source(),
    connection: Connection = Connection(),
    output: Output = Output(),
    export: Export = Export(),
) -> None:
    """Show what would move, where to and why. Changes nothing.

    Parameters
    ----------
    add_nodes
        Plan as if the pool had just gained N nodes like its others. Repeatable.
    without_node
        Say whether this node's pods fit elsewhere, and plan as if it were gone. Repeatable.
    """
    request, additions = selection.request(), [*map(_addition, add_nodes)]
    with export.metrics(connection, dry_run=True) as metrics:
        began, sight = time.monotonic(), look(connection, source)
        if additions or without_node:
            from rebalancer.planner.whatif import suppose

            snapshot, notes = suppose(
                sight.snapshot, sight.policy, sight.now, additions, without_node
            )
            sight = Sight(snapshot, sight.now, sight.policy, notes + sight.notes)
        made = plan_for(sight, request)
        if metrics:
            metrics.dry_run_ended(
                made, paused=sight.snapshot.paused, seconds=time.monotonic() - began
            )
    show(made, _view, output)


def demo(*, selection: Selection = Selection(), output: Output = Output()) -> None:
    """Plan a bundled example cluster. Needs no cluster."""
    from rebalancer.cli.example import NOW, POLICY, example_cluster

    sight = Sight(example_cluster(), NOW, POLICY, ["This is an example cluster, not yours."])
    show(plan_for(sight, selection.request()), _view, output)


def plan_for(sight: Sight, request: Request) -> Plan:
    from rebalancer.cli.plan_file import with_origin
    from rebalancer.planner.planner import make_plan

    made = make_plan(sight.snapshot, sight.policy, sight.now, request)
    made = with_origin(made, sight.snapshot, sight.policy, request)
    slips = unmatched(sight.snapshot, sight.policy, request)
    return replace(made, notes=sight.notes + slips + made.notes)


def _view(made: Plan) -> "View":
    from rebalancer.report.plan import plan_view  # JSON and YAML can spare it

    return plan_view(made)


def _addition(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"\s*(\S+?)\s*=\s*\+?([0-9]{1,9})\s*", text)):
        raise InputError(f"--add-nodes {text!r}: write POOL=N, such as general=3")
    return found[1], int(found[2])
