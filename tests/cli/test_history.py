"""`history`, and the record that runs keep for it."""

import json
import re
from pathlib import Path

import pytest
from msgspec.structs import fields

from rebalancer.cluster.history import PastMove, PastRun
from rebalancer.report.history import FreedNode, History, Totals
from rebalancer.report.skipped import Skipped
from testbed import runs
from testbed.monitoring import total
from testbed.proxy import Fault, FaultProxy
from testbed.world import World

FIRST, SECOND, THIRD = (f"ip-10-42-{n}-117.eu-central-1.compute.internal" for n in (101, 102, 103))
SHOP, DATA = "storefront-production", "analytics-production"
RECORD = "/api/v1/namespaces/kube-system/configmaps/rebalancer-history"
PRICED = {"pools": {"currency": "EUR", "settings": [{"name": "default", "price": 360}]}}


def packable():
    world = World()
    world.nodes(FIRST, SECOND)
    world.pod("fixed", on=SECOND, cpu=1, namespace=DATA)
    world.deployment("web", [FIRST], namespace=SHOP, cpu=0.2)
    world.deployment("etl", [FIRST], namespace=DATA, cpu=0.2)
    world.autoscaler(default=1)
    return world


def test_the_saving_starts_when_a_node_goes_and_stops_when_its_pool_grows(cluster, tmp_path):
    def history(*options, **how):
        done = cluster.rebalancer("history", *options, "-o", "json", **how)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def run():
        options = ("--yes", "--only", "consolidate", "--metrics-file", tmp_path / "run.prom")
        assert cluster.rebalancer("run", *options, policy=PRICED).returncode == 0
        return (tmp_path / "run.prom").read_text()

    cluster.load(packable())
    assert "No run has moved a pod yet" in cluster.rebalancer("history").stdout
    assert total(run(), "saved_nodes") == 0
    emptied = history("-n", SHOP, "--since", "1h")
    assert (emptied["awaited"], emptied["nodes"], emptied["totals"]["moves"]) == ([FIRST], [], 2)
    assert [(move["namespace"], move["landed"]) for move in emptied["moves"]] == [(SHOP, SECOND)]

    cluster.kubectl("delete", "node", FIRST)
    assert total(run(), "saved_monthly_cost") == 360 * 730
    written = cluster.api.get(RECORD)
    assert total(run(), "saved_cost") > 0
    assert cluster.api.get(RECORD) == written

    with FaultProxy(cluster.kubeconfig) as proxy:
        gone = history(kubeconfig=proxy.kubeconfig)
    read = {call.path.rpartition("/")[2] for call in proxy.calls}
    assert read == {"version", "configmaps", "nodes"}
    assert ([node["name"] for node in gone["nodes"]], gone["currency"]) == ([FIRST], "EUR")

    more = World()
    more.node(THIRD, age="0s")
    cluster.add(more.all("Node"))
    stopped = history()
    assert (stopped["monthlySaving"], len(stopped["runs"])) == (0, 1)
    assert history()["saved"] == stopped["saved"] > 0


@pytest.mark.parametrize(("text", "said"), [('{"version": 2}', "upgrade"), ("{", "start anew")])
def test_a_record_that_cannot_be_read_is_left_as_it_is(cluster, text, said):
    world = packable()
    world.make("v1", "ConfigMap", "rebalancer-history", "kube-system", data={"history.json": text})
    cluster.load(world)
    result = runs.run(cluster)
    assert (result.exit_code, len(result.moves), result.savings) == (0, 2, None)
    assert any(said in note for note in result.notes)
    assert cluster.api.get(RECORD)["data"] == {"history.json": text}
    refused = cluster.rebalancer("history")
    assert (refused.returncode, said in refused.stderr) == (1, True)


def test_a_write_that_is_refused_does_not_fail_the_run(cluster):
    cluster.load(packable())
    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(Fault.FORBIDDEN, lambda call: "history.json" in str(call.body))
        result = runs.run(proxy)
    assert (result.exit_code, result.ending, len(result.moves)) == (0, "finished", 2)
    assert any("history was not brought up to date" in note for note in result.notes)


@pytest.mark.parametrize("struct", [History, PastRun, PastMove, FreedNode, Totals, Skipped])
def test_the_output_page_names_every_field(struct):
    page = (Path(__file__).parents[2] / "docs/output.md").read_text()
    entry = page.partition(f"**{struct.__name__}**")[2].partition("\n\n")[0]
    named = {"apiVersion", *re.findall(r"`(\w+)`", entry)}
    assert {field.encode_name for field in fields(struct)} <= named


@pytest.mark.parametrize("since", ["yesterday", "-2h", "2026-13-01", "7"])
def test_a_bad_since_is_refused(cli, since):
    assert "such as 7d" in cli("history", f"--since={since}").complaint
