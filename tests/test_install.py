"""What a user installs must work far from the checkout, with only its declared dependencies."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    foreign = ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    env = {key: value for key, value in os.environ.items() if key not in foreign}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    # A repository of the work tree as it stands, so that uncommitted changes are tested too.
    repository, programs = tmp_path / "source.git", tmp_path / "venv/bin"
    run("git", "init", "--bare", repository, cwd=tmp_path)
    git = ("git", f"--git-dir={repository}", f"--work-tree={ROOT}")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Source", cwd=ROOT)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packages = {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name}
    assert packages == {"rebalancer"}

    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    for source in (wheel, f"git+{repository.as_uri()}"):
        run(programs / "pip", "install", "--no-compile", source, cwd=tmp_path)
        assert "move" in run(programs / "rebalancer", "demo", cwd=tmp_path).lower()
        assert "demo" in run(programs / "kubectl-rebalance", "--help", cwd=tmp_path)
        run(programs / "pip", "uninstall", "--yes", "rebalancer", cwd=tmp_path)
