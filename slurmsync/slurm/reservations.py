"""Reservations on one node, and the jobs that slurmsync itself submits."""

import os
import pwd
import re
import time
from collections.abc import Sequence
from contextlib import suppress

from slurmsync.core.model import OwnJob, Reservation
from slurmsync.errors import Failure
from slurmsync.slurm.commands import Slurm
from slurmsync.slurm.parse import decode, unreadable

_RESERVATION = re.compile(
    r"^ReservationName=(\S+) StartTime=([0-9]+) .*? Nodes=(\S*) .*? Flags=(\S*) ", re.MULTILINE
)
_OWN_JOB = re.compile(r"^([0-9]+)\|([A-Z_]+)\|([^|\s]+)\|([^|\n]*)\|(\S+)$", re.MULTILINE)


def list_reservations(slurm: Slurm) -> dict[str, Reservation]:
    output = slurm.run("scontrol", "-o", "show", "reservation")
    found = _RESERVATION.findall(decode(output))
    if not (found and output.endswith(b"\n")) and output != b"No reservations in the system\n":
        raise unreadable("scontrol show reservation", output)
    return {
        name: Reservation(int(start), nodes, frozenset(flags.split(",")))
        for name, start, nodes, flags in found
    }


def reserve(slurm: Slurm, node: str, name: str, start: float | None, minutes: str) -> None:
    # Slurm takes no offset, and one hour of local time comes twice a year, so speak UTC to it.
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(start)) if start else "now"
    what = [f"reservationname={name}", f"nodes={node}", f"users={_our_users()}"]
    terms = [f"starttime={moment}", f"duration={minutes}", "flags=maint,ignore_jobs"]
    slurm.run("scontrol", "create", "reservation", *what, *terms, TZ="UTC0")


def unreserve(slurm: Slurm, name: str) -> None:
    slurm.run("scontrol", "delete", f"reservationname={name}")


def list_own_jobs(slurm: Slurm) -> list[OwnJob]:
    """Names are free text, so only the jobs of users who could harm the cluster anyway are read."""
    output = slurm.run(
        "squeue", "-a", "-h", "-t", "all", "-u", _our_users(), "-o", "%A|%T|%n|%r|%j"
    )
    if output and not output.endswith(b"\n"):
        raise unreadable("squeue", output)
    return [OwnJob(*fields) for fields in _OWN_JOB.findall(decode(output))]


def submit(slurm: Slurm, node: str, name: str, partition: str, words: Sequence[str]) -> str:
    """Return the job's id. `words` are more options, then the script and its arguments."""
    options = ["--parsable", "--exclusive", "--no-requeue", "--chdir=/tmp"]
    options += [f"--job-name={name}", f"--nodelist={node}"]
    options += [f"--partition={partition}"] if partition else []
    output = slurm.run("sbatch", *options, *words)
    if not (job := re.match(rb"[0-9]+", output)):
        raise Failure(f"sbatch printed no job id: {output[:80]!r}")
    return job[0].decode()


def _our_users() -> str:
    """Cron's passes and an operator's must see and use what the other made."""
    users = {"root", pwd.getpwuid(os.geteuid()).pw_name}
    with suppress(KeyError):
        users.add(pwd.getpwnam("slurm").pw_name)
    return ",".join(sorted(users))
