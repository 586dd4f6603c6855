"""Turns a kubeconfig's user into headers and a client certificate, and says how long they last."""

import base64
import math
import os
import subprocess
import sys
from dataclasses import dataclass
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


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    lifetime: float = math.inf
    """Seconds until they should be loaded again."""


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


def bearer(token: str, source: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source} does not hold a token: it must be one line of ASCII text")
    return f"Bearer {token}"


def bearer_from_file(path: str | Path) -> str:
    return bearer(read_file(path, "token file").decode("utf-8-sig", "replace"), str(path))


async def load_credentials(target: Target) -> Credentials:
    user = target.user
    if user.as_user or user.as_uid or user.as_groups or user.as_user_extra:
        raise InputError(
            f"context {target.context!r} impersonates another user, which is not supported: "
            "use that user's own credentials"
        )
    certificate, key = user.client_certificate_data, user.client_key_data
    if user.client_certificate and not certificate:
        certificate = read_file(user.client_certificate, "client certificate")
    if user.client_key and not key:
        key = read_file(user.client_key, "client key")
    authorization = _authorization(user)
    if user.exec and not (authorization or certificate):
        return await _run_plugin(user.exec, target.cluster)
    rotates = user.token_file or user.client_certificate
    return Credentials(authorization, certificate, key, FILE_LIFETIME if rotates else math.inf)


def _authorization(user: User) -> str:
    if user.token_file:
        return bearer_from_file(user.token_file)
    if user.token:
        return bearer(user.token, "the kubeconfig's token field")
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    if provider := user.auth_provider:
        # Refreshing here could spend a single-use refresh token that kubectl still needs.
        if provider.name == "oidc" and (token := provider.config.get("id-token")):
            return bearer(str(token), "the kubeconfig's id-token field")
        raise InputError(
            f"the kubeconfig's auth-provider {provider.name!r} is not supported: "
            "switch to the provider's exec plugin"
        )
    return ""


async def _run_plugin(plugin: Plugin, cluster: Cluster) -> Credentials:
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
    if done.returncode:
        raise ClusterError(
            f"{name} exited with {done.returncode}: log in again; `kubectl version` shows its error"
        )
    try:
        issued = msgspec.json.decode(done.stdout, type=_ExecCredential).status
    except ValueError:
        issued = _Issued()
    if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
        raise ClusterError(f"{name} printed no ExecCredential: check its arguments")
    lifetime = math.inf
    if issued.expiration_timestamp:
        left = issued.expiration_timestamp.astimezone(UTC) - datetime.now(UTC)
        lifetime = max(left.total_seconds() - RENEW_EARLY, SHORTEST_LIFETIME)
    return Credentials(
        bearer(issued.token, f"the answer of {name}") if issued.token else "",
        issued.client_certificate_data.encode(),
        issued.client_key_data.encode(),
        lifetime,
    )


def _exec_info(plugin: Plugin, cluster: Cluster, interactive: bool) -> str:
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions}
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
