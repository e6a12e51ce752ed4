"""Reads when the nodesets' templates were made, if anybody wants to know what is outdated."""

from slurmsync.errors import Failure
from slurmsync.model.finding import FindingKind
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation
from slurmsync.reading.readers import Readers

_TRUSTED_FOR = 3600  # A template never changes, but one may be made again under its name.


def with_templates(readers: Readers, seen: Observation, memory: Memory) -> Observation:
    needed, links = set[str](), set[str]()
    resized = {seen.cluster.locate(name).nodeset for name in memory.old_vms}
    for name, nodeset in seen.cluster.nodesets.items():
        known = memory.templates.get(nodeset.template)
        acts = seen.settings.of(name).replace_outdated or nodeset in resized
        stale = not known or seen.now >= known.read + _TRUSTED_FOR or (acts and not known.created)
        if nodeset.template and (seen.is_asked or (stale and (acts or seen.settings.metrics_file))):
            links.add(nodeset.template)
            needed.update([nodeset.template] if acts else ())
    if not links:
        return seen
    from slurmsync.gcp.templates import read_creations

    with readers.deadline.share(0.2):
        answers = read_creations(readers.google, sorted(links))
    for link, answer in answers.items():
        if isinstance(answer, Failure) and link in needed:
            readers.error(FindingKind.GOOGLE, f"cannot read a template: {answer}")
    made = {link: None if isinstance(at, Failure) else at for link, at in answers.items()}
    return seen._replace(templates=made)
