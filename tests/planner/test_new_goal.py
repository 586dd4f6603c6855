"""A new goal is one class and one entry in the ranking, as docs/developing.md says."""

import re
from pathlib import Path

from rebalancer.planner.goals.ranking import GOALS
from rebalancer.planner.planner import Planner
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from testbed.world import World

PAGE = Path(__file__).parents[2] / "docs/developing.md"


def test_the_documented_goal_moves_pods_under_the_usual_protections():
    module = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], module)
    w = World()
    w.node("n1", labels={"example.com/retiring": "true"})
    w.node("n2")
    w.deployment("free", ["n1"])
    w.deployment("kept", ["n1"], annotations={"rebalancer/protect": "true"})
    planner = Planner(Policy(), Request(), w.now, [*GOALS[:2], module["Retiring"], *GOALS[2:]])
    planner.observe(w.snapshot(), w.now)
    plan = planner.predict()
    assert [(move.goal, move.pod[:4], move.target) for move in plan.moves] == [
        ("retiring", "free", "n2")
    ]
    assert [(one.goal, one.reason) for one in plan.refusals] == [("retiring", "annotated")]
