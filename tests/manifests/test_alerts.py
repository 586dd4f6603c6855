"""Each alert fires when it should and not before, by promtool's own evaluation."""

import re
import subprocess

import pytest
import yaml

from rebalancer.control.metrics import FAMILIES, LABELS
from testbed.chart import CHART
from testbed.debian import debian_tool

RULES = CHART / "files/alerts.yaml"
DAYS = "x3000"  # minutes
UP = {"build_info": f"1{DAYS}", "last_success_timestamp_seconds": f"0+60{DAYS}"}
BLOCKED = 'refusals{goal="apart",reason="budget",pod="%s"}'
LANDINGS = 'landings_total{predicted="%s"}'

# The series, the last time at which all is quiet, and then the alert that fires and when.
CASES = {
    "healthy": (
        UP
        | {
            'refusals{goal="balance",reason="no-gain"}': f"5{DAYS}",
            'mark_expiry_timestamp_seconds{kind="pdb"}': f"0{DAYS}",
            LANDINGS % "true": f"0+9{DAYS}",
            LANDINGS % "false": f"0+1{DAYS}",
        },
        "40h",
        None,
    ),
    "blocked across a restart": (
        UP | {BLOCKED % "a": "1x600", BLOCKED % "b": "_x615 1x2000"},
        "23h",
        ("BlockedForADay", "25h"),
    ),
    "mark": (
        UP | {'mark_expiry_timestamp_seconds{kind="pdb"}': f"3600{DAYS}"},
        "85m",
        ("MarkOutlivedItsExpiry", "100m"),
    ),
    "stopped succeeding": (
        UP | {"last_success_timestamp_seconds": f"60{DAYS}"},
        "110m",
        ("NotSucceeding", "130m"),
    ),
    "never succeeded": ({"build_info": f"1{DAYS}"}, "50m", ("NotSucceeding", "70m")),
    "absent": ({"build_info": "1x10"}, "50m", ("Absent", "90m")),
    "policy": (UP | {"policy_valid": "1x10 0x100"}, "12m", ("PolicyBroken", "20m")),
    "landings": (
        UP | {LANDINGS % "true": "0+1x100", LANDINGS % "false": "0+1x100"},
        "2m",
        ("LandingsMispredicted", "20m"),
    ),
    "paused": (UP | {"paused": f"1{DAYS}"}, "23h", ("PausedForADay", "25h")),
}


@pytest.mark.parametrize("case", CASES)
def test_alert(case, tmp_path):
    series, quiet_at, fires = CASES[case]
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    checks = [{"expr": firing, "eval_time": quiet_at, "exp_samples": []}]
    if fires:
        sample = {"labels": f'{{alertname="Rebalancer{fires[0]}"}}', "value": 1}
        checks.append({"expr": firing, "eval_time": fires[1], "exp_samples": [sample]})
    inputs = [{"series": f"rebalancer_{name}", "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [test]}))
    promtool = debian_tool("promtool", "promtool", "prometheus")
    done = subprocess.run(
        [promtool, "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_name_only_metrics_and_label_values_that_exist():
    text = RULES.read_text()
    assert set(re.findall(r"rebalancer_\w+", text)) <= {family.name for family in FAMILIES}
    matchers = re.findall(r'(\w+)=~?"([^"]+)"', text)
    assert matchers
    for label, values in matchers:
        assert set(values.split("|")) <= set(LABELS[label])
