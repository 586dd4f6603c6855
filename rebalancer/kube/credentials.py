"""Logins that change over time: credential plugins, and files that are rotated.

kubernetes-asyncio reads a token file once. It runs a plugin with no time limit, hides its prompts
and logs what it prints. So these are settled here, and the library is given the result.
"""

import math
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import anyio
import msgspec

from rebalancer.errors import ClusterError, InputError
from rebalancer.kube.errors import one_line
from rebalancer.kube.kubeconfig import Cluster, Plugin, Target, User

FILE_LIFETIME = 60.0
PLUGIN_TIMEOUT = 30.0
INTERACTIVE_PLUGIN_TIMEOUT = 300.0
RENEW_EARLY = 30.0
SHORTEST_LIFETIME = 5.0


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Issued


def read_file(path: str | Path, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"cannot read the {what} {path!r}: that is not a path") from None


def _token(text: str, source: str) -> str:
    token = text.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source} does not hold a token: it must be one line of ASCII text")
    return token


def token_in_file(path: str | Path) -> str:
    return _token(read_file(path, "token file").decode("utf-8-sig", "replace"), str(path))


async def current_login(target: Target) -> tuple[User, float]:
    """A user that holds its secrets itself, and the seconds until they should be loaded again."""
    user = target.user
    certificate, key = user.client_certificate_data, user.client_key_data
    if user.client_certificate and not certificate:
        certificate = read_file(user.client_certificate, "client certificate")
    if user.client_key and not key:
        key = read_file(user.client_key, "client key")
    token = _current_token(user)
    if user.exec and not (token or user.username or certificate):
        return await _run_plugin(user.exec, target.cluster)
    login = User(
        token,
        username=user.username,
        password=user.password,
        client_certificate_data=certificate,
        client_key_data=key,
    )
    return login, FILE_LIFETIME if user.token_file or user.client_certificate else math.inf


def _current_token(user: User) -> str:
    if user.token_file:
        return token_in_file(user.token_file)
    if user.token:
        return _token(user.token, "the kubeconfig's token field")
    if (provider := user.auth_provider) and not user.username:
        # Refreshing here could spend a single-use refresh token that kubectl still needs.
        if provider.name == "oidc" and (token := provider.config.get("id-token")):
            return _token(str(token), "the kubeconfig's id-token field")
        raise InputError(
            f"the kubeconfig's auth-provider {provider.name!r} is not supported: "
            "switch to the provider's exec plugin"
        )
    return ""


async def _run_plugin(plugin: Plugin, cluster: Cluster) -> tuple[User, float]:
    name = f"the credential plugin {plugin.command!r}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0) and sys.stderr.isatty()
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, cluster, interactive)
    timeout = INTERACTIVE_PLUGIN_TIMEOUT if interactive else PLUGIN_TIMEOUT
    try:
        with anyio.fail_after(timeout):
            # Its prompts belong on a terminal; in a log, what it prints could leak a secret.
            done = await anyio.run_process(
                [plugin.command, *plugin.args],
                env=environment,
                stdin=None if interactive else subprocess.DEVNULL,
                stderr=None if interactive else subprocess.DEVNULL,
                check=False,
            )
    except TimeoutError:
        raise ClusterError(f"{name} gave no answer in {timeout:g} s: log in again") from None
    except OSError as error:
        fix = one_line(plugin.install_hint) or "install it, or put it on the PATH"
        raise InputError(f"cannot run {name} ({error.strerror}): {fix}") from None
    except ValueError as error:
        raise InputError(f"cannot run {name} ({error}): correct its env") from None
    if done.returncode:
        raise ClusterError(
            f"{name} exited with {done.returncode}: log in again; `kubectl version` shows its error"
        )
    try:
        issued = msgspec.json.decode(done.stdout, type=_ExecCredential).status
    except (ValueError, RecursionError):
        issued = _Issued()
    if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
        raise ClusterError(f"{name} printed no ExecCredential: check its arguments")
    lifetime = math.inf
    if expiry := issued.expiration_timestamp:
        left = expiry.replace(tzinfo=expiry.tzinfo or UTC) - datetime.now(UTC)
        lifetime = max(left.total_seconds() - RENEW_EARLY, SHORTEST_LIFETIME)
    login = User(
        _token(issued.token, f"the answer of {name}") if issued.token else "",
        client_certificate_data=issued.client_certificate_data.encode(),
        client_key_data=issued.client_key_data.encode(),
    )
    return login, lifetime


def _exec_info(plugin: Plugin, cluster: Cluster, interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        extensions = {entry.name: entry.extension for entry in cluster.extensions}
        facts = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": certificate_authority(cluster),
            "proxy-url": cluster.proxy_url,
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
        spec["cluster"] = {key: value for key, value in facts.items() if value}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return msgspec.json.encode(info).decode()


def certificate_authority(cluster: Cluster) -> bytes:
    if cluster.certificate_authority and not cluster.certificate_authority_data:
        return read_file(cluster.certificate_authority, "certificate authority")
    return cluster.certificate_authority_data
