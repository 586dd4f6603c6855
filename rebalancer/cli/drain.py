"""`drain`, which takes the arguments of `kubectl drain`."""

import sys
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec import structs

from rebalancer.cli.options import Connection, Output, Text, duration, label_query, listed, own_pod
from rebalancer.cli.output import show, terminal
from rebalancer.cli.run import Yes, confirm, prepare_to_write, watching
from rebalancer.cli.sources import Sight, look_live
from rebalancer.errors import InputError
from rebalancer.executor.results import Ending
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Policy, Protection, Scope
from rebalancer.report.drain import LIFTED_BY_FLAG, DrainResult, drain_verdict, drain_view

if TYPE_CHECKING:
    from rebalancer.control.drain_outlook import Order

_ALWAYS_LIFTED = {Protection.BACKOFF, Protection.SELF}
_DRY_RUN = dict.fromkeys(("client", "server", "true", "1"), True)
_DRY_RUN |= dict.fromkeys(("none", "false", "0"), False)


@Parameter(name="*", group="What may go, and how")
@dataclass(frozen=True, kw_only=True)
class Terms:
    pod_selector: Annotated[Text, Parameter(metavar="SELECTOR")] = ""
    """Only pods with these labels have to leave."""
    delete_emptydir_data: Annotated[bool, Parameter(alias="--delete-local-data")] = False
    """Also move pods that keep data on their node, which is lost. Scratch space needs no flag."""
    force: bool = False
    """Also evict bare pods, those of Jobs and operators, and lone replicas that cannot surge."""
    allow: Annotated[tuple[str, ...], Parameter(metavar="NAME")] = ()
    """Lift another protection, such as annotated. Repeatable."""
    grace_period: Annotated[int, Parameter(metavar="SECONDS")] = -1
    """For each pod to stop. If negative, the policy's or the pod's own."""
    skip_wait_for_delete_timeout: Annotated[int, Parameter(metavar="SECONDS")] = 0
    """Count a pod as gone once it is this far past its grace period, as on a dead node."""
    soak: Annotated[Text, Parameter(metavar="DURATION")] = ""
    """How long a workload's first new pod must stay Ready, in place of limits.soak."""
    ignore_daemonsets: bool = False
    """Always on: a DaemonSet's pods stay."""
    disable_eviction: Annotated[bool, Parameter(show=False)] = False
    chunk_size: Annotated[int, Parameter(show=False)] = 0  # lists are always read in pages

    def __post_init__(self) -> None:
        if self.disable_eviction:
            raise InputError(
                "--disable-eviction would bypass PodDisruptionBudgets, which the rebalancer never "
                "does: leave it out, and pods that a PDB holds get their replacement first"
            )

    def request(self) -> Request:
        lift = _ALWAYS_LIFTED | {*map(_protection, listed("--allow", self.allow))}
        flags = {"--delete-emptydir-data": self.delete_emptydir_data, "--force": self.force}
        return Request(
            only=frozenset({Goal.DRAIN}),
            scope=Scope(pod_selector=label_query("--pod-selector", self.pod_selector)),
            own_pod=own_pod(),
            soak=duration("--soak", self.soak) if self.soak else None,
            lift=frozenset(lift.union(*(LIFTED_BY_FLAG[flag] for flag in flags if flags[flag]))),
        )

    def applied_to(self, policy: Policy) -> Policy:
        if self.grace_period < 0:
            return policy
        limits = structs.replace(policy.limits, grace_period_seconds=self.grace_period)
        return structs.replace(policy, limits=limits)


def drain(
    *nodes: Annotated[str, Parameter(metavar="NODE")],
    selector: Annotated[Text, Parameter(alias="-l", metavar="SELECTOR")] = "",
    dry_run: Annotated[str | bool, Parameter(metavar="client|server|none")] = False,
    yes: Yes = False,
    timeout: Annotated[Text, Parameter(metavar="DURATION")] = "0s",
    terms: Terms = Terms(),
    connection: Connection = Connection(),
    output: Output = Output(),
) -> int:
    """Cordon nodes, and move their pods off without downtime.

    Parameters
    ----------
    nodes
        Each is NAME or node/NAME.
    selector
        Drain the nodes with these labels, in place of naming them.
    dry_run
        Only show the plan: no write is made. It needs no value.
    yes
        Do not ask first. Needed where there is no terminal.
    timeout
        Stop after this long, and undo the moves under way. 0s is no limit.
    """
    if isinstance(dry_run, str) and dry_run not in _DRY_RUN:
        # In `--dry-run NODE`, the parser takes the node for the option's value.
        nodes, dry_run = (dry_run, *nodes), True
    dry_run = _DRY_RUN[dry_run] if isinstance(dry_run, str) else dry_run
    names, query = [*map(_node_name, nodes)], label_query("--selector", selector)
    if bool(names) == bool(selector):
        raise InputError(f"name the nodes to drain, or give --selector{', not both' * bool(names)}")
    request, limit = terms.request(), duration("--timeout", timeout)
    policy, notes = prepare_to_write(connection, yes or dry_run)
    policy = terms.applied_to(policy)
    sight = look_live(connection, policy, notes)

    from rebalancer.control.drain import paused_error
    from rebalancer.control.drain_outlook import Order, choose_nodes

    request = replace(request, drain=choose_nodes(sight.snapshot, names, query))
    if sight.snapshot.paused and not dry_run:
        raise paused_error(policy)
    patience = timedelta(seconds=min(max(terms.skip_wait_for_delete_timeout, 0), 10**9))
    order = Order(request, patience_for_deleted=patience)
    preview, context = _preview(sight, order), sight.context
    del sight
    if dry_run:
        show(preview, drain_view, output)
        return preview.exit_code
    if yes:
        _tell(preview, connection, output)
    elif confirm(drain_view(preview), drain_verdict(preview), context, output):
        order = order.confirmed(preview.planned)
    else:
        return 1  # a script must not go on to reboot the node
    return _carry_out(policy, order, limit, connection, context, output)


def _preview(sight: Sight, order: "Order") -> DrainResult:
    from rebalancer.control.drain_outlook import outlook

    seen = outlook(sight.snapshot, sight.policy, sight.now, order)
    notes = [*sight.notes]
    selector = order.request.scope.pod_selector
    if selector and not (seen.plan.moves or seen.left):
        notes.append(f"No pod that would have to leave matches --pod-selector {selector.text}.")
    return DrainResult(
        nodes=sorted(order.request.drain),
        dry_run=True,
        started=sight.now,
        finished=sight.now,
        ending=Ending.PAUSED if sight.snapshot.paused else Ending.FINISHED,
        why="moves are paused" * sight.snapshot.paused,
        exit_code=int(sight.snapshot.paused or not all(one.passes for one in seen.left)),
        planned=seen.plan.moves,
        left=seen.left,
        notes=notes,
    )


def _tell(preview: DrainResult, connection: Connection, output: Output) -> None:
    """Shows the plan on standard error, in the form that the logs have."""
    if connection.logs_as_text:
        view = replace(drain_view(preview), footer="")
        print(terminal(sys.stderr, output.everything).draw(view), file=sys.stderr)
        return
    import structlog

    log = structlog.get_logger()
    log.info("drain planned", nodes=preview.nodes, plan=drain_verdict(preview), notes=preview.notes)
    for move in (move for move in preview.planned if move.harm):
        log.warning("harm accepted", namespace=move.namespace, pod=move.pod, harm=move.harm)
    for one in preview.left:
        log.warning("pod cannot go now", **structs.asdict(one))


def _carry_out(
    policy: Policy,
    order: "Order",
    timeout: timedelta,
    connection: Connection,
    context: str,
    output: Output,
) -> int:
    from rebalancer.cli.progress import following
    from rebalancer.cli.signals import run_until_signal
    from rebalancer.control.drain import Drain

    job = Drain(policy, order, timeout)

    async def work() -> None:
        async with watching(connection, policy, context) as (client, cache):
            await job.run(client, cache, observer)

    with following(connection, job) as observer:
        signalled = run_until_signal(work)
    if job.result:
        show(job.result, drain_view, output)
    return signalled or (job.result.exit_code if job.result else 1)


def _node_name(argument: str) -> str:
    kind, slash, name = argument.rpartition("/")
    if not name or (slash and kind.lower() not in ("node", "nodes", "no")):
        raise InputError(f"{argument!r} is not a node: write NAME or node/NAME")
    return name


def _protection(name: str) -> Protection:
    try:
        return Protection(name)
    except ValueError:
        known = ", ".join(Protection)
        raise InputError(f"--allow {name!r} is not a protection: use {known}") from None
