"""Room for Pending pods against an exact solver."""

from testbed.pending_optimum import Score, score


def test_nearly_all_that_can_be_placed_are_and_in_nearly_the_fewest_moves():
    scores = [score(seed) for seed in range(100)]
    total = Score(*map(sum, zip(*scores, strict=True)))
    assert total.most >= 100
    assert total.placed >= 0.95 * total.most
    assert total.moves <= 1.15 * total.fewest
    assert not any(one.moves for one in scores if not one.placed)
