"""Hands the metrics of one run to a Pushgateway or a text file, as a CronJob must."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from time import monotonic

import structlog
from prometheus_client import CollectorRegistry, pushadd_to_gateway, write_to_textfile
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from rebalancer.control.metrics import FAMILIES, Metrics
from rebalancer.errors import InputError
from rebalancer.policy.values import http_url

log = structlog.get_logger()
JOB = "rebalancer"
PUSH_TIMEOUT = 10


@contextmanager
def exported(pushgateway: str, file: Path | None, *, dry_run: bool) -> Iterator[Metrics]:
    """Checks the destinations first, and reports however the body ends."""
    if pushgateway:
        _check_url(pushgateway)
    earlier = _earlier_metrics(file) if file else []
    metrics, began = Metrics(dry_run=dry_run), monotonic()
    try:
        yield metrics
    except Exception:
        if not metrics.runs:
            metrics.failed(monotonic() - began)
        raise
    finally:
        if file:
            with _warning_on_failure("cannot write the metrics", file):
                write_to_textfile(str(file), _registry(_Merged(earlier, metrics)))
        if pushgateway:
            with _warning_on_failure("cannot push the metrics", pushgateway):
                pushadd_to_gateway(pushgateway, JOB, _registry(metrics), timeout=PUSH_TIMEOUT)


class _Merged(Collector):
    """Keeps what this run did not measure, as a Pushgateway does."""

    def __init__(self, earlier: list[Metric], metrics: Metrics) -> None:
        self._families = {family.name: family for family in (*earlier, *metrics.collect())}

    def collect(self) -> Iterator[Metric]:
        return iter(self._families.values())


def _registry(collector: Collector) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(collector)
    return registry


def _check_url(url: str) -> None:
    parts = http_url(url)
    if not parts or parts.username is not None or parts.query:
        # The URL is not quoted: it may hold a password.
        raise InputError(
            "--pushgateway takes a URL with no password, such as http://pushgateway:9091"
        )


def _earlier_metrics(file: Path) -> list[Metric]:
    if not file.parent.is_dir():
        raise InputError(f"--metrics-file: there is no folder {file.parent}; create it first")
    if not file.exists():
        return []
    with suppress(OSError, ValueError):
        if file.is_file():
            text = file.read_text(encoding="utf-8")
            families = list(text_string_to_metric_families(text))
            if not text or (families and all(f.name.startswith("rebalancer_") for f in families)):
                current = {family.name for family in FAMILIES}
                return [family for family in families if family.name in current]
    raise InputError(f"--metrics-file: {file} is not a file of our metrics; choose another name")


@contextmanager
def _warning_on_failure(event: str, where: object) -> Iterator[None]:
    """The moves have been made: losing their metrics does not fail the run."""
    try:
        yield
    except (OSError, HTTPException, ValueError) as error:
        log.warning(event, to=str(where), error=str(error))
