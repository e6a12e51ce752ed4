"""Every command that changes Slurm or its daemons. Only the executor makes this client."""

import os
import re
import time
from collections.abc import Sequence

from slurmsync.clock import OVERTIME
from slurmsync.errors import Failure, NoAnswer
from slurmsync.log import log
from slurmsync.model import hostlists
from slurmsync.model.orders import CONTROLLER, Claim, Comment, JobChange, Reserve
from slurmsync.model.words import duration
from slurmsync.slurm import parse
from slurmsync.slurm.commands import Slurm, our_users, own_user
from slurmsync.slurm.complaints import NO_ASSOCIATION, adding_association


class SlurmWriter(Slurm):
    def _change(self, program: str, *arguments: str, **env: str) -> bytes:
        # Cut off, it would leave its effect unknown, and a slow Slurm would never be changed.
        with self._deadline.whole(OVERTIME):
            return self._run(program, *arguments, **env)

    def update(self, names: Sequence[str], state: str, reason: str = "") -> None:
        """Not atomic: after a failure, any of the nodes may have changed."""
        # scontrol strips one pair of double quotes, so ours protect the reason's own.
        because = [f'reason="{reason}"'] if reason else []
        self._change("scontrol", "update", f"nodename={_list(names)}", f"state={state}", *because)

    def remove(self, names: Sequence[str]) -> None:
        self._change("scontrol", "delete", f"nodename={_list(names)}")

    def reboot(self, names: Sequence[str]) -> None:
        """With no nextstate, so that a drain outlasts the reboot."""
        self._change("scontrol", "reboot", _list(names))

    def place(self, names: Sequence[str], path: str) -> None:
        self._change("scontrol", "update", f"nodename={_list(names)}", f"topology={path}")

    def exclude(self, sign: str, names: Sequence[str]) -> None:
        self._change("scontrol", "update", f"SuspendExcNodes{sign}={_list(names)}")

    def reserve(self, node: str, order: Reserve) -> None:
        # Slurm takes no offset, and one hour of local time comes twice a year, so speak UTC to it.
        start = (
            time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(order.start)) if order.start else "now"
        )
        what = [f"reservationname={order.name}", f"nodes={node}"]
        terms = [f"starttime={start}", f"duration={order.minutes}", "flags=maint,ignore_jobs"]
        create = ["create", "reservation", *what, *terms]
        try:
            self._change("scontrol", *create, f"users={our_users()}", TZ="UTC0")
        except Failure as failure:
            if NO_ASSOCIATION not in str(failure):
                raise
            # Root always has an association, and SlurmUser may use any reservation.
            self._change("scontrol", *create, "users=root", TZ="UTC0")

    def unreserve(self, name: str) -> None:
        self._change("scontrol", "delete", f"reservationname={name}")

    def submit(self, node: str, name: str, words: Sequence[str]) -> str:
        """Return the job's id. `words` are more options, then the script and its arguments."""
        nodeset = self._cluster.locate(node).nodeset
        options = ["--parsable", "--exclusive", "--no-requeue", "--chdir=/tmp"]
        options += [f"--job-name={name}", f"--nodelist={node}"]
        if nodeset and nodeset.partition:
            options.append(f"--partition={nodeset.partition}")
        try:
            output = self._change("sbatch", *options, *words)
        except Failure as failure:
            if NO_ASSOCIATION not in str(failure):
                raise
            user = own_user()
            cure = f"if the user {user} has no association, run `{adding_association(user)}`"
            raise Failure(f"{failure}; {cure}") from None
        # Cut short, an id would be another job's.
        job = re.match(rb"([0-9]+)[;\n]", output)
        if not job:
            raise Failure(f"sbatch printed no whole job id: {output[:80]!r}")
        return job[1].decode()

    def comment(self, order: Comment) -> None:
        self._update_job(order.job, f"admincomment={order.text}")

    def _update_job(self, job: str, *fields: str) -> None:
        """A job that has started or ended meanwhile needs it no more."""
        try:
            self._change("scontrol", "update", f"jobid={job}", *fields)
        except Failure as failure:
            if not re.search("already finished|Invalid job id|no longer pending", str(failure)):
                raise

    def claim(self, order: Claim) -> None:
        """It is cut off when its share of the time is over, since a DOWN may be waiting."""
        what = f"reservationname={order.reservation}", f"nodes={order.nodes}"
        if not order.minutes:
            self._run("scontrol", "update", *what)
            return
        # When it expires, a job in it would be killed without flex, or held without the last.
        flags = "flags=ignore_jobs,flex,no_hold_jobs_after"
        terms = f"users={order.user}", "starttime=now", f"duration={order.minutes}", flags
        self._run("scontrol", "create", "reservation", *what, *terms)

    def expedite(self, order: JobChange) -> None:
        joins = [f"reservation={order.reservation}"] if order.reservation else []
        self._update_job(order.job, *joins, "starttime=now")

    def unclaim(self, order: JobChange) -> None:
        """Slurm deletes no reservation that a job is in."""
        if order.job:
            self._update_job(order.job, "reservation=")
        try:
            self.unreserve(order.reservation)
        except Failure as failure:
            if "reservation is invalid" not in str(failure):  # It has just expired.
                raise

    def requeue(self, job: str) -> None:
        self._change("scontrol", "requeue", job)

    def cancel(self, job: str, only_pending: bool) -> None:
        self._change("scancel", "--state=PENDING" if only_pending else "--quiet", job)

    def restart(self, daemon: str, patience: float) -> None:
        """Raises Failure unless the daemon is back."""
        # Clusters' sudoers allow exactly this form.
        sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
        self._on_host([*sudo, "systemctl", "restart", f"{daemon}.service"], patience)
        if daemon == CONTROLLER:
            self._await_controller(patience)

    def reload(self, patience: float) -> None:
        self._change("scontrol", "reconfigure")
        # Some versions answer that and then exit over what they read.
        self._host.clock.sleep(1)
        self._await_controller(patience)

    def announce(self, message: str) -> None:
        try:
            self._on_host(["wall", message], 30)
        except Failure as failure:
            log.info("users were not told: %s", failure)

    def _await_controller(self, patience: float) -> None:
        clock = self._host.clock
        give_up = clock.monotonic() + patience
        while not self.answers():
            if clock.monotonic() >= give_up:
                waited = duration(patience)
                raise NoAnswer(f"slurmctld did not answer within {waited}; its log says why")
            clock.sleep(0.5)

    def _on_host(self, argv: list[str], timeout: float) -> None:
        command = " ".join(argv)
        log.debug("running %s", command)
        try:
            status, _, stderr = self._host.run(argv, self._host.environ, timeout)
        except TimeoutError as error:
            raise NoAnswer(f"`{command}` failed: {error}") from None
        except OSError as error:
            raise Failure(f"`{command}` failed: {error.strerror or error}") from None
        if status != 0:
            said = parse.decode(stderr.strip()[:300]) or f"status {status}"
            raise Failure(f"`{command}` failed: {said}")


def _list(names: Sequence[str]) -> str:
    if not names or not all(map(hostlists.is_safe_name, names)):
        raise Failure(f"refusing to change nodes with these names: {names[:5]!r}")
    return hostlists.compress(names)
