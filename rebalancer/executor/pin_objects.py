"""The objects that pins need. The chart's and kustomize's copies are made from these."""

from importlib import resources
from typing import Any

import yaml


def objects_text() -> str:
    return resources.files(__package__).joinpath("pin_objects.yaml").read_text()


def objects() -> list[dict[str, Any]]:
    """In the order of their creation. The PinSet is state, and is not among them."""
    return list(yaml.safe_load_all(objects_text()))


def title(one: dict[str, Any]) -> str:
    return f"{one['kind']} {one['metadata']['name']}"
