"""The same world and judge, with a real slurmctld, real slurmds and jobs, and the real clock."""

import re
import shutil
import subprocess
import time
from contextlib import suppress

import hostlist

from slurmsync.clock import Clock
from slurmsync.emulator.slurm import InvalidState, Job, Node
from slurmsync.host import Finished
from tests.soak.record import Violation
from tests.soak.site import Site
from tests.soak.world import SoakWorld
from tests.support.real_slurm import INIT, VM

_VERBS = ("resume", "suspend")
_PORTS = {"n": 17000, "fixed": 17100, "spot": 17200, "once": 17300}
_NO_CONTROLLER = Finished(1, b"", b"Unable to contact slurm controller (connect failure)")


class RealSite(Site):
    """Cluster Toolkit's layout and settings, with shorter waits and every node on this host."""

    def __init__(self, folder, settings, daemons):
        timers = {"orphan_grace": 14, "stuck_after": 45, "clean_up_grace": 60, "rest_for": 30}
        timers |= {"operation_deadline": 90, "repair_grace": 30, "brake_window": 60}
        timers |= {"pass_deadline": 20, "command_timeout": 4, "request_timeout": 2}
        timers |= {"reconfigure_deadline": 30, "topology_interval": 30, "check_timeout": 60}
        super().__init__(folder, settings | timers, split=True)
        ours = dict.fromkeys(["SlurmctldParameters", "SlurmdTimeout", "SuspendTime", "PrivateData"])
        lines = daemons.settings(**ours, Epilog=folder / "epilog.sh", AuthInfo="cred_expire=5")
        waits = {"resume_timeout": 60, "suspend_timeout": 30, "slurmd_timeout": 45}
        self.config |= {
            "slurm_bin_dir": str(daemons.bin),
            "slurm_conf_tpl": "\n".join([*lines, "include cloud.conf", ""]),
            "cgroup_conf_tpl": "CgroupPlugin=disabled\n",
            "cloud_parameters": waits
            | {"scheduler_parameters": "sched_interval=2,requeue_delay=5"},
        }
        del self.config["nodeset_tpu"], self.config["partitions"]["p"]["partition_nodeset_tpu"]
        for partition in self.config["partitions"].values():
            partition["partition_conf"] = {"DefMemPerCPU": 1, "SuspendTime": 40}

    def install(self):
        super().install()
        hang = f"while [ -e {self.folder}/hung-$SLURMD_NODENAME ]; do sleep 1; done"
        programs = {
            f"{verb}_wrapper.sh": f'echo {verb} "$1" >>{self.folder}/power' for verb in _VERBS
        }
        for name, line in (
            programs | {"epilog.sh": f"{hang}\n[ ! -e {self.folder}/bad-$SLURMD_NODENAME ]"}
        ).items():
            (self.folder / name).write_text(f"#!/bin/sh\n{line}\n")
            (self.folder / name).chmod(0o755)

    def publish(self, size):
        for name, each in self.config["nodeset"].items():
            dynamic = size if name == "n" else each["node_count_dynamic_max"]
            last = _PORTS[name] + each["node_count_static"] + dynamic - 1
            each["node_conf"] = {"CPUs": 1, "CoresPerSocket": 1, "RealMemory": 1, "TmpDisk": 1}
            each["node_conf"] |= {"NodeAddr": "127.0.0.1", "Port": f"[{_PORTS[name]}-{last}]"}
        super().publish(size)


class RealController:
    """What the soak asks of the model's controller and its commands, asked of a real one."""

    def __init__(self, world, daemons):
        self._world, self._daemons, self._read_at, self._power_log = world, daemons, 0, 0
        self._nodes, self._jobs, self._vms = {}, {}, {}

    @property
    def is_up(self):
        return bool(self._daemons.controller) and self._daemons.controller.poll() is None

    @is_up.setter
    def is_up(self, wanted):
        if wanted != self.is_up:
            (self._daemons.start_controller if wanted else self._daemons.stop_controller)()

    def run(self, words, env=None):
        self._read_at = 0
        if "restart" in words:
            self.is_up = False
            self.is_up = True
        if "restart" in words or words[0] == "wall":
            return Finished(0)
        if not (self.is_up or {"ping", "--version", "hostnames"} & set(words)):
            return _NO_CONTROLLER  # The real client would say so after nine seconds.
        env = self._daemons.env | (env or {}) | {"PATH": self._daemons.path}
        done = subprocess.run(words, env=env, capture_output=True, check=False)
        if "reconfigure" in words:
            self._daemons.wait_for_controller()
        return Finished(done.returncode, done.stdout, done.stderr)

    def _ask(self, *words):
        """A controller can be silent for longer than its MessageTimeout."""
        began = time.monotonic()
        while time.monotonic() < began + 120:
            with suppress(AssertionError):
                return self._daemons.run(*words)
            self._world.note("the controller does not answer")
            time.sleep(1)
        log = (self._daemons.folder / "slurmctld.log").read_text()
        raise Violation(f"the controller is silent, after:\n{log[-3000:]}")

    def _read(self):
        if time.monotonic() < self._read_at + 0.2 or not self.is_up:
            return
        nodes = self._ask("scontrol", "show", "nodes")
        jobs = self._ask("squeue", "-h", "-tall", "-o%A|%T|%n|%j")
        self._nodes = {node.name: node for node in map(_node, nodes.strip().split("\n\n"))}
        for number, state, names, title in (line.split("|") for line in jobs.splitlines()):
            job = Job(int(number), hostlist.expand_hostlist(names))
            job = self._jobs.setdefault(job.id, job)
            job.state, job.command = state, [] if title == "wrap" else [title]
        self._read_at = time.monotonic()

    @property
    def nodes(self):
        self._read()
        return self._nodes

    @property
    def jobs(self):
        self._read()
        return self._jobs

    @property
    def never_suspended(self):
        listed = re.search(r"SuspendExcNodes *= (\S+)", self._ask("scontrol", "show", "config"))
        return set(hostlist.expand_hostlist(listed[1]))

    def update(self, name, state, reason=""):
        words = ["scontrol", "update", f"nodename={name}", f"state={state}"]
        if self.run([*words, *[f'reason="{reason}"'] * bool(reason)]).status and state == "resume":
            raise InvalidState

    def submit(self, names, requeue=True):
        words = [
            "sbatch",
            "--parsable",
            "-o/dev/null",
            "-D/",
            "-w",
            ",".join(names),
            "--wrap=sleep 999",
        ]
        words += [
            "-p",
            "once" if "once" in names[0] else "p",
            "--requeue" if requeue else "--no-requeue",
        ]
        if self.is_up:  # Or it might take the job, and never say so.
            self._daemons.wait_for_controller()
        done = self.run(words)
        job = Job(
            int(done.stdout or -len(self._jobs) - 1), names, "FAILED" if done.status else "PENDING"
        )
        return self._jobs.setdefault(job.id, job)

    def end(self, job, state):
        if re.search(b"Unable to contact|timed out", self.run(["scancel", str(job.id)]).stderr):
            self._world.later(30, lambda: self.end(job, state))

    def register(self, name, flaw="", rebooted=True):
        self._halt(name)
        shutil.rmtree(self._daemons.folder / f"spool-{name}", ignore_errors=True)
        options = [
            "-N",
            name,
            *["-b"] * rebooted,
            *(self._daemons.without_a_disk() if flaw else ()),
        ]
        self._vms[name] = self._daemons.daemon(name, *VM, INIT, "init", *options)

    def hear_from(self, name):
        if name not in self._vms:
            self.register(name, rebooted=False)

    def _halt(self, name):
        if vm := self._vms.pop(name, None):
            vm.kill()
            vm.wait()

    def tick(self):
        world, log = self._world, self._world.site.folder / "power"
        # One host has no network to cut, so the slurmds of a controller that is cut off go instead.
        silent = self._vms.keys() if world.is_cut_off else world.never_registers
        for name in [n for n in self._vms if not world.serves(n) or n in silent]:
            self._halt(name)
        for name in self._nodes:
            marker = world.site.folder / f"hung-{name}"
            marker.touch() if name in world.hung_epilogs else marker.unlink(missing_ok=True)
            marker = world.site.folder / f"bad-{name}"
            marker.touch() if world.fails_its_epilog(name) else marker.unlink(missing_ok=True)
        lines = log.read_text().splitlines() if log.exists() else []
        for verb, names in map(str.split, lines[self._power_log :]):
            for name in hostlist.expand_hostlist(names):
                (world.power_up if verb == "resume" else world.power_down)(name)
        self._power_log = len(lines)


def _node(record):
    name, state = re.search(r"NodeName=(\S+).*?\n   State=(\S+)", record, re.S).groups()
    reason, (base, *flags) = re.search(r"\n   Reason=(.*) \[", record), state.split("+")
    return Node(name, base.replace("MIXED", "ALLOCATED"), set(flags), reason[1] if reason else "")


class RealWorld(SoakWorld):
    is_real, pace = True, 0.15

    def __init__(self, site, random, record, daemons):
        super().__init__(site, random, record, Clock())
        self.slurm = self.commands = RealController(self, daemons)
        daemons.conf = daemons.conf.rename(site.folder / "etc/slurm.conf")
        daemons.env["SLURM_CONF"] = str(daemons.conf)

    def _end_empty_jobs(self):
        """They end by themselves."""

    def _command(self, words, env):
        return self.commands.run(words, env)

    def end_job(self, job):
        """Whatever its state, since one that is being requeued shows as COMPLETING."""
        if job.id > 0:
            self.slurm.end(job, "CANCELLED")

    def advance(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.25))
            if time.monotonic() >= self._ticked + 0.5:
                self.tick()

    def tick(self):
        super().tick()
        self.after_an_event()

    def after_an_event(self):
        self.slurm.tick()
