"""`slurmsync hold` and `release`: hands off some nodes, and hands on again."""

import getpass
import os
from argparse import Namespace
from collections.abc import Sequence

from slurmsync.cli.session import names_in, require_known, session
from slurmsync.cli.terminal import clock_time, print_json, say
from slurmsync.core import holds, hostlists
from slurmsync.core.cluster import Kind
from slurmsync.core.holds import ALL, Hold
from slurmsync.core.plan import judge_all, plan
from slurmsync.core.steps import Action, Outcome
from slurmsync.core.words import printable
from slurmsync.duties import record
from slurmsync.duties.context import Context
from slurmsync.duties.holds import spare_held_nodes
from slurmsync.duties.observe import observe, observe_slurm_alone
from slurmsync.duties.second_look import SecondLook
from slurmsync.duties.update_nodes import update_nodes
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host
from slurmsync.state import rows


def run(arguments: Namespace, host: Host) -> int:
    if arguments.all == bool(arguments.nodes):
        raise UsageError(f"{arguments.command} takes either nodes or --all")
    with session(arguments, host, read_only=False) as context:
        if context.dry_run:
            raise UsageError("slurmsync is only a shadow here, and the original knows no holds")
        names = [ALL] if arguments.all else names_in(context, arguments.nodes)
        change = _hold if arguments.command == "hold" else _release
        changed = change(context, names, arguments)
        caveat = _tell_slurm(context, names)
        record.save(context)
    report = context.report
    failed = [str(entry) for entry in report.entries if entry.outcome is Outcome.FAILED]
    if arguments.json:
        encoded = [rows.encode(hold) for hold in changed]
        print_json({"holds": encoded, "caveat": caveat, "errors": [*report.errors, *failed]})
        return 0 if report.ok else 1
    for hold in changed:
        held = f"Holding {hold.subject} until {clock_time(hold.until)}."
        say(held if change is _hold else f"Released {hold.subject}, held for: {hold.why}")
    if not changed:
        say("None of these was held.")
    if caveat and change is _hold:
        say(f"An idle node may still be powered down: {caveat}.", "yellow")
    for error in [*report.errors, *failed]:
        say(error, "red")
    return 0 if report.ok else 1


def _hold(context: Context, names: list[str], arguments: Namespace) -> list[Hold]:
    places = [context.cluster.locate(name) for name in names if name != ALL]
    if any(place.nodeset and place.nodeset.kind is Kind.GKE for place in places):
        raise UsageError("slurmsync never touches GKE nodes, so it cannot hold them")
    if not all(place.defined for place in places):
        require_known(names, observe(context))
    now, why = context.now(), printable(arguments.why.strip())[:200] or "no reason given"
    hold = Hold(hostlists.compress(names), _user(context), why, now, now + arguments.length)
    context.holds_file.change(
        lambda was: was._replace(holds=(*holds.without(was.holds, names), hold))
    )
    context.report.note("hold", "hold", names, f"{hold.owner}: {why}", until=hold.until)
    return [hold]


def _release(context: Context, names: list[str], arguments: Namespace) -> list[Hold]:
    if names != [ALL] and ALL in context.holds():
        raise UsageError("all nodes are held together; `slurmsync release --all` ends that")
    before = context.holds_file.change(
        lambda was: was._replace(holds=() if names == [ALL] else holds.without(was.holds, names))
    )
    others = set() if names == [ALL] else holds.by_name(before.holds).keys() - names
    released = holds.without(before.holds, others)
    context.report.note("hold", "release", holds.by_name(released), f"by {_user(context)}")
    return list(released)


def _tell_slurm(context: Context, names: Sequence[str]) -> str:
    """The next pass would do the same, but a job could land in that minute."""
    try:
        situation = observe_slurm_alone(context)
        verdicts = judge_all(situation.names() if ALL in names else names, situation)
        steps = [s for s in plan(verdicts, situation) if s.action in (Action.DRAIN, Action.UNDRAIN)]
        update_nodes(context, SecondLook(context, situation, steps), steps)
        return spare_held_nodes(context)
    except Failure as failure:
        context.report.error(f"The change is saved, and a later pass will tell Slurm: {failure}")
        return ""


def _user(context: Context) -> str:
    try:
        return printable(context.host.environ.get("SUDO_USER") or getpass.getuser())
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
