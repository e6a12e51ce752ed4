"""An outage and its remedies, in words."""

from collections.abc import Sequence

from slurmsync.features.health.state import (
    MOST_JOBS,
    Healing,
    HealthState,
    Obstacle,
    Outage,
    Trouble,
)

_NEED_A_PERSON = (Obstacle.CUT_OFF, Obstacle.FAILED_TRIAL, Obstacle.FIXED_DATE, Obstacle.REPEATED)


def is_being_healed(name: str, state: HealthState) -> bool:
    row = state.healing.get(name)
    if row is None or row.obstacle in _NEED_A_PERSON:
        return False
    return bool(row.due or state.outages[name].outage.under_way)


def tried(outage: Outage) -> list[str]:
    """Such as "a reboot did not help"."""
    said = (f"{each.remedy.value} {each.effect.value}" for each in outage.attempts)
    return list(dict.fromkeys(said))


def what_is_next(row: Healing | None) -> list[str]:
    if row is None:
        return []
    if row.due and row.obstacle:
        return [f"{row.due.value} has to wait, because {row.obstacle.value}"]
    if row.due:
        return [f"slurmsync will try {row.due.value} next"]
    return [row.obstacle.value] if row.obstacle else []


def what_is_done(name: str, state: HealthState) -> str:
    watch = state.outages[name]
    testing = ["it is back, and must pass a test job"] if watch.trouble is Trouble.TESTING else []
    return "; ".join([*tried(watch.outage), *testing, *what_is_next(state.healing.get(name))])


def recovery_so_far(name: str, state: HealthState) -> str:
    """For a finding. `status` tells a node only once if the finding has the same words."""
    done = what_is_done(name, state)
    return f"Recovery: {done}" if done else ""


def jobs_that_wait(jobs: Sequence[str]) -> str:
    if len(jobs) == 1:
        return f"pending job {jobs[0]} waits for this node"
    more = " and more" if len(jobs) >= MOST_JOBS else ""
    return f"pending jobs {', '.join(jobs[: MOST_JOBS - 1])}{more} wait for this node"
