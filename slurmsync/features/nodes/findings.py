"""What a person should know of the verdicts on nodes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from slurmsync.features.nodes.table import unknown_finding
from slurmsync.model.action import Wait
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.node import NodeStatus
from slurmsync.model.step import Step
from slurmsync.model.verdict import Verdict
from slurmsync.model.words import count

_LOSE_NODES = (
    FindingKind.OUT,
    FindingKind.LEAK,
    FindingKind.BOOT,
    FindingKind.SHARED,
    FindingKind.LEFT_ALONE,
)


def findings_of_verdicts(verdicts: Mapping[str, Verdict], fleet: Fleet) -> Iterator[Finding]:
    """Nodes with the same notice share one finding."""

    def notice_of(name: str) -> Finding | None:
        verdict = verdicts[name]
        if verdict.status is NodeStatus.unknown:
            return unknown_finding(name, verdict, fleet)
        return verdict.notice

    for notice, names in group(verdicts, notice_of).items():
        if notice:
            yield _about(names, notice, fleet)


def findings_of_steps(steps: Iterable[Step], fleet: Fleet) -> Iterator[Finding]:
    if left := [step for step in steps if step.waiting is Wait.LEFT_ALONE]:
        text = f"left alone for an hour, because {left[0].detail}"
        yield _about([step.name for step in left], Finding(FindingKind.LEFT_ALONE, text), fleet)


def _about(names: Sequence[str], finding: Finding, fleet: Fleet) -> Finding:
    loses_a_static_node = finding.about in _LOSE_NODES and not fleet.static.isdisjoint(names)
    return finding._replace(names=tuple(names), grave=loses_a_static_node)


def findings_of_settings(fleet: Fleet) -> Iterator[Finding]:
    for nodeset in sorted(fleet.settings.nodesets.keys() - fleet.cluster.nodesets.keys()):
        problem = f"the settings name a nodeset that the config lacks: {nodeset}"
        meanwhile = "until that is corrected, what it forbids is forbidden for every nodeset"
        yield Finding(FindingKind.SETUP, f"{problem}; {meanwhile}", subject=problem)
    for name, each in fleet.cluster.nodesets.items():
        if each.exclusive and fleet.settings.of(name).checks:
            why = "Slurm deletes a VM there after its first job, so every job gets a new one"
            text = f"the checks of nodeset {name} cannot run: {why}; remove the setting"
            yield Finding(FindingKind.SETUP, text)


def findings_of_unlisted(fleet: Fleet) -> Iterator[Finding]:
    if unlisted := list(fleet.unlisted()):
        text = (
            f"Slurm does not list {count(len(unlisted), 'node')} that the config defines, so "
            f"their VMs are left alone: {abridge(unlisted, 500)}. On Slurm 22.05 the "
            "likely cure is PrivateData=cloud in slurm.conf; otherwise reconfigure Slurm"
        )
        yield Finding(FindingKind.UNLISTED, text, is_error=True)
