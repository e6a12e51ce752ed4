"""`scripts/soak`: many runs, each with a seed of its own, and their sum."""

import os
import signal
import sys
import tempfile
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from slurmsync.emulator.server import environ
from tests.support import isolation, real_slurm


def main():
    parser = ArgumentParser(prog="scripts/soak", description="Simulate a cluster under faults.")
    parser.add_argument("--seed", type=int, default=1, help="of the first run (default: 1)")
    parser.add_argument("--runs", type=int, default=10, help="default: 10")
    parser.add_argument("--workers", type=int, default=1, help="processes (default: 1)")
    parser.add_argument("--trace", type=int, default=25, help="lines of a failure (default: 25)")
    parser.add_argument(
        "--real",
        type=float,
        metavar="MINUTES",
        help="instead, one storm on the real Slurm, as root",
    )
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.workers, arguments.trace) < 1:
        parser.error("--runs, --workers and --trace must be at least 1")
    with tempfile.TemporaryDirectory(prefix="slurmsync-soak-") as scratch:
        strays = Path(scratch, "strays")
        # Before anything imports google-auth, which reads the metadata server's address only once.
        os.environ.update(environ("127.0.0.1:9"), SLURMSYNC_TEST_STRAYS=str(strays))
        passed = _soak(arguments)
        if strays.exists():
            sys.exit(f"the soak tried to contact {strays.read_text()}")
    return 0 if passed else 1


def _soak(arguments):
    from tests.soak.record import summary
    from tests.soak.run import simulate

    seeds, records = range(arguments.seed, arguments.seed + arguments.runs), []
    with ProcessPoolExecutor(arguments.workers) as pool:
        runs = (pool.map if arguments.workers > 1 and not arguments.real else map)(simulate, seeds)
        for record in [_on_the_real_slurm(arguments)] if arguments.real else runs:
            if record.violation:
                print(record.failure(arguments.trace), flush=True)
            record.trace.clear()
            records.append(record)
    print(summary(records))
    return not any(record.violation for record in records)


def _on_the_real_slurm(arguments):
    from tests.soak.chaos import chaos

    if not (
        real_slurm.is_installed(real_slurm.main_prefix()) and isolation.enter_private_network()
    ):
        sys.exit("--real needs root, and the Slurm that `sudo scripts/test` fetches")
    isolation.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the daemons are ended.
    with tempfile.TemporaryDirectory(prefix="slurmsync-chaos-") as folder:
        daemons = real_slurm.RealSlurm(Path(folder, "slurm"), real_slurm.main_prefix())
        try:
            return chaos(arguments.seed, arguments.real * 60, daemons, Path(folder))
        finally:
            daemons.close()


if __name__ == "__main__":
    sys.exit(main())
