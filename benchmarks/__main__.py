"""Prints a Markdown table of each command's wall time, CPU time and peak memory."""

import argparse
import compileall
import gc
from collections.abc import Iterable
from itertools import product

import rebalancer
from benchmarks import reading, writing
from benchmarks.clusters import SHAPES, build
from benchmarks.descheduler import binary
from benchmarks.real_size import at_real_size
from benchmarks.table import print_header
from testbed.api import Obj


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)

    def subset(flag: str, choices: Iterable[str], text: str) -> None:
        parser.add_argument(flag, nargs="+", choices=[*choices], default=[*choices], help=text)

    parser.add_argument(
        "--nodes", nargs="+", type=_positive, default=[100, 1000], help="default: 100 1000"
    )
    subset("--shapes", SHAPES, "; ".join(f"{name}: {text}" for name, text in SHAPES.items()))
    subset(
        "--commands",
        ("start", *reading.COMMANDS, *writing.COMMANDS),
        "start: those that need no cluster; replan: a new look at the cluster in mid-run; "
        "run: also with --plan, for a plan of as many moves",
    )
    subset("--formats", ("json", "table", "yaml", "html"), "of the output")
    subset("--sources", ("live", "snapshot", "dump"), "dump: what kubectl get -o json prints")
    parser.add_argument(
        "--every-row",
        action="store_true",
        help="without it, shapes after the first get only plan, in the first format, and replan",
    )
    parser.add_argument(
        "--real-size",
        action="store_true",
        help="pods of 10 kB with managedFields, old ReplicaSets, and images on the nodes",
    )
    parser.add_argument("--descheduler", type=binary, metavar="PATH", help="time this binary too")
    parser.add_argument("--repeats", type=_positive, default=1, help="report the median of these")
    parser.add_argument(
        "--seconds",
        type=_positive,
        default=10,
        help="of each phase of watch, and between the descheduler's cycles",
    )
    parser.add_argument("--moves", type=_positive, default=20, help="of each run; default: 20")
    parser.add_argument("--seed", type=int, default=1, help="of the clusters")
    return parser.parse_args()


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def time_cluster(count: int, shape: str, options: argparse.Namespace) -> None:
    if shape != options.shapes[0] and not options.every_row:
        few = [command for command in options.commands if command in ("plan", "replan")]
        narrower = {"commands": few, "formats": options.formats[:1], "sources": options.sources[:1]}
        options = argparse.Namespace(**vars(options) | narrower)

    def objects() -> Iterable[Obj]:
        # Built anew each time, since an autoscaler's status soon counts as stale.
        made = build(shape, count, options.seed).objects
        return at_real_size(made) if options.real_size else made

    name = f"{shape}, {count:,} nodes{', real size' if options.real_size else ''}"
    if options.descheduler or set(options.commands) & set(reading.COMMANDS):
        reading.time_reading(name, shape, objects(), options)
    if set(options.commands) & set(writing.COMMANDS):
        writing.time_writing(name, objects(), options)


def main() -> None:
    options = parse()
    gc.disable()  # a collection over a large world would take a core from what is being timed
    # As pip does. With PYTHONDONTWRITEBYTECODE, each command would compile a checkout again.
    compileall.compile_dir(rebalancer.__path__[0], quiet=2)
    print_header()
    if "start" in options.commands:
        reading.time_without_cluster(options)
    for count, shape in product(options.nodes, options.shapes):
        time_cluster(count, shape, options)
        gc.collect()


if __name__ == "__main__":
    main()
