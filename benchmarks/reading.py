"""The commands that change nothing, against an API server with no controllers, and from files."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path

import msgspec

from benchmarks.clusters import IDLE
from benchmarks.descheduler import time_descheduler
from benchmarks.table import Cost, Section, script
from rebalancer.cluster.kinds import kinds
from testbed.api import Obj
from testbed.cluster import REBALANCER, environment_for
from testbed.controlplane import ControlPlane

COMMANDS = ("plan", "audit", "explain", "drain", "snapshot", "replan")
_LISTS = [f"{kind.path}?resourceVersion=0&fieldSelector={kind.field_selector}" for kind in kinds()]


def time_without_cluster(options: Namespace) -> None:
    section = Section("none", options.repeats)
    lines = ["--help", "policy schema", "completion bash"]
    for line in lines + [f"demo -o {form}" for form in options.formats]:
        section.time(f"`{line}`", [REBALANCER, *line.split()])


def time_reading(name: str, shape: str, objects: Iterable[Obj], options: Namespace) -> None:
    with ControlPlane() as plane:
        dump, saved = plane.dir / "dump.json", plane.dir / "snapshot.json"
        _load(plane, objects, dump)
        section = Section(name, options.repeats, environment_for(plane.kubeconfig))
        # The first read also waits for the server's caches to fill.
        section.output_of([REBALANCER, "snapshot", saved])
        floor = section.time("download only", [*script("download"), *_LISTS])
        sources = {"live": [], "snapshot": ["--from", saved], "dump": ["--from", dump]}
        node, pod = _subjects(plane)
        for source in options.sources:
            for line in _command_lines(options, live=source == "live"):
                what = f"`{line}{'' if source == 'live' else f' --from {source}'}`"
                command = [REBALANCER, *line.replace("NODE", node).replace("POD", pod).split()]
                section.time(what, command + sources[source], floor if source == "live" else None)
        if "replan" in options.commands:
            wall, cpu = map(float, section.output_of([*script("replan"), saved]).split())
            section.row("plan again in mid-run", Cost(wall, cpu))
        if options.descheduler:
            time_descheduler(section, plane, shape in IDLE, options)


def _subjects(plane: ControlPlane) -> tuple[str, str]:
    """The names of a node and of an application's pod on it."""
    running = "metadata.namespace!=kube-system,status.phase=Running"
    (pod,) = plane.api.items(f"/api/v1/pods?limit=1&fieldSelector={running}")
    return pod["spec"]["nodeName"], pod["metadata"]["name"]


def _command_lines(options: Namespace, live: bool) -> Iterator[str]:
    lines = ["plan", "audit", "explain node/NODE", "explain pod/POD"]
    lines += ["drain NODE --force --dry-run"] if live else []
    for line, form in product(lines, options.formats):
        if line.split()[0] in options.commands:
            yield f"{line} -o {form}"
    if "snapshot" in options.commands:
        yield "snapshot"


def _load(plane: ControlPlane, objects: Iterable[Obj], dump: Path) -> None:
    """Also writes them as `kubectl get -o json` would, which leaves managedFields out."""
    plane.stop("kube-apiserver")  # it fills its caches faster at its start than from a watch
    remaining, separator = iter(objects), ""
    with dump.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [')
        while batch := list(islice(remaining, 1024)):
            plane.etcd.store(batch)
            for obj in batch:
                obj["metadata"].pop("managedFields", None)
            text = msgspec.json.format(msgspec.json.encode(batch, order="sorted"), indent=4)
            file.write(separator + text.decode()[1:-2].replace("\n", "\n    "))
            separator = ","
        file.write('\n    ],\n    "kind": "List"\n}\n')
    plane.start_apiserver()
