"""For each command of Slurm's that a message gives: a situation that calls for it, and its effect.

The scenes share a controller with the nodes c-n-0 and c-n-1, and the partitions p and q.
"""

import re
from contextlib import contextmanager

from slurmsync.features.reconfigure.rules import pending_on
from slurmsync.features.reconfigure.state import Leaving
from slurmsync.notify.commands import ready_to_paste
from slurmsync.slurm.parse import parse_live_jobs
from tests.support.isolation import wait_for
from tests.support.printed_commands import VALUE
from tests.support.production import USER, as_user

NODE = "c-n-0"
PARTITIONS = ("PartitionName=p Nodes=ALL Default=YES", "PartitionName=q Nodes=ALL")
SETTINGS = {"partitions": PARTITIONS, "MaxNodeCount": 9}


def paste(slurm, command, name):
    """Into a shell. `name` is the node, job, partition or user that the message is about."""
    ready = ready_to_paste(f"`{command}`", [name]).strip("`").replace(VALUE, name)
    return slurm.run("sh", "-c", ready)


@contextmanager
def a_job(slurm, *options, state="RUNNING"):
    sbatch = ["sbatch", "--parsable", "-D/", "-o/dev/null", "--wrap=exec sleep 600"]
    job = slurm.run(*as_user(USER), *sbatch, *options).strip()
    slurm.wait_for_job(job, state)
    yield job
    slurm.run("scancel", job, check=False)
    wait_for(lambda: not slurm.run("squeue", "-h"), "the queue to empty")


def shown(slurm, job, field):
    return slurm.run("squeue", "-h", "-tall", "-j", job, "-O", f"{field}:").strip()


def only_looks(slurm, command):
    with a_job(slurm) as job:
        is_about_a_job = re.search(r"JOBID|job |-j ?", command)
        paste(slurm, command, job if is_about_a_job else NODE)


def adds_an_association(slurm, command):
    paste(slurm, command, "slurm")
    submit = [*as_user("slurm"), "sbatch", "--test-only", "--wrap=true"]
    wait_for(lambda: slurm.run("sh", "-c", '"$@" && echo ok', "-", *submit, check=False), command)


def cancels(slurm, command):
    is_for_pending = "pending" in command.lower()
    with a_job(slurm, "--hold", state="PENDING") if is_for_pending else a_job(slurm) as job:
        paste(slurm, command, job)
        slurm.wait_for_job(job, "CANCELLED")


def releases(slurm, command):
    with a_job(slurm) as job:
        slurm.run("scontrol", "requeuehold", job)
        slurm.wait_for_job(job, "PENDING")
        paste(slurm, command, job)
        wait_for(lambda: shown(slurm, job, "PriorityLong") != "0", "the hold to end")


def requeues(slurm, command):
    with a_job(slurm) as job:
        paste(slurm, command, job)
        wait_for(lambda: shown(slurm, job, "RestartCnt") == "1", "the requeue")


def advice_on_pending_jobs(slurm, leaving):
    """The command that moves them, and the one that ends them, as a pass would print them."""
    jobs = parse_live_jobs(slurm.run("squeue", "-h", "-o%A|%P|%N|%n").encode())
    (finding,) = pending_on(leaving, jobs)
    return [re.search(f"`({each} [^`]*)`", finding.text)[1] for each in ("scontrol", "scancel")]


def moves_pending_jobs(slurm, _):
    """Too much of this command is filled in for its source to show it."""
    slurm.update(NODE, "drain", "dropped")
    with a_job(slurm, "-w", NODE, state="PENDING") as job:
        move, _ = advice_on_pending_jobs(slurm, Leaving(0, NODE))
        slurm.run("sh", "-c", move)
        slurm.wait_for_job(job, "RUNNING")
    slurm.update(NODE, "resume")

    slurm.run("scontrol", "update", "partitionname=q", "state=down")
    with a_job(slurm, "-pq", state="PENDING") as job:
        move, _ = advice_on_pending_jobs(slurm, Leaving(0, "", ("q",)))
        slurm.run("sh", "-c", move.replace("OTHER", "p"))
        slurm.wait_for_job(job, "RUNNING")


def ends_the_checks(slurm, command):
    words = [f"reservationname={NODE}_check", f"nodes={NODE}", "starttime=now", "users=root"]
    slurm.run("scontrol", "create", "reservation", *words, "duration=9", "flags=maint,ignore_jobs")
    with a_job(slurm, "-w", NODE, state="PENDING") as job:
        paste(slurm, command, NODE)
        slurm.wait_for_job(job, "RUNNING")


def limits_the_time(slurm, command):
    paste(slurm, command, "p")
    with a_job(slurm) as job:
        assert shown(slurm, job, "TimeLimit") != "UNLIMITED", command


def resumes(slurm, command):
    slurm.update(NODE, "drain", "mine")
    paste(slurm, command, NODE)
    slurm.wait_until(NODE, "IDLE")


def sets_down(slurm, command):
    paste(slurm, command, "c-n-1")
    slurm.wait_until("c-n-1", "DOWN")


def deletes_a_dynamic_node(slurm, command):
    slurm.run("scontrol", "create", "nodename=guest-0", "state=cloud")
    assert "guest-0" in slurm.states()
    paste(slurm, command, "guest-0")
    assert "guest-0" not in slurm.states(), command


def powers_down(slurm, command):
    slurm.update(NODE, "drain", "mine")
    paste(slurm, command, NODE)
    wait_for(lambda: "POWERING_DOWN" in slurm.states()[NODE], "the power-down")


SCENES = {
    r"(sinfo|squeue|sacct)\b|\w+ (show|ping)": only_looks,
    r"sacctmgr .*add user": adds_an_association,
    r"scancel": cancels,
    r"scontrol release": releases,
    r"scontrol requeue": requeues,
    r"scontrol update jobid=": moves_pending_jobs,
    r"scontrol delete reservation": ends_the_checks,
    r"scontrol update partitionname=.* defaulttime=": limits_the_time,
    r"scontrol update .*state=(resume|undrain)": resumes,
    r"scontrol delete nodename=": deletes_a_dynamic_node,
    # Last, since each leaves a node out of service.
    r"scontrol update nodename=.*state=down": sets_down,
    r"scontrol update .*state=power_down": powers_down,
}


def with_their_scenes(commands):
    """In the order of the scenes."""
    pairs = [
        (scene, command)
        for pattern, scene in SCENES.items()
        for command in commands
        if re.match(pattern, command, re.I)
    ]
    unmatched = set(commands) - {command for _, command in pairs}
    assert not unmatched, f"add a scene to {__file__} for {unmatched}"
    return pairs
