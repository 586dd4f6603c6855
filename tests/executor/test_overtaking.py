"""Someone's drain begins while an evicted StatefulSet pod takes long to stop."""

import pytest

from rebalancer.executor.flight import Phase
from rebalancer.executor.results import Observer, Outcome
from rebalancer.planner.request import Request
from testbed import runs
from testbed.outcomes import app
from testbed.placement import HOST, avoids, spreads
from testbed.shapes import app_of
from testbed.simulation import Delays, play, with_pins
from testbed.world import World

STOP = 100
REQUEST = Request(only=frozenset({"rules", "drain"}))
PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}


def two_moves(db=None, lone=None):
    """Only `new` takes the database's pod, and the lone replica would like it best too."""
    world, for_db = World(), {"db": "true"}
    world.node("old", cpu=8, labels=for_db, taints=["retired:NoSchedule"])
    world.node("home", cpu=4, labels=for_db)
    world.node("new", cpu=8, labels=for_db)
    world.node("spare", cpu=7)
    world.node("drained", cpu=7, pool="other")
    world.statefulset("db", on=["old", "home"], cpu=4, nodeSelector=for_db, **db or {})
    world.deployment("lone", on=["drained"], **lone or {})
    world.pdb("lone", minAvailable=1)
    return world


def played(world, pins=False, cordoned="drained"):
    """By app, when its new pod was bound."""
    snapshot = with_pins(world.snapshot()) if pins else world.snapshot()
    options = {"start": lambda pod: (2, None), "delays": Delays(stop=STOP), "cordoned": cordoned}
    run = play(snapshot, runs.limited(), world.now, REQUEST, **options)
    assert {result.outcome for result in run.ledger.moves} == {Outcome.DONE}
    return {app(move): run.times[move.uid][Phase.STARTING] for move in run.moves}


@pytest.mark.parametrize("pins", [False, True])
@pytest.mark.parametrize(
    "lone",
    [{}, {"cpu": 4}, avoids("lone"), {"cpu": 5, "nodeSelector": {HOST: "spare"}}],
    ids=["small", "just-fits", "own-rules", "cannot-go-there"],
)
def test_a_drain_does_not_wait_if_the_evicted_pods_place_is_safe(lone, pins):
    bound = played(two_moves(lone=lone), pins)
    assert bound["lone"] < 5 < STOP < bound["db"]


@pytest.mark.parametrize(
    ("db", "lone"),
    [
        ({}, {"cpu": 5}),
        (PORT, PORT),
        (avoids("lone"), {}),
        ({}, avoids("db")),
        (spreads("lone", HOST), {}),
    ],
    ids=["room", "host-port", "shunned", "shunning", "spread"],
)
def test_a_drain_waits_if_its_pod_could_take_that_place(db, lone):
    bound = played(two_moves(db, lone))
    assert STOP < bound["db"] < bound["lone"]


def test_a_move_that_is_not_urgent_waits():
    world = two_moves()
    world.deployment("web", on=["old"])
    bound = played(world, cordoned="")
    assert STOP < bound["db"] < bound["web"]


def test_a_drain_goes_past_a_move_that_waits_for_a_pinned_pod():
    world = two_moves()
    world.deployment("web", on=["old"], **avoids("web"))
    bound = played(world, pins=True)
    assert bound["lone"] < 5 < STOP < bound["db"] < bound["web"]


def test_a_held_pod_is_freed_while_an_evicted_one_is_still_stopping(cluster):
    cluster.load(two_moves())
    cluster.kubelets.stop_delay = lambda pod: 8 if app_of(pod) == "db" else 0.3
    landed = []

    class Drainer(Observer):
        def move_started(self, move):
            if app(move) == "db":
                cluster.kubectl("cordon", "drained")

        def move_landed(self, move, node):
            landed.append(app(move))

    result = runs.run(cluster, request=REQUEST, observer=Drainer())

    assert landed == ["lone", "db"]
    assert runs.outcomes(result) == {"lone": ["done"], "db": ["done"]}
    assert cluster.homes("db") == ["home", "new"]
    assert (cluster.record.outages, cluster.record.unschedulable) == (set(), set())
