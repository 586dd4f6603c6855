"""Pins as the chart and the kustomize component install them, and what the account may do."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from rebalancer.cluster.marks import expiry_text
from rebalancer.executor.pin_objects import objects
from rebalancer.executor.results import Outcome
from testbed import pins, runs
from testbed.api import Api, ApiError
from testbed.chart import ACCOUNT, ROOT, grants, install, render
from testbed.tools import tool

PODS = "/api/v1/namespaces/apps/pods"
RIGHTS = {
    ("patch", "", "pods/status", ""),
    ("create", "rebalancer.internal", "pinsets", ""),
    ("patch", "rebalancer.internal", "pinsets", "rebalancer-pins"),
}


def specs(rendered):
    return {(one["kind"], one["metadata"]["name"]): one.get("spec") for one in rendered}


def test_the_chart_and_the_component_add_the_commands_objects_and_three_rights(tmp_path):
    for name in ("cronjob", "pins"):
        (tmp_path / name).symlink_to(ROOT / "manifests/kustomize" / name)
    overlay = {"resources": ["cronjob"], "components": ["pins"]}
    (tmp_path / "kustomization.yaml").write_text(yaml.dump(overlay))
    built = subprocess.check_output([tool("kustomize"), "build", tmp_path], text=True)

    for rendered in (render(pins=True), list(yaml.safe_load_all(built))):
        assert specs(rendered).items() >= specs(objects()).items()
        assert grants(rendered) - grants(render()) == RIGHTS
        assert "PinSet" not in {one["kind"] for one in rendered}


def test_the_chart_adds_no_pins_unasked_in_a_dry_run_or_before_1_30():
    assert not specs(render()).keys() & specs(objects()).keys()
    assert render(pins=True, dryRun=True) == render(dryRun=True)
    gentle = {"methods": dict.fromkeys(("surge", "steer", "handOver"), False)}
    with pytest.raises(ChildProcessError, match="pins need"):
        render("1.29.8", pins=True, policy=gentle)


@pytest.mark.parametrize("pin", [True, False])
def test_the_policys_switch_reaches_the_installed_policy(pin):
    rendered = render(policy={"methods": {"pin": pin}})
    [text] = [text for one in rendered for text in one.get("data", {}).values()]
    assert yaml.safe_load(text)["methods"]["pin"] is pin


def loaded(cluster):
    world = runs.with_system_pool()
    world.deployment("web", on=["system"], cpu=1)
    world.pod("bound", "work")
    world.pod("waiting", None, schedulerName="none")
    world.pod("nominated", None, schedulerName="none")["status"]["nominatedNodeName"] = "system"
    cluster.load(world)


def pin(seconds):
    until = expiry_text(datetime.now(UTC) + timedelta(seconds=seconds))
    return {"pins": {"apps.x-": {"nodes": ["work"], "until": until}}}


def test_the_account_makes_a_pinned_move_and_can_do_no_more_with_those_rights(cluster):
    loaded(cluster)
    kubeconfig = install(cluster, pins=True)

    result = runs.run(kubeconfig, runs.SYSTEM_POOL, request=runs.only("web"))

    assert [(m.outcome, m.move.pinned) for m in result.moves] == [(Outcome.DONE, True)]
    assert (cluster.homes("web"), pins.stored(cluster), result.notes) == (["work"], {}, [])
    assert cluster.rebalancer("pins", "check", kubeconfig=kubeconfig).returncode == 0

    account = Api(cluster.plane.port, cluster.token_for(ACCOUNT), cluster.plane.ca)
    nominate, labelled = {"status": {"nominatedNodeName": "work"}}, {"labels": {"x": "y"}}
    for path, change in [(f"{PODS}/waiting/status", nominate), (pins.PIN_SET, pin(10))]:
        assert account.patch(f"{path}?dryRun=All", change)["kind"] != "Status"
    for path, change, says in [
        (f"{PODS}/bound/status", nominate, "may only nominate"),
        (f"{PODS}/nominated/status", nominate, "may only nominate"),
        (f"{PODS}/waiting/status", {"status": {"phase": "Failed"}}, "may only nominate"),
        (f"{PODS}/waiting/status", nominate | {"metadata": labelled}, "may only nominate"),
        (pins.PIN_SET, pin(60), "end within 15 s"),
        (pins.PIN_SET, {"metadata": labelled}, "may set only pins"),
        (pins.POLICY, {"spec": {"failurePolicy": "Fail"}}, " cannot "),
        (pins.BINDING, {"metadata": labelled}, " cannot "),
    ]:
        with pytest.raises(ApiError, match=says):
            account.patch(f"{path}?dryRun=All", change)


def test_an_account_without_the_rights_says_so_once_and_steers_with_taints(cluster):
    loaded(cluster)
    pins.install(cluster)

    result = runs.run(install(cluster), runs.SYSTEM_POOL, request=runs.only("web"))

    assert [(m.outcome, m.move.pinned) for m in result.moves] == [(Outcome.DONE, False)]
    [note] = result.notes
    assert "patch pods/status" in note
    assert runs.memory(cluster).pin_fault
