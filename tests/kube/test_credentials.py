import json
import math
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from rebalancer.errors import ClusterError, InputError
from rebalancer.kube import credentials, kubeconfig
from rebalancer.kube.credentials import current_login
from rebalancer.kube.kubeconfig import find_target
from rebalancer.kube.proxies import choose_proxy
from rebalancer.kube.transport import Transport

pytestmark = pytest.mark.anyio
SECRET = "s3cr3t-token"
SERVER = "https://127.0.0.1:6443"


@pytest.fixture(autouse=True)
def bare_environment(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path / "account")


def config(name="dev", user=None, **cluster):
    return {
        "current-context": name,
        "preferences": None,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": SERVER} | cluster}],
        "users": [{"name": name, "user": {"token": SECRET} if user is None else user}],
    }


def save(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(document if isinstance(document, str) else yaml.safe_dump(document))
    return path


def plugin(script, **more):
    version = "client.authentication.k8s.io/v1"
    spec = {"apiVersion": version, "command": sys.executable, "args": ["-c", script], "env": None}
    return {"exec": spec | {"interactiveMode": "Never"} | more}


def printing(**status):
    return plugin(f"print({json.dumps({'status': status})!r})")


async def log_in(path):
    transport = Transport(lambda: find_target(path, None))
    try:
        return await transport.credentials()
    finally:
        await transport.close()


def test_sources_are_tried_in_the_order_of_kubectl(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    save(tmp_path / "account/token", SECRET)
    save(tmp_path / "account/ca.crt", "a certificate")
    assert find_target(None, None).cluster.server == "https://[::1]:443"
    save(tmp_path / ".kube/config", config("home"))
    assert find_target(None, None).context == "home"
    monkeypatch.setenv("KUBECONFIG", str(save(tmp_path / "env", config("env"))))
    assert find_target(None, None).context == "env"
    assert find_target(save(tmp_path / "flag", config("flag")), None).context == "flag"
    with pytest.raises(InputError, match="no kubeconfig at"):
        find_target(tmp_path / "typo", None)


def test_the_first_of_several_files_wins(tmp_path, monkeypatch):
    second = config("b", {"tokenFile": "token"})
    second["clusters"] += config("a", server="https://127.0.0.1:1")["clusters"]
    paths = [
        tmp_path / "absent",
        save(tmp_path / "empty", ""),
        save(tmp_path / "a", config("a")),
        save(tmp_path / "elsewhere/b", second),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)) + os.pathsep)
    target = find_target(None, None)
    assert (target.context, target.cluster.server) == ("a", SERVER)
    assert find_target(None, "b").user.token_file == str(tmp_path / "elsewhere/token")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "config"
    path.write_text(yaml.safe_dump(config()), encoding=encoding, newline="\r\n")
    assert (await log_in(path)).authorization == f"Bearer {SECRET}"


@pytest.mark.parametrize("name", ["2026-05-04", "2026-13-45", "no", "22:00", "010", "0x_", "="])
@pytest.mark.parametrize("end", ["", "---\n", "---\nkind: Other\n", "preferences: {}\n"])
async def test_a_name_is_read_as_it_is_written(tmp_path, name, end):
    text = yaml.safe_dump(config("NAME")).replace("NAME", name) + end
    path = save(tmp_path / "config", text)
    assert find_target(path, None).context == name
    assert (await log_in(path)).authorization == f"Bearer {SECRET}"


@pytest.mark.parametrize(("word", "skips"), [("yes", True), ("True", True), ("off", False)])
def test_a_switch_is_read_as_kubectl_reads_it(tmp_path, word, skips):
    text = yaml.safe_dump(config(**{"insecure-skip-tls-verify": "WORD"})).replace("WORD", word)
    target = find_target(save(tmp_path / "config", text), None)
    assert target.cluster.insecure_skip_tls_verify is skips


@pytest.mark.parametrize(
    ("user", "authorization", "lifetime"),
    [
        pytest.param({}, "", math.inf, id="anonymous"),
        pytest.param({"tokenFile": "token", "token": "old"}, "Bearer filed", 60, id="token-file"),
        pytest.param({"username": "a", "password": "b"}, "Basic YTpi", math.inf, id="basic"),
        pytest.param(
            {"auth-provider": {"name": "oidc", "config": {"id-token": "jwt"}}},
            "Bearer jwt",
            math.inf,
            id="oidc",
        ),
        pytest.param(printing(token="issued"), "Bearer issued", math.inf, id="plugin"),
        pytest.param(
            printing(token="issued", expirationTimestamp="2001-01-01T00:00:00Z"),
            "Bearer issued",
            5,
            id="plugin-is-throttled",
        ),
        pytest.param(plugin("exit(1)") | {"token": "t"}, "Bearer t", math.inf, id="token-first"),
    ],
)
async def test_each_kind_of_user(tmp_path, user, authorization, lifetime):
    save(tmp_path / "token", "filed\n")
    loaded = await log_in(save(tmp_path / "config", config(user=user)))
    assert (loaded.authorization, loaded.lifetime) == (authorization, lifetime)


async def test_a_plugins_token_is_renewed_before_it_expires(tmp_path):
    expiry = (datetime.now(UTC) + timedelta(minutes=15)).isoformat()
    user = printing(token="t", expirationTimestamp=expiry)
    assert 800 < (await log_in(save(tmp_path / "config", config(user=user)))).lifetime <= 870


async def test_a_plugin_gets_its_variables_and_the_cluster(tmp_path):
    script = (
        "import json, os; info = json.loads(os.environ['KUBERNETES_EXEC_INFO']);"
        "token = os.environ['PROFILE'] + info['spec']['cluster']['server'];"
        "print(json.dumps({'status': {'token': token}}))"
    )
    user = plugin(script, env=[{"name": "PROFILE", "value": "prod"}], provideClusterInfo=True)
    loaded = await log_in(save(tmp_path / "config", config(user=user)))
    assert loaded.authorization == f"Bearer prod{SERVER}"


async def test_a_plugin_runs_again_only_when_its_token_is_rejected(tmp_path):
    script = "import json, os; print(json.dumps({'status': {'token': os.urandom(8).hex()}}))"
    path = save(tmp_path / "config", config(user=plugin(script)))
    transport = Transport(lambda: find_target(path, None))
    first = await transport.credentials()
    assert await transport.credentials() is first
    second = await transport.credentials(rejected=first)
    assert second.authorization != first.authorization
    assert await transport.credentials(rejected=first) is second
    await transport.close()


async def test_a_new_login_is_picked_up_but_another_cluster_is_not(tmp_path):
    path = save(tmp_path / "config", config(user={"token": "one"}))
    transport = Transport(lambda: find_target(path, None))
    first = await transport.credentials()
    save(path, config(user={"token": "two"}))
    second = await transport.credentials(rejected=first)
    save(path, config("prod", {"token": "three"}, server="https://127.0.0.1:1"))
    third = await transport.credentials(rejected=second)
    await transport.close()
    assert second.authorization == third.authorization == "Bearer two"
    assert transport.target.cluster.server == SERVER


async def test_a_plugin_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "PLUGIN_TIMEOUT", 0.05)
    path = save(tmp_path / "config", config(user=plugin("import signal; signal.pause()")))
    with pytest.raises(ClusterError, match="gave no answer"):
        await current_login(find_target(path, None))


LEAKY = f"import sys; print({SECRET!r}); print({SECRET!r}, file=sys.stderr)"
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
BAD = {
    "not-yaml": (f"users:\n- token: {SECRET}: [", InputError, "line 2: not valid YAML"),
    "not-a-mapping": (SECRET, InputError, "is not a kubeconfig"),
    "empty": ("", InputError, "--context NAME"),
    "no-such-context": (config() | {"current-context": "x"}, InputError, "it has 'dev'"),
    "no-such-user": (config() | {"users": None}, InputError, "no user 'dev'"),
    "wrong-type": (config(user={"token": [SECRET]}), InputError, r"at `\$.token`"),
    "two-line-token": (config(user={"token": f"{SECRET}\nx"}), InputError, "one line"),
    "no-server": (config(server=""), InputError, "no usable server"),
    "bad-port": (config(server="https://127.0.0.1:x"), InputError, "no usable server"),
    "login-in-url": (config(server=f"https://a:{SECRET}@127.0.0.1"), InputError, "no usable"),
    "no-token-file": (config(user={"tokenFile": "gone"}), InputError, "cannot read the token"),
    "no-ca-file": (config(**{"certificate-authority": "gone"}), InputError, "cannot read the cert"),
    "bad-ca": (config(**{"certificate-authority-data": "AAAA"}), InputError, "not valid PEM"),
    "bad-base64": (config(user={"client-key-data": SECRET}), InputError, "base64"),
    "socks": (config(**{"proxy-url": f"socks5://a:{SECRET}@127.0.0.1"}), InputError, "HTTP proxy"),
    "bad-proxy": (config(**{"proxy-url": f"http://a:{SECRET}@"}), InputError, "not a URL"),
    "bad-tls-name": (config(**{"tls-server-name": ".a"}), InputError, "not a host name"),
    "bad-host": (config(server="https://a..test"), InputError, "no usable server"),
    "only-groups": (config(user={"as-groups": ["x"]}), InputError, "only with a user"),
    "blank-user": (config(user={"as": " "}), InputError, "cannot impersonate"),
    "two-line-user": (config(user={"as": "a\nb"}), InputError, "cannot impersonate"),
    "alias-bomb": (BOMB, InputError, "aliases stand for more than"),
    "alias-loop": ("a: &a [*a]", InputError, "no anchor"),
    "deep-yaml": ("a: " + "[" * 5000 + "]" * 5000, InputError, "100 levels"),
    "deep-json": ('{"a": ' + "[" * 600 + "]" * 600 + "}", InputError, "100 levels"),
    "half-character": ('{"current-context": "\\ud800"}', InputError, "half a character"),
    "nul": (config(user={"tokenFile": "a\0"}), InputError, "NUL"),
    "bad-variable": (config(user=plugin("", env=[{"name": "a=b"}])), InputError, "its env"),
    "old-provider": (config(user={"auth-provider": {"name": "gcp"}}), InputError, "exec plugin"),
    "no-plugin": (
        config(user=plugin("", command="./gone", installHint="get\nit")),
        InputError,
        "get it",
    ),
    "plugin-fails": (config(user=plugin(LEAKY + "; exit(3)")), ClusterError, "exited with 3"),
    "plugin-babbles": (config(user=plugin(LEAKY)), ClusterError, "no ExecCredential"),
}


@pytest.mark.parametrize(("document", "kind", "words"), BAD.values(), ids=BAD)
async def test_bad_input_gets_one_line_and_no_secret(tmp_path, capfd, document, kind, words):
    with pytest.raises(kind, match=words) as caught:
        await log_in(save(tmp_path / "config", document))
    assert "\n" not in str(caught.value)
    assert SECRET not in str(caught.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://api.example.test", "", True),
        ("https://api.example.test:6443", ".example.test", False),
        ("https://api.example.test", "*.example.test", False),
        ("https://API.example.test", " other.test , Example.Test", False),
        ("https://example.test", "example.test", False),
        ("https://example.test", ".example.test,*.example.test", True),
        ("https://myexample.test", "example.test,*example.test", True),
        ("https://api.example.test", "other.test,*", False),
        ("https://api.example.test", "example.test:443", False),
        ("https://api.example.test:6443", "example.test:443,:6443,,", True),
        ("https://api.example.test", "192.0.2.0/24,a/b", True),
        ("https://192.0.2.1", "localhost, 192.0.2.0/24", False),
        ("https://192.0.2.1:6443", "192.0.2.1:6443", False),
        ("https://192.0.2.1", "192.0.2.1:6443,2.1,.1,192.0.2.*", True),
        ("https://198.51.100.1", "192.0.2.0/24,2001:db8::/32", True),
        ("https://[2001:db8::1]", "2001:db8:0::1", False),
        ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("https://[2001:db8::1]", "2001:db8::/32", False),
        ("https://[::ffff:192.0.2.1]", "192.0.2.0/24", False),
        ("http://api.example.test", "", False),
        (SERVER, "", False),
    ],
)
def test_the_choice_of_proxy(monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert choose_proxy(server) == ("http://127.0.0.1:3128" if proxied else None)
