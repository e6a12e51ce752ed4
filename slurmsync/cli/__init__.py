"""The command line. Each command is a module, imported only when it is run."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from slurmsync.cli.arguments import parse_arguments
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host
from slurmsync.model.words import printable


def main(argv: Sequence[str] | None = None, host: Host | None = None) -> int:
    try:
        arguments = parse_arguments(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        module = {"release": "hold", "unpause": "pause"}.get(arguments.command, arguments.command)
        command = import_module(f"slurmsync.cli.{module.replace('-', '_')}")
        return int(command.run(arguments, host or Host()))
    except (UsageError, Failure, OSError) as error:
        if not isinstance(error, BrokenPipeError):
            print(f"slurmsync: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130


def script() -> NoReturn:
    # A pass makes many objects and hardly any cycles, so searching for them is wasted time.
    gc.set_threshold(200_000)
    status = main()
    # So is taking them apart one by one at the end, when every file is already closed.
    with suppress(OSError):
        sys.stdout.flush()
        atexit.register(os._exit, status)
    sys.exit(status)
