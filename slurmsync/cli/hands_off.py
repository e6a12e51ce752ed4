"""What holds and the pause share: who asks, and for how long."""

import getpass
import os
from argparse import Namespace
from contextlib import suppress
from typing import Any

from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.gcp.metadata import read_path
from slurmsync.model.hold import NEVER, Hold, Holds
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
