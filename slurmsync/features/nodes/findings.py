"""What a person should know of the verdicts on nodes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from slurmsync.features.nodes.table import unknown_finding
from slurmsync.model.action import Wait
from slurmsync.model.finding import THE_NODE, Finding, FindingKind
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
        text = (
            f"{THE_NODE} takes no jobs, because its VM keeps stopping. slurmsync has brought it "
            "back three times within an hour, and now waits an hour before it tries again"
        )
        cause = "left alone for an hour, because it was brought back three times within an hour"
        finding = Finding(FindingKind.LEFT_ALONE, text, cause=cause)
        yield _about([step.name for step in left], finding, fleet)


def _about(names: Sequence[str], finding: Finding, fleet: Fleet) -> Finding:
    loses_a_static_node = finding.about in _LOSE_NODES and not fleet.static.isdisjoint(names)
    return finding._replace(names=tuple(names), grave=loses_a_static_node)


def findings_of_settings(fleet: Fleet) -> Iterator[Finding]:
    for nodeset in sorted(fleet.settings.nodesets.keys() - fleet.cluster.nodesets.keys()):
        problem = f"the settings name a nodeset that the config lacks: {nodeset}"
        text = (
            f"slurmsync's settings name the nodeset {nodeset}, which the cluster does not have. "
            "Until that name is corrected, whatever is switched off for it is off for every "
            "nodeset"
        )
        yield Finding(FindingKind.SETUP, text, subject=problem)
    for name, each in fleet.cluster.nodesets.items():
        if each.exclusive and fleet.settings.of(name).checks:
            why = "Slurm deletes a VM there after its first job, so every job gets a new one"
            cause = f"the checks of nodeset {name} cannot run: {why}; remove the setting"
            text = (
                f"The checks of nodeset {name} never run, because its partition is exclusive. "
                f"{why}. Remove `checks` from slurmsync's settings for this nodeset"
            )
            yield Finding(FindingKind.SETUP, text, cause=cause)


def findings_of_unlisted(fleet: Fleet) -> Iterator[Finding]:
    if unlisted := list(fleet.unlisted()):
        text = (
            f"Slurm does not list {count(len(unlisted), 'node')} that the cluster config defines: "
            f"{abridge(unlisted, 500)}. slurmsync neither recovers them nor touches their VMs. On "
            "Slurm 22.05, set PrivateData=cloud in slurm.conf. Otherwise restart slurmctld"
        )
        yield Finding(FindingKind.UNLISTED, text, is_error=True, cause="unlisted")
