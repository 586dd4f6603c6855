"""The `rebalancer` command. Each subcommand is imported only when it is called."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Literal, NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError
from cyclopts.config import Env

from rebalancer import __version__
from rebalancer.errors import InputError, RebalancerError
from rebalancer.words import printable

COMMANDS = {
    "plan": ("plan:plan", "Show what would move, where to and why. Changes nothing."),
    "run": ("run:run", "Plan, confirm, make the moves and report."),
    "watch": ("watch:watch", "Keep running: on an interval, and soon after nodes change."),
    "drain": ("drain:drain", "Cordon nodes, and move their pods off without downtime."),
    "explain": ("inspect:explain", "Say why a pod, a workload or a node stays, or where it goes."),
    "audit": ("inspect:audit", "Find what no move can fix. Changes nothing."),
    "history": ("history:history", "Show recent runs, the nodes that went, and the saving so far."),
    "snapshot": ("inspect:snapshot", "Save what planning needs, and no secrets, to a file."),
    "cleanup": ("run:cleanup", "Undo everything temporary, now."),
    "pins": ("pins:app", "Install, check or remove what lets a move choose its node."),
    "policy": ("policy:app", "Check a policy, import a descheduler's, or print the schema."),
    "demo": ("plan:demo", "Plan a bundled example cluster. Needs no cluster."),
    "completion": ("main:completion", "Print a shell's completion script."),
}
_LONG_LIVED = ("run", "watch", "drain")
# As with kubectl, these may come before the command.
_LEADING = (
    "--kubeconfig",
    "--context",
    "--as",
    "--as-group",
    "--policy",
    "--namespace",
    "-n",
    "--log-level",
)
_AS_OPTIONS = {"help": "--help", "version": "--version"}

app = App(
    name="rebalancer",
    help="Moves Kubernetes pods to where they belong, without downtime.",
    help_format="plaintext",
    help_epilogue="Every option is also a variable: --max-moves is REBALANCER_MAX_MOVES.",
    version=__version__,
    config=Env("REBALANCER_", command=False, show=False),
    default_parameter=Parameter(
        negative=(),
        json_dict=False,
        json_list=False,
        show_default=lambda value: str(value) if value else None,
    ),
    result_action="return_int_as_exit_code_else_zero",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)
for rank, (name, (target, summary)) in enumerate(COMMANDS.items()):
    app.command(f"rebalancer.cli.{target}", name=name, help=summary, sort_key=rank)


def completion(shell: Literal["bash", "zsh", "fish", "powershell"], /) -> None:
    """Print a shell's completion script.

    Parameters
    ----------
    shell
        For bash, put this in ~/.bashrc: source <(rebalancer completion bash)
    """
    print(app.generate_completion(shell=shell))


def main() -> NoReturn:
    arguments = _command_first(sys.argv[1:])
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core
    if arguments and arguments[0] not in _LONG_LIVED:
        gc.disable()  # it would scan millions of objects that live until the exit
    code = dispatch(arguments)
    with contextlib.suppress(OSError, AttributeError):
        sys.stderr.flush()
    os._exit(code)  # without taking those objects apart one by one


def dispatch(arguments: Sequence[str]) -> int:
    """Returns the exit code. Whatever goes wrong becomes one line on standard error."""
    if arguments and arguments[0] in _AS_OPTIONS:
        arguments = [*arguments[1:], _AS_OPTIONS[arguments[0]]]
    try:
        code = int(app(arguments))
        if sys.stdout:
            sys.stdout.flush()
    except CycloptsError as error:
        command = [word for word in arguments[:1] if word in COMMANDS]
        advice = " ".join(["rebalancer", *command, "--help"])
        return _fail(f"{_misuse(error)} See `{advice}`.", InputError.exit_code)
    except RebalancerError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 0
    except Exception as error:
        if os.environ.get("REBALANCER_TRACEBACK"):
            raise
        cause = f"{type(error).__name__}: {error}"[:300]
        return _fail(f"unexpected {cause}; REBALANCER_TRACEBACK=1 shows where, for a bug report", 1)
    return code


def _misuse(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        extra = error.unused_tokens[0]
        return f"Did not expect {extra!r}: it is one argument too many, or lacks its option."
    error.verbose = False
    return " ".join(str(error).split())


def _fail(message: str, code: int) -> int:
    with contextlib.suppress(OSError):
        print(f"error: {printable(message)}", file=sys.stderr)
    return code


def _command_first(arguments: list[str]) -> list[str]:
    at = 0
    while at < len(arguments) and arguments[at].partition("=")[0] in _LEADING:
        at += 1 if "=" in arguments[at] else 2
    return arguments[at:] + arguments[:at] if at < len(arguments) else arguments
