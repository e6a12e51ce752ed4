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
from slurmsync.duties.nodes.observe import observe, observe_slurm_alone
from slurmsync.duties.nodes.second_look import SecondLook
from slurmsync.duties.nodes.update_nodes import update_nodes
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host
from slurmsync.state import rows
from slurmsync.state.holds import Holds


def run(arguments: Namespace, host: Host) -> int:
    if arguments.all == bool(arguments.nodes):
        raise UsageError(f"{arguments.command} takes either nodes or --all")
    with session(arguments, host, read_only=False) as context:
        if context.dry_run:
            raise UsageError("slurmsync is only a shadow here, and the original knows no holds")
        names = [ALL] if arguments.all else names_in(context, arguments.nodes)
        change = _hold if arguments.command == "hold" else _release
        changed = change(context, names, arguments)
        caveat = _tell_slurm(context, names, holding=change is _hold)
        record.save(context)
    report = context.report
    failed = [str(entry) for entry in report.entries if entry.outcome is Outcome.FAILED]
    if arguments.json:
        encoded = [rows.encode(hold) for hold in changed]
        print_json({"holds": encoded, "caveat": caveat, "errors": [*report.errors, *failed]})
        return 0 if report.ok else 1
    for hold in changed:
        if change is _hold:
            say(f"Holding {hold.subject} until {clock_time(hold.until)}.")
        else:
            say(f"Released {hold.subject}, held by {hold.owner}: {hold.why}")
    if not changed:
        say("None of these was held.")
    if caveat:
        say(caveat, "yellow")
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

    def add(was: Holds) -> Holds:
        """One's own earlier hold on these nodes is replaced, and other people's stay."""
        own = holds.without([each for each in was.holds if each.owner == hold.owner], names)
        others = [each for each in was.holds if each.owner != hold.owner]
        return was._replace(holds=(*others, *own, hold))

    context.holds_file.change(add)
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


def _tell_slurm(context: Context, names: Sequence[str], holding: bool) -> str:
    """A pass would do this too, but a job could land before then. Return any caveat."""
    try:
        situation = observe_slurm_alone(context)
        verdicts = judge_all(situation.names() if ALL in names else names, situation)
        steps = [s for s in plan(verdicts, situation) if s.action in (Action.DRAIN, Action.UNDRAIN)]
        update_nodes(context, SecondLook(context, situation, steps), steps)
        unspared = spare_held_nodes(context)
    except Failure as failure:
        context.report.error(f"The change is saved, and a later pass will tell Slurm: {failure}")
        return ""
    nodes = {n: node for n, node in situation.snapshot.nodes.items() if n in verdicts}
    if not holding:
        drained = [name for name in nodes if situation.drained_by_person(nodes[name])]
        return (
            f"Somebody else's drain stays on {hostlists.abridge(drained, 200)}." if drained else ""
        )
    caveats = [f"An idle node may still be powered down: {unspared}."] if unspared else []
    if down := [n for n in nodes if nodes[n].is_down_by_person and not nodes[n].is_drained]:
        which = hostlists.abridge(down, 200)
        caveats.append(f"{which} keeps a person's DOWN, and is drained only once that ends.")
    return " ".join(caveats)


def _user(context: Context) -> str:
    try:
        return printable(context.host.environ.get("SUDO_USER") or getpass.getuser())
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
