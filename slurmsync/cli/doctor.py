"""`slurmsync doctor`: checks the installation, and gives each finding its cure."""

from argparse import Namespace

from slurmsync.cli.api_checks import Check
from slurmsync.cli.common import open_session
from slurmsync.cli.doctor_checks import check_all
from slurmsync.cli.terminal import print_json, styled, table
from slurmsync.errors import UsageError
from slurmsync.host import Host

_STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


def run(arguments: Namespace, host: Host) -> int:
    try:
        with open_session(arguments, host) as session:
            checks = list(check_all(session, arguments.notify))
    except UsageError as error:
        cure = "Correct it, or name another file with --config or --settings."
        _show([Check("config", "problem", str(error), cure)], arguments.json)
        return 2
    _show(checks, arguments.json)
    return 1 if any(check.result == "problem" for check in checks) else 0


def _show(checks: list[Check], as_json: bool) -> None:
    if as_json:
        print_json({"findings": [check._asdict() for check in checks]})
        return
    table(
        ["Check", "Result", "Finding"],
        (
            [name, styled(result, _STYLES[result]), f"{text}. {cure}" if cure else text]
            for name, result, text, cure in checks
        ),
    )
