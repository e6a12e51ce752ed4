"""`slurmsync trial`: how the shadow compares with the original, and whether to switch."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from slurmsync.cli.common import open_session
from slurmsync.cli.terminal import heading, hosts, print_json, say, styled, table
from slurmsync.core.model.memory import Case, Seen
from slurmsync.core.model.step import group
from slurmsync.core.trial.compare import Side, compare, objections, watch_of
from slurmsync.core.words import count, duration
from slurmsync.engine.session import Session
from slurmsync.host import Host
from slurmsync.state import rows
from slurmsync.state.original_log import read_deeds

_TITLES = {
    Side.AGREED: "Both agreed",
    Side.THEIRS: "Only the original did",
    Side.OURS: "Only slurmsync would have done",
    Side.UNSEEN: "Over between two passes, so not judged",
}
_BLIND = (
    "A shadow sends nothing, so it cannot show that its writes are allowed (`doctor` asks),",
    "or what would have followed them: retries, the end of a rest, or a restart on new files.",
    "It misses what the original mends within a minute, and the duties of other hosts.",
)


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as session:
        trial = _gather(session, session.readers.now() - arguments.since)
    if arguments.json:
        print_json(trial)
    else:
        _show(trial)
    return 0 if trial["ready"] else 1


def _gather(session: Session, since: float) -> dict[str, Any]:
    now, cases = session.readers.now(), list(session.state.shadow_store.memory.cases.values())
    for line in session.state.trial.read():
        with suppress(ValueError):
            cases.append(rows.decode(line, Case))
    watch = watch_of(cases, since, now, session.settings.pass_interval)
    cases = [case for case in cases if case.last >= since]
    log = session.installation.log_path(session.readers.cluster)
    deeds = list(read_deeds(log, now - watch.of_seconds))
    compared = list(compare(cases, deeds))
    against = objections(compared, watch, now, session.settings.stale_after)
    alike = group(compared, lambda row: row._replace(name=""))
    findings = group((case for case in cases if case.seen is Seen.FINDING), lambda c: c.why)
    return {
        "ready": not against,
        "objections": against,
        "watched": watch._asdict(),
        "deeds_in_log": len(deeds),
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
        "cannot_see": " ".join(_BLIND),
    }


def _show(trial: dict[str, Any]) -> None:
    seconds, whole, _ = trial["watched"].values()
    share = f"{seconds / whole:.0%}" if whole else "none"
    say(f"The shadow watched {share} of the last {duration(whole)}.")
    say(f"The log has {count(trial['deeds_in_log'], 'step')} of the original's in that time.")
    for side, title in _TITLES.items():
        if found := trial[side.value]:
            heading(title)
            parts = side in (Side.THEIRS, Side.OURS)
            more = ["slurmsync's view"] if parts else []
            table(["Action", "Times", "On", *more], (_cells(row, parts) for row in found))
    if trial["findings"]:
        heading("slurmsync would have reported")
        lines = (
            [f"{f['times']:,}", f"{f['text']}: {f['nodes']}".rstrip(": ")]
            for f in trial["findings"]
        )
        table(["Times", "Finding"], lines)
    heading("What a shadow cannot see")
    say(trial["cannot_see"])
    say()
    if trial["ready"]:
        say("Verdict: ready to switch. Every difference seen is documented.", "green")
    else:
        say(f"Verdict: not yet, since {'; and '.join(trial['objections'])}.", "red")


def _cells(row: dict[str, Any], parts: bool) -> list[Any]:
    cells = [row["action"], f"{row['times']:,}", hosts(row["names"])]
    known = f'documented as "{row["difference"]}"' if row["difference"] else "NOT DOCUMENTED"
    view = styled(f"{row['why']}; {known}", "" if row["difference"] else "red")
    return [*cells, view] if parts else cells
