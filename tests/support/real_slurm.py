"""A real slurmctld and slurmd, in a temporary folder."""

import os
import re
import subprocess
import time
from pathlib import Path

import hostlist
import pytest

from tests.support.isolation import children, end_children, wait_for

# Those that scripts/test provides, newest first.
PREFIXES = {
    "forky": Path("/opt/slurmsync-test/forky"),
    "trixie": Path("/opt/slurmsync-test/trixie"),
    "system": Path("/usr"),
}
if chosen := os.environ.get("SLURMSYNC_TEST_SLURM"):
    PREFIXES = {"chosen": Path(chosen)} | PREFIXES
DEFAULTS = {
    "ClusterName": "test",
    "SlurmctldHost": "localhost(127.0.0.1)",
    "SlurmUser": "root",
    "AuthType": "auth/none",
    "CredType": "cred/none",
    "ProctrackType": "proctrack/pgid",
    "SelectType": "select/cons_tres",
    "MailProg": "/bin/true",
    "RebootProgram": "/bin/true",
    "PrivateData": "cloud",
    "ReturnToService": 2,
    "SlurmdTimeout": 0,
    "MessageTimeout": 3,
    "KillWait": 1,
    "SlurmctldParameters": "cloud_reg_addrs,idle_on_node_suspend,power_save_interval=1",
    "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,requeue_delay=1",
    "ResumeProgram": "/bin/true",
    "SuspendProgram": "/bin/true",
    "SuspendTime": 3600,
    "ResumeTimeout": 600,
    "SuspendTimeout": 600,
    "SuspendRate": 0,
    "ResumeRate": 0,
}
# In a process namespace of its own, so that its jobs die with it as they would with its VM.
VM = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"]
INIT = 'slurmd -D "$@" & while :; do sleep 1000 & wait $!; done'


def is_installed(prefix):
    return all((prefix / name).exists() for name in ("sbin/slurmctld", "sbin/slurmd", "bin/squeue"))


def main_prefix():
    """The Slurm of the tests that run on only one."""
    first = next(iter(PREFIXES.values()))
    return first if chosen else next(filter(is_installed, PREFIXES.values()), first)


class RealSlurm:
    def __init__(self, folder, prefix):
        self.folder, self.bin = folder, prefix / "bin"
        self.path = f"{prefix}/sbin:{self.bin}:/usr/sbin:/usr/bin:/sbin:/bin"
        self.conf = folder / "slurm.conf"
        self.env = {"PATH": self.path, "SLURM_CONF": str(self.conf), "SLURM_TIME_FORMAT": "%s"}
        self.controller = None
        self.slurmds = {}
        self.usual = {}  # Settings that every slurm.conf of this test has.
        self.has_vms = False  # Whether a slurmd's jobs are killed with it.
        self._others = children()
        (folder / "state").mkdir(parents=True)
        self.conf.write_text("\n".join([*self.settings(), ""]))  # Without one, it asks DNS.
        self.release = self.run("slurmctld", "-V").split()[-1]
        self.version = tuple(map(int, self.release.split(".")[:2]))
        self.without_cgroups(folder)

    def without_cgroups(self, folder):
        if self.version >= (23, 11):
            (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")

    def settings(self, **changes):
        paths = {
            "StateSaveLocation": self.folder / "state",
            "SlurmctldPidFile": self.folder / "slurmctld.pid",
            "SlurmdSpoolDir": self.folder / "spool-%n",
            "SlurmdPidFile": self.folder / "%n.pid",
        }
        settings = DEFAULTS | paths | self.usual | changes
        return [f"{k}={v}" for k, v in settings.items() if v is not None]

    def start(
        self, nodes, partitions=("PartitionName=p Nodes=ALL Default=YES",), each="", **changes
    ):
        lines = self.settings(**changes)
        for port, name in enumerate(hostlist.expand_hostlist(nodes), 17000):
            lines.append(f"NodeName={name} NodeAddr=127.0.0.1 Port={port} State=CLOUD {each}")
        self.conf.write_text("\n".join([*lines, *partitions, ""]))
        self.start_controller()

    def start_controller(self):
        # It looks up a node that is off by name. With no DNS, it would stall for 10 s on each.
        (nsswitch := self.folder / "nsswitch.conf").write_text("hosts: files\n")
        script = 'mount --bind "$0" /etc/nsswitch.conf && exec slurmctld -D'
        self.controller = self.daemon("slurmctld", "unshare", "-m", "sh", "-c", script, nsswitch)
        self.wait_for_controller()

    def reload(self):
        self.run("scontrol", "reconfigure", check=False)
        time.sleep(1)
        self.wait_for_controller()

    def wait_for_controller(self):
        def answers():
            if self.controller and self.controller.poll():
                pytest.fail((self.folder / "slurmctld.log").read_text()[-2000:])
            return "is UP" in self.run("scontrol", "ping", check=False)

        wait_for(answers, "slurmctld", 90)

    def stop_controller(self):
        self.controller.terminate()
        self.controller.wait()

    def daemon(self, log, *argv):
        with open(self.folder / f"{log}.log", "a") as output:
            return subprocess.Popen(argv, env=self.env, stdout=output, stderr=output)

    def close(self):
        end_children(spare=self._others)
        for process in filter(None, [self.controller, *self.slurmds.values()]):
            process.poll()

    def run(self, *argv, check=True):
        done = subprocess.run(
            argv, env=self.env, cwd=self.folder, capture_output=True, timeout=30, check=False
        )
        assert done.returncode == 0 or not check, done.stderr
        return os.fsdecode(done.stdout)

    def update(self, nodes, state, reason=None, check=True):
        because = [f"reason={reason}"] if reason else []
        self.run("scontrol", "update", f"nodename={nodes}", f"state={state}", *because, check=check)

    def states(self):
        """Without CLOUD, and without NOT_RESPONDING, which comes and goes by itself."""
        text = self.run("scontrol", "show", "nodes")
        found = re.findall(r"^NodeName=(\S+).*?^   State=(\S+)", text, re.M | re.S)
        return {name: set(state.split("+")) - {"CLOUD", "NOT_RESPONDING"} for name, state in found}

    def reason(self, name):
        text = self.run("scontrol", "show", "node", name)
        match = re.search(r"^   Reason=(.*) \[\w+@\d+\]((\n {10}.*)*)", text, re.M)
        return match[1] + match[2].replace("\n" + " " * 10, "\n") if match else ""

    def wait_until(self, nodes, *state):
        names = hostlist.expand_hostlist(nodes)

        def reached():
            states = self.states()
            return all(states[name] == set(state) for name in names)

        try:
            wait_for(reached, f"{nodes} to be {state}")
        except AssertionError as error:
            raise AssertionError(f"{error}: {self.states()}") from None

    def boot(self, nodes):
        self.update(nodes, "power_up")
        self.wait_until(nodes, "IDLE", "POWERING_UP")
        time.sleep(1)  # A slurmd that starts at once can leave its node stuck.
        for name in hostlist.expand_hostlist(nodes):
            self.start_slurmd(name)
        self.wait_until(nodes, "IDLE")

    def tell_boots_apart(self):
        """Slurm goes by the second, so a slurmd that has just started passes for a rebooted one."""
        time.sleep(2)

    def start_slurmd(self, name, *options):
        program = [*VM, INIT, "init"] if self.has_vms else ["slurmd", "-D"]
        self.slurmds[name] = self.daemon(name, *program, "-b", "-N", name, *options)

    def without_a_disk(self):
        """Options for a slurmd that falls short of TmpDisk=1, so that Slurm rejects it."""
        conf = self.conf.with_name("diskless.conf")
        conf.write_text(self.conf.read_text() + "TmpFS=/proc\n")
        return "-f", str(conf)

    def kill_slurmd(self, nodes):
        for name in hostlist.expand_hostlist(nodes):
            slurmd = self.slurmds.pop(name)
            slurmd.kill()
            slurmd.wait()

    def submit(self, nodes, *options, command="exec sleep 600", wait=True):
        command = f"touch began-$SLURM_JOB_ID; {command}"
        argv = ["sbatch", "--parsable", "-o", "/dev/null", "-w", nodes, *options, "--wrap", command]
        job = self.run(*argv).strip()
        if wait:
            self.wait_for_job(job, "RUNNING")
            # Slurm says RUNNING before the launch, and a job killed during it lingers.
            wait_for((self.folder / f"began-{job}").exists, f"job {job} to begin")
        return job

    def jobs(self):
        return dict(map(str.split, self.run("squeue", "-h", "-tall", "-o%A %T").splitlines()))

    def wait_for_job(self, job, state, seconds=30):
        try:
            wait_for(lambda: self.jobs().get(job) == state, f"job {job} to be {state}", seconds)
        except AssertionError as error:
            queue = self.run("squeue", "-h", "-tall", "-o%A %T %r %v")
            nodes = self.run("sinfo", "-h", "-N", "-o%N %T %E")
            raise AssertionError(f"{error}:\n{queue}{nodes}") from None
