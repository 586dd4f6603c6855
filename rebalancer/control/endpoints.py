"""/metrics, /healthz and /readyz, served from threads so that a busy loop cannot starve them."""

import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.registry import Collector

from rebalancer.errors import InputError


class Health:
    def __init__(self) -> None:
        self.ready = False
        self._next_sign_of_life = math.inf

    def expect_within(self, seconds: float) -> None:
        """The loop counts as stuck unless it calls again by then."""
        self._next_sign_of_life = time.monotonic() + seconds

    @property
    def alive(self) -> bool:
        return time.monotonic() < self._next_sign_of_life


@contextmanager
def serving(listen: str, metrics: Collector, health: Health) -> Iterator[int]:
    """`listen` is HOST:PORT; with no host, every address. Yields the port."""
    exposed = CollectorRegistry()
    exposed.register(metrics)
    ProcessCollector(registry=exposed)

    class Handler(MetricsHandler):
        registry = exposed
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            probes = {"/healthz": health.alive, "/readyz": health.ready}
            if path == "/metrics":
                super().do_GET()
            elif path not in probes:
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                self.send_response(
                    HTTPStatus.OK if probes[path] else HTTPStatus.SERVICE_UNAVAILABLE
                )
                self.end_headers()
                self.wfile.write(b"ok\n" if probes[path] else b"not ok\n")

    listener = _bind(listen)
    with ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.shutdown()


def _bind(listen: str) -> socket.socket:
    try:
        address = urlsplit(f"//{listen}")
        if address.port is None:
            raise ValueError("it has no port")
        host = address.hostname or ""
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        return socket.create_server((host, address.port), family=family, dualstack_ipv6=both)
    except (ValueError, OSError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise InputError(
            f"cannot listen on {listen!r} ({why}): give --listen a free HOST:PORT, or :PORT"
        ) from None
