import re
from pathlib import Path

import pytest
import yaml
from msgspec.structs import fields

from rebalancer.policy import schema
from rebalancer.policy.convert import plain
from rebalancer.policy.descriptions import FIELDS, LIFTS
from rebalancer.policy.load import dump_policy, load_policy
from rebalancer.policy.reference import json_schema, markdown
from rebalancer.policy.schema import Policy, Protection

ROOT = Path(__file__).parents[2]
DEFAULT = ROOT / "config/default.yaml"
EXAMPLES = sorted({*DEFAULT.parent.glob("*.yaml")} - {DEFAULT})


def test_the_default_file_is_the_defaults_with_every_key():
    assert load_policy(DEFAULT.read_bytes(), "default") == (Policy(), [])
    everything = plain(Policy(), defaults=True)
    for goal in everything["goals"].values():
        del goal["scope"], goal["windows"], goal["maxPerNode"]
    assert yaml.safe_load(DEFAULT.read_text()) == everything


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_loads_and_survives_a_dump(path):
    policy, notes = load_policy(path.read_bytes(), path.name)
    assert policy != Policy() and not notes
    assert load_policy(dump_policy(policy).encode(), "dump").policy == policy


def test_the_reference_is_current():
    fix = "run: python -m rebalancer.policy.reference > docs/policy.md"
    assert (ROOT / "docs/policy.md").read_text() == markdown(), fix


@pytest.mark.parametrize("page", ["policy.md", "descheduler.md"])
def test_the_policies_in_the_docs_load(page):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    policies = {dump_policy(load_policy(block.encode(), page).policy) for block in blocks}
    assert len(policies) == 1  # descheduler.md shows one policy, before and after its import


def test_every_key_is_described_and_nothing_else():
    for name, described in FIELDS.items():
        assert described.keys() <= {field.encode_name for field in fields(getattr(schema, name))}
    assert list(LIFTS) == list(Protection)
    root = json_schema()
    for section in (root, *root["$defs"].values()):
        assert section["additionalProperties"] is False
        assert all(field["description"] for field in section["properties"].values())


def test_the_schema_states_types_bounds_and_defaults():
    sections = json_schema()["$defs"]
    ceiling = sections["Consolidate"]["properties"]["ceiling"]
    assert (ceiling["type"], ceiling["maximum"], ceiling["default"]) == ("number", 100, 85)
    assert sections["Window"]["required"] == ["cron", "duration"]
    duration = sections["Window"]["properties"]["duration"]["pattern"]
    assert re.match(duration, "1h30m") and not re.match(duration, "90")
