"""Turns SIGTERM, Ctrl-C and a closed terminal into a cancellation, so that work can clean up."""

import signal
from collections.abc import Awaitable, Callable

import anyio
import structlog

from rebalancer.kube.tasks import alongside

log = structlog.get_logger()


def run_until_signal(work: Callable[[], Awaitable[object]]) -> int:
    """Returns 0, or as a shell does 128 plus the number of the signal that ended the work."""
    received: list[int] = []
    # Under nohup SIGHUP is ignored, and must stay so.
    hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []

    async def supervise() -> None:
        scope = anyio.CancelScope()
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:

            async def listen() -> None:
                async for number in signals:
                    received.append(number)
                    log.warning("stopping: putting things back", signal=signal.Signals(number).name)
                    scope.cancel()

            async with alongside(listen):
                with scope:
                    await work()

    anyio.run(supervise)
    return 128 + received[0] if received else 0
