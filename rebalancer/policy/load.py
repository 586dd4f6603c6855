"""Reads a policy file, ours or the descheduler's, and writes ours."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from rebalancer.errors import InputError
from rebalancer.policy.checks import check
from rebalancer.policy.convert import Converter, Invalid, plain, shown
from rebalancer.policy.descheduler.importer import import_policy, is_descheduler
from rebalancer.policy.documents import read_documents
from rebalancer.policy.schema import Policy


class Loaded(NamedTuple):
    policy: Policy
    notes: list[str]  # what an import changed or left out, a line each


def load_policy(data: bytes, source: str) -> Loaded:
    documents = read_documents(data, source)
    if not documents:
        # A file that was cut short must not widen the scope to the whole cluster.
        raise InputError(f"{source}: is empty; for the defaults, write `kind: Policy` in it")
    found = [policy for document in documents for policy in _policies(document, source)]
    if not found:
        raise InputError(
            f"{source}: holds no policy; give a rebalancer or descheduler policy, "
            "its ConfigMap, or its Helm values"
        )
    if len(found) > 1:
        raise InputError(f"{source}: holds {len(found)} policies; keep one, or use profiles")
    document, source = found[0]
    notes: list[str] = []
    try:
        if is_descheduler(document):
            return Loaded(import_policy(document, notes), notes)
        return Loaded(Converter(check).read(document, Policy), notes)
    except Invalid as fault:
        raise InputError(f"{source}: {fault}") from None


def _policies(document: Any, source: str) -> Iterator[tuple[dict[str, Any], str]]:
    """The policies in a document, which may be any of a release's manifests."""
    if not isinstance(document, dict):
        found = "text" if isinstance(document, str) else shown(document)
        raise InputError(f"{source}: expected keys such as `goals:`, not {found}")
    items, data = document.get("items"), document.get("data")
    if document.get("kind") == "List" and isinstance(items, list):
        for item in items:
            yield from _policies(item, source)
    elif document.get("kind") == "ConfigMap" and isinstance(data, dict):
        for key, text in data.items():
            if isinstance(text, str) and (key == "policy.yaml" or "DeschedulerPolicy" in text):
                inner = f"{source}: data[{shown(key)}]"
                for policy in read_documents(text.encode(errors="replace"), inner):
                    yield from _policies(policy, inner)
    elif isinstance(nested := document.get("descheduler"), dict):  # as another chart's dependency
        yield {"deschedulerPolicy": {}} | nested, f"{source}: descheduler"
    elif isinstance(nested := document.get("policy"), dict):  # our chart's values
        yield nested, f"{source}: policy"
    elif "metadata" not in document or document.get("kind") in ("Policy", "DeschedulerPolicy"):
        yield document, source


def dump_policy(policy: Policy) -> str:
    """YAML with only what differs from the defaults."""
    document = {"apiVersion": policy.api_version, "kind": policy.kind} | plain(policy)
    return yaml.safe_dump(document, sort_keys=False, width=100, allow_unicode=True)
