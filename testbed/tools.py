"""Programs from conda-forge, installed into the user's cache folder on first use."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

KUBERNETES = os.environ.get("TESTBED_KUBERNETES", "1.34")

_SERVER = f"kubernetes-server {KUBERNETES}.*"
_PACKAGES = {
    "kube-apiserver": _SERVER,
    "kube-controller-manager": _SERVER,
    "kube-scheduler": _SERVER,
    "kubectl": f"kubernetes-client {KUBERNETES}.*",
    "helm": "kubernetes-helm",
}


def tool(name: str) -> Path:
    """The path of a program. A name not listed above is taken to be its package's name too."""
    spec = _PACKAGES.get(name, name)
    prefix = cache_folder() / spec.removesuffix(".*").replace(" ", "-")
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # test workers all arrive here at once
            if not complete.exists():
                print(f"Installing {spec} from conda-forge into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(spec, prefix))
                complete.touch()
    if not (program := prefix / "bin" / name).exists():
        raise FileNotFoundError(f"conda-forge's {spec} has no program named {name}")
    return program


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TESTBED_CACHE") or user_cache / "rebalancer-testbed")


async def _install(spec: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache_folder() / "packages", show_progress=False)
