"""The options that several commands share."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, Token

from rebalancer.errors import InputError
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Scope
from rebalancer.policy.values import Query, parse_duration

if TYPE_CHECKING:
    from rebalancer.kube.client import Client


def _not_empty(_type: object, tokens: Sequence[Token]) -> str:
    """An unset shell variable must not widen a run to the whole cluster."""
    if not tokens[-1].value.strip():
        raise InputError(f"{tokens[-1].keyword or 'an argument'} is empty: {_FILL_IT}")
    return tokens[-1].value


def _path(type_: object, tokens: Sequence[Token]) -> Path:
    return Path(_not_empty(type_, tokens))


def _file(type_: object, tokens: Sequence[Token]) -> str:
    if (name := _not_empty(type_, tokens)).startswith("-") and name != "-":
        raise InputError(f"expected a file, not the option {name}; for such a name write ./{name}")
    return name


_FILL_IT = "give it a value, or leave it out"
Text = Annotated[str, Parameter(converter=_not_empty)]
# A path, or - for standard input.
File = Annotated[str, Parameter(converter=_file, allow_leading_hyphen=True, metavar="FILE")]
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@Parameter(name="*", group="Cluster and policy")
@dataclass(frozen=True, kw_only=True)
class Connection:
    policy: File = ""
    """A policy, ours or a descheduler's. Without one, the defaults apply."""
    kubeconfig: Annotated[Path | None, Parameter(converter=_path, metavar="FILE")] = None
    """In place of KUBECONFIG, ~/.kube/config or the pod's service account."""
    context: Annotated[str | None, Parameter(converter=_not_empty, metavar="NAME")] = None
    """The kubeconfig's context to use."""
    as_user: Annotated[Text, Parameter(name="--as", metavar="USER")] = ""
    """Act as this user, or as system:serviceaccount:NAMESPACE:NAME."""
    as_groups: Annotated[
        tuple[str, ...],
        Parameter(name="--as-group", metavar="GROUP", env_var_split=lambda _, text: [text]),
    ] = ()
    """Act as a member of this group. Repeatable; needs a user to act as."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """Logs go to standard error."""
    log_format: Literal["auto", "text", "json"] = "auto"
    """auto is text and live progress on a terminal, and JSON lines elsewhere."""

    @property
    def logs_as_text(self) -> bool:
        return sys.stderr.isatty() if self.log_format == "auto" else self.log_format == "text"

    def connect(self, *, read_only: bool) -> AbstractAsyncContextManager["Client"]:
        from rebalancer.kube.client import connect  # The client takes a while to import.

        return connect(
            self.kubeconfig,
            self.context,
            as_user=self.as_user,
            as_groups=self.as_groups,
            read_only=read_only,
        )


@Parameter(name="*", group="Offline")
@dataclass(frozen=True, kw_only=True)
class Source:
    files: Annotated[
        tuple[str, ...],
        Parameter(
            name="--from",
            metavar="FILE",
            allow_leading_hyphen=True,
            env_var_split=lambda _, text: text.split(os.pathsep),
        ),
    ] = ()
    """Read a snapshot, kubectl's output or a folder, and no cluster. Repeatable; - is stdin."""
    at: Annotated[str, Parameter(metavar="TIME")] = ""
    """Answer as of this time, such as 2026-05-04T09:00:00Z. A snapshot has its own."""

    def time(self) -> datetime | None:
        try:
            time = datetime.fromisoformat(self.at) if self.at else None
        except ValueError:
            time = datetime.min  # noqa: DTZ901
        if time and not (time.tzinfo and 2000 <= time.year < 3000):
            raise InputError(f"--at {self.at!r}: give a time with a zone, as 2026-05-04T09:00:00Z")
        return time


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    format: Annotated[Literal["table", "json", "yaml", "html"], Parameter(["--output", "-o"])] = (
        "table"
    )
    """html is one self-contained page."""
    everything: Annotated[bool, Parameter("--all")] = False
    """Cut no list short in a table. The other formats are always whole."""


@Parameter(name="*", group="What may move")
@dataclass(frozen=True, kw_only=True)
class Selection:
    namespace: Annotated[tuple[str, ...], Parameter(alias="-n", metavar="NAME")] = ()
    """Only pods of these namespaces; may hold * and ?. Without it, of all namespaces."""
    all_namespaces: Annotated[bool, Parameter(alias="-A", show=False)] = False
    selector: Annotated[Text, Parameter(alias="-l", metavar="SELECTOR")] = ""
    """Only pods with these labels, such as app=web,tier!=db."""
    node_selector: Annotated[Text, Parameter(metavar="SELECTOR")] = ""
    """Pods leave, and land on, only nodes with these labels."""
    only: Annotated[tuple[str, ...], Parameter(metavar="GOAL")] = ()
    """Only these goals: drain, rules, pending, preferences, consolidate, apart, balance, retire."""
    onto: Annotated[Text, Parameter(metavar="NODES")] = ""
    """Spread onto these nodes: new, names separated by commas, or a label selector."""
    max_moves: Annotated[int | None, Parameter(metavar="N")] = None
    """Make at most this many moves."""
    soak: Annotated[Text, Parameter(metavar="DURATION")] = ""
    """How long a workload's first new pod must stay Ready, in place of limits.soak."""

    def request(self) -> Request:
        only = _goals(listed("--only", self.only)) if self.only else frozenset()
        if (self.max_moves or 0) < 0:
            raise InputError(f"--max-moves {self.max_moves}: give 0 or more")
        scope = Scope(
            namespaces=() if self.all_namespaces else listed("--namespace", self.namespace),
            pod_selector=label_query("--selector", self.selector),
            node_selector=label_query("--node-selector", self.node_selector),
        )
        soak = duration("--soak", self.soak) if self.soak else None
        return Request(only, self.onto, self.max_moves, scope, own_pod(), soak)


def _goals(names: tuple[str, ...]) -> frozenset[str]:
    from rebalancer.planner.goals.ranking import GOALS  # brings in numpy, which --help can spare

    known = [goal.motive.name for goal in GOALS]
    for name in names:
        if name not in known:
            raise InputError(f"--only {name!r} is not a goal: use {', '.join(known)}")
    return frozenset(names)


def duration(option: str, text: str) -> timedelta:
    try:
        return parse_duration(text)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def listed(option: str, values: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(name for value in values for name in value.replace(",", " ").split())
    if values and not names:
        raise InputError(f"{option} is empty: {_FILL_IT}")
    return names


def label_query(option: str, text: str) -> Query:
    try:
        return Query(text)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None


def own_pod() -> tuple[str, str] | None:
    """The pod that this process runs in. Its host name is its name, unless POD_NAME says better."""
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        return None
    try:
        namespace = os.environ.get("POD_NAMESPACE") or _OWN_NAMESPACE.read_text().strip()
    except OSError:
        return None
    return namespace, os.environ.get("POD_NAME") or socket.gethostname()
