"""Slurm's commands, run without a shell, in a clean environment, within the deadline."""

import os
import pwd
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from slurmsync.clock import Deadline
from slurmsync.errors import Failure, SlurmFailure
from slurmsync.host import Finished, Host
from slurmsync.log import log
from slurmsync.model.cluster import Cluster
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
from slurmsync.model.orders import CONTROLLER
from slurmsync.slurm import parse
from slurmsync.slurm.complaints import complaint

# Anything else could change the answer: SQUEUE_USERS, for one, silently hides jobs.
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "TZ")
_FIXED = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LC_ALL": "C", "SLURM_TIME_FORMAT": "%s"}
_AT_ONCE, _ACCOUNTING_PATIENCE = 2, 8  # Seconds.
_EVERY_JOB = ("-a", "-h", "-t", "all", "-r")  # Without -r, a requeued task hides in its array.


class Slurm:
    """It only reads. What changes Slurm is in writer.py."""

    def __init__(self, host: Host, cluster: Cluster, deadline: Deadline, timeout: float) -> None:
        self._host, self._cluster, self._deadline, self._timeout = host, cluster, deadline, timeout
        self._env = _FIXED | {key: host.environ[key] for key in _KEPT if key in host.environ}
        self.slowest = 0.0  # Of its answers, in seconds.

    def _attempt(self, program: str, *arguments: str, **env: str) -> Finished:
        """Run a command whose exit status the caller judges."""
        path = os.path.join(self._cluster.slurm_bin_dir, program)
        timeout = self._deadline.timeout(self._timeout)
        log.debug("running %s %.200s", program, " ".join(arguments))
        try:
            return self._host.run([path, *arguments], self._env | env, timeout)
        except TimeoutError as error:
            raise SlurmFailure(f"{_title(program, arguments)} timed out: {error}") from None
        except OSError as error:
            raise SlurmFailure(f"cannot run {path} (see slurm_bin_dir): {error.strerror}") from None

    def _run(self, program: str, *arguments: str, **env: str) -> bytes:
        began = self._host.clock.monotonic()
        status, stdout, stderr = self._attempt(program, *arguments, **env)
        if status != 0:
            said = complaint(stdout, stderr) or f"exit status {status}"
            raise SlurmFailure(f"{_title(program, arguments)} failed: {said}")
        self.slowest = max(self.slowest, self._host.clock.monotonic() - began)
        return stdout

    def version(self) -> tuple[int, ...]:
        output = self._run("scontrol", "--version")
        if match := re.search(rb"([0-9]+)\.([0-9]+)\.", output):
            return int(match[1]), int(match[2])
        raise parse.unreadable("scontrol --version", output)

    def nodes(self, only: Collection[str] = ()) -> parse.NodeListing:
        output = self._run("scontrol", "-a", "show", "nodes")
        return parse.parse_nodes(output, f"{self._cluster.name}-", only)

    def job_states(self) -> dict[str, str]:
        return parse.parse_job_states(self._run("squeue", *_EVERY_JOB, "-o", "%A|%T"))

    def jobs(self) -> dict[str, Job]:
        # No job name: any user can put a line break in one.
        return parse.parse_jobs(self._run("squeue", *_EVERY_JOB, "-o", "%A|%T|%S|%u|%N"))

    def queue_summary(self) -> QueueSummary:
        layout = "%T|%A|%S|%u|%N|%B|%v|%r"
        return parse.parse_queue_summary(self._run("squeue", "-a", "-h", "-o", layout))

    def completing_jobs(self) -> set[str]:
        output = self._run("squeue", "-a", "-h", "-t", "CG", "-o", "%A|%T")
        return set(parse.parse_job_states(output))

    def job_details(self) -> list[JobDetails]:
        """No field of these is a user's text, but some may hold a bar or a line break."""
        fields = "JobID JobArrayID State UserName Partition ReqNodes Requeue BatchFlag Reason"
        fields += " Reservation ExcNodes BatchHost"
        layout = "".join(f"{field}:\x1f," for field in fields.split()) + "admin_comment:\x1e"
        return parse.parse_job_details(self._run("squeue", *_EVERY_JOB, "-O", layout))

    def reasons(self) -> list[list[str]]:
        """Each a partition, a hostlist, and the reason of those nodes."""
        lines = parse.decode(self._run("sinfo", "-a", "-h", "-o", "%R|%N|%E")).splitlines()
        return [line.split("|", 2) for line in lines if line.count("|") >= 2]

    def ends_of_jobs(self) -> list[tuple[bool, int, str]]:
        """Of those that Slurm still knows: whether each is completing, its end, and its nodes."""
        return parse.parse_ends(
            self._run("squeue", "-a", "-h", "-t", "CG,CD,F,CA,TO", "-o", "%T|%e|%N")
        )

    def config(self) -> dict[str, str]:
        return parse.parse_config(self._run("scontrol", "show", "config"))

    def ping(self) -> dict[str, bool]:
        return parse.parse_ping(self._attempt("scontrol", "ping").stdout)

    def answers(self, tries: int = 1) -> bool:
        """Whether this host's slurmctld answers a ping; on any other host, the primary's."""
        for pause in range(tries):
            self._host.clock.sleep(pause)
            with suppress(Failure):
                controllers = self.ping()
                if controllers.get(self._host.name, next(iter(controllers.values()))):
                    return True
        return False

    def live_jobs(self) -> list[LiveJob]:
        """With what they run on, or wait for. A node's state does not show all of them."""
        return parse.parse_live_jobs(self._run("squeue", "-a", "-h", "-o", "%A|%P|%N|%n"))

    def placed_jobs(self) -> list[PlacedJob]:
        return parse.parse_placed_jobs(self._run("squeue", "-a", "-h", "-o", "%A|%T|%e|%l|%u|%N"))

    def resources(self) -> dict[str, Resources]:
        return parse.parse_resources(self._run("scontrol", "-a", "show", "nodes"))

    def has_a_process(self) -> bool:
        """Whether systemd knows of a slurmctld on this host, be it starting, stopping or hung."""
        argv = ["systemctl", "show", "--property=MainPID", f"{CONTROLLER}.service"]
        try:
            shown = self._host.run(argv, self._host.environ, self._timeout).stdout
        except OSError:
            return False
        return re.search(rb"MainPID=[1-9]", shown) is not None

    def accounting_is_stalled(self) -> bool:
        """A slurmdbd that is up answers at once, and one that is stopped is refused at once."""
        path = os.path.join(self._cluster.slurm_bin_dir, "sacctmgr")
        clock = self._host.clock
        began = clock.monotonic()
        try:
            status = self._host.run([path, "ping"], self._env, _ACCOUNTING_PATIENCE).status
        except OSError as error:
            return isinstance(error, TimeoutError)
        # With a short MessageTimeout, sacctmgr gives up before we do.
        return status != 0 and clock.monotonic() - began > _AT_ONCE

    def has_association(self, user: str) -> bool:
        """By slurmctld's own copy, which decides, and is there while slurmdbd is not."""
        output = self._run("scontrol", "-o", "show", "assoc_mgr", f"users={user}", "flags=assoc")
        return f" UserName={user}(" in parse.decode(output)

    def accounted_runs(self, job: str, fields: Sequence[str], delimiter: str) -> bytes:
        layout = ["-n", "-p", f"--delimiter={delimiter}", "-o", ",".join(fields)]
        return self._run("sacct", "--duplicates", "--allocations", "-j", job, *layout)

    def reservations(self) -> dict[str, Reservation]:
        return parse.parse_reservations(self._run("scontrol", "-o", "show", "reservation"))

    def partitions(self) -> list[PartitionState]:
        return parse.parse_partitions(self._run("scontrol", "-a", "-o", "show", "partitions"))

    def own_jobs(self) -> tuple[OwnJob, ...]:
        """Names are free text, so only users who could harm the cluster anyway are asked about."""
        which = ["-a", "-h", "-t", "all", "-u", our_users()]
        return parse.parse_own_jobs(self._run("squeue", *which, "-o", "%A|%T|%n|%r|%j|%V|%S"))

    def parse_conf(self, path: Path) -> None:
        """Raises Failure if Slurm rejects the file. slurmctld has no check-only mode."""
        self._run("scontrol", "show", "hostnames", "x", SLURM_CONF=str(path))


def own_user() -> str:
    return pwd.getpwuid(os.geteuid()).pw_name


def our_users() -> str:
    """Cron's passes and an operator's must see and use what the other made."""
    users = {"root", own_user()}
    with suppress(KeyError):
        users.add(pwd.getpwnam("slurm").pw_name)
    return ",".join(sorted(users))


def _title(program: str, arguments: Sequence[str]) -> str:
    words = [word for word in arguments if word.isalpha()] if program == "scontrol" else []
    return " ".join([program, *words[:2]])
