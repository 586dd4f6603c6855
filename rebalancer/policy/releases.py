"""The Helm values in a Flux HelmRelease or an Argo CD Application.

Values that are kept in another file could turn anything off, so they are never guessed.
"""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from rebalancer.errors import InputError
from rebalancer.policy.convert import shown
from rebalancer.policy.descheduler import helm, legacy
from rebalancer.policy.documents import MAX_DEPTH, read_documents

T = TypeVar("T")
Values = dict[str, Any]
_INSTEAD = "import the policy's ConfigMap from the cluster"
_FIRST_CHART_WITH_PROFILES = 30


class _Named(Struct):
    kind: str = ""
    name: str = ""
    namespace: str = ""


class _Reference(_Named, rename="camel"):
    values_key: str = "values.yaml"
    target_path: str = ""


class _FluxChartSpec(Struct, rename="camel"):
    chart: str = ""
    version: str | float = ""
    source_ref: _Named = field(default_factory=_Named)
    values_file: str = ""
    values_files: list[str] = []


class _FluxChart(Struct):
    spec: _FluxChartSpec = field(default_factory=_FluxChartSpec)


class _Flux(Struct, rename="camel"):
    chart: _FluxChart = field(default_factory=_FluxChart)
    chart_ref: _Named = field(default_factory=_Named)
    values: Values | None = None
    values_from: list[_Reference] | None = None
    post_renderers: list[Any] | None = None


class _Parameter(Struct):
    name: str
    value: Any = None


class _ArgoHelm(Struct, rename="camel"):
    values: str | None = None
    values_object: Values | None = None
    value_files: list[str] | None = None
    parameters: list[_Parameter] | None = None
    file_parameters: list[_Parameter] | None = None


class _ArgoSource(Struct, rename="camel"):
    chart: str = ""
    path: str = ""
    repo_url: str = field(default="", name="repoURL")
    target_revision: str | float = ""
    helm: _ArgoHelm | None = None


class _Argo(Struct):
    source: _ArgoSource | None = None
    sources: list[_ArgoSource] | None = None


def values_in_release(
    document: Values, others: Sequence[Any], source: str, notes: list[str]
) -> list[Values]:
    """Empty for any other object, and for a release of another chart."""
    group = str(document.get("apiVersion")).partition("/")[0]
    if (group, document.get("kind")) == ("helm.toolkit.fluxcd.io", "HelmRelease"):
        return _from_flux(document, others, source, notes)
    if (group, document.get("kind")) == ("argoproj.io", "Application"):
        spec = _read(document.get("spec"), _Argo, f"{source}: spec")
        parts = spec.sources or ([spec.source] if spec.source else [])
        return [values for part in parts for values in _from_argo(part, source, notes)]
    return []


def _from_flux(
    document: Values, others: Sequence[Any], source: str, notes: list[str]
) -> list[Values]:
    spec = _read(document.get("spec"), _Flux, f"{source}: spec")
    chart, inline = spec.chart.spec, spec.values or {}
    own = _read(document.get("metadata"), _Named, f"{source}: metadata")
    # An overlay's patch names no chart, and the release's own name is then the only sign.
    if not (key := _policy_key(chart.chart or spec.chart_ref.name or own.name, inline)):
        return []
    if chart.values_file or chart.values_files:
        raise InputError(f"{source}: valuesFiles names files that are not here; {_INSTEAD}")
    values: Values = {}
    for reference in spec.values_from or ():
        if not reference.target_path:
            values = helm.merged(values, _referred(reference, own.namespace, others, source))
        elif key in reference.target_path.split("."):
            raise InputError(f"{source}: valuesFrom sets a part of the policy; {_INSTEAD}")
    if spec.post_renderers:
        notes.append("spec.postRenderers: left out: check that these do not change the policy")
    in_git = chart.source_ref.kind in ("GitRepository", "Bucket")
    return [_complete(helm.merged(values, inline), key, chart.version, in_git, source, notes)]


def _referred(reference: _Reference, namespace: str, others: Sequence[Any], source: str) -> Values:
    for other in others:
        if isinstance(other, dict) and other.get("kind") == reference.kind == "ConfigMap":
            named = _read(other.get("metadata"), _Named, f"{source}: metadata")
            data = _read(other.get("data"), Values, f"{source}: data")
            is_it = named.name == reference.name and named.namespace in ("", namespace)
            if is_it and isinstance(text := data.get(reference.values_key), str):
                return _parsed(text, f"{source}: ConfigMap {shown(named.name)}")
    raise InputError(
        f"{source}: valuesFrom reads {shown(reference.values_key)} of {shown(reference.name)}, "
        f"which is not a ConfigMap in this file; add it, or {_INSTEAD}"
    )


def _from_argo(part: _ArgoSource, source: str, notes: list[str]) -> list[Values]:
    settings = part.helm or _ArgoHelm()
    # Argo CD does not merge the two: valuesObject replaces values.
    values = settings.values_object or _parsed(settings.values or "", f"{source}: helm.values")
    if not (key := _policy_key(part.chart or part.path.strip("./") or part.repo_url, values)):
        return []
    if not (part.chart or part.path or part.helm):
        return []  # This source only lends its files to another.
    if settings.value_files:
        raise InputError(f"{source}: helm.valueFiles names files that are not here; {_INSTEAD}")
    if any(key in parameter.name for parameter in settings.file_parameters or ()):
        raise InputError(f"{source}: helm.fileParameters sets a part of the policy; {_INSTEAD}")
    for parameter in settings.parameters or ():
        path, value = parameter.name.split("."), parameter.value
        if re.search(r"[\[\\]", parameter.name) or len(path) > MAX_DEPTH:
            if key in path:
                raise InputError(f"{source}: cannot apply {shown(parameter.name)}; {_INSTEAD}")
            continue
        value = _as_helm_sets(value) if isinstance(value, str) else value
        for step in reversed(path):
            value = {step: value}
        values = helm.merged(values, value)
    in_git = not (part.chart or part.repo_url.startswith("oci://"))
    return [_complete(values, key, part.target_revision, in_git, source, notes)]


def _as_helm_sets(text: str) -> Any:
    if text.startswith("{") and text.endswith("}"):
        return text[1:-1].split(",")
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _policy_key(chart: str, values: Values) -> str:
    """Where the chart's values hold a policy; empty if it is neither the descheduler nor ours."""
    if helm.POLICY in values or "descheduler" in values or "descheduler" in chart:
        return helm.POLICY
    return "policy" if "rebalancer" in chart else ""


def _complete(
    values: Values, key: str, version: str | float, in_git: bool, source: str, notes: list[str]
) -> Values:
    if isinstance(nested := values.get("descheduler"), dict):  # It is a dependency of the chart.
        values, version = nested, ""
    policy = values.get(key, {})
    if "${" in str(policy):
        raise InputError(f"{source}: the policy holds a ${{variable}}; {_INSTEAD}")
    if in_git:
        if not (isinstance(policy, dict) and policy.keys() & {"profiles", "strategies", "goals"}):
            raise InputError(f"{source}: the policy is in the files of its repository; {_INSTEAD}")
        notes.append("the chart's own values.yaml was not read; check that it adds no limits")
    if key != helm.POLICY:
        return {key: policy or {}}
    minor = re.match(r"[v~^=]?0\.(\d{1,3})\b", str(version))
    is_old = minor and int(minor[1]) < _FIRST_CHART_WITH_PROFILES
    return {key: {}} | ({helm.VERSION: legacy.API_VERSION} if is_old else {}) | values


def _parsed(text: str, source: str) -> Values:
    documents = read_documents(text.encode(errors="replace"), source)
    return _read(documents[0] if documents else None, Values, source)


def _read(value: Any, shape: type[T], source: str) -> T:
    try:
        return msgspec.convert({} if value is None else value, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {error}") from None
