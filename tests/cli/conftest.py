import json
import os
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from rebalancer.cli.main import dispatch
from testbed.world import World


class Reply(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def data(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line that bad input gets."""
        assert (self.code, self.out) == (2, "")
        (line,) = self.err.splitlines()
        assert line.startswith("error: ")
        return line


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("REBALANCER_", "KUBERNETES_SERVICE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def call(*arguments):
        code = dispatch([str(argument) for argument in arguments])
        return Reply(code, *capsys.readouterr())

    return call


@pytest.fixture
def world():
    """Two loaded nodes and an empty one, with a workload that its budget holds."""
    world = World(datetime(2026, 5, 4, 9, tzinfo=UTC))
    for name, zone in (("a", "east"), ("b", "west"), ("c", "east")):
        world.node(name, zone=zone)
    world.daemonset("agent", cpu="100m", memory="64Mi")
    world.deployment("web", ["a", "a", "a", "b", "b", "b"], cpu="600m", memory="1Gi")
    world.deployment("ledger", ["a", "a"], cpu="200m", memory="256Mi")
    world.pdb("ledger", maxUnavailable=0)
    return world


@pytest.fixture
def save(tmp_path):
    """Writes objects as `kubectl get -o json` would, and returns the options that read them."""

    def write(world):
        path = tmp_path / "dump.json"
        listed = {"apiVersion": "v1", "items": world.objects, "kind": "List", "metadata": {}}
        path.write_text(json.dumps(listed, indent=4))
        return "--from", path, "--at", world.now.isoformat()

    return write
