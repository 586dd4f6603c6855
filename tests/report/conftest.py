from datetime import UTC, datetime

import pytest

from rebalancer.planner import planner
from rebalancer.planner.plan import (
    Hold,
    Mark,
    Method,
    MoveSummary,
    NodeLoad,
    Plan,
    PoolSummary,
    Refusal,
)
from rebalancer.planner.reasons import Reason
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Goal, Mode, Policy
from testbed.stock import stock_cluster

NOW = datetime(2026, 5, 4, 9, tzinfo=UTC)


@pytest.fixture
def make_plan():
    """A plan with a move off every node. `text` goes wherever the cluster's text can."""

    def make(nodes=3, text=""):
        names = [f"node-{index:04}{text}" for index in range(nodes)]
        pod = {"namespace": "shop", "workload": f"shop/Deployment/web{text}"}
        moves = [
            MoveSummary(
                **pod,
                pod=f"web-{index:04}{text}",
                uid=str(index),
                goal=Goal.BALANCE,
                why=f"its node is hot{text}",
                method=Method.EVICT,
                source=name,
                target=names[-1],
                landings=3,
                steer=(name,),
                wave=1 + index % 2,
            )
            for index, name in enumerate(names)
        ]
        problem = f"it does not tolerate gpu{text}"
        refusals = [
            Refusal(
                Goal.RULES,
                Reason.LOCAL_DATA,
                problem,
                "hostPath /data",
                name,
                pod=f"db-{index}",
                **pod,
            )
            for index, name in enumerate(names[:2])
        ]
        return Plan(
            created=NOW,
            moves=moves,
            refusals=refusals,
            freed=[Hold(names[0], "general", True, 0.2)],
            hand_overs=[],
            monthly_saving=146,
            estimated_seconds=200,
            pools=[PoolSummary(f"general{text}", Mode.PACK, "it can shrink", "", nodes, 20, 3)],
            nodes=[
                NodeLoad(name, f"general{text}", (120 - index) % 121, 50, 9, 5)
                for index, name in enumerate(names)
            ],
            marks=[Mark("taint", "", names[0], NOW)],
            notes=[f"A note.{text}"],
        )

    return make


@pytest.fixture(scope="session")
def stock_plan():
    """What the planner makes of 19 EKS nodes that run real charts in many namespaces."""
    world = stock_cluster()
    return planner.make_plan(world.snapshot(), Policy(), world.now, Request())
