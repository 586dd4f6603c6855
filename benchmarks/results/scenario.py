"""A cluster with something wrong, and how to tell how much of that is put right."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from benchmarks.results.census import Census
from testbed.world import World


class Job(Enum):
    SPREAD = auto()
    PACK = auto()
    DRAIN = auto()


@dataclass(frozen=True)
class Scenario:
    world: World
    job: Job
    figure: str  # what `measure` counts; less is better
    measure: Callable[[Census], float]
    bound: int | None = None  # no tool can bring the figure below this
    fewest_moves: int | None = None  # that do the whole job
    must_stay: frozenset[str] = frozenset()  # apps that cannot be moved without harm, or need not
    slow: frozenset[str] = frozenset()  # apps that take long to start
    crashing: frozenset[str] = frozenset()  # apps whose new pods never come up
    to_drain: tuple[str, ...] = ()
