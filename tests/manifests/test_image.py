"""The Dockerfile and the workflows, as far as they can be checked with no container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rebalancer import __version__
from testbed.chart import ROOT
from testbed.tools import tool

PREFIX = "/opt/rebalancer"


def stages():
    """Each is a list of instructions and their arguments."""
    found = []
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        if line and not line.startswith("#"):
            word, _, rest = line.partition(" ")
            found += [[]] if word == "FROM" else []
            found[-1].append((word, rest))
    return found


def test_the_final_stage_holds_only_the_installation_and_is_not_root():
    build, final = map(dict, stages())
    assert build["FROM"] == f"{final['FROM']} AS build"
    assert re.fullmatch(r"python:3\.\d+\S*", final["FROM"])
    assert final.keys() == {"FROM", "COPY", "ENV", "USER", "ENTRYPOINT", "CMD"}
    assert final["COPY"] == f"--from=build {PREFIX} {PREFIX}"
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", final["USER"])  # runAsNonRoot needs a number


def test_every_dependency_is_pinned():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"#.*|[\w.-]+==[\w.]+", line)] == []


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the pins are for the image's Python")
def test_the_install_steps_give_a_working_entry_point(tmp_path):
    build, final = stages()
    source, prefix = tmp_path / "src", str(tmp_path / "opt")
    source.mkdir()
    in_context = (ROOT / ".dockerignore").read_text().split()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for word, rest in build:
        if word == "RUN":
            step = rest.replace(PREFIX, prefix)
            subprocess.run(
                step, shell=True, cwd=source, env=os.environ | {"PATH": path}, check=True
            )
        elif word == "COPY":
            *names, target = rest.split()
            for name in names:
                assert f"!{name}" in in_context
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / target)
    shutil.rmtree(source)

    def container(*args):
        command = json.loads(dict(final)["ENTRYPOINT"].replace(PREFIX, prefix))
        return subprocess.check_output([*command, *args], cwd=tmp_path, env={}, text=True)

    assert __version__ in container("--version")
    assert "watch" in container(*json.loads(dict(final)["CMD"]))
    assert json.loads(container("demo", "-o", "json"))["moves"]
    subprocess.run(
        [f"{prefix}/bin/python", "-c", "import rebalancer.control.watch"], cwd=tmp_path, check=True
    )


def test_workflows():
    workflows = sorted((ROOT / ".github/workflows").iterdir())
    done = subprocess.run(
        [tool("actionlint"), *workflows], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")
    assert "run: scripts/test\n" in (ROOT / ".github/workflows/test.yaml").read_text()
