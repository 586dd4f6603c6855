"""Reads a policy file, ours or the descheduler's, and writes ours."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from rebalancer.errors import InputError
from rebalancer.policy.checks import check
from rebalancer.policy.convert import Converter, Invalid, plain, shown
from rebalancer.policy.descheduler.importer import import_policy, is_descheduler
from rebalancer.policy.documents import read_documents
from rebalancer.policy.releases import values_in_release
from rebalancer.policy.schema import Policy

_Found = tuple[dict[str, Any], str]  # A policy, and the name that errors give it.
_KINDS = ("Policy", "DeschedulerPolicy", "KubeDescheduler")


class Loaded(NamedTuple):
    policy: Policy
    notes: list[str]  # what an import changed or left out, a line each


def load_policy(data: bytes, source: str) -> Loaded:
    documents = read_documents(data, source)
    if not documents:
        # A file that was cut short must not widen the scope to the whole cluster.
        raise InputError(f"{source}: is empty; for the defaults, write `kind: Policy` in it")
    notes: list[str] = []
    found = list(_policies(documents, source, notes))
    if not found:
        raise InputError(
            f"{source}: holds no policy; give a rebalancer or descheduler policy, "
            "its ConfigMap, Helm values, HelmRelease or Application, or a KubeDescheduler"
        )
    if len(found) > 1:
        raise InputError(f"{source}: holds {len(found)} policies; keep one, or use profiles")
    document, source = found[0]
    try:
        if is_descheduler(document):
            return Loaded(import_policy(document, notes), notes)
        return Loaded(Converter(check).read(document, Policy), notes)
    except Invalid as fault:
        raise InputError(f"{source}: {fault}") from None


def _policies(documents: list[Any], source: str, notes: list[str]) -> Iterator[_Found]:
    """The policies in documents, which may be any of a release's manifests."""
    for document in documents:
        if not isinstance(document, dict):
            found = "text" if isinstance(document, str) else shown(document)
            raise InputError(f"{source}: expected keys such as `goals:`, not {found}")
        kind, items, data = document.get("kind"), document.get("items"), document.get("data")
        if str(kind).endswith("List") and isinstance(items, list):
            yield from _policies(items, source, notes)
        elif kind == "ConfigMap" and isinstance(data, dict):
            for key, text in data.items():
                if isinstance(text, str) and (key == "policy.yaml" or "DeschedulerPolicy" in text):
                    inner = f"{source}: data[{shown(key)}]"
                    held = read_documents(text.encode(errors="replace"), inner)
                    yield from _policies(held, inner, notes)
        elif values := values_in_release(document, documents, source, notes):
            yield from _policies(values, source, notes)
        elif isinstance(nested := document.get("descheduler"), dict):  # as a chart's dependency
            yield {"deschedulerPolicy": {}} | nested, f"{source}: descheduler"
        elif isinstance(nested := document.get("policy"), dict):  # our chart's values
            yield nested, f"{source}: policy"
        elif "metadata" not in document or kind in _KINDS:
            yield document, source


def dump_policy(policy: Policy) -> str:
    """YAML with only what differs from the defaults."""
    document = {"apiVersion": policy.api_version, "kind": policy.kind} | plain(policy)
    return yaml.safe_dump(document, sort_keys=False, width=100, allow_unicode=True)
