"""Slurm's commands for the model, printing what the real ones print."""

import os
from calendar import timegm
from collections.abc import Callable, Sequence
from itertools import starmap
from time import strptime

import hostlist

from slurmsync.emulator.slurm import ACTIVE, Controller, InvalidState, Job, Node, Reservation
from slurmsync.host import Finished


class Commands:
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.is_up = True
        self.config = {
            "SLURM_CONF": "/nonexistent/slurm.conf",
            "SuspendExcStates": "(null)",
            "SuspendTime": "300 sec",
            "ReturnToService": "2",
            "PrivateData": "cloud",
        }
        self.is_starting = False  # While it is not up: whether slurmctld has a process.
        self.original_runs = False
        self.version = "24.11.5"
        self.hosts = {"controller": True}  # The primary first, and whether each answers.
        self.reload: Callable[[], bool] = lambda: True  # Whether slurmctld comes back.
        self.excluded_in_files: Callable[[], set[str]] = set
        self.history: list[list[str]] = []

    def updates(self) -> list[list[str]]:
        return [argv for argv in self.history if argv[1] == "update"]

    def run(self, argv: Sequence[str]) -> Finished:
        words = [os.path.basename(argv[0]), *argv[1:]]
        self.history.append(words)
        match words:
            case ["scontrol", "--version"]:
                return _output(f"slurm {self.version}\n")
            case ["scontrol", "show", "hostnames", _] | ["wall", _]:
                return Finished(0)
            case ["scontrol", "ping"]:
                return self._ping()
            case ["systemctl", "is-active", *_]:
                return Finished(0 if self.original_runs else 3)
            case ["systemctl", "show", "--property=MainPID", _]:
                return _output(f"MainPID={1234 if self.is_up or self.is_starting else 0}\n")
            case [*_, "systemctl", "restart", _]:
                self.is_up = self.reload()
                self.controller.reload(self.excluded_in_files())
                return Finished(0)
        if not self.is_up:
            return _error("Unable to contact slurm controller (connect failure)")
        match words:
            case ["scontrol", "-a", "show", "nodes"]:
                nodes = self.controller.nodes.values()
                return _output("".join(map(_record, nodes)) or "No nodes in the system\n")
            case ["scontrol", "show", "config"]:
                spared = hostlist.collect_hostlist(self.controller.never_suspended) or "(null)"
                config = {"SuspendExcNodes": spared, **self.config}
                return _output("".join(f"{key:<23} = {config[key]}\n" for key in config))
            case ["scontrol", "reconfigure"]:
                self.controller.reload(self.excluded_in_files())
                return Finished(0)
            case ["scontrol", "update", change] if change.startswith("SuspendExcNodes"):
                key, _, names = change.partition("=")
                edit = set.update if key.endswith("+") else set.difference_update
                edit(self.controller.never_suspended, hostlist.expand_hostlist(names))
                return Finished(0)
            case ["scontrol", "update", which, comment] if which.startswith("jobid="):
                job = self.controller.jobs.get(int(which.partition("=")[2]))
                if job is None or job.state not in (*ACTIVE, "PENDING"):
                    return _error("Job has already finished")
                job.comment = comment.partition("=")[2]
                return Finished(0)
            case ["squeue", *_, "-O", _]:
                return _output("".join(map(_job_details, self.controller.jobs.values())))
            case ["scontrol", "reboot", "nextstate=resume", names]:
                for name in set(hostlist.expand_hostlist(names)) & self.controller.nodes.keys():
                    self.controller.reboot(name)
                return Finished(0)
            case ["sinfo", *_]:
                nodes = self.controller.nodes.values()
                return _output("".join(f"p|{n.name}|{n.reason or 'none'}\n" for n in nodes))
            case ["scontrol", "update", *pairs]:
                return self._update(dict(pair.split("=", 1) for pair in pairs))
            case ["squeue", "-a", "-h", "-o", "%A|%P|%N|%n"]:
                return _output("".join(map(_live_job_line, self.controller.jobs.values())))
            case ["squeue", *_, "%T|%e|%N"]:
                hung = (n for n in self.controller.nodes.values() if "COMPLETING" in n.flags)
                return _output("".join(f"COMPLETING|{int(n.changed)}|{n.name}\n" for n in hung))
            case ["squeue", "-a", "-h", "-t", "all", "-r", "-o", "%A|%T"]:
                jobs = self.controller.jobs.values()
                return _output("".join(f"{job.id}|{job.state}\n" for job in jobs))
            case ["squeue", "-a", "-h", "-t", "all", "-r", "-o", "%A|%T|%S|%u|%N"]:
                return _output("".join(map(_job_line, self.controller.jobs.values())))
        return self._about_reserved_nodes(words)

    def _about_reserved_nodes(self, words: list[str]) -> Finished:
        slurm, reservations = self.controller, self.controller.reservations
        match words:
            case ["scontrol", "-o", "show", "reservation"]:
                lines = "".join(starmap(_reservation_line, reservations.items()))
                return _output(lines or "No reservations in the system\n")
            case ["scontrol", "create", "reservation", *pairs]:
                return self._reserve(dict(pair.split("=", 1) for pair in pairs))
            case ["scontrol", "delete", pair] if pair.startswith("reservationname="):
                name = pair.partition("=")[2]
                inside = (j for j in slurm.jobs.values() if j.options.get("reservation") == name)
                if any(job.state in (*ACTIVE, "PENDING") for job in inside):
                    return _error("delete_reservation: Requested reservation is in use")
                if not reservations.pop(name, None):
                    return _error("delete_reservation: Requested reservation is invalid")
                slurm.mark_reservations()
                return Finished(0)
            case ["squeue", *_, "%A|%T|%n|%r|%j"]:
                ours = (job for job in slurm.jobs.values() if job.command)
                rows = (f"{j.id}|{j.state}|{j.nodes[0]}|None|{j.options['job-name']}" for j in ours)
                return _output("".join(line + "\n" for line in rows))
            case ["sbatch", *rest]:
                options = dict(word[2:].partition("=")[::2] for word in rest if word[:2] == "--")
                command, name = [word for word in rest if word[:2] != "--"], options["nodelist"]
                if name not in slurm.nodes or options.get("reservation") not in (
                    None,
                    *reservations,
                ):
                    return _error("sbatch: error: Batch job submission failed")
                new = slurm.submit([name], False, options=options, command=command)
                return _output(f"{new.id}\n")
            case ["scancel", option, number]:
                states = ("PENDING",) if option == "--state=PENDING" else (*ACTIVE, "PENDING")
                if (job := slurm.jobs.get(int(number))) and job.state in states:
                    slurm.end(job, "CANCELLED")
                return Finished(0)
        return _error(f"the model does not know {words}")

    def _reserve(self, fields: dict[str, str]) -> Finished:
        slurm, name, when = self.controller, fields["reservationname"], fields["starttime"]
        if name in slurm.reservations or fields["nodes"] not in slurm.nodes:
            return _error("Error creating the reservation: Duplicate reservation name")
        start = slurm.clock.now() if when == "now" else timegm(strptime(when, "%Y-%m-%dT%H:%M:%S"))
        end = start + float(fields["duration"].removesuffix("inite")) * 60
        slurm.reservations[name] = Reservation(fields["nodes"], start, end)
        slurm.mark_reservations()
        return Finished(0)

    def _ping(self) -> Finished:
        lines = (
            f"Slurmctld({rank}) at {host} is {'UP' if up and self.is_up else 'DOWN'}\n"
            for rank, (host, up) in zip(("primary", "backup"), self.hosts.items(), strict=False)
        )
        return Finished(0 if self.is_up else 1, "".join(lines).encode())

    def _update(self, fields: dict[str, str]) -> Finished:
        reason = fields.get("reason", "").removeprefix('"').removesuffix('"')
        if fields.get("state") in ("down", "drain") and not reason:
            return _error("You must specify a reason when DOWNING or DRAINING a node")
        result = Finished(0)
        for name in hostlist.expand_hostlist(fields["nodename"], sort=True):
            if name not in self.controller.nodes:
                return _error("slurm_update error: Invalid node name specified")
            try:
                if "topology" in fields:
                    self.controller.nodes[name].topology = fields["topology"]
                else:
                    self.controller.update(name, fields["state"], reason)
            except InvalidState:
                result = _error("slurm_update error: Invalid node state specified")
        return result


def _record(node: Node) -> str:
    started = "None" if node.slurmd_started is None else int(node.slurmd_started)
    first, *rest = node.reason.split("\n")
    reason = ("\n" + " " * 10).join([f"   Reason={first} [root@{int(node.reason_time)}]", *rest])
    return (
        f"NodeName={node.name} CoresPerSocket={node.size.cores} \n"
        f"   Gres={f'gpu:{node.size.gpus}' if node.size.gpus else '(null)'}\n"
        f"   RealMemory={node.size.memory} Sockets=1 Boards=1\n"
        f"   State={'+'.join([node.base, *sorted(node.flags)])} ThreadsPerCore=1 Weight=1\n"
        f"   BootTime={started} SlurmdStartTime={started}\n"
        f"   LastBusyTime={int(node.changed)}\n"
        + (reason + "\n" if node.reason else "")
        + (f"   Topology={node.topology}\n" if node.topology else "")
        + "\n"
    )


def _reservation_line(name: str, each: Reservation) -> str:
    return (
        f"ReservationName={name} StartTime={int(each.start)} Duration=0 Nodes={each.node} "
        "NodeCnt=1 Flags=MAINT,IGNORE_JOBS,SPEC_NODES State=ACTIVE\n"
    )


def _job_line(job: Job) -> str:
    started = int(job.started) if job.started else "N/A"
    nodes = hostlist.collect_hostlist(job.nodes) if job.started else ""
    return f"{job.id}|{job.state}|{started}|user|{nodes}\n"


def _live_job_line(job: Job) -> str:
    if job.state not in (*ACTIVE, "PENDING"):
        return ""
    nodes = ",".join(job.nodes)
    return f"{job.id}|p|{nodes if job.state in ACTIVE else ''}|{nodes}\n"  # It has one partition.


def _job_details(job: Job) -> str:
    reason = "ReqNodeNotAvail" if job.state == "PENDING" else "None"
    fields = [job.id, job.id, job.state, "user", "p", ",".join(job.nodes), int(job.requeue), 1]
    return "\x1f".join(map(str, [*fields, reason, job.comment or "(null)"])) + "\x1e\n"


def _output(text: str) -> Finished:
    return Finished(0, text.encode(errors="surrogateescape"))


def _error(text: str) -> Finished:
    return Finished(1, b"", f"{text}\n".encode())
