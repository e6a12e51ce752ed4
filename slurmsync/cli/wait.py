"""`slurmsync wait`: until nodes are up or their machines gone, saying where a boot died."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from slurmsync.cli.common import look, names_in, open_session, require_known
from slurmsync.cli.terminal import print_json, say
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.health.boot_stage import BootProgress, BootStage, progress_of
from slurmsync.features.health.read_boots import recent_requests
from slurmsync.features.replace.state import ReplaceState
from slurmsync.features.replace.view import stage_of
from slurmsync.features.replace.wanted import wanted
from slurmsync.host import Host
from slurmsync.model import hostlists
from slurmsync.model.grouping import group
from slurmsync.model.words import duration, printable

_POLL = 5


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host) as first:
        names = names_in(first, arguments.nodes)
        began, told = host.clock.monotonic(), ""
        waiting: dict[str, BootProgress] = {}
        while True:
            elapsed, unread = host.clock.monotonic() - began, ""
            try:
                check = {"up": _not_up, "gone": _not_gone, "replaced": _not_replaced}[
                    arguments.until
                ]
                waiting = check(Session(host, first.options), names, waiting, first.began)
            except Failure as failure:
                unread = str(failure)
            line = unread or _progress_line(names, waiting, arguments.until)
            if line != told:
                print(printable(f"[{duration(elapsed)}] {(told := line)}"), file=sys.stderr)
            settled = not unread and all(progress.final for progress in waiting.values())
            if settled or elapsed >= arguments.timeout:
                return _conclude(arguments, names, waiting, unread)
            host.clock.sleep(min(_POLL, arguments.timeout - elapsed))


def _not_up(
    session: Session, names: Sequence[str], before: dict[str, BootProgress], began: float
) -> dict[str, BootProgress]:
    book = look(session)
    fleet = book.fleet
    require_known(names, fleet)
    requests = recent_requests(session.readers, names, book.health, began)
    if requests is None:
        raise Failure([*session.report.errors][-1])
    waiting = {}
    for name in names:
        progress, earlier = progress_of(name, fleet, requests), before.get(name)
        # At ResumeTimeout the VM is deleted, and with it the sign of how far it had got.
        if earlier and name not in fleet.machines and progress.stage is not BootStage.REFUSED:
            progress = max(progress, earlier, key=lambda each: each.stage.value)
        # A refusal from before the wait says nothing about the boot that may yet come.
        if earlier and progress.stage is BootStage.REFUSED:
            is_new = earlier.final or earlier.stage is not BootStage.REFUSED
            progress = progress._replace(final=progress.final or is_new)
        if progress.stage is not BootStage.UP:
            waiting[name] = progress
    return waiting


def _not_gone(
    session: Session, names: Sequence[str], before: dict[str, BootProgress], began: float
) -> dict[str, BootProgress]:
    fleet = look(session).fleet
    machines = fleet.machines
    if not all(fleet.would_see(name) for name in names):
        raise Failure(next(iter(session.report.errors)))
    return {
        name: BootProgress(BootStage.UP, f"its {machines[name].noun} is {machines[name].status}")
        for name in names
        if name in machines
    }


def _not_replaced(
    session: Session, names: Sequence[str], before: dict[str, BootProgress], began: float
) -> dict[str, BootProgress]:
    """Passes do the work, so this reads their state, and the two sides only for what rules want."""
    automatic = any(each.replace_outdated or each.drain_rules for each in session.settings.every)
    state = session.memory.of(ReplaceState)
    rows = wanted(look(session).fleet, state) if automatic else state.replacements
    waiting = {}
    for name in names:
        nodeset = session.readers.cluster.locate(name).nodeset
        roll = state.rolls.get(nodeset.name) if nodeset else None
        if roll and roll.stopped and (name in rows or name == roll.node):
            waiting[name] = BootProgress(
                BootStage.UP,
                f"slurmsync has stopped replacing this nodeset's VMs, after {roll.stopped}",
                True,
            )
        elif name in rows:
            waiting[name] = BootProgress(BootStage.UP, f"it is {stage_of(rows[name])}")
    return waiting


def _progress_line(names: Sequence[str], waiting: dict[str, BootProgress], until: str) -> str:
    causes = group(waiting, lambda name: waiting[name].why)
    details = "".join(f"; {hostlists.abridge(alike, 80)}: {why}" for why, alike in causes.items())
    return f"{len(names) - len(waiting):,} of {len(names):,} {until}{details}"


def _conclude(
    arguments: Namespace, names: Sequence[str], waiting: dict[str, BootProgress], unread: str
) -> int:
    def words(progress: BootProgress) -> str:
        others = {"gone": "still there", "replaced": "not replaced"}
        return others.get(arguments.until, progress.stage.words)

    if arguments.json:
        left = {name: {"stage": words(each), "why": each.why} for name, each in waiting.items()}
        print_json({"ok": not (waiting or unread), "waiting": left, "unread": unread})
    elif unread:
        say(f"Cannot tell: {unread}", "red")
    elif not waiting:
        say(f"{hostlists.abridge(names, 200)}: {arguments.until}", "green")
    else:
        for progress, alike in group(waiting, lambda name: waiting[name]).items():
            say(f"{hostlists.abridge(alike, 200)}: {words(progress)}: {progress.why}", "red")
    # With several ends, that of the boot which died earliest.
    return 1 if unread else min((each.stage.value or 1 for each in waiting.values()), default=0)
