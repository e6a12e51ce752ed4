"""The benchmark's command line. A missed target is reported; only a wrong pass is a failure."""

import argparse
import compileall
import json
import os
import signal
import sys

from slurmsync.emulator.server import Server
from tests.bench import report, restarts
from tests.bench.cases import CASES, chosen
from tests.bench.measure import measure
from tests.support import isolation, real_slurm
from tests.support.site import ROOT


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Measure slurmsync's passes against their targets."
    )
    add = parser.add_argument
    add("--case", nargs="+", action="extend", choices=CASES, metavar="NAME", help=", ".join(CASES))
    add("--restarts", action="store_true", help="instead, how soon an interrupted job runs again")
    add("--repeat", type=int, default=5, metavar="N", help="passes to measure in each case (5)")
    add("--json", action="store_true", help="print every figure and sample, instead of the table")
    add("--profile", type=os.path.abspath, metavar="FILE", help="write a cProfile of one more pass")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    if arguments.profile and len(arguments.case or ()) != 1:
        parser.error("--profile needs exactly one --case")
    return arguments


def main():
    arguments = parse_arguments()
    if not (
        real_slurm.is_installed(real_slurm.main_prefix()) and isolation.enter_private_network()
    ):
        sys.exit(
            "The benchmark needs Slurm, and root for a private network namespace: "
            "run `sudo scripts/bench`."
        )
    isolation.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the daemons are ended.
    compileall.compile_dir(ROOT / "slurmsync", quiet=1)

    cases, results = chosen(arguments.case or CASES), {}
    with Server() as server:
        os.environ.update(server.environ)
        if arguments.restarts:
            print(restarts.table(server))
            return
        for name, case in cases.items():
            print(f"Measuring {name}", file=sys.stderr)
            profile = arguments.profile if arguments.case == [name] else None
            results[name] = measure(case, server, arguments.repeat, profile)
    summary = report.summarize(cases, results, arguments.repeat)
    print(json.dumps(summary, indent=2) if arguments.json else report.as_markdown(summary))


if __name__ == "__main__":
    main()
