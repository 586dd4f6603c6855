"""The record and the saving, over days of made-up time."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from rebalancer.cluster.history import MAX_BYTES, MOST_ENDED, MOST_MOVES, MOST_RUNS, Record
from rebalancer.cluster.memory import Drain, Landing, Memory
from rebalancer.control.history import with_run
from rebalancer.control.savings import savings, summed_up
from rebalancer.executor.results import Ending, MoveResult, Outcome, RunResult
from rebalancer.planner.plan import Method, MoveSummary
from rebalancer.policy.schema import Pools, PoolSettings
from rebalancer.report.history import history_view
from rebalancer.report.terminal import Terminal
from testbed.world import World

START = datetime(2026, 5, 4, 9, tzinfo=UTC)
SHOP, DATA = "storefront-production", "analytics-production"
POOLS = Pools("team", settings=(PoolSettings("general", price=2.0),), currency="EUR")


def name(number):
    return f"ip-10-42-{number}-117.eu-central-1.compute.internal"


class Days:
    """A pool whose nodes cost 2 an hour, and the record that its runs keep."""

    def __init__(self, size=5):
        self.now, self.nodes, self.record, self.memory = START, {}, Record(), Memory()
        for number in range(size):
            self.join(number, age="3d")

    def join(self, number, age="0s", team="general", **options):
        world = World(self.now)
        world.node(name(number), age=age, labels={"team": team}, **options)
        self.nodes = self.nodes | dict(world.snapshot().nodes)

    def remove(self, *numbers):
        self.nodes = {k: v for k, v in self.nodes.items() if k not in map(name, numbers)}

    def wait(self, **span):
        self.now += timedelta(**span)

    def run(self, empties=(), moves=None, namespace=SHOP, outcome=Outcome.DONE, meanwhile=None):
        """Returns whether the record has to be written."""
        sources = [name(number) for number in (empties if moves is None else moves)]
        self.memory = Memory(
            drains=self.memory.drains + [Drain(name(n), "general", self.now) for n in empties],
            landings=self.memory.landings + [Landing("", s, "", self.now, "") for s in sources],
        )
        pod = (namespace, "checkout-api-7c9d8f6b54-x2lqp", "uid", f"{namespace}/Deployment/api")
        planned = [
            MoveSummary(*pod, "consolidate", "", Method.SURGE, source, "", 1, (), 1)
            for source in sources
        ]
        made = [MoveResult(move, outcome, landed=name(0)) for move in planned]
        before, started, old = self.nodes, self.now, self.record
        if meanwhile:
            meanwhile()
        result = RunResult(
            started, self.now, Ending.FINISHED, "", 0, None, 1, made, [], None, [], [], 0
        )
        new = with_run(old, result, self.memory, before, self.nodes, POOLS)
        self.record = msgspec.json.decode(new.dump(), type=Record)
        return new != old

    def free(self, *numbers):
        self.run(numbers)
        self.wait(minutes=10)
        self.remove(*numbers)
        self.run()

    @property
    def saving(self):
        found = savings(self.record, self.now)
        return found.nodes, found.saved

    def history(self, since=None, namespaces=()):
        return summed_up(self.record, self.now, since, namespaces, self.record.currency)


def test_each_node_that_the_pool_gains_ends_one_saving_for_good():
    days = Days()
    days.free(3, 4)
    days.wait(hours=10)
    assert days.saving == (2, 40)
    assert savings(days.record, days.now).monthly_saving == 2 * 2 * 730
    days.join(5)
    days.join(6, team="another")
    days.wait(hours=5)
    days.run()
    assert days.saving == (1, 50)
    days.join(7)
    days.run()
    days.wait(minutes=20)
    days.remove(5, 7)
    days.run()
    days.wait(days=3)
    assert days.saving == (0, 50)


@pytest.mark.parametrize("old", ["gone", "cordoned", "not ready", "still in service"])
def test_a_replaced_node_is_no_growth(old):
    days = Days()
    days.free(4)
    for number in range(4):
        days.wait(minutes=45)
        days.join(10 + number)
        days.join(number, age="9d", cordoned=old == "cordoned", ready=old != "not ready")
        if old == "gone":
            days.remove(number)
        days.run()
        days.wait(minutes=15)
        days.remove(number)
        days.run()
    assert days.saving == (1, 8)


def test_a_node_that_is_freed_again_is_not_counted_twice():
    days = Days()
    days.free(4)
    days.wait(hours=1)
    days.join(5)
    days.wait(minutes=5)
    days.free(3)
    days.wait(hours=1)
    days.run()
    assert days.saving == (1, 4)


def test_only_nodes_that_we_emptied_and_that_went_count():
    days = Days(6)
    days.run(empties=[3, 4, 5], moves=[4, 5])
    assert (days.saving, days.history().awaited) == ((0, 0), [name(4), name(5)])
    days.wait(minutes=10)
    days.remove(3, 5)
    days.run()
    days.wait(hours=1)
    days.run()
    days.remove(4)
    days.run()
    assert ([node.name for node in days.history().nodes], days.saving) == ([name(5)], (1, 2))


def test_nodes_that_go_one_by_one_all_count_until_the_pool_is_as_large_as_before():
    days = Days()
    days.run([2, 3, 4])
    for number in (4, 2, 3):
        days.wait(minutes=5)
        days.remove(number)
        days.run()
    for left in (2, 1, 0):
        days.wait(hours=2)
        days.join(10 + left)
        days.run()
        assert days.saving[0] == left


def test_a_node_that_goes_during_the_run_counts():
    days = Days()
    days.run([4], meanwhile=lambda: (days.wait(minutes=15), days.remove(4)))
    days.wait(hours=1)
    assert days.saving == (1, 2)


def test_a_node_that_comes_back_under_its_name_saved_only_meanwhile():
    days = Days()
    days.run([4])
    days.wait(minutes=150)
    days.join(4)
    days.wait(days=1)
    days.run()
    assert days.saving == (0, 4)


def test_runs_that_did_nothing_write_nothing():
    days = Days()
    assert not days.run()
    days.free(4)
    for _ in range(5):
        days.wait(hours=7)
        assert not days.run()
        assert not days.run(moves=[1], outcome=Outcome.SKIPPED)
    assert len(days.record.runs) == 1


def test_totals_survive_the_trimming():
    days = Days()
    for number in range(4, 254):
        days.memory = Memory()
        days.run(empties=[number], moves=[number] * 5)
        days.remove(number)
        days.run()
        days.wait(hours=1)
        days.join(number + 1)
        days.wait(hours=2)
    days.run()
    history = days.history()
    assert [*map(len, (history.runs, history.moves))] == [MOST_RUNS, MOST_MOVES]
    assert len(history.nodes) == MOST_ENDED
    assert msgspec.structs.astuple(history.totals) == (START, 250, 1250, 250, 500)


def test_the_record_fits_a_config_map_whatever_was_freed():
    days = Days()
    days.free(4)
    days.wait(hours=1)
    (node,) = days.record.nodes
    nodes = [msgspec.structs.replace(node, name=f"{n:0200}") for n in range(5000)]
    trimmed = msgspec.structs.replace(days.record, nodes=nodes).trimmed(days.now)
    assert MAX_BYTES * 0.9 < len(trimmed.dump()) <= MAX_BYTES
    assert savings(trimmed, days.now).saved == 10_000


def test_since_and_namespaces_and_the_table():
    days = Days()
    days.free(4)
    days.wait(days=2)
    days.run(moves=[1, 2], namespace=DATA)
    days.wait(hours=3)
    recent = days.history(since=days.now - timedelta(hours=5))
    assert (len(recent.runs), len(recent.moves), recent.saved) == (1, 2, 10)
    assert recent.totals.saved == 102
    shop = days.history(namespaces=["store*"])
    assert ([move.namespace for move in shop.moves], len(shop.runs)) == ([SHOP], 1)
    text = Terminal(80).draw(history_view(days.history()))
    assert "about €102 saved; now saving about €1,460 a month" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
