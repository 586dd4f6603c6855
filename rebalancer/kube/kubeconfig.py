"""Finds the cluster and the user that kubectl would pick.

The files are merged here, because kubernetes-asyncio takes the last current context where kubectl
takes the first, and fails on an empty file.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config

from rebalancer.errors import InputError
from rebalancer.policy.convert import SWITCHES
from rebalancer.policy.documents import read_documents
from rebalancer.policy.values import http_url

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IN_CLUSTER = "in-cluster"
_HOST = re.compile(r"(?:[\w*:-]{1,63}(?:\.|\Z)){1,127}", re.ASCII)
_SWITCH_KEYS = ("insecure-skip-tls-verify", "provideClusterInfo")


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, Any] = {}


class User(msgspec.Struct, rename="kebab", omit_defaults=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    username: str = ""
    password: str = ""
    exec: Plugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""


class _Entry(msgspec.Struct):
    """Bodies stay untyped until chosen, so that a flaw in an unused one does no harm."""

    name: str | int = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: dict[str, Any] = {}


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | int = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


@dataclass(frozen=True, slots=True, repr=False)
class Target:
    """One context, with every path made absolute."""

    context: str
    cluster: Cluster
    user: User


def find_target(
    kubeconfig: Path | None, context: str | None, as_user: str = "", as_groups: Sequence[str] = ()
) -> Target:
    """As in kubectl, `as_user` and `as_groups` each replace what the kubeconfig says."""
    target = _look_up(kubeconfig, context)
    target.user.as_user = as_user or target.user.as_user
    target.user.as_groups = list(as_groups) or target.user.as_groups
    return target


def _look_up(kubeconfig: Path | None, context: str | None) -> Target:
    """Looks at --kubeconfig, then $KUBECONFIG, then ~/.kube/config, then the pod's own account."""
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    wanted = [kubeconfig] if kubeconfig else [Path(p) for p in listed.split(os.pathsep) if p]
    paths = [Path(os.path.expanduser(path)) for path in wanted]
    files = {path: _read(path) for path in paths if os.path.exists(path)}
    name = context or next(
        (str(f.current_context) for f in files.values() if f.current_context), ""
    )
    if not (name or kubeconfig) and (target := _in_cluster()):
        return target
    if not files:
        raise InputError(
            f"no kubeconfig at {', '.join(map(str, paths))}: "
            "pass --kubeconfig FILE, or set KUBECONFIG"
        )
    if not name:
        raise InputError(
            f"{', '.join(map(str, files))} sets no current context: pass --context NAME"
        )
    chosen, _ = _pick(files, "context", name, _Context)
    cluster, home = _pick(files, "cluster", chosen.cluster, Cluster)
    _anchor(cluster, home, "certificate_authority")
    user = User()
    if chosen.user:
        user, home = _pick(files, "user", chosen.user, User)
        _anchor(user, home, "token_file", "client_certificate", "client_key")
        if user.exec and os.sep in user.exec.command:
            _anchor(user.exec, home, "command")
    cluster.server = _server_url(cluster.server, name)
    if (tls_name := cluster.tls_server_name) and not _HOST.fullmatch(tls_name):
        raise InputError(f"the tls-server-name of context {name!r} is not a host name: correct it")
    return Target(name, cluster, user)


def _read(path: Path) -> _File:
    """As kubectl does, it takes the first document, and the last of two equal keys."""
    try:
        documents = read_documents(path.read_bytes(), f"the kubeconfig {path}", unique_keys=False)
        return msgspec.convert(_tidy(documents[0] if documents else {}), _File)
    except OSError as error:
        raise InputError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a kubeconfig: {error}") from None


def _tidy(value: Any, key: str = "") -> Any:
    """kubectl writes null for what is unset, and reads yes as true."""
    if isinstance(value, dict):
        return {key: _tidy(item, key) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_tidy(item) for item in value]
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a value holds a NUL character")
    return SWITCHES.get(str(value).lower(), value) if key in _SWITCH_KEYS else value


def _pick(files: dict[Path, _File], section: str, name: str, shape: type[Any]) -> tuple[Any, Path]:
    """The first entry of that name, and the folder that its paths are relative to."""
    known = []
    for path, file in files.items():
        for entry in getattr(file, f"{section}s"):
            if str(entry.name) != name:
                known.append(str(entry.name))
                continue
            try:
                return msgspec.convert(getattr(entry, section), shape), path.absolute().parent
            except msgspec.ValidationError as error:
                raise InputError(f"{path}: the {section} {name!r} is broken: {error}") from None
    choices = ", ".join(map(repr, known[:10])) or "none"
    raise InputError(f"the kubeconfig has no {section} {name!r}; it has {choices}")


def _anchor(entry: msgspec.Struct, home: Path, *fields: str) -> None:
    for field in fields:
        if path := getattr(entry, field):
            setattr(entry, field, str(home / path))


def _server_url(server: str, context: str) -> str:
    url = http_url(server if "://" in server else f"https://{server}")
    if not url or url.username is not None:
        raise InputError(
            f"the cluster of context {context!r} has no usable server: set it to https://HOST:PORT"
        )
    return url.geturl().rstrip("/")


def _in_cluster() -> Target | None:
    found: Any = Configuration()
    token, authority = str(SERVICE_ACCOUNT / "token"), str(SERVICE_ACCOUNT / "ca.crt")
    try:
        load_incluster_config(found, token_filename=token, cert_filename=authority)
    except ConfigException:
        return None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the pod's service account: {error}") from None
    cluster = Cluster(_server_url(found.host, IN_CLUSTER), found.ssl_ca_cert)
    return Target(IN_CLUSTER, cluster, User(token_file=token))
