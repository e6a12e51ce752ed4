"""`slurmsync trial`: how the shadow compares with the original, and whether to switch."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from slurmsync.cli.common import open_session
from slurmsync.cli.terminal import heading, hosts, print_json, say, styled, table
from slurmsync.engine.session import Session
from slurmsync.features.trial.compare import Side, compare, objections, watch_of
from slurmsync.features.trial.errors import spells_without_sync
from slurmsync.features.trial.original_log import read_original
from slurmsync.features.trial.state import Case, Seen, TrialState
from slurmsync.host import Host
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import expand
from slurmsync.model.words import count, duration, printable, relative
from slurmsync.notify.commands import with_names
from slurmsync.state import rows

_TITLES = {
    Side.AGREED: "Both agreed",
    Side.THEIRS: "Only the original did this",
    Side.OURS: "Only slurmsync would have done this",
    Side.UNSEEN: "Not compared: it began and ended between two passes",
    Side.UNOPPOSED: "Not compared: slurmsync would have done this while the original was failing",
}
_BLIND = (
    "In shadow mode slurmsync changes nothing, so a trial cannot show that its changes are "
    "allowed (`slurmsync doctor` checks that).",
    "Nor can it show what would have followed them, such as retries or a restart of slurmctld.",
    "It misses what the original fixes within a minute, and the work on other hosts.",
)


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        now = session.readers.now()
        trial = _gather(session, now - arguments.since)
    if arguments.json:
        print_json(trial)
    else:
        _show(trial, now)
    return 0 if trial["ready"] else 1


def _gather(session: Session, since: float) -> dict[str, Any]:
    now, cases = (
        session.readers.now(),
        list(session.state.shadow_store.memory.of(TrialState).cases.values()),
    )
    for line in session.state.trial.read():
        with suppress(ValueError):
            cases.append(rows.decode(line, Case))
    watch = watch_of(cases, since, now, session.settings.pass_interval)
    cases = [case for case in cases if case.last >= since]
    log = session.installation.log_path(session.readers.cluster)
    actions, errors = read_original(log, now - watch.of_seconds)
    periods = spells_without_sync(errors)
    compared = list(compare(cases, actions, periods))
    against = objections(compared, watch, periods, now, session.settings.stale_after)
    alike = group(compared, lambda row: row._replace(name="", counts=False))
    findings = group((case for case in cases if case.seen is Seen.FINDING), lambda c: c.why)
    return {
        "ready": not against,
        "objections": against,
        "watched": watch._asdict(),
        "deeds_in_log": len(actions),
        "counted": sum(row.counts for row in compared),
        **{
            side.value: [
                {
                    "action": row.action.value,
                    "times": len(alike[row]),
                    "names": sorted({each.name for each in alike[row]}),
                    "why": row.why,
                    "difference": row.difference,
                }
                for row in alike
                if row.side is side
            ]
            for side in Side
        },
        "findings": [
            {"text": text, "times": len(each), "nodes": max(each, key=lambda c: c.last).names}
            for text, each in findings.items()
        ],
        "errors_of_the_original": [
            {"text": printable(text), "times": len(each), "last": max(e.at for e in each)}
            for text, each in group(errors, lambda error: error.text).items()
        ],
        "cannot_see": " ".join(_BLIND),
    }


def _show(trial: dict[str, Any], now: float) -> None:
    seconds, whole, _ = trial["watched"].values()
    if whole:
        share = f"{seconds / whole:.0%}"
        say(f"slurmsync watched in shadow mode for {share} of the last {duration(whole)}.")
        say(
            f"The original slurmsync.py logged {count(trial['deeds_in_log'], 'step')} in that time."
        )
    say(f"Both agreed on {count(trial['counted'], 'step')} on nodes that took effect.")
    if trial["errors_of_the_original"]:
        heading("The original's own errors; its log has more")
        errors = (
            [f"{error['times']:,}", relative(error["last"], now), error["text"]]
            for error in trial["errors_of_the_original"]
        )
        table(["Times", "Last", "Error"], errors)
    for side, title in _TITLES.items():
        if found := trial[side.value]:
            heading(title)
            more = [] if side in (Side.AGREED, Side.UNSEEN) else ["slurmsync's view"]
            table(["Action", "Times", "On", *more], (_cells(row, side) for row in found))
    if trial["findings"]:
        heading("slurmsync would have reported")
        lines = ([f"{f['times']:,}", _finding(f["text"], f["nodes"])] for f in trial["findings"])
        table(["Times", "Finding"], lines)
    heading("What a trial cannot show")
    say(trial["cannot_see"])
    say()
    if trial["ready"]:
        say("Verdict: ready to switch. Every difference seen is documented.", "green")
    else:
        say(f"Verdict: not ready to switch, because {'; and '.join(trial['objections'])}.", "red")


def _finding(text: str, nodes: str) -> str:
    try:
        return with_names(text, expand(nodes), width=None)
    except ValueError:  # A VM that is no node may have any name.
        return f"{nodes}: {text}"


def _cells(row: dict[str, Any], side: Side) -> list[Any]:
    cells = [row["action"], f"{row['times']:,}", hosts(row["names"])]
    if side in (Side.AGREED, Side.UNSEEN):
        return cells
    if side is Side.UNOPPOSED:
        return [*cells, row["why"]]
    known = f'documented as "{row["difference"]}"' if row["difference"] else "NOT DOCUMENTED"
    view = styled(f"{row['why']}; {known}", "" if row["difference"] else "red")
    return [*cells, view]
