"""Slurm's text output, 22.05 to 26.05. What cannot be understood is a failure, never "empty"."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from slurmsync.errors import Failure, SlurmFailure
from slurmsync.model import hostlists
from slurmsync.model.job import (
    Job,
    JobDetails,
    LiveJob,
    OwnJob,
    PartitionState,
    PlacedJob,
    QueueSummary,
    Reservation,
)
from slurmsync.model.layout import Resources
from slurmsync.model.node import Node
from slurmsync.model.reason import Reason, parse_reason

_NO_NODES = b"No nodes in the system\n"
_RECORD = b"\n\nNodeName="
_NAME = re.compile(rb"\S*")
# The first match is the real one: these fields come before Reason, Comment and Extra.
_STATE = re.compile(rb"\n   State=([A-Z_]+(?:\+[A-Z0-9_]+)*) ")
_STARTED = re.compile(
    rb" BootTime=(?:([0-9]{1,12})|\S*) SlurmdStartTime="
    rb"(?:([0-9]{1,12})(?!\S)|\S*)(?:\n   LastBusyTime=([0-9]{1,12}))?"
)
_TOPOLOGY = re.compile(rb"\n   Topology=(\S+)")
_FREE_TEXT = re.compile(rb"\n   (?:Comment=|Extra=|Reason=(.*(?:\n {10}.*)*))")
_SIGNATURE = re.compile(r"(.*?)(?: \[[^\[\]]*@(?:([0-9]{1,12})|[^\[\]]*)\])?", re.DOTALL)
_JOB_IN_FULL = re.compile(r"([0-9]+)\|([A-Z_]+)\|(?:([0-9]{1,12})|[^|]*)\|([^|]*)\|(\S*)")
_JOB = re.compile(r"([0-9]+)\|([A-Z_]+)")
_RESERVATION = re.compile(
    r"^ReservationName=(\S+) StartTime=([0-9]+) (?:EndTime=([0-9]+) )?"
    r".*? Nodes=(\S*) .*? Flags=(\S*) ",
    re.MULTILINE,
)
_PARTITION = re.compile(
    r"^PartitionName=(\S+) .*?\bDefaultTime=(\S+) .*?\bMaxTime=(\S+) "
    r".*?\bNodes=(\S*) .*?\bState=(\S+)",
    re.MULTILINE,
)
_NO_LIMIT = {"NONE", "UNLIMITED"}
_SUMMARY = re.compile(rb"[A-Z_]+\|[0-9]+\|")
_RUN = re.compile(
    rb"^(?:RUNNING|SUSPENDED|STOPPED)\|([0-9]+\|[0-9]{1,12}(?:\|[^|\n]*){4})\|", re.MULTILINE
)
_HELD = re.compile(
    rb"^(?:PENDING|REQUEUE_HOLD)\|([0-9]+)\|.*\|(?:launch.fail[^|\n]*held|JobHoldMaxRequeue)$",
    re.MULTILINE,
)
_OWN_JOB = re.compile(
    r"^([0-9]+)\|([A-Z_]+)\|([^|\s]+)\|([^|\n]*)\|(\S+)\|([0-9]{1,12})\|(\S+)$", re.MULTILINE
)
_GPU_COUNT = re.compile(r"\bgpu(?::[A-Za-z][\w.-]*)?:([0-9]+)")
_EXCLUDED_STATE_FLAGS = {"MAINT": "MAINTENANCE"}
_NO_REASON = parse_reason(""), 0


class NodeListing(NamedTuple):
    nodes: dict[str, Node]  # By short name.
    unclear: dict[str, str]


def decode(raw: bytes) -> str:
    """Keeps invalid bytes, so that a reason can be sent back exactly as it was."""
    return raw.decode(errors="surrogateescape")


def unreadable(command: str, output: bytes) -> Failure:
    return SlurmFailure(f"cannot understand the output of {command}: {decode(output[:80])!r}")


def parse_nodes(output: bytes, prefix: str = "", only: Collection[str] = ()) -> NodeListing:
    """Read `scontrol show nodes`: the nodes whose name starts with `prefix`, or `only` those."""
    listing = NodeListing({}, {})
    if output == _NO_NODES:
        return listing
    _check_whole(output)

    has_topology = b"\n   Topology=" in output
    start = len(b"NodeName=")
    while start < len(output):
        end = output.find(_RECORD, start)
        if end < 0:
            end = len(output)
        match = _NAME.match(output, start, end)
        name = decode(match[0]) if match else ""
        short = name.partition(".")[0]
        is_wanted = short in only if only else name.startswith(prefix)
        if is_wanted:
            node = _node(name, output, start, end, has_topology)
            # A comment is printed raw, so it can imitate another node's record.
            if short in listing.nodes or short in listing.unclear:
                listing.nodes.pop(short, None)
                listing.unclear[short] = "Slurm lists it twice; look for a Comment with line breaks"
            elif node is None:
                listing.unclear[short] = "Slurm lists it without a readable state"
            else:
                listing.nodes[short] = node
        start = end + len(_RECORD)
    return listing


def _check_whole(output: bytes) -> None:
    if not output.startswith(b"NodeName="):
        raise unreadable("scontrol show nodes", output)
    if not output.endswith(b"\n\n"):
        raise SlurmFailure("the output of scontrol show nodes was cut short")


def _node(name: str, output: bytes, start: int, end: int, has_topology: bool) -> Node | None:
    state = _STATE.search(output, start, end)
    if state is None:
        return None
    started = _STARTED.search(output, state.end(), end)
    booted, slurmd, busy = started.groups() if started else (None, None, None)
    rest = (started or state).end()
    has_reason = output.find(b"\n   Reason=", rest, end) > 0
    reason, reason_time = _reason_in(output, rest, end) if has_reason else _NO_REASON
    topology = _topology_in(output, start, end) if has_topology else ""
    base, flags = _state(state[1])
    slurmd_started = int(slurmd) if slurmd else None
    times = int(busy or 0), int(booted or 0)
    return Node(name, base, flags, reason, slurmd_started, reason_time, topology, *times)


def _reason_in(output: bytes, start: int, end: int) -> tuple[Reason, int]:
    """A Reason that follows a Comment or an Extra is part of that free text."""
    first = _FREE_TEXT.search(output, start, end)
    return _reason(first[1]) if first and first[1] else _NO_REASON


def _topology_in(output: bytes, start: int, end: int) -> str:
    found = _TOPOLOGY.search(output, start, end)
    return decode(found[1]) if found else ""


@lru_cache(maxsize=1024)
def _state(text: bytes) -> tuple[str, frozenset[str]]:
    base, *flags = text.decode().split("+")
    return base, frozenset(flags)


@lru_cache(maxsize=1024)
def _reason(raw: bytes) -> tuple[Reason, int]:
    first, *rest = decode(raw).split("\n" + " " * 10)
    signed = _SIGNATURE.fullmatch(first)
    text, moment = signed.groups() if signed else (first, None)
    return parse_reason("\n".join([text, *rest])), int(moment or 0)


def parse_job_states(output: bytes) -> dict[str, str]:
    """Read `squeue -o %A|%T`."""
    return {job[1]: job[2] for job in _job_lines(output, _JOB)}


def parse_jobs(output: bytes) -> dict[str, Job]:
    """Read `squeue -o %A|%T|%S|%u|%N`."""
    return {
        job[1]: Job(job[1], job[2], int(job[3]) if job[3] else None, job[4], job[5])
        for job in _job_lines(output, _JOB_IN_FULL)
    }


def parse_job_details(output: bytes) -> list[JobDetails]:
    *records, unfinished = decode(output).split("\x1e\n")
    rows = [record.split("\x1f", 12) for record in records]
    if unfinished or any(len(row) != 13 for row in rows):
        raise unreadable("squeue", output)
    return [_job_details(row) for row in rows]


def _job_details(row: list[str]) -> JobDetails:
    job, address, state, user, partitions, nodes, requeue, batch_flag, reason = row[:9]
    reservation, excludes, batch_host, comment = (_unless_null(each) for each in row[9:])
    is_batch = batch_flag != "0"  # It also counts the launches that have failed.
    requeues = requeue == "1" and is_batch
    details = JobDetails(job, address, state, user, partitions, nodes, requeues, reason, comment)
    batch_host = batch_host.partition(".")[0] if is_batch else ""
    return details._replace(reservation=reservation, excludes=excludes, batch_host=batch_host)


def _unless_null(text: str) -> str:
    return "" if text in ("(null)", "n/a") else text


def parse_queue_summary(output: bytes) -> QueueSummary:
    """Read `squeue -o %T|%A|%S|%u|%N|%B|%v|%r`."""
    if output and not (output.endswith(b"\n") and _SUMMARY.match(output)):
        raise unreadable("squeue", output)
    running = decode(b"\n".join(_RUN.findall(output)))
    return QueueSummary(running, tuple(dict.fromkeys(map(decode, _HELD.findall(output)))))


def _job_lines(output: bytes, shape: re.Pattern[str]) -> Iterator[re.Match[str]]:
    *lines, unfinished = decode(output).split("\n")
    if unfinished:
        raise SlurmFailure("the output of squeue was cut short")
    for line in lines:
        if (job := shape.fullmatch(line)) is None:
            raise unreadable("squeue", line.encode(errors="replace"))
        yield job


def parse_ends(output: bytes) -> list[tuple[bool, int, str]]:
    """Read `squeue -o %T|%e|%N`."""
    jobs = _job_lines(output, re.compile(r"([A-Z_]+)\|(?:([0-9]{1,12})|[^|]*)\|(\S*)"))
    return [(job[1] == "COMPLETING", int(job[2] or 0), job[3]) for job in jobs]


def parse_live_jobs(output: bytes) -> list[LiveJob]:
    """Read `squeue -o %A|%P|%N|%n`, in which the pending tasks of an array have one id."""
    lines = _job_lines(output, re.compile(r"([0-9]+)\|([^|]*)\|(\S*)\|(\S*)"))
    jobs = [LiveJob(job[1], tuple(job[2].split(",")), job[3], job[4]) for job in lines]
    try:
        for names in {names for job in jobs for names in (job.nodes, job.wants)}:
            hostlists.expand(names)
    except ValueError as error:
        raise SlurmFailure(f"cannot understand the output of squeue: {error}") from None
    return sorted(jobs, key=lambda job: int(job.id))


def parse_placed_jobs(output: bytes) -> list[PlacedJob]:
    """Read `squeue -o %A|%T|%e|%l|%u|%N`."""
    shape = re.compile(r"([0-9]+)\|([A-Z_]+)\|(?:([0-9]{1,12})|[^|]*)\|([^|]*)\|([^|]*)\|(\S*)")
    try:
        return [_placed_job(*job.groups()) for job in _job_lines(output, shape) if job[6]]
    except ValueError as error:
        raise SlurmFailure(f"cannot understand the output of squeue: {error}") from None


def _placed_job(job: str, state: str, end: str, limit: str, user: str, nodes: str) -> PlacedJob:
    # Slurm makes up an end for a job with no limit, and moves that of a suspended one.
    has_an_end = end and limit != "UNLIMITED" and state != "SUSPENDED"
    names = tuple(hostlists.expand(nodes))
    return PlacedJob(job, state, int(end) if has_an_end else None, user, names)


def parse_resources(output: bytes) -> dict[str, Resources]:
    """Read from `scontrol show nodes` what the running controller allocates on each node."""

    def number(key: str, record: str) -> int:
        found = re.search(rf" {key}=([0-9]+)", record)
        return int(found[1]) if found else 0

    if output != _NO_NODES:
        _check_whole(output)
    resources: dict[str, Resources] = {}
    for record in f"\n\n{decode(output)}".split(decode(_RECORD))[1:]:
        gres = re.search(r" Gres=(\S*)", record)
        gpus = sum(map(int, _GPU_COUNT.findall(gres[1] if gres else "")))
        cores = number("Sockets", record) * number("CoresPerSocket", record)
        resources.setdefault(record.split()[0], Resources(cores, gpus))
    return resources


def parse_own_jobs(output: bytes) -> tuple[OwnJob, ...]:
    """Read `squeue -o %A|%T|%n|%r|%j|%V|%S`."""
    if output and not output.endswith(b"\n"):
        raise unreadable("squeue", output)
    found = _OWN_JOB.findall(decode(output))
    return tuple(
        OwnJob._make([*fields, int(submitted), int(started) if started.isdecimal() else None])
        for *fields, submitted, started in found
    )


def parse_reservations(output: bytes) -> dict[str, Reservation]:
    found = _RESERVATION.findall(decode(output))
    is_whole_list = found and output.endswith(b"\n")
    if not is_whole_list and output != b"No reservations in the system\n":
        raise unreadable("scontrol show reservation", output)
    return {
        name: Reservation(int(start), nodes, frozenset(flags.split(",")), int(end) if end else None)
        for name, start, end, nodes, flags in found
    }


def parse_partitions(output: bytes) -> list[PartitionState]:
    found = _PARTITION.findall(decode(output))
    if not (found and output.endswith(b"\n")) and output != b"No partitions in the system\n":
        raise unreadable("scontrol show partitions", output)
    return [
        PartitionState(name, state, nodes.removeprefix("(null)"), bool({*limits} - _NO_LIMIT))
        for name, *limits, nodes, state in found
    ]


def parse_config(output: bytes) -> dict[str, str]:
    """Read `scontrol show config`. An unset value reads as ""."""
    pairs = re.findall(r"^(\S+) *= *(.*)$", decode(output), re.MULTILINE)
    config = {key: "" if value == "(null)" else value.strip() for key, value in pairs}
    # This key follows those that we read, so it also shows that they were not cut off.
    if "SuspendTime" not in config:
        raise unreadable("scontrol show config", output)
    return config


def unsuspendable_states(config: dict[str, str]) -> frozenset[str]:
    states = config.get("SuspendExcStates", "").upper().split(",")
    return frozenset(_EXCLUDED_STATE_FLAGS.get(state, state) for state in states if state)


def parse_ping(output: bytes) -> dict[str, bool]:
    """Read `scontrol ping`: each controller's host, the primary first, and whether it is up."""
    found = re.findall(r"^Slurmctld\(\w+\) at (\S+) is (UP|DOWN)", decode(output), re.MULTILINE)
    if not found:
        raise unreadable("scontrol ping", output)
    return {host: state == "UP" for host, state in found}
