"""Arguments, variables, exit codes and pipes."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from rebalancer import __version__
from rebalancer.cli import options
from rebalancer.cli.main import COMMANDS
from rebalancer.policy.schema import Goal
from testbed.cluster import REBALANCER


def installed(*arguments, **settings):
    settings = {"capture_output": True, "stdin": subprocess.DEVNULL, "timeout": 60} | settings
    return subprocess.run([REBALANCER, *map(str, arguments)], text=True, **settings)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plna"], 'Did you mean "plan"'),
        (["plan", "--polcy", "x"], "Did you mean --policy"),
        (["plan", "-o", "xml"], '"table", "json"'),
        (["plan", "--only", "balanse"], "is not a goal"),
        (["plan", "--max-moves", "-1"], "0 or more"),
        (["plan", "--max-moves", "many"], "--max-moves"),
        (["plan", "-l", "app in web"], "not a label selector"),
        (["plan", "--add-nodes", "3"], "POOL=N"),
        (["plan", "--at", "2026-05-04 09:00"], "with a zone"),
        (["plan", "--policy", "/no/such"], "cannot read /no/such"),
        (["plan", "--policy", "/"], "Is a directory"),
        (["plan", "--from", "-", "--policy", "-"], "only once"),
        (["plan", "--from", "\x1b[2Jx"], "\\x1b[2Jx"),
        (["plan"], "kubeconfig"),
        (["run"], "pass --yes"),
        (["cleanup"], "pass --yes"),
        (["audit", "--fail-on", "bad"], '"warning"'),
        (["policy", "check"], "requires an argument"),
        (["plan", "policy.yaml"], "Did not expect 'policy.yaml'"),
        (["snapshot", "-ojson"], "expected a file, not the option -ojson"),
    ],
)
def test_bad_usage_gets_one_line(cli, arguments, cause):
    assert cause in cli(*arguments).complaint


@pytest.mark.parametrize(
    "option",
    ["-n", "-l", "--node-selector", "--only", "--onto", "--policy", "--context", "--kubeconfig"],
)
def test_an_unset_shell_variable_does_not_widen_a_run(cli, option):
    assert "is empty" in cli("run", "--yes", option, "").complaint


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    reply = cli(command, "--help")
    assert reply.code == 0
    assert f"Usage: rebalancer {command}" in reply.out


def test_demo_shows_every_goal_and_some_refusals(cli):
    plan = cli("demo", "-o", "json").data
    assert {move["goal"] for move in plan["moves"]} == set(Goal)
    assert {move["method"] for move in plan["moves"]} == {"evict", "surge"}
    assert {refusal["reason"] for refusal in plan["refusals"]} >= {
        "annotated",
        "budget",
        "downtime",
    }
    assert plan["freed"]
    assert yaml.safe_load(cli("demo", "-o", "yaml").out) == plan


@pytest.mark.parametrize(
    ("arguments", "field", "values"),
    [
        (["-n", "data"], "namespace", {"data"}),
        (["-n", "da*", "-n", "shop"], "namespace", {"data", "shop"}),
        (["-l", "app=checkout"], "workload", {"shop/Deployment/checkout"}),
        (["--only", "rules,preferences"], "goal", {"rules", "preferences"}),
        (["--node-selector", "pool=batch"], "goal", {"consolidate"}),
    ],
)
def test_scope_narrows_the_plan(cli, arguments, field, values):
    moves = cli("demo", "-ojson", *arguments).data["moves"]
    assert {move[field] for move in moves} == values


def test_a_scope_that_matches_nothing_says_so(cli):
    text = cli("demo", "-n", "shpo", "-l", "app=nope", "--node-selector", "x=y").out
    for name in ("named shpo", "--selector app=nope", "--node-selector x=y"):
        assert name in text


@pytest.mark.parametrize(
    ("policy", "note"),
    [
        ("scope: {excludeNamespaces: [aps]}", "is apps meant?"),
        ("scope: {namespaces: [aps]}", "named aps"),
        ("scope: {podSelector: app=wbe}", "scope.podSelector app=wbe"),
        ("pools: {settings: [{name: genral, minNodes: 1}]}", "pools.settings has genral"),
        ("pools: {rules: [{nodes: role=sytem, only: [apps]}]}", "the pool rule role=sytem"),
        ("scope: {excludeNamespaces: [apps, monitoring, 'ci-*']}", None),
    ],
)
def test_a_slip_in_a_policy_gets_a_note(cli, world, save, tmp_path, policy, note):
    (path := tmp_path / "policy.yaml").write_text(policy)
    usual = cli("plan", *save(world), "-o", "json").data["notes"]
    notes = cli("plan", *save(world), "--policy", path, "-o", "json").data["notes"]
    assert [note in added for added in notes if added not in usual] == ([True] if note else [])


def test_help_and_version_work_as_commands(cli):
    assert "Usage: rebalancer plan" in cli("help", "plan").out
    assert cli("version").out.strip() == __version__


def test_a_snapshot_does_not_replace_what_was_meant_as_an_input(cli, world, save, tmp_path):
    (other := tmp_path / "pdbs.json").write_text("{}")
    assert "is no snapshot" in cli("snapshot", *save(world), other).complaint
    assert other.read_text() == "{}"
    assert [cli("snapshot", *save(world), tmp_path / "new.json").code for _ in "12"] == [0, 0]


def test_audit_keeps_to_a_namespace(cli, world, save):
    world.deployment("till", ["a", "a"], namespace="shop")
    findings = cli("audit", *save(world), "-n", "shop", "-o", "json").data["findings"]
    assert [finding["subject"] for finding in findings] == ["shop/Deployment/till"]
    assert "no namespace 'shpo'" in cli("audit", *save(world), "-n", "shpo").complaint


def test_variables_set_options_and_arguments_win(cli, monkeypatch):
    monkeypatch.setenv("REBALANCER_OUTPUT", "json")
    monkeypatch.setenv("REBALANCER_MAX_MOVES", "1")
    monkeypatch.setenv("REBALANCER_SERVICE_HOST", "set for a Service of this name")
    assert len(cli("demo").data["moves"]) == 1
    assert len(cli("demo", "--max-moves", "2").data["moves"]) == 2


def test_audit_fails_only_when_asked(cli, world, save):
    source = save(world)
    severities = {f["severity"] for f in cli("audit", *source, "-o", "json").data["findings"]}
    assert severities
    failed = cli("audit", *source, "--fail-on", "info")
    assert failed.code == 1
    assert "ledger" in failed.out
    world.remove(world.get("PodDisruptionBudget", "ledger"))
    assert cli("audit", *save(world), "--fail-on", "critical").code == 0


@pytest.mark.parametrize("subject", [["deployment/ledger"], ["deploy", "ledger"], ["node/a"]])
def test_explain_names_the_budget(cli, world, save, subject):
    reply = cli("explain", *subject, *save(world))
    assert reply.code == 0
    assert "maxUnavailable: 0" in reply.out
    assert "\n      kubectl -n apps patch " in reply.out  # as a command, which is never wrapped


@pytest.mark.parametrize(("option", "mebibytes"), [("--policy", 1), ("--from", 2048)])
def test_a_file_past_its_limit_is_refused(cli, tmp_path, option, mebibytes):
    with (path := tmp_path / "sparse").open("wb") as file:
        file.truncate((mebibytes << 20) + 1)
    assert f"larger than {mebibytes:,} MiB" in cli("plan", option, path).complaint


def test_policy_commands(cli, tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("limits:\n  moves: 2\n")
    assert "is valid" in cli("policy", "check", path).out
    assert yaml.safe_load(cli("policy", "import", path).out)["limits"] == {"moves": 2}
    assert "limits" in cli("policy", "schema").data["properties"]
    path.write_text("limit:\n  moves: 2\n")
    assert "limits" in cli("policy", "check", "--policy", path).complaint


def test_own_pod_is_known_only_in_a_cluster(monkeypatch):
    monkeypatch.setenv("POD_NAMESPACE", "tools")
    monkeypatch.setenv("POD_NAME", "rebalancer-1")
    assert options.Selection().request().own_pod is None
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert options.Selection().request().own_pod == ("tools", "rebalancer-1")


def test_installed_under_both_names():
    plugin = REBALANCER.with_name("kubectl-rebalance")
    assert subprocess.check_output([plugin, "--version"], text=True).strip() == __version__
    assert json.loads(installed("-n", "data", "demo", "-o", "json").stdout)["kind"] == "Plan"


def test_bash_completes_options():
    script = installed("completion", "bash").stdout
    probe = """
    COMP_WORDS=(rebalancer plan --add); COMP_CWORD=2; COMP_LINE="rebalancer plan --add"
    COMP_POINT=${#COMP_LINE}; _rebalancer; echo "${COMPREPLY[@]}"
    """
    done = subprocess.run(["bash"], input=script + probe, capture_output=True, text=True)
    assert done.stdout.strip() == "--add-nodes"


def test_a_reader_that_leaves_is_no_error_and_a_full_disk_is():
    reading, writing = os.pipe()
    os.close(reading)
    quiet = {"capture_output": False, "stderr": subprocess.PIPE}
    done = installed("demo", stdout=writing, **quiet)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, "")
    with open("/dev/full", "w") as full:
        done = installed("demo", stdout=full, **quiet)
    assert done.returncode == 1
    assert done.stderr == "error: cannot write the output: No space left on device\n"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "msgspec", "structlog", "yaml", "kubernetes_asyncio"}),
        (["run", "--help"], {"aiohttp", "kubernetes_asyncio"}),
        (["demo", "-o", "json"], {"kubernetes_asyncio", "rich", "aiohttp", "structlog", "yaml"}),
        (["plan", "-o", "json"], {"rich.console", "rebalancer.report.view"}),
    ],
)
def test_commands_load_only_what_they_need(arguments, unwanted):
    program = (
        "import sys; from rebalancer.cli.main import dispatch; dispatch(sys.argv[1:]);"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    loaded = set(done.stderr.decode().split())
    assert "cyclopts" in loaded
    assert not loaded & unwanted
