"""The options with which `run` and `plan` hand over their metrics."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from rebalancer.cli.logs import configure_logs
from rebalancer.cli.options import Connection

if TYPE_CHECKING:
    from rebalancer.control.metrics import Metrics


@Parameter(name="*", group="Metrics")
@dataclass(frozen=True, kw_only=True)
class Export:
    pushgateway: Annotated[str, Parameter(metavar="URL")] = ""
    """Push the metrics to this Prometheus Pushgateway."""
    metrics_file: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Write the metrics to this file, for the node exporter's textfile collector."""

    def metrics(
        self, connection: Connection, *, dry_run: bool
    ) -> AbstractContextManager["Metrics | None"]:
        if not (self.pushgateway or self.metrics_file):
            return nullcontext()
        configure_logs(connection)
        from rebalancer.control.export import exported

        return exported(self.pushgateway, self.metrics_file, dry_run=dry_run)
