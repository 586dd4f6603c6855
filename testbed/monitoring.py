"""Real Prometheus programs on loopback, and the means to read metrics."""

import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from testbed.controlplane import free_ports
from testbed.waiting import wait_for

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_address() -> str:
    return f"127.0.0.1:{free_ports(1)[0]}"


def fetch(address: str, path: str) -> tuple[int, str]:
    """The status, which is 0 if nothing answers, and the body."""
    try:
        with _direct.open(f"http://{address}{path}", timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return 0, ""


def total(text: str, name: str, **labels: str) -> float | None:
    """The sum of the matching samples of rebalancer_NAME; None if there is none."""
    found = [
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"rebalancer_{name}" and labels.items() <= sample.labels.items()
    ]
    return sum(found) if found else None


@contextmanager
def server(program: Path, *flags: str, folder: Path) -> Iterator[str]:
    """Yields the address of a Prometheus or a Pushgateway."""
    address = free_address()
    command = [program, f"--web.listen-address={address}", "--log.level=error", *flags]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_for(lambda: fetch(address, "/-/ready")[0] == 200, what=program.name)
            yield address
        finally:
            process.kill()
