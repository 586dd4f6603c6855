"""Cordons several nodes: all of them, or none."""

from collections.abc import Sequence

import anyio

from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, is_refusal
from rebalancer.kube.client import api_path


async def cordon(api: Api, names: Sequence[str]) -> None:
    """Takes only nodes that are not cordoned yet. A cancellation waits until it has ended."""
    with anyio.CancelScope(shield=True):
        for at, name in enumerate(names):
            try:
                await _set_unschedulable(api, name, True)
            except ClusterError as error:
                # A request that was not refused may have taken effect.
                stuck = await _uncordon(api, names[: at + (not is_refusal(error))])
                state = "the drain has left no cordon"
                if stuck:
                    state = f"to undo the rest, run `kubectl uncordon {' '.join(stuck)}`"
                raise ClusterError(
                    f"node {name} could not be cordoned ({error}); {state}"
                ) from None


async def _uncordon(api: Api, names: Sequence[str]) -> list[str]:
    """Returns those that may still be cordoned."""
    stuck = []
    for name in names:
        try:
            await _set_unschedulable(api, name, None)
        except ClusterError:
            stuck.append(name)
    return stuck


async def _set_unschedulable(api: Api, name: str, value: bool | None) -> None:
    await api.patch_unless_gone(
        api_path("/api/v1/nodes/{}", name), {"spec": {"unschedulable": value}}
    )
