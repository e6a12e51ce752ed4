"""Moves the outages that have ended from the state to their files, and reads them back."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

from slurmsync.engine.session import Session
from slurmsync.features.health.state import HealthState, Outage, Trouble
from slurmsync.features.health.troubles import TRAITS
from slurmsync.state import rows

_CAUSES = {cause.name: cause for cause in Trouble}


def file_ended_outages(session: Session) -> None:
    """A shadow keeps none."""
    state = session.memory.of(HealthState)
    if not session.settings.shadow:
        ended = [*map(rows.encode, state.ended_outages.values())]
        session.state.ended_outages.append(ended, session.readers.now())
    session.state.store.update(state._replace(ended_outages={}))


def read_outages(
    session: Session, state: HealthState, since: float = 0, node: str = ""
) -> list[Outage]:
    """Those that are open too, oldest first."""
    decode, filed = rows.decoder(Outage), []
    for record in session.state.ended_outages.read(since, f'"node":"{node}"' if node else ""):
        with suppress(ValueError):
            filed.append(decode(record))
    still_open = (watch.outage for watch in state.outages.values())
    # A pass that was killed between its two files leaves an outage in both.
    every = {
        (each.node, each.began): each
        for each in (*still_open, *state.ended_outages.values(), *filed)
    }
    return sorted(
        (each for each in every.values() if node in ("", each.node)), key=lambda each: each.began
    )


def read_outlines(session: Session, state: HealthState, since: float) -> list[Outage]:
    """Like `read_outages`, but for a hundred thousand: the filed ones lack words and remedies.

    A trouble that usually passes is left out until it has lasted, as it is from the files.
    """
    filed = filter(None, map(_outline, session.state.ended_outages.read(since)))
    still_open = (
        watch.outage
        for watch in state.outages.values()
        if watch.finding or not TRAITS[watch.outage.cause].is_passing
    )
    every = {
        (each.node, each.began): each
        for each in (*still_open, *state.ended_outages.values(), *filed)
    }
    return sorted(every.values(), key=attrgetter("began"))


def _outline(record: Any) -> Outage | None:
    """None if the record is damaged."""
    try:
        node, host, idle = record["node"], record.get("host", ""), record.get("idle")
        began, ended, cause = record["began"], record["ended"], _CAUSES[record["cause"]]
        has_times = 0 < began < 1e11 and 0 < ended < 1e11 and (idle is None or 0 < idle < 1e11)
    except (LookupError, TypeError):
        return None
    has_names = isinstance(node, str) and isinstance(host, str)
    return (
        Outage(node, began, cause, "", "", host, (), idle, ended)
        if has_times and has_names
        else None
    )
