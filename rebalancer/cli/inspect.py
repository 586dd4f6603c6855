"""`audit`, `explain` and `snapshot`: the commands that only look."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from rebalancer.audit.findings import Severity
from rebalancer.cli.files import STREAM, replacing, write_stdout
from rebalancer.cli.options import Connection, File, Output, Source, Text
from rebalancer.cli.output import show
from rebalancer.cli.sources import look
from rebalancer.errors import InputError
from rebalancer.words import count, printable


def audit(
    *,
    fail_on: Severity | None = None,
    namespace: Annotated[Text, Parameter(alias="-n", metavar="NAME")] = "",
    source: Source = Source(),
    connection: Connection = Connection(),
    output: Output = Output(),
) -> int:
    """Find what no move can fix. Changes nothing.

    Parameters
    ----------
    fail_on
        Exit with 1 if a finding is at least this grave.
    namespace
        Only findings about this namespace and what is in it.
    """
    sight = look(connection, source, preload="rebalancer.audit.audit")
    from rebalancer.audit.audit import audit as run_audit
    from rebalancer.report.audit import audit_view, short_audit_view

    result = run_audit(sight.snapshot, sight.policy, sight.now, namespace, connection.policy)
    view = short_audit_view if output.format == "table" and not output.everything else audit_view
    show(replace(result, notes=sight.notes + result.notes), view, output)
    return int(fail_on is not None and result.reaches(fail_on))


def explain(
    subject: str,
    name: Annotated[str, Parameter(show=False)] = "",
    /,
    *,
    namespace: Annotated[str, Parameter(alias="-n", metavar="NAME")] = "",
    source: Source = Source(),
    connection: Connection = Connection(),
    output: Output = Output(),
) -> None:
    """Say why a pod, a workload or a node stays, or where it would go.

    Parameters
    ----------
    subject
        pod/NAME, deployment/NAME, rollout/NAME or node/NAME.
    namespace
        Needed only if several namespaces have that name.
    """
    sight = look(connection, source, preload="rebalancer.audit.explain")
    from rebalancer.audit.explain import explain as explain_subject
    from rebalancer.report.explanation import explanation_view

    subject = f"{subject}/{name}" if name else subject
    result = explain_subject(sight.snapshot, sight.policy, sight.now, subject, namespace)
    show(replace(result, notes=sight.notes + result.notes), explanation_view, output)


def snapshot(
    file: File = STREAM, /, *, source: Source = Source(), connection: Connection = Connection()
) -> None:
    """Save what planning needs, and no secrets, for offline plans and bug reports.

    Parameters
    ----------
    file
        Where to write it; - is stdout.
    """
    from rebalancer.cli.snapshot_file import encode_snapshot, is_snapshot

    # The shell turns `--from *.json` into one input, and another where the output goes.
    if source.files and file != STREAM and Path(file).is_file() and not is_snapshot(Path(file)):
        raise InputError(
            f"{file} exists and is no snapshot: put --from before each input, "
            "and save to a new file"
        )
    sight = look(connection, source, preload="")
    pieces = encode_snapshot(sight.snapshot, sight.now, sight.policy.state_namespace)
    if file == STREAM:
        write_stdout(pieces)
        return
    with replacing(file) as draft:
        draft.writelines(pieces)
    held = f"{count(len(sight.snapshot.nodes), 'node')}, {count(len(sight.snapshot.pods), 'pod')}"
    print(printable(f"Saved {file}: {held}."), file=sys.stderr)
