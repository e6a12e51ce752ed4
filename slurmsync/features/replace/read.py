"""Reads when the nodesets' templates were made, if anybody wants to know what is outdated."""

from collections.abc import Collection, Iterable

from slurmsync.errors import Failure
from slurmsync.features.replace.state import ReplaceState, Template, TemplatesReading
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
