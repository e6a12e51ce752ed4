"""Keeps the holds file true, and tells Slurm of a change without waiting for a pass."""

from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.read import look_at_both_sides
from slurmsync.engine.session import Session
from slurmsync.features.holds import protection
from slurmsync.features.holds import read as holds_read
from slurmsync.features.holds import rules as holds_rules
from slurmsync.features.holds.state import ExclusionsReading, HoldsState
from slurmsync.model.action import Topic
from slurmsync.model.decision import Decision, Note
from slurmsync.model.hold import Holds
from slurmsync.model.request import Requests


def with_holds_left_in_slurm(session: Session, known: Knowledge) -> Knowledge:
    """A controller that was made anew has lost its state, but Slurm has kept our drains."""
    found = holds_rules.left_in_slurm(known.seen)
    if found and not session.dry_run:
        session.state.holds.change(lambda was: was._replace(holds=(*was.holds, *found)))
        for hold in found:
            why = f"{hold.owner}: {hold.why}"
            warning = (
                f"slurmsync had lost its list of holds, and has restored the hold on {hold.nodes} "
                f"from Slurm ({why})"
            )
            session.tell([Note(Topic.HOLD, "hold", hold.names(), why, warning)])
    return _with_holds(known, known.seen.holds._replace(holds=found)) if found else known


def without_lifted_protections(session: Session, known: Knowledge) -> Knowledge:
    def without(holds: Holds) -> Holds:
        rest = {name: vm for name, vm in holds.protected.items() if lifted.get(name) != vm}
        return holds._replace(protected=rest)

    names = protection.lifted(known.fleet(), known.state(Requests))
    lifted = {name: known.seen.holds.protected[name] for name in names}
    if lifted and not session.dry_run:
        session.report.saves("the holds", session.state.holds.change, without)
    return _with_holds(known, without(known.seen.holds))


def _with_holds(known: Knowledge, holds: Holds) -> Knowledge:
    return known._replace(seen=known.seen._replace(holds=holds))


def keep_from_power_saving(
    session: Session, known: Knowledge, hands_back: bool = False
) -> tuple[Decision, str]:
    """The duty for holds, as a pass would do it. Google is read only if some VM needs it.

    Also returns why Slurm may still power held nodes down, if it may.
    """
    known = known._replace(memory=session.memory)
    readings = holds_read.read(session.readers, known.fleet(), known.state(HoldsState))
    known = known.having_read(*readings or ())
    exclusions = known.reading(ExclusionsReading)
    unspared = holds_rules.why_unspared(exclusions)
    if readings is None:
        return Decision(), unspared
    if known.seen.holds.protected or protection.exposed(known.fleet(), not unspared):
        known = look_at_both_sides(session.readers, known)
    state, requests = known.state(HoldsState), known.state(Requests)
    if hands_back:  # The original would never lift the exclusion of a node in repair.
        decision = holds_rules.plan_sparing((), known.fleet(), exclusions, requests)
    else:
        decision = holds_rules.plan(known.fleet(), state, exclusions, requests)
    session.act(decision, known)
    return decision, unspared
