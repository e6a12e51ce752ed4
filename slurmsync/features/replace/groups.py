"""The nodes of one job are a group: drained together, and opened to jobs together.

Between long jobs there is only one gap, and the next job must not get both old and new VMs.
"""

from collections.abc import Iterable, Mapping, Sequence

from slurmsync.features.replace.progress import Surroundings, mark_left
from slurmsync.features.replace.state import Replacement, Stage
from slurmsync.features.replace.turns import Fit, Queue
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hold import NEVER
from slurmsync.model.job import PlacedJob


def soonest_first(jobs: Iterable[PlacedJob]) -> list[PlacedJob]:
    return sorted(jobs, key=lambda job: (job.ends or NEVER, int(job.id)))


def last_jobs(jobs: Iterable[PlacedJob]) -> dict[str, PlacedJob]:
    """By node, the job that may keep it longest, or of several such the largest.

    A shared node counts for that job alone, so groups cannot chain across the cluster.
    """
    in_order = sorted(jobs, key=lambda job: (job.ends or NEVER, len(job.names), -int(job.id)))
    return {name: job for job in in_order for name in job.names}


def find_groups(
    jobs: Sequence[PlacedJob], queues: Mapping[str, Queue], fleet: Fleet
) -> dict[str, list[str]]:
    """By job, in the order in which they end. A group may span nodesets."""

    def may_join(job: PlacedJob, name: str) -> bool:
        queue = queues.get(fleet.nodeset_name_of(name))
        if queue is None or name not in queue.rows:
            return False
        is_its_own = last[name] is job or queue.rows[name].job == job.id
        return is_its_own and queue.may_join(job.id, name)

    last = last_jobs(jobs)
    groups = {job.id: [n for n in job.names if may_join(job, n)] for job in soonest_first(jobs)}
    return {job: names for job, names in groups.items() if len(names) > 1}


def drain_groups(
    groups: Mapping[str, Sequence[str]], queues: Mapping[str, Queue], fleet: Fleet
) -> None:
    """Each as a whole, once all its nodesets have room."""
    in_groups = {name for names in groups.values() for name in names}
    for job, names in groups.items():
        parts = group(names, fleet.nodeset_name_of)
        if all(queues[fleet.nodeset_name_of(name)].rows[name].job for name in names):
            continue
        fits = {key: queues[key].fit(set(part), in_groups) for key, part in parts.items()}
        if Fit.NOT_YET not in fits.values():
            for key, part in parts.items():
                queues[key].drain_together(job, part, fits[key])


def open_groups(
    rows: Mapping[str, Replacement], fleet: Fleet, around: Surroundings
) -> dict[str, Replacement]:
    """Without the nodes that are back and have no other to wait for. Their drains then end."""
    returns = group((name for name in rows if rows[name].back), lambda name: rows[name].job)
    first_back = {job: min(rows[name].since for name in names) for job, names in returns.items()}
    in_use = {n for job in around.jobs or () if job.state != "COMPLETING" for n in job.names}

    def is_waited_for(name: str, row: Replacement) -> bool:
        if row.back or around.has_no_deadline(name):
            return False
        is_busy = name in fleet.nodes and fleet.nodes[name].has_jobs
        if row.leg is Stage.RETURNING or not is_busy or around.jobs is None:
            return True
        epilog_hangs = fleet.now >= first_back[row.job] + fleet.settings_of(name).stuck_after
        return not (name in in_use or epilog_hangs)

    closed = {
        row.job
        for name, row in rows.items()
        if row.job and row.job in first_back and is_waited_for(name, row)
    }
    after = {
        name: mark_left(name, row, fleet) if row.back and row.job not in closed else row
        for name, row in rows.items()
    }
    return {name: row for name, row in after.items() if row}
