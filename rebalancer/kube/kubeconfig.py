"""Finds the cluster and the user that kubectl would pick."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from rebalancer.errors import InputError
from rebalancer.policy.values import http_url

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
IN_CLUSTER = "in-cluster"


class Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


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


class User(msgspec.Struct, rename="kebab"):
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


def find_target(kubeconfig: Path | None, context: str | None) -> Target:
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
    return Target(name, cluster, user)


def _read(path: Path) -> _File:
    # Parser errors quote the text around the fault, which may be a token: give only its place.
    try:
        document = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        return msgspec.convert(_without_nulls(document or {}), _File)
    except OSError as error:
        raise InputError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"the kubeconfig {path} is not valid YAML{place}: repair it") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a kubeconfig: {error}") from None


def _without_nulls(value: Any) -> Any:
    """kubectl writes null for what is unset."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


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
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    token = SERVICE_ACCOUNT / "token"
    if not (host and port and token.exists()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return Target(IN_CLUSTER, cluster, User(token_file=str(token)))
