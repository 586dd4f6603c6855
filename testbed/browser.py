"""Real Chromium, for tests of the HTML report."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from playwright.sync_api import Browser, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on PATH. As root on Debian, as in CI, it is installed if it is missing."""
    if not _on_path() and shutil.which("apt-get") and os.geteuid() == 0:
        apt = ["apt-get", "-qq", "-oDPkg::Lock::Timeout=300"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", "--no-install-recommends", "chromium"], check=True)
    if not (program := _on_path()):
        pytest.skip("the HTML report was NOT tested: put chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def _on_path() -> str | None:
    return next(filter(None, map(shutil.which, _NAMES)), None)
