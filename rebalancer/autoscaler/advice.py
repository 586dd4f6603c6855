"""What to put in the policy when it is not clear whether a pool is autoscaled."""

import json
from collections.abc import Mapping
from itertools import combinations

from rebalancer.autoscaler.matching import fits, short_name
from rebalancer.autoscaler.status import GroupStatus
from rebalancer.cluster.objects import Node
from rebalancer.words import count, some

_MOST_COMBINED = 8  # of more groups than this, only each alone and all together are tried
_OTHERWISE = "if it is not autoscaled, give it mode: spread there."


def on_missing_status(pool: str, sign: str) -> str:
    return (
        f"The autoscaler's status is missing, though {sign}. It comes back after a restart. "
        f"If it does not, give pool {pool} its minNodes under pools.settings in the policy; "
        + _OTHERWISE
    )


def on_stray_groups(pool: str, strays: list[GroupStatus], open_: Mapping[str, list[Node]]) -> str:
    """`open_` are the pools with no group. A setting is spelled out only if no other fits."""
    listed = some(sorted(f"{short_name(g)} ({count(g.size, 'node')})" for g in strays))
    opening = f"No pool matches the autoscaler's {'groups' if strays[1:] else 'group'} {listed}. "
    nodes = open_[pool]
    choices = [groups for groups in _combinations(strays) if fits(groups, nodes, closely=True)]
    if not choices:
        return opening + (
            f"Pool {pool} has {count(len(nodes), 'node')}, which does not fit. If only some of "
            "them are autoscaled, label those with their group's name, under any key, or set "
            f"pools.label in the policy to a label that tells them apart; {_OTHERWISE}"
        )
    rivals = [name for name in open_ if name != pool and fits(choices[0], open_[name])]
    if choices[1:] or rivals:
        return opening + (
            f"Sizes do not tell whether pool {pool} is meant. If it is, list its own as `groups` "
            f"under pools.settings in the policy; {_OTHERWISE}"
        )
    names = json.dumps(sorted(map(short_name, choices[0])))
    return opening + (
        f"Pool {pool} is of that size. If it is autoscaled, say so in the policy with "
        f"pools: {{settings: [{{name: {json.dumps(pool)}, groups: {names}}}]}}; {_OTHERWISE}"
    )


def _combinations(groups: list[GroupStatus]) -> list[tuple[GroupStatus, ...]]:
    sizes = range(1, len(groups) + 1) if len(groups) <= _MOST_COMBINED else (1, len(groups))
    return [chosen for size in sizes for chosen in combinations(groups, size)]
