"""What a person is told of a nodeset whose boots fail, with the cure for that cause."""

import re
from collections.abc import Iterator

from slurmsync.features.capacity.state import CapacityState, Rest
from slurmsync.model.boot import BootEnd, BootFailure
from slurmsync.model.cluster import Nodeset
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.words import sentences

_READ_THE_CONSOLE = "read a new VM's serial console, and fix the image or the startup script"
_CURES = {
    BootFailure.IMAGE: "correct the image in the nodeset's template",
    BootFailure.INVALID: "correct the nodeset's template or config",
    BootFailure.JOB_FAULT: "read slurmd's log, and fix the prolog, the epilog or the image",
    BootFailure.REJECTED: "make the nodeset's CPUs, memory and GPUs in Slurm agree with its VMs",
    BootFailure.TIMED_OUT: f"{_READ_THE_CONSOLE}, or raise ResumeTimeout",
    BootFailure.NO_SLURMD: _READ_THE_CONSOLE,
}
_ROLE = re.compile(r"grant you the (?:roles/)?(\S+) role")
_PERMISSION = re.compile(r"""(?i)(?:required|permission) ['"]?(\w+\.\w+\.\w+)""")


def findings_of_rests(state: CapacityState, fleet: Fleet) -> Iterator[Finding]:
    """One for each nodeset in trouble. It stands until a VM there has worked."""
    for name, nodeset in fleet.cluster.nodesets.items():
        rest, streak = state.rests.get(name), state.streaks.get(name)
        if rest and rest.is_resting:
            yield _of_a_rest(nodeset, rest, fleet)
        elif streak and streak.cause.is_a_mistake:
            yield _before_a_rest(nodeset, BootEnd("", streak.cause, streak.words), fleet)
        elif rest and rest.unproven:
            yield _of_a_rest(nodeset, rest, fleet)
        elif fault := _repeated_job_fault(name, state, fleet):
            yield _before_a_rest(nodeset, fault, fleet)


def _repeated_job_fault(name: str, state: CapacityState, fleet: Fleet) -> BootEnd | None:
    """Among many VMs that work it brings no rest, and Slurm keeps no trace of it."""
    rows = [row for row in state.since_its_rest(name) if row.cause is BootFailure.JOB_FAULT]
    if 0 < fleet.settings.of(name).rest_after <= sum(row.failed for row in rows):
        return BootEnd("", BootFailure.JOB_FAULT, rows[-1].words)
    return None


def _before_a_rest(nodeset: Nodeset, end: BootEnd, fleet: Fleet) -> Finding:
    cure = _cure(end.failure, end.words, nodeset)
    text = sentences(f"New VMs of nodeset {nodeset.name} fail because of {end.story}", cure)
    finding = _for_a_person(text, end.failure, nodeset, fleet)
    return finding._replace(cause=f"nodeset {nodeset.name} loses new VMs to {end.story}")


def _of_a_rest(nodeset: Nodeset, rest: Rest, fleet: Fleet) -> Finding:
    failed = f"New VMs of nodeset {nodeset.name} failed because of {rest.story}"
    if rest.is_resting:
        now = (
            "slurmsync has drained its powered-down nodes, so that jobs go elsewhere. It will "
            "try one node again by itself"
        )
    else:
        now = "Its nodes may take jobs again, but no new VM has worked yet"
    cure = _cure(rest.cause, rest.words, nodeset)
    text = sentences(failed, now, cure)
    rests = f"nodeset {nodeset.name} rests after {rest.story}, so that jobs go elsewhere"
    if cure:
        finding = _for_a_person(text, rest.cause, nodeset, fleet)
        return finding._replace(cause=rests)
    grave = nodeset.static > 0 and rest.cause is not BootFailure.STOCKOUT
    cause = f"{rests}; it reopens by itself"
    return Finding(FindingKind.CAPACITY, text, subject=nodeset.name, grave=grave, cause=cause)


def _for_a_person(text: str, cause: BootFailure, nodeset: Nodeset, fleet: Fleet) -> Finding:
    static = (name for name in fleet.cluster.node_names(nodeset) if name in fleet.static)
    loses_a_static_node = any(
        name in fleet.nodes and not fleet.nodes[name].is_up for name in static
    )
    kind = FindingKind.REFUSED if cause.is_a_mistake else FindingKind.SHARED
    return Finding(kind, text, subject=f"nodeset {nodeset.name}", grave=loses_a_static_node)


def _cure(cause: BootFailure, words: str, nodeset: Nodeset) -> str:
    """Empty for a cause that may pass by itself."""
    if cause is BootFailure.PERMISSION:
        return f"grant {_what_is_missing(words)} to the controller's service account"
    if cause is BootFailure.TIMED_OUT and nodeset.flex:
        return ""  # That is how a Flex-start VM meets a stockout.
    return _CURES.get(cause, "")


def _what_is_missing(words: str) -> str:
    if role := _ROLE.search(words):
        return f"roles/{role[1]}"
    permission = _PERMISSION.search(words)
    return permission[1] if permission else "the permission that Google names"
