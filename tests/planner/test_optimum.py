"""Packing against an exact solver."""

from statistics import mean

from testbed.optimum import gap


def test_packing_costs_about_as_little_as_the_best_choice_of_nodes():
    gaps = [gap(seed) for seed in range(40)]
    assert min(gaps) >= 0  # to beat the solver, a plan must have broken a rule
    assert mean(gaps) <= 0.005
    assert max(gaps) <= 0.1
