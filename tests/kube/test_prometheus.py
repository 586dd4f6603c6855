"""Stale samples, managed services and private certificate authorities."""

import json
import shutil
import ssl
import subprocess
import time
from datetime import timedelta
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rebalancer.errors import InputError
from rebalancer.kube.prometheus import query_nodes
from rebalancer.policy.schema import Prometheus
from testbed.debian import debian_tool
from testbed.monitoring import fetch, server
from testbed.tools import tool

pytestmark = pytest.mark.anyio
MAX_AGE = timedelta(minutes=2)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Two real ones, of which the second looks back only two minutes.

    The node `silent` was last heard of 200 seconds ago.
    """
    folder, now = tmp_path_factory.mktemp("prometheus"), int(time.time())
    lines = [
        f'{name}{{instance="{node}",job="a#b}}"}} {value} {now - age - back}'
        for name, value in (("busy", 0.5), ("node:order:ratio", 0.25))
        for node, age in (("fresh", 0), ("silent", 200))
        for back in range(300, -1, -30)
    ]
    (folder / "samples").write_text("\n".join([*lines, "# EOF\n"]))
    (folder / "prometheus.yml").write_text("{}")
    promtool = debian_tool("promtool", "promtool", "prometheus")
    command = [promtool, "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    twin = shutil.copytree(folder, tmp_path_factory.mktemp("twin"), dirs_exist_ok=True)
    with (
        server(tool("prometheus"), folder=folder) as usual,
        server(tool("prometheus"), "--query.lookback-delta=2m", folder=twin) as strict,
    ):
        yield usual, strict


@pytest.mark.parametrize(
    ("query", "stale_is_dropped"),
    [
        ("busy", True),
        ('busy {job="a#b}", instance=~`.+`} # or busy', True),
        ('{__name__="busy"}', True),
        ("1 - avg by (instance) (busy)", True),
        ("AVG(node:order:ratio) WITHOUT(job)", True),
        ("-busy^2*-1e-1", True),
        ("busy * on(instance) group_left(job) node:order:ratio", True),
        ("busy * ignoring (job) group_left node:order:ratio", True),
        ('(busy > bool 0.1) or {__name__="busy"} unless busy == Inf', True),
        ('label_replace(busy, "by", "$1 busy", "job", "(.*)")', True),
        ("max_over_time((busy)[1m:10s])", True),
        ("busy and time() - timestamp(busy) < 1000", True),
        ("avg_over_time(busy[10m])", False),
        ("avg_over_time(busy [10m] offset 1m)", False),
        ("busy offset 3m", False),
    ],
)
async def test_a_query_gives_what_a_shorter_lookback_would(prometheus, query, stale_is_dropped):
    (usual, strict), form = prometheus, urlencode({"query": query})
    samples = json.loads(fetch(strict, f"/api/v1/query?{form}")[1])["data"]["result"]
    source = Prometheus(f"http://{usual}", query)
    found = await query_nodes(source, MAX_AGE)
    assert found == {sample["metric"]["instance"]: float(sample["value"][1]) for sample in samples}
    assert set(found) == ({"fresh"} if stale_is_dropped else {"fresh", "silent"})
    assert set(await query_nodes(source, timedelta(minutes=5))) == {"fresh", "silent"}


async def like_googles(request):
    form = await request.post()
    if {*form, *request.query} - {"query", "time", "timeout"} or "busy" not in form["query"]:
        return web.json_response({"error": {"code": 400, "message": "Cannot bind"}}, status=400)
    sample = {"metric": {"instance": "n1"}, "value": [1.5, "0.5"]}
    return web.json_response({"data": {"result": [sample]}})


async def test_a_service_that_takes_three_parameters_is_served_and_understood():
    async with RawTestServer(like_googles) as service:
        url = str(service.make_url("/"))
        assert await query_nodes(Prometheus(url, "busy"), MAX_AGE) == {"n1": 0.5}
        with pytest.raises(InputError, match="query: Cannot bind"):
            await query_nodes(Prometheus(url, "other"), MAX_AGE)


async def test_a_private_authority_is_trusted_once_it_is_named(stranger):
    certificate, key = stranger
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    service = RawTestServer(like_googles)
    await service.start_server(ssl=tls)

    async def read(ca_file):
        source = Prometheus(f"https://127.0.0.1:{service.port}", "busy", ca_file=str(ca_file))
        return await query_nodes(source, MAX_AGE)

    async with service:
        assert await read(certificate) == {"n1": 0.5}
        faults = {"": "not trusted.*caFile", key: "no PEM", f"{key}.gone": "cannot be read"}
        for ca_file, words in faults.items():
            with pytest.raises(InputError, match=words):
                await read(ca_file)
