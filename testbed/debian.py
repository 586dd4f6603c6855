"""Programs that conda-forge lacks: from PATH, or else unpacked from the system's apt sources."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from testbed.tools import cache_folder


def debian_tool(name: str, *packages: str) -> Path:
    """Takes the first of `packages` that the distribution has. Needs no root."""
    if found := shutil.which(name):
        return Path(found)
    program = cache_folder() / "debian" / name
    if not program.exists():
        if not shutil.which("apt-get"):
            pytest.skip(f"put {name} on PATH to run this test")
        program.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
            _unpack(packages or (name,), Path(scratch))
            os.replace(Path(scratch, "root/usr/bin", name), program)
    return program


def _unpack(packages: tuple[str, ...], folder: Path) -> None:
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
    subprocess.run([*apt, "update"], cwd=folder, capture_output=True, timeout=300)
    for package in packages:
        done = subprocess.run([*apt, "download", package], cwd=folder, capture_output=True)
        for archive in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, folder / "root"], check=True)
            return
    raise ChildProcessError(f"apt has none of {packages}: {done.stderr.decode()}")
