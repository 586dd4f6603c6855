import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.live
def test_every_command_gets_a_row():
    flags = "--nodes 10 --shapes pack --formats json --seconds 1 --real-size"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *flags.split()],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines()[2:]]
    timed = {row[1].strip("`").split()[0].rstrip("`:") for row in rows if float(row[2]) > 0}
    commands = {"plan", "audit", "explain", "snapshot", "run", "cleanup", "watch", "demo"}
    assert timed >= commands | {"download", "--help"}
    assert all(int(row[4]) > 5 for row in rows if row[1].startswith("`"))
