import subprocess
import sys
from pathlib import Path

import pytest


def table_from(module, flags):
    done = subprocess.run(
        [sys.executable, "-m", module, *flags.split()],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    names, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


@pytest.mark.live
def test_every_command_gets_a_row():
    flags = "--nodes 10 --shapes pack --formats json --seconds 1 --moves 2 --real-size"
    rows = table_from("benchmarks", flags)
    timed = [row["Command"].lstrip("`") for row in rows if float(row["Wall, s"]) > 0]
    wanted = ["plan", "audit", "explain node/", "explain pod/", "drain", "snapshot", "run --yes"]
    wanted += ["run --plan", "history", "cleanup", "pins check", "watch", "demo"]
    for command in (*wanted, "download", "--help"):
        assert any(line.startswith(command) for line in timed), command
    assert all(int(row["Peak, MiB"]) > 5 for row in rows if row["Command"].startswith("`"))


@pytest.mark.live
def test_a_scenario_gets_a_row():
    (row,) = table_from("benchmarks.results", "idle-pools")
    assert row["Result"] == "Nodes in use: 8 → 3 (least 3)"
    counts = [row[name] for name in ("Disruptions", "Wasted", "Outages", "Dips", "Again", "Faults")]
    assert counts == ["5", "0", "0", "0", "0", ""]
    assert int(row["Seconds"]) >= 5 and int(row["Estimate"]) >= 5
