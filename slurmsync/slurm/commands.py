"""Slurm's commands, run without a shell, in a clean environment, within the deadline."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from slurmsync.clock import Deadline
from slurmsync.core import hostlists
from slurmsync.core.cluster import Cluster
from slurmsync.core.incidents import Job
from slurmsync.errors import Failure
from slurmsync.host import Finished, Host
from slurmsync.log import log
from slurmsync.slurm import parse

# Anything else could change the answer: SQUEUE_USERS, for one, silently hides jobs.
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "TZ")
_FIXED = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LC_ALL": "C", "SLURM_TIME_FORMAT": "%s"}


class Slurm:
    def __init__(self, host: Host, cluster: Cluster, deadline: Deadline, timeout: float) -> None:
        self._host, self._cluster, self._deadline, self._timeout = host, cluster, deadline, timeout
        self._env = _FIXED | {key: host.environ[key] for key in _KEPT if key in host.environ}

    def attempt(self, program: str, *arguments: str, **env: str) -> Finished:
        """Run a command whose exit status the caller judges."""
        path = os.path.join(self._cluster.slurm_bin_dir, program)
        timeout = self._deadline.timeout(self._timeout)
        log.debug("running %s %.200s", program, " ".join(arguments))
        try:
            return self._host.run([path, *arguments], self._env | env, timeout)
        except TimeoutError as error:
            raise Failure(f"{_title(program, arguments)} timed out: {error}") from None
        except OSError as error:
            raise Failure(f"cannot run {path} (see slurm_bin_dir): {error.strerror}") from None

    def run(self, program: str, *arguments: str, **env: str) -> bytes:
        status, stdout, stderr = self.attempt(program, *arguments, **env)
        if status != 0:
            said = " ".join(parse.decode(stderr.strip() or stdout[:300]).split())[-300:]
            raise Failure(f"{_title(program, arguments)} failed: {said or f'exit status {status}'}")
        return stdout

    def version(self) -> tuple[int, ...]:
        """Empty, and so older than any, if it cannot be read."""
        with suppress(Failure):
            if match := re.search(rb"([0-9]+)\.([0-9]+)", self.run("scontrol", "--version")):
                return int(match[1]), int(match[2])
        return ()

    def nodes(self) -> parse.NodeListing:
        output = self.run("scontrol", "-a", "show", "nodes")
        return parse.parse_nodes(output, f"{self._cluster.name}-")

    def job_states(self) -> dict[str, str]:
        return parse.parse_job_states(self.run("squeue", "-a", "-h", "-t", "all", "-o", "%A|%T"))

    def jobs(self) -> dict[str, Job]:
        # No job name: any user can put a line break in one.
        return parse.parse_jobs(self.run("squeue", "-a", "-h", "-t", "all", "-o", "%A|%T|%S|%u|%N"))

    def config(self) -> dict[str, str]:
        return parse.parse_config(self.run("scontrol", "show", "config"))

    def update(self, names: Sequence[str], state: str, reason: str = "") -> None:
        """Not atomic: after a failure, any of the nodes may have changed."""
        # scontrol strips one pair of double quotes, so ours protect the reason's own.
        because = [f'reason="{reason}"'] if reason else []
        self.run("scontrol", "update", _nodes(names), f"state={state}", *because)

    def remove(self, names: Sequence[str]) -> None:
        self.run("scontrol", "delete", _nodes(names))


def _nodes(names: Sequence[str]) -> str:
    if not names or not all(map(hostlists.is_safe_name, names)):
        raise Failure(f"refusing to change nodes with these names: {names[:5]!r}")
    return f"nodename={hostlists.compress(names)}"


def _title(program: str, arguments: Sequence[str]) -> str:
    words = [word for word in arguments if word.isalpha()] if program == "scontrol" else []
    return " ".join([program, *words[:2]])
