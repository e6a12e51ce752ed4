"""`slurmsync replace`: marks nodes, which passes then give new VMs without ending a job."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from slurmsync.cli.common import look, names_in, open_session, require_known
from slurmsync.cli.hands_off import user
from slurmsync.cli.terminal import print_json, say
from slurmsync.engine.nodes.remember import surroundings_of_rolls
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features.replace import commands
from slurmsync.features.replace.read import read_jobs, read_templates
from slurmsync.features.replace.rolls import follow_rolls
from slurmsync.features.replace.state import Replacement, ReplaceState, TemplatesReading
from slurmsync.features.replace.wanted import OUTDATED, WORKED_ON, outdated, with_templates
from slurmsync.host import Host
from slurmsync.model.action import Topic
from slurmsync.model.decision import Note
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.words import count
from slurmsync.state.parts import Parts


class _Changed(NamedTuple):
    names: list[str]
    skipped: dict[str, list[str]]  # Nodes or nodesets, by why.
    first: Sequence[str] = ()
    to_drain: Sequence[str] = ()  # The first, and the nodes of a job that is waited for.


def run(arguments: Namespace, host: Host) -> int:
    _check(arguments)
    with open_session(arguments, host, read_only=arguments.dry_run) as session:
        changed = _cancel(session, arguments) if arguments.cancel else _mark(session, arguments)
        if session.report.ok and not arguments.dry_run:
            action = "cancel_replace" if arguments.cancel else "replace"
            session.tell([Note(Topic.REPLACE, action, changed.names, f"by {user(session)}")])
    errors = session.report.problems()
    if arguments.json:
        names, skipped, first, _ = changed
        print_json({"names": names, "first": first, "skipped": skipped, "errors": errors})
    else:
        _show(changed, errors, arguments)
    return int(bool(errors))


def _check(arguments: Namespace) -> None:
    if arguments.outdated and arguments.cancel:
        raise UsageError("--cancel takes node names, or no names to cancel every replacement")
    if not (arguments.nodes or arguments.outdated or arguments.cancel):
        raise UsageError("replace takes nodes, --outdated or --cancel")


def _show(changed: _Changed, errors: list[str], arguments: Namespace) -> None:
    did, would = ("Cancelled", "Would cancel") if arguments.cancel else ("Marked", "Would mark")
    if not errors:
        which = f": {abridge(changed.names, 200)}" if changed.names else ""
        nodes = count(len(changed.names), "node")
        what = f"the replacement of {nodes}" if arguments.cancel else f"{nodes} for replacement"
        say(f"{would if arguments.dry_run else did} {what}{which}.")
    if arguments.outdated and not (changed.names or changed.skipped or errors):
        vms = "None of those VMs" if arguments.nodes else "No VM"
        say(f"{vms} is older than its template.")
        say("If you have just deployed a new one, try again after the next pass.")
    if changed.to_drain and not errors:
        drains = "would drain" if arguments.dry_run else "drains"
        say(f"The next pass {drains} {abridge(changed.to_drain, 200)}, within a minute.")
    if changed.first and not errors:
        first = abridge(changed.first, 200)
        say(f"slurmsync replaces {first} first. `slurmsync status` shows the progress.")
    for why, alike in changed.skipped.items():
        say(f"Not {abridge(alike, 200)}: {why}.", "yellow")
    for error in errors:
        say(error, "red")


def _mark(session: Session, arguments: Namespace) -> _Changed:
    names = names_in(session, arguments.nodes) if arguments.nodes else []
    one_by_one = _named_one_by_one(session, arguments.nodes)
    book = look(session)
    fleet, state = book.fleet, _with_templates(session, book, arguments.outdated, names)
    if arguments.outdated:
        old = outdated(fleet, state.templates)
        names = sorted(set(old).intersection(names or old))
    skipped = group(names, lambda name: commands.why_not_marked(name, fleet, name in one_by_one))
    names = skipped.pop("", [])
    why = OUTDATED if arguments.outdated else f"{user(session)} asked for a new VM"
    named = set() if arguments.outdated else one_by_one

    def marked(state: ReplaceState) -> ReplaceState:
        return commands.mark(state, names, named, why, fleet)

    begun = _begun_by_the_next_pass(names, marked(state), book, session)
    first = [name for name, row in begun.items() if not row.parked] or list(begun)
    to_drain = [name for name in begun if not fleet.nodes[name].is_down_or_drained]
    if reserved := list(filter(fleet.is_worked_on, names)):
        skipped[f"{WORKED_ON}, so it is replaced only after that"] = reserved
    if stopped := _stopped_rolls(set(names).difference(first), state, fleet):
        go_on = "to go on, run `slurmsync retry --all`"
        skipped[f"replacing has stopped in its nodeset after a failure; {go_on}"] = stopped

    session.save(lambda memory: memory.replace(marked(memory.of(ReplaceState))))
    return _Changed(names, skipped, first, () if fleet.pause else to_drain)


def _named_one_by_one(session: Session, words: Sequence[str]) -> set[str]:
    """Rather than by their nodeset."""
    lists = [word for word in words if word not in session.readers.cluster.nodesets]
    return set(names_in(session, lists)) if lists else set()


def _with_templates(
    session: Session, book: Rulebook, needs_all: bool, names: list[str]
) -> ReplaceState:
    state = book.known.state(ReplaceState)
    reading = read_templates(session.readers, book.fleet, state)
    if session.report.errors:
        raise Failure(f"no node is marked for replacement: {next(iter(session.report.errors))}")
    require_known(names, book.fleet)
    unread = [link for link, created in reading.templates.items() if not created]
    if needs_all and unread:
        raise Failure(f"no node is marked for replacement: cannot read the template {unread[0]}")
    return with_templates(state, reading, book.fleet)


def _stopped_rolls(names: Iterable[str], state: ReplaceState, fleet: Fleet) -> list[str]:
    nodesets = set(map(fleet.nodeset_name_of, names))
    return [
        nodeset for nodeset, roll in state.rolls.items() if roll.stopped and nodeset in nodesets
    ]


def _begun_by_the_next_pass(
    names: Iterable[str], state: ReplaceState, book: Rulebook, session: Session
) -> dict[str, Replacement]:
    jobs = read_jobs(session.readers, book.fleet, state, TemplatesReading()).roll_jobs
    if jobs is None:
        raise Failure(f"no node is marked for replacement: {next(iter(session.report.errors))}")
    around = surroundings_of_rolls(book)._replace(jobs=jobs)
    after = follow_rolls(state, book.fleet, around).replacements
    return {name: after[name] for name in names if name in after and after[name].has_begun}


def _cancel(session: Session, arguments: Namespace) -> _Changed:
    cluster = session.readers.cluster
    rows = session.memory.of(ReplaceState).replacements
    chosen, nodesets = set(rows), set(cluster.nodesets)
    if arguments.nodes:
        chosen = set(names_in(session, arguments.nodes))
        nodesets = cluster.nodesets_of(chosen)
    ended = [name for name in rows if name in chosen]
    again = sorted(name for name in nodesets if session.settings.of(name).replace_outdated)

    def cancel(memory: Parts) -> Parts:
        state = memory.of(ReplaceState)
        return memory.replace(commands.cancel(state, ended, nodesets.difference(again), cluster))

    session.save(cancel)
    why = "the setting replace_outdated will mark this nodeset's outdated nodes again"
    return _Changed(ended, {why: again} if again else {})
