"""Random clusters and policies that give every goal something to do. `rng` may be hypothesis's."""

import dataclasses
from collections import Counter
from datetime import UTC, datetime
from random import Random

from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PINS_NAME, PinSet
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner.request import Request
from testbed.api import Obj
from testbed.shapes import taint
from testbed.world import HOST, POOL, ZONE, World

NOW = datetime(2026, 3, 2, 12, tzinfo=UTC)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def messy_world(rng: Random) -> World:
    """Pods are strewn wherever there is room, whatever their rules say."""
    world = World(now=NOW)
    room: dict[str, Counter[str]] = {}
    pools = ["a", "b"][: rng.randint(1, 2)]
    for pool in pools:
        cpu, zones = rng.choice((2, 4, 8)), "xyz"[: rng.randint(1, 3)]
        for number in range(rng.randint(2, 6)):
            name = f"{pool}{number}"
            labels = {key: "yes" for key in ("ssd", "spot") if rng.random() < 0.3}
            taints = ["team=db:NoSchedule"] * (rng.random() < 0.12)
            taints += ["tired:PreferNoSchedule"] * (rng.random() < 0.08)
            zone = zones[number % len(zones)]
            world.node(
                name, cpu=cpu, memory=4 * cpu, pool=pool, zone=zone, labels=labels, taints=taints
            )
            room[name] = Counter(cpu=cpu * rng.choice((0, 0.4, 0.6, 0.9)), memory=3.6 * cpu)
    world.daemonset("agent", cpu=0.05, memory="64Mi")
    for number in range(rng.randint(2, 14)):
        _add_workload(world, rng, f"w{number}", room)
    if scaled := {pool: rng.randint(1, 2) for pool in pools if rng.random() < 0.5}:
        world.autoscaler(scaled)
    return world


def messy_policy(rng: Random) -> Obj:
    start = rng.choice((5, 10, 10, 20))
    policy: Obj = {
        "goals": {
            "preferences": {"softTaints": rng.random() < 0.3},
            "consolidate": {"ceiling": rng.choice((70, 85, 85, 95))},
            "balance": {"start": start, "stop": start / 2},
        },
        "methods": {name: rng.random() < 0.85 for name in ("surge", "steer", "handOver")},
        "limits": {"inFlight": rng.choice((1, 3, 20, 20))},
    }
    if rng.random() < 0.15:
        policy["pools"] = {"rules": [{"nodes": f"{POOL}=a", "homeOf": ["kube-system"]}]}
    return policy


def messy_job(rng: Random, world: World) -> tuple[Snapshot, Request]:
    """Pins may be installed, and a node may be in someone else's drain or in one of ours."""
    node, drainer = rng.choice(world.all("Node")), rng.choice(("", "", "others", "others", "us"))
    if drainer:
        node["spec"]["unschedulable"] = True
        node["spec"]["taints"].append(taint("node.kubernetes.io/unschedulable:NoSchedule"))
    pins = PinSet(Meta(PINS_NAME)) if rng.random() < 0.5 else None
    request = Request()
    if drainer == "us":
        request = Request(only=frozenset({"drain"}), drain=frozenset({node["metadata"]["name"]}))
    return dataclasses.replace(world.snapshot(), pins=pins), request


def _add_workload(world: World, rng: Random, name: str, room: dict[str, Counter[str]]) -> None:
    cpu = rng.choice((0.1, 0.25, 0.5, 1))
    memory, homes = cpu * rng.choice((1, 2, 6)), []
    for _ in range(rng.choice((1, 1, 2, 2, 3, 4, 7))):
        if fitting := [
            n for n, free in room.items() if free["cpu"] >= cpu and free["memory"] >= memory
        ]:
            homes.append(rng.choice(fitting))
            room[homes[-1]].subtract(cpu=cpu, memory=memory)
    if not homes:
        return
    options = {"cpu": cpu, "memory": memory}
    options["namespace"] = "kube-system" if rng.random() < 0.12 else "apps"
    for _ in range(rng.choice((0, 0, 1, 1, 2))):
        options |= _rule(rng, name)
    kind = rng.choice(["deployment"] * 12 + ["statefulset", "job", "pod", "recreate", "pinned"])
    if kind == "pod":
        world.pod(name, homes[0], **options)
        return
    if kind == "recreate":
        options["strategy"] = "Recreate"
    if kind == "pinned":
        options["annotations"] = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    getattr(world, kind, world.deployment)(name, homes, **options)
    if kind != "job" and rng.random() < 0.4:
        rule = rng.choice(
            [{"minAvailable": n} for n in (1, 1, len(homes), "100%")]
            + [{"maxUnavailable": n} for n in (1, 1, 1, 0)]
        )
        world.pdb(name, namespace=options["namespace"], **rule)


def _rule(rng: Random, name: str) -> Obj:
    key = rng.choice((HOST, ZONE))
    own = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}}
    first = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "w0"}}}
    spot = {"matchExpressions": [{"key": "spot", "operator": "Exists"}]}
    spread = own | {"maxSkew": rng.randint(1, 2)}
    return rng.choice(
        [
            {"nodeSelector": {"ssd": "yes"}},
            {"tolerations": [{"key": "team", "operator": "Exists"}]},
            {"tolerations": [{"operator": "Exists"}]},
            {"affinity": {"nodeAffinity": {_PREFERRED: [{"weight": 50, "preference": spot}]}}},
            {"affinity": {"podAntiAffinity": {_REQUIRED: [rng.choice((own, first))]}}},
            {"affinity": {"podAffinity": {_REQUIRED: [first]}}},
            {
                "affinity": {
                    "podAntiAffinity": {_PREFERRED: [{"weight": 50, "podAffinityTerm": own}]}
                }
            },
            {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}]},
            {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]},
        ]
    )
