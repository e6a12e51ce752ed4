"""`slurmsync replace`: marks nodes, which passes then give new VMs without ending a job."""

from argparse import Namespace
from collections.abc import Iterable

from slurmsync.cli.common import names_in, open_session, require_known
from slurmsync.cli.hands_off import user
from slurmsync.cli.terminal import print_json, say
from slurmsync.engine.nodes.read import read_both_sides
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features.replace import rolls, wanted
from slurmsync.features.replace.read import with_templates
from slurmsync.host import Host
from slurmsync.model.decision import Note
from slurmsync.model.hostlists import abridge
from slurmsync.model.memory import Memory, Replacement, Stage
from slurmsync.model.situation import Situation
from slurmsync.model.step import Topic, group
from slurmsync.model.words import count

_Skipped = dict[str, list[str]]  # Nodes, by why.


def run(arguments: Namespace, host: Host) -> int:
    if arguments.outdated and arguments.cancel:
        raise UsageError("--cancel takes nodes, or nothing for all")
    if not (arguments.nodes or arguments.outdated or arguments.cancel):
        raise UsageError("replace takes nodes, --outdated or --cancel")
    with open_session(arguments, host, read_only=arguments.dry_run) as session:
        names, skipped, first = (_cancel if arguments.cancel else _mark)(session, arguments)
        if session.report.ok and not arguments.dry_run:
            action = "cancel_replace" if arguments.cancel else "replace"
            session.tell([Note(Topic.REPLACE, action, names, f"by {user(session)}")])
    errors = session.report.problems()
    if arguments.json:
        print_json({"names": names, "first": first, "skipped": skipped, "errors": errors})
        return int(bool(errors))
    verb = ("Cancelled", "Would cancel") if arguments.cancel else ("Marked", "Would mark")
    if not errors:
        which = f": {abridge(names, 200)}" if names else ""
        say(f"{verb[arguments.dry_run]} {count(len(names), 'node')}{which}.")
    if first and not errors:
        say(f"The first to go is {abridge(first, 200)}. `slurmsync status` shows the progress.")
    for why, alike in skipped.items():
        say(f"Not {abridge(alike, 200)}: {why}.", "yellow")
    for error in errors:
        say(error, "red")
    return int(bool(errors))


def _mark(session: Session, arguments: Namespace) -> tuple[list[str], _Skipped, list[str]]:
    def obstacle(name: str) -> str:
        vm = situation.machines.get(name)
        if why := wanted.why_not(name, situation, name in named):
            return why
        return "" if vm and vm.ours else "it has no VM, and its next one will be new"

    readers, memory = session.readers, session.memory
    names = names_in(session, arguments.nodes) if arguments.nodes else []
    lists = [word for word in arguments.nodes if word not in readers.cluster.nodesets]
    named = set(names_in(session, lists)) if lists else set()
    seen = with_templates(readers, read_both_sides(readers, session.observe(), memory), memory)
    if session.report.errors:
        raise Failure(f"nothing is marked: {next(iter(session.report.errors))}")
    situation = Situation(seen, memory)
    situation = situation.remembering(templates=rolls.templates(situation))
    require_known(names, situation)
    if arguments.outdated:
        for link in (link for link, made in seen.templates.items() if not made):
            raise Failure(f"nothing is marked: cannot read the template {link}")
        old = wanted.outdated(situation)
        names = sorted(set(old).intersection(names or old))
    skipped = group(names, obstacle)
    why = wanted.OUTDATED if arguments.outdated else f"{user(session)} asked for a new VM"
    marks = {
        name: Replacement(vm := situation.machines[name].id, situation.now, why, vm)
        for name in skipped.pop("", ())
    }
    nodesets = {each.name for name in marks if (each := situation.nodeset_of(name))}
    if stopped := [n for n, roll in memory.rolls.items() if roll.stopped and n in nodesets]:
        skipped["its roll has stopped, so the marks wait for `slurmsync retry`"] = stopped

    def add(memory: Memory) -> Memory:
        rows = dict(memory.replacements)
        for name, mark in marks.items():
            is_under_way = name in rows and rows[name].leg is not Stage.WAITING
            rows[name] = rows[name]._replace(marked=mark.marked) if is_under_way else mark
        return memory._replace(replacements=rows)

    session.save(add)
    after = rolls.follow(situation.knowing(add(situation.memory)), ()).replacements
    return (
        list(marks),
        skipped,
        [n for n in marks if n in after and after[n].leg is not Stage.WAITING],
    )


def _cancel(session: Session, arguments: Namespace) -> tuple[list[str], _Skipped, list[str]]:
    """The next pass lifts our drains. A node that has left comes back as any other would."""

    def nodesets_of(names: Iterable[str]) -> set[str]:
        return {each.name for name in names if (each := cluster.locate(name).nodeset)}

    def without(memory: Memory) -> Memory:
        rows = dict(memory.replacements)
        for name in rows.keys() & ended:
            row = rows.pop(name)
            # A drain rule goes on, and so does a roll that passes would only begin again.
            if row.drain or (row.leg is Stage.RETURNING and nodesets_of([name]) <= {*again}):
                rows[name] = row._replace(marked="")
        over = nodesets - nodesets_of(name for name in rows if rows[name].marked) - {*again}
        lifted = {n: roll._replace(stopped="") for n, roll in memory.rolls.items() if n in over}
        return memory._replace(replacements=rows, rolls={**memory.rolls, **lifted})

    cluster, begun = session.readers.cluster, session.memory.replacements
    chosen = set(names_in(session, arguments.nodes)) if arguments.nodes else begun.keys()
    nodesets = nodesets_of(chosen) if arguments.nodes else set(cluster.nodesets)
    ended = [n for n, row in begun.items() if n in chosen and (row.marked or not row.drain)]
    again = sorted(name for name in nodesets if session.settings.of(name).replace_outdated)
    session.save(without)
    return ended, {"replace_outdated marks its nodes again": again} if again else {}, []
