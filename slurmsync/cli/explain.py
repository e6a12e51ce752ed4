"""`slurmsync explain NODE`: both sides' view of one node, and what slurmsync makes of it."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from slurmsync.cli import history
from slurmsync.cli.common import names_in, open_session, require_known
from slurmsync.cli.terminal import facts, heading, print_json, say, short_time, table
from slurmsync.engine.nodes.explanation import explain
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.outages import read_outages
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.errors import Failure, UsageError
from slurmsync.features.health.boot_stage import progress_of
from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.read_boots import recent_requests
from slurmsync.features.health.state import Trouble
from slurmsync.features.health.view import outage_as_json
from slurmsync.host import Host
from slurmsync.model.machine import Machine
from slurmsync.model.words import duration
from slurmsync.reading.readers import Readers
from slurmsync.state.history import read_history

_RECENT = 10


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        name, *others = names_in(session, [arguments.node])
        if others:
            raise UsageError(
                f"explain takes one node, but {arguments.node} names {len(others) + 1}"
            )
        found = Reconciliation(session).run()
        if found.unread:
            raise Failure(found.unread)
        book = Rulebook(found.known)
        require_known([name], book.fleet)
        past = read_history(session.state.journal, {name}, 0)
        outages = read_outages(session, book.health.state, node=name)
        explanation = explain(name, found.decision, book) | {
            "boot": _boot(session.readers, name, book.health),
            "outages": [*map(outage_as_json, outages[-_RECENT:])],
            "history": past.lines[-_RECENT:],
            "console": _console_link(session.readers.google.project, book.fleet.machines.get(name)),
            "errors": [*session.report.errors, *filter(None, [past.problem])],
        }
    if arguments.json:
        print_json(explanation)
    else:
        show(explanation)
    return 0


def _boot(readers: Readers, name: str, health: Health) -> str:
    fleet = health.fleet
    node = fleet.nodes.get(name)
    if node is None or not node.is_booting or not fleet.is_managed(name):
        return ""
    if name not in fleet.machines and not fleet.is_managed_vm(name):
        return "it has no TPU yet"
    since = health.since(name, Trouble.BOOTING)
    requests = recent_requests(readers, [name], health, fleet.now)
    if requests is None:
        return "slurmsync could not read from Google whether a VM was requested"
    why = progress_of(name, fleet, requests).why
    if since < fleet.now:
        return f"powering up for at least {duration(fleet.now - since)}, and {why}"
    return why


def _console_link(project: str, machine: Machine | None) -> str:
    page = "instances"
    if machine and machine.is_tpu:
        page = f"tpus/details/{machine.zone}/{machine.name}"
    elif machine:
        page = f"instancesDetail/zones/{machine.zone}/instances/{machine.name}"
    return f"https://console.cloud.google.com/compute/{page}?project={project}"


def show(explanation: dict[str, Any]) -> None:
    slurm, machine = explanation["slurm"], explanation["machine"]
    in_slurm = "; ".join(filter(None, slurm.values())) if slurm else "not listed"
    in_cloud = "none"
    if machine:
        in_cloud = "{status} in {zone}, id {id}".format_map(machine)
        in_cloud += ", Spot" if machine["spot"] else ""
    say(explanation["node"], "bold")
    pairs = [
        ("Slurm", in_slurm),
        ("VM", in_cloud),
        ("Status", f"{explanation['status']}: {explanation['why']}"),
        ("Boot", explanation.get("boot", "")),
        *_under("Replace", explanation["replacing"]),
        *_under("Next", explanation["next"]),
        ("Console", explanation.get("console", "")),
        *(("Problem", error) for error in explanation.get("errors", ())),
    ]
    facts(pair for pair in pairs if pair[1])
    if explanation.get("outages"):
        heading("Outages")
        table(
            ["Began", "Lasted", "Host", "What happened"], map(_outage_row, explanation["outages"])
        )
    if explanation.get("history"):
        heading("Recent history")
        history.show(explanation["history"], with_names=False)


def _outage_row(outage: dict[str, Any]) -> list[str]:
    lasted = duration(outage["ended"] - outage["began"]) if outage["ended"] else "ongoing"
    return [short_time(outage["began"]), lasted, outage["host"] or "-", outage["text"]]


def _under(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    return [("" if index else label, text) for index, text in enumerate(texts)]
