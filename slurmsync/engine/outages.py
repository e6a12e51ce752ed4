"""Moves the outages that have ended from the state to their files, and reads them back."""

from contextlib import suppress

from slurmsync.engine.session import Session
from slurmsync.features.health.state import HealthState, Outage
from slurmsync.state import rows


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
