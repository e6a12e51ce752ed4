"""`slurmsync hold` and `release`: hands off some nodes, and hands on again."""

from argparse import Namespace
from collections.abc import Iterable, Iterator

from slurmsync.cli.common import (
    chosen_names,
    open_session,
    require_known_to_config,
)
from slurmsync.cli.hands_off import as_json, in_force, new_hold, user
from slurmsync.cli.terminal import clock_time, print_json, say
from slurmsync.engine.holds import keep_from_power_saving
from slurmsync.engine.nodes.rulebook import drains_for
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host
from slurmsync.model import hold as holds
from slurmsync.model import hostlists
from slurmsync.model.action import Topic, Wait
from slurmsync.model.cluster import Kind
from slurmsync.model.decision import Decision, Note
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hold import ALL, NEVER, Hold, Holds
from slurmsync.model.hostlists import abridge
from slurmsync.model.step import Step
from slurmsync.notify.commands import with_names
from slurmsync.reading.both_sides import read_slurm_alone


def run(arguments: Namespace, host: Host) -> int:
    is_a_hold = arguments.command == "hold"
    with open_session(arguments, host, read_only=False) as session:
        names = chosen_names(session, arguments)
        changed = _hold(session, names, arguments) if is_a_hold else _release(session, names)
        caveat = _tell_slurm(session, set(names), is_a_hold)
        session.save()
    problems = session.report.problems()
    if arguments.json:
        print_json({"holds": [as_json(h) for h in changed], "caveat": caveat, "errors": problems})
    else:
        _show(changed, is_a_hold, caveat, problems)
    return int(bool(problems))


def _show(changed: list[Hold], is_a_hold: bool, caveat: str, problems: list[str]) -> None:
    for hold in changed:
        if is_a_hold:
            end = clock_time(hold.until) if hold.until < NEVER else "`slurmsync release`"
            say(f"Holding {hold.subject} until {end}.")
        else:
            say(f"Released {hold.subject}, held by {hold.owner}: {hold.why}")
    if not changed:
        say("None of these was held.")
    if caveat:
        say(caveat, "yellow")
    for problem in problems:
        say(problem, "red")


def _hold(session: Session, names: list[str], arguments: Namespace) -> list[Hold]:
    places = [session.readers.cluster.locate(name) for name in names if name != ALL]
    if any(place.nodeset and place.nodeset.kind is Kind.GKE for place in places):
        raise UsageError("slurmsync never touches GKE nodes, so it cannot hold them")
    require_known_to_config(session, names)
    hold = new_hold(session, hostlists.compress(names), arguments)

    def add(was: Holds) -> Holds:
        """One's own earlier hold on these nodes is replaced, and other people's stay."""
        own = holds.without([each for each in was.holds if each.owner == hold.owner], names)
        others = [each for each in was.holds if each.owner != hold.owner]
        return was._replace(holds=(*others, *own, hold))

    session.state.holds.change(add)
    why = f"{hold.owner}: {hold.why}"
    session.tell([Note(Topic.HOLD, "hold", names, why, until=as_json(hold)["until"])])
    return [hold]


def _release(session: Session, names: list[str]) -> list[Hold]:
    if names != [ALL] and ALL in holds.by_name(in_force(session).holds):
        raise UsageError(
            "the hold is on all nodes, so it cannot end for some; run `slurmsync release --all`"
        )
    before = session.state.holds.change(
        lambda was: was._replace(holds=() if names == [ALL] else holds.without(was.holds, names))
    )
    others = set() if names == [ALL] else holds.by_name(before.holds).keys() - names
    released = holds.without(before.holds, others)
    session.tell([Note(Topic.HOLD, "release", [*holds.by_name(released)], f"by {user(session)}")])
    return list(released)


def _tell_slurm(session: Session, names: set[str], is_a_hold: bool) -> str:
    """A pass would do this too, but a job could land before then. Return any caveat."""
    if in_force(session).pause and not is_a_hold:
        return "slurmsync is paused, so Slurm is told only after `slurmsync unpause`."
    try:
        known = session.knowledge()
        known = known._replace(seen=read_slurm_alone(session.readers, known.seen))
        drains = drains_for(None if ALL in names else names, known)
        session.act(Decision(drains), known)
        keeping, unspared = keep_from_power_saving(session, known)
    except Failure as failure:
        problem = f"The change is saved, and a later pass will tell Slurm: {failure}"
        session.report.error(FindingKind.SLURM, problem)
        return ""
    fleet = known.fleet() if ALL in names else known.fleet().narrowed(names)
    if not is_a_hold:
        return " ".join(_after_a_release(fleet))
    exposed = (f"{with_names(each.text, each.names, 200)}." for each in keeping.findings)
    return " ".join([*exposed, *_after_a_hold(fleet, drains, unspared)])


def _after_a_hold(fleet: Fleet, drains: Iterable[Step], unspared: str) -> Iterator[str]:
    nodes = fleet.nodes
    if unspared:
        yield f"Slurm may still power an idle node down, but its VM is kept: {unspared}."
    if down := [n for n in nodes if nodes[n].is_down_by_person and not nodes[n].is_drained]:
        yield (
            f"Somebody set {abridge(down, 200)} DOWN. That stays after the release, until they "
            "resume it."
        )
    if booting := [step.name for step in drains if step.waiting is Wait.REFUSED]:
        yield f"{abridge(booting, 200)} is booting for a job, and is drained once it is up."


def _after_a_release(fleet: Fleet) -> Iterator[str]:
    nodes = fleet.nodes
    if drained := [name for name in nodes if fleet.drained_by_person(nodes[name])]:
        yield f"Somebody else's drain stays on {abridge(drained, 200)}."
    if kept := [n for n in nodes if nodes[n].is_off and n in fleet.seen.holds.protected]:
        yield f"Slurm has powered down {abridge(kept, 200)}, so its VM will now be deleted."
