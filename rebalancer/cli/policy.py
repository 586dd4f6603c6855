"""`policy check`, `import` and `schema`."""

import sys

from cyclopts import App

from rebalancer.cli.files import label, read_policy, write_stdout
from rebalancer.cli.options import File
from rebalancer.report.data import as_json
from rebalancer.words import printable

app = App(name="policy", help="Check a policy, import a descheduler's, or print the schema.")


@app.command
def check(policy: File) -> None:
    """Say whether a policy is valid. Needs no cluster.

    Parameters
    ----------
    policy
        Ours or a descheduler's; - is stdin.
    """
    _, notes = read_policy(policy)
    lines = [f"{label(policy)}: the policy is valid", *(f"note: {note}" for note in notes)]
    write_stdout(printable(line).encode() + b"\n" for line in lines)


@app.command(name="import")
def import_(policy: File) -> None:
    """Print a descheduler's policy as ours. What differs goes to standard error.

    Parameters
    ----------
    policy
        A DeschedulerPolicy, its ConfigMap or Helm values, a Flux HelmRelease, an Argo CD
        Application, or a KubeDescheduler; - is stdin.
    """
    from rebalancer.policy.load import dump_policy

    imported, notes = read_policy(policy)
    write_stdout([dump_policy(imported).encode()])
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)


@app.command
def schema() -> None:
    """Print the policy's JSON Schema, for editors and CI."""
    from rebalancer.policy.reference import json_schema

    write_stdout(piece.encode() for piece in as_json(json_schema()))
