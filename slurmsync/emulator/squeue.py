"""What the model's squeue prints, in each form that slurmsync asks for."""

from collections.abc import Iterable

import hostlist

from slurmsync.emulator.slurm import ACTIVE, Controller
from slurmsync.emulator.slurm_records import Job, Node


def squeue(controller: Controller, arguments: list[str]) -> Iterable[str] | None:
    jobs, now = controller.jobs.values(), controller.clock.now()
    match arguments:
        case [*_, "-O", _]:
            return (_job_details(job, now) for job in jobs)
        case [*_, "%T|%A|%S|%u|%N|%B|%v|%r"]:
            return (_summary(job, now) for job in jobs if job.state in (*ACTIVE, "PENDING"))
        case ["-a", "-h", "-t", "CG", "-o", _]:
            return ()
        case ["-a", "-h", "-o", "%A|%P|%N|%n"]:
            return map(_live_job_line, jobs)
        case ["-a", "-h", "-o", "%A|%T|%e|%l|%u|%N"]:
            return map(_placed_job_line, jobs)
        case [*_, "%T|%e|%N"]:
            return map(_completing_line, controller.nodes.values())
        case ["-a", "-h", "-t", "all", "-r", "-o", "%A|%T"]:
            return (f"{job.id}|{job.state}\n" for job in jobs)
        case ["-a", "-h", "-t", "all", "-r", "-o", "%A|%T|%S|%u|%N"]:
            return map(_job_line, jobs)
        case [*_, "%A|%T|%n|%r|%j|%V|%S"]:
            return map(_own_job_line, jobs)
    return None


def _job_line(job: Job) -> str:
    started = int(job.started or job.not_before) or "N/A"  # A pending job's is when it may start.
    nodes = hostlist.collect_hostlist(job.nodes) if job.started else ""
    return f"{job.id}|{job.state}|{started}|{job.user}|{nodes}\n"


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
    return f"{job.id}|{job.state}|{end}|{job.user}|{hostlist.collect_hostlist(job.nodes)}\n"


def _completing_line(node: Node) -> str:
    return f"COMPLETING|{int(node.changed)}|{node.name}\n" if "COMPLETING" in node.flags else ""


def _own_job_line(job: Job) -> str:
    if not job.command:  # Only a job from sbatch has a command.
        return ""
    times = f"{job.submitted:.0f}|{int(job.started or 0) or 'N/A'}"
    return f"{job.id}|{job.state}|{job.nodes[0]}|None|{job.options['job-name']}|{times}\n"


def _reason(job: Job, now: float) -> str:
    if job.state != "PENDING":
        return "None"
    return job.hold or ("BeginTime" if now < job.not_before else "ReqNodeNotAvail")


def _batch_host(job: Job) -> str:
    return job.nodes[0] if job.started else "n/a"


def _summary(job: Job, now: float) -> str:
    number, state, *run = _job_line(job).strip().split("|")
    more = _batch_host(job), job.options.get("reservation", "(null)"), _reason(job, now)
    return "|".join([state, number, *run, *more]) + "\n"


def _job_details(job: Job, now: float) -> str:
    wants = "" if job.pool else ",".join(job.nodes)
    fields = [job.id, job.id, job.state, job.user, "p", wants, int(job.requeue), 1]
    fields += [_reason(job, now), job.options.get("reservation", "(null)"), "", _batch_host(job)]
    return "\x1f".join(map(str, [*fields, job.comment or "(null)"])) + "\x1e\n"
