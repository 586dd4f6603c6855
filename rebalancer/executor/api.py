"""What all of the executor's requests share: a time limit, re-reading, and patient retries."""

from collections.abc import AsyncIterator
from typing import Any

import anyio
import msgspec

from rebalancer.errors import ClusterError
from rebalancer.executor.timing import Timing
from rebalancer.kube.client import ApiError, Client, OutcomeUnknown

Document = dict[str, Any]
_MOST_TRIES = 6


class Api:
    def __init__(self, client: Client, timing: Timing) -> None:
        self._client, self._timing = client, timing

    async def write(self, method: str, path: str, body: Any, *, dry_run: bool = False) -> Document:
        params = {"dryRun": "All"} if dry_run else None
        reply = await self._client.request(method, path, body, params, timeout=self._timing.write)
        return msgspec.json.decode(reply, type=Document)

    async def patch_unless_gone(self, path: str, patch: Document) -> None:
        """For a patch that is safe to send again."""
        async for last in self.tries():
            try:
                await self.write("PATCH", path, patch)
                return
            except ClusterError as error:
                if is_gone(error):
                    return
                if last or not may_pass(error):
                    raise

    async def get(self, path: str) -> Document | None:
        try:
            reply = await self._client.request("GET", path, timeout=self._timing.write)
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return msgspec.json.decode(reply, type=Document)

    async def find(self, collection: str, name: str) -> Document | None:
        """As `get`, for the kinds that our role may only list."""
        return next(iter(await self.select(collection, f"metadata.name={name}")), None)

    async def select(self, collection: str, fields: str) -> list[Document]:
        reply = await self._client.get(collection, {"fieldSelector": fields})
        return msgspec.json.decode(reply)["items"] or []

    async def tries(self) -> AsyncIterator[bool]:
        """Paces the tries at one write, and yields whether this is the last."""
        for number in range(_MOST_TRIES):
            if number > 1:  # the first failure is mostly a conflict, and needs no pause
                await anyio.sleep(self._timing.retry * 2 ** (number - 2))
            yield number == _MOST_TRIES - 1


def may_pass(error: ClusterError) -> bool:
    """The write is worth another try, once the object has been read again."""
    if isinstance(error, ApiError):
        return error.status == 409 or error.status >= 500
    return isinstance(error, OutcomeUnknown)


def is_refusal(error: ClusterError) -> bool:
    """A role, a webhook or an admission policy said no, and would again."""
    return isinstance(error, ApiError) and error.status in (400, 403, 405, 422)


def is_gone(error: ClusterError) -> bool:
    return isinstance(error, ApiError) and error.status == 404


def version_guard(resource_version: str) -> Document:
    """A step of a JSON patch that makes it fail with 409 if the object has changed."""
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version}
