"""Slurm's commands for the model, printing what the real ones print."""

import os
from calendar import timegm
from collections.abc import Callable, Iterable, Sequence
from itertools import starmap
from time import strptime

import hostlist

from slurmsync.emulator.slurm import ACTIVE, Controller, InvalidState
from slurmsync.emulator.slurm_records import Job, Node, Reservation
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
        self.default_time = "NONE"  # Of the one partition.
        self.hosts = {"controller": True}  # The primary first, and whether each answers.
        self.reload: Callable[[], bool] = lambda: True  # Whether slurmctld comes back.
        self.excluded_in_files: Callable[[], set[str]] = set
        self.history: list[list[str]] = []

    def updates(self) -> list[list[str]]:
        return [argv for argv in self.history if argv[1] == "update"]

    def run(self, argv: Sequence[str]) -> Finished:
        words = [os.path.basename(argv[0]), *argv[1:]]
        self.history.append(words)
        answer = self._answer_without_slurmctld(words) or self._answer_from_slurmctld(words)
        return answer or _error(f"the model does not know {words}")

    def _answer_without_slurmctld(self, words: list[str]) -> Finished | None:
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
        return None

    def _answer_from_slurmctld(self, words: list[str]) -> Finished | None:
        if not self.is_up:
            return _error("Unable to contact slurm controller (connect failure)")
        match words:
            case ["scontrol", *arguments]:
                return self._scontrol_show(arguments) or self._scontrol_change(arguments)
            case ["squeue", *arguments]:
                lines = self._squeue(arguments)
                return None if lines is None else _output("".join(lines))
            case ["sinfo", *_]:
                nodes = self.controller.nodes.values()
                return _output("".join(f"p|{n.name}|{n.reason or 'none'}\n" for n in nodes))
            case ["sbatch", *arguments]:
                return self._sbatch(arguments)
            case ["scancel", option, job_id]:
                return self._scancel(int(job_id), only_pending=option == "--state=PENDING")
        return None

    def _scontrol_show(self, arguments: list[str]) -> Finished | None:
        slurm = self.controller
        match arguments:
            case ["-a", "show", "nodes"]:
                records = "".join(map(_record, slurm.nodes.values()))
                return _output(records or "No nodes in the system\n")
            case ["show", "config"]:
                excluded = hostlist.collect_hostlist(slurm.never_suspended) or "(null)"
                config = {"SuspendExcNodes": excluded, **self.config}
                return _output("".join(f"{key:<23} = {config[key]}\n" for key in config))
            case ["-a", "-o", "show", "partitions"]:
                nodes = hostlist.collect_hostlist(list(slurm.nodes))
                state = "UP" if slurm.partition_is_up else "INACTIVE"
                limits = f"DefaultTime={self.default_time} MaxTime=UNLIMITED"
                return _output(f"PartitionName=p {limits} Nodes={nodes} State={state}\n")
            case ["-o", "show", "reservation"]:
                lines = "".join(starmap(_reservation_line, slurm.reservations.items()))
                return _output(lines or "No reservations in the system\n")
        return None

    def _scontrol_change(self, arguments: list[str]) -> Finished | None:
        match arguments:
            case ["reconfigure"]:
                self.controller.reload(self.excluded_in_files())
                return Finished(0)
            case ["update", change] if change.startswith("SuspendExcNodes"):
                return self._edit_exclusions(change)
            case ["update", job, comment] if job.startswith("jobid="):
                return self._comment(int(_value_of(job)), _value_of(comment))
            case ["update", *pairs]:
                return self._update(_as_fields(pairs))
            case ["reboot", names]:
                return self._reboot(names)
            case ["create", "reservation", *pairs]:
                return self._reserve(_as_fields(pairs))
            case ["delete", pair] if pair.startswith("reservationname="):
                return self._delete_reservation(_value_of(pair))
        return None

    def _squeue(self, arguments: list[str]) -> Iterable[str] | None:
        jobs = self.controller.jobs.values()
        match arguments:
            case [*_, "-O", _]:
                return map(_job_details, jobs)
            case ["-a", "-h", "-o", "%A|%P|%N|%n"]:
                return map(_live_job_line, jobs)
            case ["-a", "-h", "-o", "%A|%T|%e|%l|%u|%N"]:
                return map(_placed_job_line, jobs)
            case [*_, "%T|%e|%N"]:
                return map(_completing_line, self.controller.nodes.values())
            case ["-a", "-h", "-t", "all", "-r", "-o", "%A|%T"]:
                return (f"{job.id}|{job.state}\n" for job in jobs)
            case ["-a", "-h", "-t", "all", "-r", "-o", "%A|%T|%S|%u|%N"]:
                return map(_job_line, jobs)
            case [*_, "%A|%T|%n|%r|%j"]:
                return map(_own_job_line, jobs)
        return None

    def _sbatch(self, arguments: list[str]) -> Finished:
        options = {}
        command = []
        for word in arguments:
            if word.startswith("--"):
                key, _, value = word.removeprefix("--").partition("=")
                options[key] = value
            else:
                command.append(word)
        slurm = self.controller
        node = options["nodelist"]
        reservation = options.get("reservation")
        lacks_reservation = reservation is not None and reservation not in slurm.reservations
        if node not in slurm.nodes or lacks_reservation:
            return _error("sbatch: error: Batch job submission failed")
        command += [options["wrap"]] if "wrap" in options else []
        job = slurm.submit([node], False, options=options, command=command)
        return _output(f"{job.id}\n")

    def _scancel(self, job_id: int, only_pending: bool) -> Finished:
        states = ("PENDING",) if only_pending else (*ACTIVE, "PENDING")
        job = self.controller.jobs.get(job_id)
        if job and job.state in states:
            self.controller.end(job, "CANCELLED")
        return Finished(0)

    def _edit_exclusions(self, change: str) -> Finished:
        key, _, names = change.partition("=")
        if key.endswith("+"):
            self.controller.never_suspended.update(hostlist.expand_hostlist(names))
        else:
            self.controller.never_suspended.difference_update(hostlist.expand_hostlist(names))
        return Finished(0)

    def _comment(self, job_id: int, text: str) -> Finished:
        job = self.controller.jobs.get(job_id)
        if job is None or job.state not in (*ACTIVE, "PENDING"):
            return _error("Job has already finished")
        job.comment = text
        return Finished(0)

    def _reboot(self, names: str) -> Finished:
        for name in set(hostlist.expand_hostlist(names)) & self.controller.nodes.keys():
            self.controller.reboot(name)
        return Finished(0)

    def _delete_reservation(self, name: str) -> Finished:
        slurm = self.controller
        inside = (job for job in slurm.jobs.values() if job.options.get("reservation") == name)
        if any(job.state in (*ACTIVE, "PENDING") for job in inside):
            return _error("delete_reservation: Requested reservation is in use")
        if not slurm.reservations.pop(name, None):
            return _error("delete_reservation: Requested reservation is invalid")
        slurm.mark_reservations()
        return Finished(0)

    def _reserve(self, fields: dict[str, str]) -> Finished:
        slurm = self.controller
        name, when = fields["reservationname"], fields["starttime"]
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


def _value_of(pair: str) -> str:
    return pair.partition("=")[2]


def _as_fields(pairs: list[str]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in pairs)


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
    end = int(min(each.end, each.start + 365 * 86400))
    return (
        f"ReservationName={name} StartTime={int(each.start)} EndTime={end} Duration=0 "
        f"Nodes={each.node} NodeCnt=1 Flags=MAINT,IGNORE_JOBS,SPEC_NODES State=ACTIVE\n"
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


def _placed_job_line(job: Job) -> str:
    if job.state not in (*ACTIVE, "SUSPENDED") or not job.started:
        return ""
    minutes = job.options.get("time")
    end = f"{int(job.started) + int(minutes) * 60}|{minutes}:00" if minutes else "NONE|UNLIMITED"
    return f"{job.id}|{job.state}|{end}|user|{hostlist.collect_hostlist(job.nodes)}\n"


def _completing_line(node: Node) -> str:
    return f"COMPLETING|{int(node.changed)}|{node.name}\n" if "COMPLETING" in node.flags else ""


def _own_job_line(job: Job) -> str:
    if not job.command:  # Only a job from sbatch has a command.
        return ""
    return f"{job.id}|{job.state}|{job.nodes[0]}|None|{job.options['job-name']}\n"


def _job_details(job: Job) -> str:
    reason = "ReqNodeNotAvail" if job.state == "PENDING" else "None"
    fields = [job.id, job.id, job.state, "user", "p", ",".join(job.nodes), int(job.requeue), 1]
    return "\x1f".join(map(str, [*fields, reason, job.comment or "(null)"])) + "\x1e\n"


def _output(text: str) -> Finished:
    return Finished(0, text.encode(errors="surrogateescape"))


def _error(text: str) -> Finished:
    return Finished(1, b"", f"{text}\n".encode())
