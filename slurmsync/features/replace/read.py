"""Reads when the nodesets' templates were made, and the jobs that a roll waits for."""

from collections.abc import Collection, Iterable

from slurmsync.errors import Failure
from slurmsync.features.replace.state import (
    ReplaceState,
    RollJobsReading,
    Stage,
    Template,
    TemplatesReading,
)
from slurmsync.features.replace.wanted import wanted, with_templates
from slurmsync.gcp.templates import read_creations
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.reading.readers import Readers

_TRUSTED_FOR = 3600  # A template never changes, but one may be made again under its name.


def read_templates(readers: Readers, fleet: Fleet, state: ReplaceState) -> TemplatesReading:
    nodesets = [each for each in fleet.cluster.nodesets.values() if each.template]
    resized = set(map(fleet.nodeset_name_of, fleet.claims.old_vms))
    acted_on = {
        each.template
        for each in nodesets
        if fleet.settings.of(each.name).replace_outdated or each.name in resized
    }
    links = {each.template for each in nodesets}
    links = {
        link for link in links if _is_wanted(state.templates.get(link), link in acted_on, fleet)
    }
    return _read(readers, links, acted_on) if links else TemplatesReading()


def _is_wanted(known: Template | None, is_acted_on: bool, fleet: Fleet) -> bool:
    is_stale = known is None or fleet.now >= known.read + _TRUSTED_FOR
    if fleet.seen.is_asked:
        return True
    if is_acted_on:
        return is_stale or not (known and known.created)
    return is_stale and bool(fleet.settings.metrics_file)


def _read(readers: Readers, links: Iterable[str], acted_on: Collection[str]) -> TemplatesReading:
    with readers.deadline.share(0.2):
        answers = read_creations(readers.google, sorted(links))
    created: dict[str, float | None] = {}
    for link, answer in answers.items():
        created[link] = None if isinstance(answer, Failure) else answer
        if isinstance(answer, Failure) and link in acted_on:
            readers.error(FindingKind.GOOGLE, f"cannot read a template: {answer}")
    return TemplatesReading(created)


def read_jobs(
    readers: Readers, fleet: Fleet, state: ReplaceState, templates: TemplatesReading
) -> RollJobsReading:
    """Slurm is asked only while a node that is to be replaced has jobs."""
    old = _yet_to_go(fleet, with_templates(state, templates, fleet))
    if not any(fleet.nodes[name].has_jobs for name in old):
        return RollJobsReading(())
    try:
        jobs = readers.slurm.placed_jobs()
    except Failure as failure:
        readers.error(
            FindingKind.SLURM,
            f"cannot read the jobs on the nodes that are to be replaced: {failure}",
        )
        return RollJobsReading()
    # Slurm may know a node by its fully qualified name.
    ours = {fleet.nodes[name].name: name for name in old}
    on_old_vms = (
        job._replace(names=tuple(ours[name] for name in job.names if name in ours)) for job in jobs
    )
    return RollJobsReading(tuple(job for job in on_old_vms if job.names))


def _yet_to_go(fleet: Fleet, state: ReplaceState) -> list[str]:
    nodesets = fleet.cluster.nodesets.values()
    stopped = {nodeset.name for nodeset in nodesets if state.roll_of(nodeset).stopped}
    return [
        name
        for name, row in wanted(fleet, state).items()
        if name in fleet.nodes and row.leg is not Stage.RETURNING
        if row.drain or fleet.nodeset_name_of(name) not in stopped
    ]
