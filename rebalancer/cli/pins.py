"""`pins install`, `check` and `uninstall`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio
from cyclopts import App

from rebalancer.cli import main
from rebalancer.cli.files import write_stdout
from rebalancer.cli.options import Connection, Output
from rebalancer.cli.output import show
from rebalancer.cli.run import Yes, confirm, prepare_to_write
from rebalancer.executor.pin_objects import objects, objects_text, title
from rebalancer.executor.pin_results import PinsResult
from rebalancer.report.pins import pins_view
from rebalancer.report.view import Group, Tone, View

if TYPE_CHECKING:
    from rebalancer.executor.pin_setup import PinSetup

app = App(name="pins", help=main.COMMANDS["pins"][1], default_parameter=main.app.default_parameter)


@app.command
def install(
    *,
    dry_run: bool = False,
    yes: Yes = False,
    connection: Connection = Connection(),
    output: Output = Output(),
) -> int:
    """Add a CRD and an admission policy, and wait until it answers. Safe to repeat.

    Parameters
    ----------
    dry_run
        Print the objects as YAML. Needs no cluster.
    yes
        Do not ask first. Needed where there is no terminal.
    """
    if dry_run:
        return _print_objects()
    question = "" if yes else "They put an admission policy in the path of every pod's Binding."
    return _carry_out(lambda setup: setup.install(), connection, output, question)


@app.command
def check(*, connection: Connection = Connection(), output: Output = Output()) -> int:
    """Say what works with these credentials. Disturbs no pod. Exits with 1 if pins do not work."""
    return _carry_out(lambda setup: setup.check(), connection, output)


@app.command
def uninstall(
    *,
    dry_run: bool = False,
    yes: Yes = False,
    connection: Connection = Connection(),
    output: Output = Output(),
) -> int:
    """Delete the admission policy and the CRD. Runs then steer with taints.

    Parameters
    ----------
    dry_run
        Print the objects as YAML. Needs no cluster.
    yes
        Do not ask first. Needed where there is no terminal.
    """
    if dry_run:
        return _print_objects()
    question = "" if yes else "They will be deleted."
    return _carry_out(lambda setup: setup.uninstall(), connection, output, question)


def _print_objects() -> int:
    write_stdout([objects_text().encode()])
    return 0


def _carry_out(
    work: Callable[["PinSetup"], Awaitable[PinsResult]],
    connection: Connection,
    output: Output,
    question: str = "",
) -> int:
    from rebalancer.executor.pin_setup import PinSetup

    policy, _ = prepare_to_write(connection, confirmed=not question)
    view = View(
        "Pins", "Pins need these objects.", Tone.PLAIN, [Group(lines=[*map(title, objects())])]
    )

    async def connected() -> PinsResult | None:
        async with connection.connect(read_only=False) as client:
            if question and not confirm(view, question, client.context, output):
                return None
            return await work(PinSetup(client, policy.state_namespace))

    if result := anyio.run(connected):
        show(result, pins_view, output)
    return result.exit_code if result else 0
