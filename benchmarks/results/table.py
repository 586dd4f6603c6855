"""Scores as the rows of a Markdown table."""

from benchmarks.results.scenario import Scenario
from benchmarks.results.trial import Score

_WORDS = ("Scenario", "Seed", "Tool", "Result")
_HARMS = ("Disruptions", "Wasted", "Outages", "Dips", "Discarded")
_NUMBERS = (*_HARMS, "Seconds", "Least seconds", "Ratio", "Estimate", "Again")


def header() -> str:
    rule = "|---" * len(_WORDS) + "|--:" * len(_NUMBERS) + "|---|"
    return f"{_line(*_WORDS, *_NUMBERS, 'Faults')}\n{rule}"


def row(name: str, seed: int, tool: str, scenario: Scenario, score: Score) -> str:
    return _line(
        f"`{name}`",
        seed,
        tool,
        f"{scenario.figure}: {score.before:g} → {score.after:g}{_least(scenario.bound)}",
        f"{score.disruptions}{_least(scenario.fewest_moves)}",
        score.wasted,
        score.outages,
        score.dips,
        score.discarded,
        round(score.seconds),
        round(score.least_seconds) or "",
        f"{score.seconds / score.least_seconds:.2f}" if score.least_seconds else "",
        "" if score.estimate is None else score.estimate,
        score.moved_again,
        "; ".join(score.faults),
    )


def _least(bound: int | None) -> str:
    return "" if bound is None else f" (least {bound})"


def _line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
