"""`slurmsync replay FILE [NODE]`: decides again from a record, and reads nothing else."""

from argparse import Namespace
from pathlib import Path

from slurmsync.cli.common import require_known
from slurmsync.cli.explain import show
from slurmsync.cli.terminal import clock_time, print_json, say
from slurmsync.config.settings import read_settings
from slurmsync.engine.decide import decide
from slurmsync.engine.nodes.explanation import explain
from slurmsync.engine.report import Report
from slurmsync.gate import guards
from slurmsync.gate.stray_settings import cautious
from slurmsync.host import Host
from slurmsync.model.finding import FindingKind
from slurmsync.model.situation import Situation
from slurmsync.model.step import Wait
from slurmsync.model.words import printable
from slurmsync.state.records import read_record


def run(arguments: Namespace, host: Host) -> int:
    seen, memory, errors = read_record(Path(arguments.file))
    caveat = ""
    if arguments.settings:
        settings = read_settings(Path(arguments.settings), required=True)
        seen = seen._replace(settings=cautious(settings, seen.cluster))
    decision = decide(seen, memory)
    if arguments.settings and any(s.waiting is Wait.EXCLUSIONS_UNREAD for s in decision.steps):
        caveat = "The pass had not read SuspendExcStates, so it is taken to be empty."
        decision = decide(seen := seen._replace(unsuspendable=frozenset()), memory)
    situation, report = Situation(seen, memory), Report()
    report.count(decision.verdicts, len(situation.names()))
    for error in errors:
        report.error(FindingKind.DUTY, error)
    report.plan(decision.steps)
    for finding in (*decision.findings, *guards.kept_waiting(decision.steps)):
        report.find(finding)
    if arguments.node:
        require_known([name := arguments.node.partition(".")[0]], situation)
        document = explain(name, seen, decision) | {"errors": [*report.errors]}
    else:
        verdicts = {
            n: {"status": v.status.value, "why": v.why} for n, v in decision.verdicts.items()
        }
        document = report.as_json() | {"role": "controller", "verdicts": verdicts}
    if arguments.json:
        print_json({"recorded": seen.now, "caveat": caveat, **document})
        return 0
    if arguments.node:
        show(document)
    for line in () if arguments.node else (*report.lines(), *report.errors):
        print(printable(line))
    when = f"cluster {seen.cluster.name} at {clock_time(seen.now)}"
    say(f"Replayed {when}; {report.summary()}. {caveat}".strip())
    return 0
