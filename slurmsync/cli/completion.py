"""`slurmsync completion SHELL`."""

from argparse import Namespace

import shtab

from slurmsync.cli.arguments import whole_parser
from slurmsync.host import Host


def run(arguments: Namespace, host: Host) -> int:
    print(shtab.complete(whole_parser(listed=True), arguments.shell))
    return 0
