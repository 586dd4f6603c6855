import subprocess

import pytest

from rebalancer.kube.client import Limits, connect
from testbed.proxy import FaultProxy
from testbed.world import World


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def small(module_cluster):
    """Two nodes and three pods, with no controller running: only the test changes anything."""
    world = World()
    world.nodes("n1", "n2")
    world.deployment("web", on=["n1", "n1", "n2"])
    world.pdb("web", minAvailable=3)
    module_cluster.load(world, controllers=False)
    return module_cluster


@pytest.fixture
def proxy(small):
    with FaultProxy(small.kubeconfig) as proxy:
        yield proxy


@pytest.fixture
async def client(proxy):
    """Through the proxy, and with pauses too short to slow the tests."""
    limits = Limits(rate=1000, request=2, retry_for=3, first_pause=0.01, longest_pause=0.1)
    async with connect(proxy.kubeconfig, limits=limits) as client:
        yield client


@pytest.fixture
def stranger(tmp_path):
    """A certificate and key that the cluster has never seen."""
    certificate, key = tmp_path / "stranger.crt", tmp_path / "stranger.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=stranger"]
    command += ["-addext", "subjectAltName=DNS:stranger,IP:127.0.0.1"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key
