from rebalancer.executor.results import Ending, Outcome
from testbed import runs


def test_pods_that_were_broken_before_their_move_do_not_stop_the_run(cluster):
    world = runs.with_tainted_node()
    for number in range(3):
        world.deployment(f"never-ready-{number}", on=["old"], ready=0)
    cluster.load(world)

    result = runs.run(cluster, runs.limited(start_timeout=2))

    assert [move.outcome for move in result.moves] == [Outcome.UNREADY] * 3
    assert (result.ending, result.exit_code) == (Ending.FINISHED, 0)
