import math
import socket
import subprocess
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rebalancer.errors import InputError
from rebalancer.kube import usage
from rebalancer.policy.schema import Prometheus, UsageSettings
from testbed.proxy import Fault
from testbed.tools import tool
from testbed.waiting import wait_for

pytestmark = pytest.mark.anyio


async def read(client, **prometheus):
    settings = UsageSettings(prometheus=Prometheus(**prometheus) if prometheus else None)
    return await usage.read_usage(client, settings, datetime.now(UTC))


def for_metrics(call):
    return "metrics.k8s.io/v1beta1/" in call.path


async def test_no_metrics_api_is_no_error(client, proxy):
    assert await read(client) is None
    proxy.metrics.set_node("n1", "1", "1Gi")
    proxy.inject(Fault.FORBIDDEN, for_metrics)
    assert await read(client) is None


async def test_stale_readings_are_left_out(client, proxy):
    proxy.metrics.set_node("n1", "1500000001n", "2048Ki", age=200)
    proxy.metrics.set_node("n2", "0", "0", age=400)
    proxy.metrics.set_pod("apps", "new", "250m", "1Mi")
    proxy.metrics.set_pod("apps", "old", "250m", "1Mi", age=400)
    found = await read(client)
    assert found.nodes == {"n1": {"cpu": 1501, "memory": 2 << 20}}
    assert found.pods == {"apps/new": {"cpu": 250, "memory": 1 << 20}}


async def test_a_metrics_api_that_is_down_gives_no_readings(client, proxy, monkeypatch):
    monkeypatch.setattr(usage, "PATIENCE", 0.3)
    proxy.metrics.set_node("n1", "1", "1Gi")
    proxy.inject(Fault.ERROR, for_metrics, times=math.inf)
    assert (await read(client)).nodes == {}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    (folder / "prometheus.yml").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ready():
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/-/ready", timeout=5):
            return True

    command = [tool("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(ready)
            yield f"http://{address}"
        finally:
            process.kill()


def samples(**values):
    return " or ".join(
        f'label_replace(vector({value}), "instance", "{node}:9100", "", "")'
        for node, value in values.items()
    )


async def test_a_query_gives_each_nodes_share(client, proxy, prometheus):
    proxy.metrics.set_node("n1", "1", "1")
    query = samples(n1=0.25, n2=1.02, n3="NaN", n4=-1)
    found = await read(client, url=f"{prometheus}/", query=query)
    assert found.nodes == {"n1": {"cpu": 1000, "memory": 1, "query": 250}, "n2": {"query": 1000}}


@pytest.mark.parametrize(
    ("url", "query", "words"),
    [
        ("{}", "sum(", "refused usage.prometheus.query: .*parse error"),
        ("{}", "1", "no instant vector"),
        ("{}", "vector(1)", "nodeLabel"),
        ("{}", samples(n1=45), "from 0 to 1"),
        ("{}/elsewhere", "up", "answered 404"),
        ("127.0.0.1", "up", "HOST:PORT"),
    ],
)
async def test_a_wrong_setting_is_named(client, prometheus, url, query, words):
    with pytest.raises(InputError, match=words):
        await read(client, url=url.format(prometheus), query=query)


async def test_prometheus_gets_only_its_own_token_and_may_be_down(client, tmp_path):
    seen = []

    async def unavailable(request):
        seen.append(request.headers.get("Authorization"))
        return web.Response(status=503)

    (tmp_path / "token").write_text("mine\n")
    async with RawTestServer(unavailable) as server:
        source = {"url": str(server.make_url("/")), "query": "up"}
        assert (await read(client, **source)).nodes == {}
        await read(client, **source, token_file=str(tmp_path / "token"))
    assert seen == [None, "Bearer mine"]
    assert (await read(client, **source)).nodes == {}
