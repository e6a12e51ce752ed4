"""Runs a program and writes down its cost. Usage: stopwatch.py FILE PROGRAM [ARGUMENT ...]

A child's ru_maxrss starts at its parent's size, and the benchmark holds a whole emulated cloud.
So this is the parent instead: a bare interpreter, smaller than anything that it measures.
"""

import os
import sys
import time

if __name__ == "__main__":
    _, path, *argv = sys.argv
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(argv[0], argv, os.environ), 0)
    wall = time.perf_counter() - began
    with open(path, "w") as file:
        print(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))
