"""Runs a command and prints its wall seconds, CPU seconds and peak KiB.

A child's peak memory starts at its parent's, so the parent has to be this small program.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.monotonic()
    code = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss)
    sys.exit(code)
