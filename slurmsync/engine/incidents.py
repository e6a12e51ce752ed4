"""Reads every job incident: those that are open, as Slurm has them now, and the rest."""

from contextlib import suppress

from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.jobs import incidents
from slurmsync.features.jobs.state import Incident, JobsState
from slurmsync.model.finding import FindingKind
from slurmsync.state import rows


def read_incidents(session: Session) -> list[Incident]:
    now, live = session.readers.now(), list(session.memory.of(JobsState).incidents.values())
    try:
        if live:
            jobs = session.readers.slurm.jobs()
            live = [i if i.ended else incidents.follow(i, jobs.get(i.job), now) for i in live]
    except Failure as failure:
        session.report.error(FindingKind.SLURM, f"these are as of the last pass, because {failure}")
    decode, ended = rows.decoder(Incident), []
    for record in session.state.ended_incidents.read():
        with suppress(ValueError):
            ended.append(decode(record))
    # A pass that was killed between its two files leaves an incident in both.
    return sorted({(i.job, i.began): i for i in [*live, *ended]}.values(), key=lambda i: i.began)
