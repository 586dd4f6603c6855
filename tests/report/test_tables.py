"""A plan in a terminal, with names as long as real ones."""

import io
import re
from random import Random

import pytest
from msgspec.structs import replace

from rebalancer.cli.output import terminal
from rebalancer.planner.plan import NodeLoad, PoolSummary
from rebalancer.policy.schema import Mode
from rebalancer.report.names import shared_domain, shortened
from rebalancer.report.plan import plan_view
from rebalancer.report.terminal import Terminal

DOMAIN = ".eu-central-1.compute.internal"
NAMING = {
    "eks": lambda n: f"ip-10-142-{100 + n}-{200 - n}{DOMAIN}",
    "gke": lambda n: f"gke-production-europe-west4-{('main', 'highmem')[n % 2]}-8f3a1c2e-x{n:03}",
    "aks": lambda n: f"aks-{('system', 'userpool')[n % 2]}-31415926-vmss{n:06}",
    "middle": lambda n: f"{'ab'[n % 2]}-datacentre-frankfurt-rack{n:02}-general-purpose-worker",
}


def drawn(plan, width=None, **settings):
    return Terminal(width, **settings).draw(plan_view(plan))


def part(text, heading):
    return re.search(rf"(?ms)^{heading}.*?(?=^\S|\Z)", text)[0]


def renamed(plan, naming):
    new = {node.name: naming(n) for n, node in enumerate(plan.nodes)}
    return replace(
        plan,
        nodes=[replace(node, name=new[node.name]) for node in plan.nodes],
        moves=[replace(m, source=new[m.source], target=new[m.target]) for m in plan.moves],
        freed=[replace(hold, node=new[hold.node]) for hold in plan.freed],
        refusals=[replace(refusal, node=new[refusal.node]) for refusal in plan.refusals],
    )


def meant_by(short, names):
    pattern = re.compile(".*".join(map(re.escape, short.split("…"))))
    return [name for name in names if pattern.fullmatch(name.removesuffix(DOMAIN))]


@pytest.mark.parametrize("naming", NAMING)
@pytest.mark.parametrize("width", [80, 120])
def test_a_move_takes_one_line_and_its_names_fit_nothing_else(stock_plan, width, naming):
    plan = renamed(stock_plan, NAMING[naming])
    text = drawn(plan, width)
    # A command is never wrapped, so that it can be pasted.
    assert max(len(line) for line in text.splitlines() if "  kubectl " not in line) <= width
    rows = re.findall(r"(?m)^    \d+ +(\S+) +(\S+) +(\S+)", part(text, "MOVES"))
    pods = [f"{move.namespace}/{move.pod}" for move in plan.moves]
    nodes = [node.name for node in plan.nodes]
    found = [(*meant_by(p, pods), *meant_by(a, nodes), *meant_by(b, nodes)) for p, a, b in rows]
    assert len(found) > 10
    assert sorted(found) == sorted(
        (pod, move.source, move.target) for pod, move in zip(pods, plan.moves, strict=True)
    )


def test_a_narrow_table_keeps_how_and_why_in_notes(stock_plan):
    moves = [replace(move, why=f"cause {n}") for n, move in enumerate(stock_plan.moves)]
    text = drawn(replace(stock_plan, moves=moves), 80)
    for move in moves:
        label = re.search(rf"(?m){move.pod[-5:]} .*(\[\d+\])$", text)[1]
        assert re.search(rf"(?m)^    {re.escape(label)} {move.method}\S*: {move.why}$", text)


def test_the_shared_domain_is_said_once_but_a_pipe_has_whole_names(stock_plan):
    assert drawn(stock_plan, 120).count(DOMAIN) == 1
    whole = drawn(stock_plan)
    for move in stock_plan.moves:
        assert re.search(f"{move.namespace}/{move.pod} +{move.source} +{move.target}", whole)


@pytest.mark.parametrize(
    ("nodes", "domain"),
    [
        ({"a.ec2.internal", "b.ec2.internal", "virtual"}, ".ec2.internal"),
        ({"a.example.com", "a"}, ""),
        ({"10.0.0.1", "11.0.0.1"}, ""),
        (set(), ""),
    ],
)
def test_only_a_domain_that_tells_no_nodes_apart_is_dropped(nodes, domain):
    assert shared_domain(nodes) == domain


def test_a_taint_in_the_domain_of_the_nodes_keeps_its_key(stock_plan):
    why = f"it does not tolerate gpu{DOMAIN}/model"
    plan = replace(stock_plan, moves=[replace(stock_plan.moves[0], why=why)])
    assert why in drawn(plan, 120)


@pytest.mark.parametrize("seed", range(30))
def test_shortened_names_stay_distinct(seed):
    random = Random(seed)
    base, width = (
        "storefront-production/storefront-recommendations-trainer-0",
        random.randint(12, 50),
    )
    names = {base[:at] + "X" + base[at + 1 :] for at in random.sample(range(len(base)), 12)}
    short = shortened(names, width)
    assert len(set(short.values())) == len(names)
    assert max(map(len, short.values())) <= width


def test_a_plan_speaks_of_the_future_and_money_has_its_currency(stock_plan):
    text = drawn(stock_plan)
    assert not re.search(r"emptied|is \d+% used|\bfrees\b|(?<!be )freed$", text)
    assert f"would free {len(stock_plan.freed)} nodes" in text
    savings = [stock_plan.monthly_saving] * 2 + [one.monthly_saving for one in stock_plan.advice]
    assert re.findall(r"(\S+) a month", text) == [f"${saving:,.0f}" for saving in savings]
    assert "$/HOUR" in text
    for hold in stock_plan.freed:
        assert re.search(rf"{hold.node} +{hold.pool} +\${hold.hourly_cost:.3f} +\d+ moves?", text)


@pytest.mark.parametrize(("full", "row"), [(2, "full-1"), (40, "full-0 and 39 more")])
def test_every_node_that_stays_has_its_reason(stock_plan, full, row):
    pool = next(pool.name for pool in stock_plan.pools if pool.mode is Mode.PACK)
    more = [("bare", pool, 5), ("gpu", "gpu", 5), *((f"full-{n}", pool, 80) for n in range(full))]
    plan = replace(
        stock_plan,
        nodes=stock_plan.nodes + [NodeLoad(*at, load, load, 3, 3) for *at, load in more],
        pools=[*stock_plan.pools, PoolSummary("gpu", Mode.SPREAD, "it is fixed", "", 1, 0, 0)],
    )
    stays = part(drawn(plan, everything=True), "NODES THAT STAY")
    freed = {hold.node for hold in plan.freed}
    assert {node.name for node in plan.nodes if node.name not in stays} == freed
    for refusal in plan.refusals:
        assert re.search(f"{refusal.node} .*{refusal.pod}.*{re.escape(refusal.detail)}", stays)
    assert re.search(f"{row} +it would not be underused", stays)
    assert re.search(r"gpu +pool gpu is not being packed: it is fixed", stays)


def test_only_the_terms_in_use_are_explained(make_plan):
    terms = re.findall(r"(?m)^  ([a-z]+): [a-z]", drawn(make_plan()))
    assert terms == ["load", "pack", "wave", "to", "evict", "steer"]


@pytest.mark.parametrize(("columns", "width"), [("80", 80), ("", None), ("0", None), ("x", None)])
def test_columns_sets_the_width_of_a_pipe(monkeypatch, columns, width):
    monkeypatch.setenv("COLUMNS", columns)
    assert terminal(io.StringIO()).width == width
