import subprocess
import sys

SCRIPT = """
import gc
import rebalancer.kube.client
classes = {item.__name__ for item in gc.get_objects() if isinstance(item, type)}
assert "RESTClientObject" in classes and "V1Pod" not in classes
from kubernetes_asyncio.client import V1Pod
"""


def test_the_generated_models_are_not_loaded_but_still_can_be():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
