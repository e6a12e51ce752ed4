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
    status = 0
    try:
        with open_session(arguments, host) as session:
            findings = list(check_all(session, arguments.notify))
    except UsageError as error:
        cure = "Correct it, or name another file with --config or --settings."
        findings, status = [Check("config", "problem", str(error), cure)], 2
    if arguments.json:
        print_json({"findings": [finding._asdict() for finding in findings]})
    else:
        table(
            ["Check", "Result", "Finding"],
            (
                [check, styled(result, _STYLES[result]), f"{text}. {cure}" if cure else text]
                for check, result, text, cure in findings
            ),
        )
    return status or int(any(finding.result == "problem" for finding in findings))
