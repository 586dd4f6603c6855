"""Measures commands, and prints a row of a Markdown table for each."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_COLUMNS = ("Cluster", "Command", "Wall, s", "CPU, s", "Peak, MiB", "Note")


@dataclass(frozen=True, order=True)
class Cost:
    wall: float
    cpu: float
    kib: int = 0  # 0: not measured


def print_header() -> None:
    print(f"| {' | '.join(_COLUMNS)} |\n|---|---|--:|--:|--:|---|", flush=True)


def script(name: str) -> list[str | Path]:
    """The command line of one of the programs in this folder."""
    return [sys.executable, Path(__file__).with_name(f"{name}.py")]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


@dataclass(frozen=True)
class Section:
    """The rows of one cluster."""

    cluster: str
    repeats: int
    environment: dict[str, str] | None = None

    def row(self, what: str, cost: Cost, note: str = "") -> None:
        figures = f"{cost.wall:.2f} | {cost.cpu:.2f} | {cost.kib >> 10 or ''}"
        print(f"| {self.cluster} | {what} | {figures} | {note} |", flush=True)

    def time(self, what: str, command: list[str | Path], floor: Cost | None = None) -> Cost:
        """Reports the run with the median wall time."""
        cost = sorted(self._once(command) for _ in range(self.repeats))[(self.repeats - 1) // 2]
        self.row(what, cost, f"{cost.wall / floor.wall:.1f} times the download" if floor else "")
        return cost

    def output_of(self, command: list[str | Path]) -> str:
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"{' '.join(map(str, command))}: {done.stderr[-2000:]}")
        return done.stdout

    def _once(self, command: list[str | Path]) -> Cost:
        wall, cpu, kib = self.output_of([*script("stopwatch"), *command]).split()
        return Cost(float(wall), float(cpu), int(kib))
