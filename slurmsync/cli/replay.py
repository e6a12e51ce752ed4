"""`slurmsync replay FILE [NODE]`: decides again from a record, and reads nothing else."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from slurmsync.cli.common import require_known
from slurmsync.cli.explain import show
from slurmsync.cli.terminal import clock_time, print_json, say
from slurmsync.config.settings import read_settings
from slurmsync.engine.decide import decide
from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.explanation import explain
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.records import read_record
from slurmsync.engine.report import Report
from slurmsync.gate.hands_off import kept_waiting
from slurmsync.gate.state import ExcStatesReading
from slurmsync.gate.stray_settings import with_stray_entries
from slurmsync.host import Host
from slurmsync.model.action import Wait
from slurmsync.model.decision import Decision
from slurmsync.model.finding import FindingKind
from slurmsync.model.words import printable


def run(arguments: Namespace, host: Host) -> int:
    known, errors = read_record(Path(arguments.file))
    caveat = ""
    if arguments.settings:
        known, caveat = _with_settings(known, Path(arguments.settings))
    decision, after = decide(known)
    report = _report_of(decision, known, errors)
    if arguments.node:
        name = arguments.node.partition(".")[0]
        require_known([name], known.fleet())
        document = explain(name, decision, Rulebook(after)) | {"errors": [*report.errors]}
    else:
        verdicts = {
            n: {"status": v.status.value, "why": v.why} for n, v in decision.verdicts.items()
        }
        document = report.as_json() | {"role": "controller", "verdicts": verdicts}
    if arguments.json:
        print_json({"recorded": known.seen.now, "caveat": caveat, **document})
        return 0
    if arguments.node:
        show(document)
    else:
        for line in (*report.lines(), *report.errors):
            print(printable(line))
    when = f"cluster {known.seen.cluster.name} at {clock_time(known.seen.now)}"
    say(f"Replayed {when}; {report.summary()}. {caveat}".strip())
    return 0


def _with_settings(known: Knowledge, path: Path) -> tuple[Knowledge, str]:
    """Also returns a caveat, if these settings need something that the pass did not read."""
    settings = with_stray_entries(read_settings(path, required=True), known.seen.cluster)
    known = known._replace(seen=known.seen._replace(settings=settings))
    decision, _ = decide(known)
    if not any(step.waiting is Wait.EXCLUSIONS_UNREAD for step in decision.steps):
        return known, ""
    caveat = "The pass had not read SuspendExcStates, so it is taken to be empty."
    return known.having_read(ExcStatesReading(frozenset())), caveat


def _report_of(decision: Decision, known: Knowledge, errors: Iterable[str]) -> Report:
    report = Report()
    report.count(decision.verdicts, len(known.fleet().names()))
    for error in errors:
        report.error(FindingKind.DUTY, error)
    report.plan(decision.steps)
    for finding in (*decision.findings, *kept_waiting(decision.steps)):
        report.find(finding)
    return report
