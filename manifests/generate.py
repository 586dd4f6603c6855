"""Rewrites the files that are made from others. Run `python -m manifests.generate` at the root."""

import json
from pathlib import Path

import yaml

from rebalancer.control.metrics import FAMILIES, LABELS
from rebalancer.executor.pin_objects import objects_text
from rebalancer.policy.reference import json_schema
from testbed.chart import CHART, ROOT, render_text

KINDS = ("CronJob", "Deployment", "Job")
HEADER = "# Made from manifests/chart by manifests/generate.py. Change it in an overlay.\n"
PINS_HEADER = "# Copied from rebalancer/executor/pin_objects.yaml by manifests/generate.py.\n"
NAMESPACE = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {
        "name": "rebalancer",
        "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
    },
}
TABLE_MARK = "<!-- The rest of this page is made by manifests/generate.py. -->\n"


def generated() -> dict[Path, str]:
    page = ROOT / "docs/metrics.md"
    files = {
        CHART / "values.schema.json": values_schema(),
        CHART / "files/pins.yaml": PINS_HEADER + objects_text(),
        page: page.read_text().partition(TABLE_MARK)[0] + TABLE_MARK + metrics_tables(),
    }
    for kind in KINDS:
        files |= _kustomization(kind.lower(), "Kustomization", [NAMESPACE, *_render(kind=kind)])
    without_pins = _render()
    added = [obj for obj in _render(pins=True) if obj not in without_pins]
    return files | _kustomization("pins", "Component", added)


def _render(**values: object) -> list[dict]:
    values = {"image": {"repository": "rebalancer"}, "cleanupHook": False} | values
    return list(filter(None, yaml.safe_load_all(render_text(values))))


def _kustomization(folder: str, kind: str, objects: list[dict]) -> dict[Path, str]:
    version = "v1alpha1" if kind == "Component" else "v1beta1"
    kustomization = {
        "apiVersion": f"kustomize.config.k8s.io/{version}",
        "kind": kind,
        "resources": ["resources.yaml"],
    }
    # Written anew, because Helm's releases differ in their white space.
    resources = yaml.dump_all(sorted(objects, key=_confinement_first), Dumper=_Dumper, width=100)
    base = ROOT / "manifests/kustomize" / folder
    return {
        base / "kustomization.yaml": HEADER + yaml.safe_dump(kustomization),
        base / "resources.yaml": HEADER + resources,
    }


def values_schema() -> str:
    """The chart's own part is kept; the policy's part is the product's."""
    schema = json.loads((CHART / "values.schema.json").read_text())
    policy = _rules_only(json_schema())
    root = {key: value for key, value in policy.items() if key not in ("$schema", "$id", "$defs")}
    schema["properties"]["policy"], schema["$defs"] = root, policy["$defs"]
    return json.dumps(schema, indent=2) + "\n"


def metrics_tables() -> str:
    lines = ["", "## Metrics", "", "| Name | Labels | From | Meaning |", "|---|---|---|---|"]
    for family in FAMILIES:
        labels = ", ".join(f"`{label}`" for label in family.labels)
        source = "`watch`" if family.watch_only else "all"
        lines.append(f"| `{family.name}` | {labels} | {source} | {family.help} |")
    lines += ["", "## Labels", "", "| Label | Values |", "|---|---|"]
    for label, values in LABELS.items():
        shown = "The release" if label == "version" else ", ".join(f"`{v}`" for v in values)
        lines.append(f"| `{label}` | {shown} |")
    lines += ["", "## Alerts", "", "| Name | Holds for | Meaning |", "|---|---|---|"]
    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    for rule in group["rules"]:
        text = " ".join(rule["annotations"].values())
        text = text.replace("{{ $labels.", "*").replace(" }}", "*")
        lines.append(f"| `{rule['alert']}` | {rule.get('for', '')} | {text} |")
    return "\n".join(lines) + "\n"


def _rules_only(schema):
    if isinstance(schema, dict):
        prose = ("title", "description", "default", "examples")
        return {key: _rules_only(value) for key, value in schema.items() if key not in prose}
    return [*map(_rules_only, schema)] if isinstance(schema, list) else schema


def _confinement_first(obj: dict) -> tuple:
    first = obj["kind"] == "Namespace" or obj["kind"].startswith("ValidatingAdmissionPolicy")
    return not first, obj["kind"] in KINDS, obj["kind"], obj["metadata"]["name"]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


if __name__ == "__main__":
    for _ in range(2):  # the bases are rendered from the chart, of which the first pass makes part
        for path, text in generated().items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
