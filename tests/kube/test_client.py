import base64
import json
import math
import socket
import ssl
import sys
import tempfile
from dataclasses import replace

import anyio
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rebalancer.errors import ClusterError, InputError
from rebalancer.kube import kubeconfig
from rebalancer.kube.client import ApiError, Limits, OutcomeUnknown, Unreachable, api_path, connect
from testbed.proxy import Fault

pytestmark = pytest.mark.anyio
MAPS = "/api/v1/namespaces/apps/configmaps"
NODE = "/api/v1/nodes/n1"


def altered(cluster, folder, user=None, **fields):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= fields
    if user is not None:
        config["users"][0]["user"] = user
    path = folder / "config"
    path.write_text(json.dumps(config))
    return path


def exists(cluster, name):
    return any(item["metadata"]["name"] == name for item in cluster.api.items(MAPS))


async def test_each_verb(small):
    async with connect(small.kubeconfig) as client:
        made = json.loads(await client.request("POST", MAPS, {"metadata": {"name": "verbs"}}))
        await client.request("PUT", f"{MAPS}/verbs", made | {"data": {"a": "1"}})
        await client.request("PATCH", f"{MAPS}/verbs", {"data": {"b": "2"}})
        await client.request("PATCH", f"{MAPS}/verbs", [{"op": "remove", "path": "/data/a"}])
        found = json.loads(await client.get(MAPS, {"fieldSelector": "metadata.name=verbs"}))
        assert [item["data"] for item in found["items"]] == [{"b": "2"}]
        with pytest.raises(ApiError) as caught:
            await client.request("DELETE", f"{MAPS}/verbs", {"preconditions": {"uid": "another"}})
        assert (caught.value.status, caught.value.reason) == (409, "Conflict")
        await client.request("DELETE", f"{MAPS}/verbs")
    assert not exists(small, "verbs")
    assert client.calls == {"GET": 2, "POST": 1, "PUT": 1, "PATCH": 2, "DELETE": 2}
    assert client.version.startswith("v1.")


async def test_a_name_cannot_leave_its_segment(client, proxy):
    with pytest.raises(ApiError):
        await client.get(api_path("/api/v1/nodes/{}", "../namespaces?limit=1#"))
    assert proxy.calls[-1].query == {}
    with pytest.raises(InputError):
        api_path("/api/v1/nodes/{}", "..")


@pytest.mark.parametrize(
    "fault", [Fault.SHED, Fault.ERROR, Fault.DROP, Fault.CUT, Fault.EXPIRED_TOKEN, Fault.HANG]
)
async def test_a_read_rides_out(client, proxy, fault):
    client.limits = replace(client.limits, request=1)
    proxy.inject(fault)
    assert json.loads(await client.get(NODE))["kind"] == "Node"
    assert [call.fault for call in proxy.calls if call.path == NODE] == [fault, None]


async def test_a_read_gives_up_in_the_end(client, proxy):
    client.limits = replace(client.limits, retry_for=0.2)
    proxy.inject(Fault.DROP, times=math.inf)
    with pytest.raises(Unreachable, match="was cut off"):
        await client.get(NODE)


@pytest.mark.parametrize(
    ("fault", "error", "sent", "took_effect"),
    [
        (Fault.SHED, None, 2, True),
        (Fault.EXPIRED_TOKEN, None, 2, True),
        (Fault.ERROR, ApiError, 1, False),
        (Fault.DROP, OutcomeUnknown, 1, False),
        (Fault.LOST_REPLY, OutcomeUnknown, 1, True),
        (Fault.LATE_TIMEOUT, OutcomeUnknown, 1, True),
        (Fault.LATE_HANG, OutcomeUnknown, 1, True),
    ],
)
async def test_a_write_is_resent_only_if_it_was_not_acted_on(
    small, client, proxy, fault, error, sent, took_effect
):
    name, raised = fault.name.lower().replace("_", "-"), None
    proxy.inject(fault)
    try:
        await client.request("POST", MAPS, {"metadata": {"name": name}})
    except ClusterError as caught:
        raised = type(caught)
    assert (raised, len(proxy.writes), exists(small, name)) == (error, sent, took_effect)


async def test_a_delete_whose_reply_is_lost_is_not_resent(client, proxy):
    await client.request("POST", MAPS, {"metadata": {"name": "once"}})
    proxy.inject(Fault.LOST_REPLY)
    with pytest.raises(OutcomeUnknown):
        await client.request("DELETE", f"{MAPS}/once")


async def test_a_busy_server_is_waited_for_at_first_contact(proxy):
    proxy.inject(Fault.SHED, times=2)
    async with connect(proxy.kubeconfig) as client:
        assert client.version


async def test_a_budgets_refusal_is_raised_at_once(small, client, proxy):
    name = small.pods("web")[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    with pytest.raises(ApiError) as caught:
        await client.request("POST", f"/api/v1/namespaces/apps/pods/{name}/eviction", eviction)
    assert caught.value.by_disruption_budget
    assert caught.value.causes[0].reason == "DisruptionBudget"
    assert len(proxy.writes) == 1


async def test_retry_after_sets_the_pause(client, proxy):
    client.limits = Limits(retry_for=0)
    proxy.inject(Fault.SHED)
    with pytest.raises(ApiError) as caught:
        await client.get(NODE)
    assert caught.value.retry_after == 1
    assert client.pause(1, None) < 1 <= client.pause(1, caught.value) <= 1.5
    assert client.pause(10_000, ApiError("GET /", 429, retry_after=3600)) <= 15


async def test_requests_beyond_the_burst_wait_their_turn(small, monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    monkeypatch.setattr(anyio, "current_time", lambda: 0.0)
    monkeypatch.setattr(anyio, "sleep", note)
    async with connect(small.kubeconfig, limits=Limits(rate=2, burst=3)) as client:
        for _ in range(4):
            await client.get(NODE)
    assert waits == [0, 0, 0, 0.5, 1]


async def test_a_read_only_client_sends_no_write(proxy):
    async with connect(proxy.kubeconfig, read_only=True) as client:
        with pytest.raises(AssertionError, match="read-only"):
            await client.request("PATCH", NODE, {})
    assert not proxy.writes


async def test_the_guard_stops_a_write_between_its_attempts(client, proxy):
    def guard():
        if proxy.writes:
            raise ClusterError("stop")

    client.write_guard = guard
    proxy.inject(Fault.SHED)
    with pytest.raises(ClusterError, match="stop"):
        await client.request("PATCH", NODE, {})
    assert len(proxy.writes) == 1
    assert await client.get(NODE)


async def test_a_pod_logs_in_with_its_service_account(small, tmp_path, monkeypatch):
    target = kubeconfig.find_target(small.kubeconfig, None)
    (tmp_path / "ca.crt").symlink_to(target.cluster.certificate_authority)
    (tmp_path / "token").write_text(small.token_for("apps/nobody"))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(small.plane.port))
    async with connect() as client:
        with pytest.raises(ApiError, match=r'missing permission: .*apps:nobody" cannot get'):
            await client.get(NODE)


async def test_a_plugins_expired_token_is_replaced(small, tmp_path):
    good = kubeconfig.find_target(small.kubeconfig, None).user.token
    ran = tmp_path / "ran"
    script = (
        f"import json, os; token = {good!r} if os.path.exists({str(ran)!r}) else 'expired';"
        f"open({str(ran)!r}, 'a').write('x'); print(json.dumps({{'status': {{'token': token}}}}))"
    )
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    path = altered(small, tmp_path, {"exec": plugin | {"args": ["-c", script]}})
    async with connect(path) as client:
        assert await client.get(NODE)
    assert ran.read_text() == "xx"


async def test_a_client_certificate_is_presented(tmp_path, stranger, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    certificate, key = stranger
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED

    async def version(_):
        return web.json_response({"gitVersion": "v1.2.3"})

    server = RawTestServer(version)
    await server.start_server(ssl=tls)
    cluster = {
        "server": f"https://127.0.0.1:{server.port}",
        "certificate-authority-data": base64.b64encode(certificate.read_bytes()).decode(),
        "tls-server-name": "stranger",
    }
    user = {"client-certificate": certificate.name, "client-key": key.name}
    config = {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "c", "user": user}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    async with server, connect(tmp_path / "config", "c") as client:
        assert client.version == "v1.2.3"
        assert not list(scratch.iterdir()), "a key was left on the disk"


async def test_a_server_that_cannot_be_used_gets_one_clear_line(small, tmp_path, stranger):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as mute:
        closed.bind(("127.0.0.1", 0))
        cases = [
            ("connection refused", {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}),
            ("timed out", {"server": f"https://127.0.0.1:{mute.getsockname()[1]}"}),
            ("is not trusted", {"certificate-authority": str(stranger[0])}),
            ("is not trusted", {"tls-server-name": "another"}),
            ("the proxy did not", {"proxy-url": f"http://127.0.0.1:{closed.getsockname()[1]}"}),
            ("rejected the credentials", {"user": {"token": "s3cr3t"}}),
            ("HTTPS server", {"server": f"http://127.0.0.1:{small.plane.port}"}),
        ]
        for words, change in cases:
            limits = Limits(connect=1, first_pause=2)
            with pytest.raises(ClusterError, match=words) as caught:
                async with connect(altered(small, tmp_path, **change), limits=limits) as client:
                    await client.get(NODE)
            assert "\n" not in str(caught.value)
            assert "s3cr3t" not in str(caught.value)


def test_a_servers_words_cannot_steer_the_terminal():
    assert ApiError("GET /", 502, b"bad\x1b[2J\ngateway\xff").message == "bad [2J gateway\ufffd"


async def identity(path, **options):
    async with connect(path, **options) as client:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        return json.loads(await client.request("POST", path, review))["status"]["userInfo"]


async def test_the_kubeconfig_impersonates_and_the_options_replace_it(small, tmp_path):
    user = {
        "token": kubeconfig.find_target(small.kubeconfig, None).user.token,
        "as": "zo\u00eb",
        "as-uid": "7",
        "as-groups": ["a, b", "c"],
        "as-user-extra": {"example.test/team": ["x", "y"]},
    }
    path = altered(small, tmp_path, user)
    assert await identity(path) == {
        "username": "zo\u00eb",
        "uid": "7",
        "groups": ["a, b", "c", "system:authenticated"],
        "extra": {"example.test/team": ["x", "y"]},
    }
    seen = await identity(path, as_user="other", as_groups=["d"])
    assert (seen["username"], seen["groups"]) == ("other", ["d", "system:authenticated"])
