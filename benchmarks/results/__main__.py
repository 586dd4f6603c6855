"""Runs the rebalancer on seeded clusters, and prints a Markdown table of what it did."""

import argparse
from itertools import product
from random import Random

from benchmarks.descheduler import binary
from benchmarks.results.catalogue import SCENARIOS, SMALL
from benchmarks.results.contenders import Contender, Descheduler, KubectlDrain, Rebalancer
from benchmarks.results.table import header, row
from benchmarks.results.trial import score
from testbed.cluster import running_cluster


def parse() -> argparse.Namespace:
    listing = "".join(f"\n  {name:15}{build.__doc__}" for name, build in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks.results",
        description=__doc__,
        epilog=f"scenarios:{listing}\n\ndocs/performance.md explains the columns.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="default: all but those of 300 nodes")
    add("--seeds", nargs="+", type=int, default=[1], metavar="N", help="default: 1")
    add("--pins", action="store_true", help="run `rebalancer pins install` first")
    add("--descheduler", type=binary, metavar="PATH", help="measure this binary too")
    add("--kubectl", action="store_true", help="measure `kubectl drain` too, where it applies")
    add("--peers-only", action="store_true", help="leave the rebalancer out")
    options = parser.parse_args()
    if unknown := [name for name in options.scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]!r}: use {', '.join(SCENARIOS)}")
    if options.peers_only and not (options.descheduler or options.kubectl):
        parser.error("--peers-only needs --descheduler or --kubectl")
    return options


def main() -> None:
    options = parse()
    contenders: list[Contender] = [] if options.peers_only else [Rebalancer(options.pins)]
    contenders += [KubectlDrain()] if options.kubectl else []
    contenders += [Descheduler(options.descheduler)] if options.descheduler else []
    print(header(), flush=True)
    with running_cluster() as cluster:
        for name, one, seed in product(options.scenarios or SMALL, contenders, options.seeds):
            # Built anew each time, since the ages of its objects count from now.
            scenario = SCENARIOS[name](Random(seed))
            if one.takes(scenario):
                print(
                    row(name, seed, one.name, scenario, score(cluster, scenario, one)), flush=True
                )


if __name__ == "__main__":
    main()
