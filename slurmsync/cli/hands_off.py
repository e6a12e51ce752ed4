"""What holds and the pause share: who asks, for how long, and telling Slurm."""

import getpass
import os
from argparse import Namespace
from contextlib import suppress
from typing import Any

from slurmsync.engine.nodes.read import read_both_sides
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.holds import protection
from slurmsync.features.holds import rules as holds
from slurmsync.features.holds.read import read as read_exclusions
from slurmsync.gcp.metadata import read_path
from slurmsync.model.decision import Decision
from slurmsync.model.hold import NEVER, Hold, Holds
from slurmsync.model.observation import Observation
from slurmsync.model.situation import Situation
from slurmsync.model.words import printable
from slurmsync.reading.role import GLANCE


def new_hold(session: Session, nodes: str, arguments: Namespace) -> Hold:
    now, why = session.readers.now(), printable(arguments.why.strip())[:200] or "no reason given"
    if not arguments.length:
        return Hold(nodes, user(session), why, now, NEVER)
    return Hold(nodes, user(session), why, now, now + arguments.length, _skew(session) or 0)


def in_force(session: Session) -> Holds:
    stored, now = session.state.holds.read()[0], session.readers.now()
    may_have_ended = any(hold and hold.until <= now for hold in (*stored.holds, stored.pause))
    return stored.in_force(now, _skew(session)) if may_have_ended else stored


def _skew(session: Session) -> float | None:
    if session.readers.skew is None:
        with suppress(Failure):
            read_path(session.readers.transport, "project/project-id", GLANCE)
    return session.readers.skew


def as_json(hold: Hold) -> dict[str, Any]:
    shown = {key: getattr(hold, key) for key in ("nodes", "owner", "why", "since")}
    return shown | {"until": hold.until if hold.until < NEVER or not hold.owner else None}


def user(session: Session) -> str:
    try:
        return printable(session.readers.host.environ.get("SUDO_USER") or getpass.getuser())
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def keep_from_power_saving(session: Session, seen: Observation) -> tuple[Observation, Decision]:
    """Do the holds' duty now, as a pass would. Google is read only if some VM needs it."""
    readers, memory = session.readers, session.memory
    if (with_exclusions := read_exclusions(readers, seen, memory)) is None:
        return seen, Decision(memory)
    seen, can_be_spared = with_exclusions, not holds.why_unspared(with_exclusions)
    if seen.holds.protected or protection.exposed(Situation(seen, memory), can_be_spared):
        seen = read_both_sides(readers, seen, memory)
    decision = holds.plan(Situation(seen, memory))
    session.act(memory, decision, seen)
    return seen, decision
