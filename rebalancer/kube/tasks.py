"""Task groups whose errors come out as they were raised, not wrapped in a group."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Raises the first error, which is the one that cancelled the other tasks."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
    else:
        return
    raise first


@asynccontextmanager
async def alongside(*jobs: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Runs the jobs until the body ends; one that fails cancels the body.

    They outlast a cancellation, because a body that is putting things back still needs them.
    """
    scopes = [anyio.CancelScope(shield=True) for _ in jobs]

    async def run(job: Callable[[], Awaitable[None]], scope: anyio.CancelScope) -> None:
        with scope:
            await job()

    async with task_group() as group:
        for job, scope in zip(jobs, scopes, strict=True):
            group.start_soon(run, job, scope)
        try:
            yield
        finally:
            for scope in scopes:
                scope.cancel()
