import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from testbed.tools import tool
from testbed.waiting import wait_for


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.live
def test_the_sandbox_serves_a_cluster_that_dies_with_it():
    command, root = [sys.executable, "-m", "testbed.sandbox"], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            export = next(line for line in sandbox.stdout if "export KUBECONFIG=" in line)
            kubeconfig = Path(shlex.split(export)[1].removeprefix("KUBECONFIG="))
            port = int(re.search(r"127\.0\.0\.1:(\d+)", kubeconfig.read_text())[1])
            flags = (f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent}")
            nodes = subprocess.check_output([tool("kubectl"), *flags, "get", "nodes"], text=True)
        finally:
            sandbox.kill()

    assert "new-1" in nodes
    wait_for(lambda: is_closed(port) and not kubeconfig.exists())
