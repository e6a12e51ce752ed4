"""A job of two nodes loses one on the real controller, with a spare up and Slurm's usual timers."""

import time
from typing import NamedTuple

from tests.support.isolation import wait_for

NODES = "c-n-[0-2]"


class Restart(NamedTuple):
    seconds: float | None  # From the VM's stop until the job's script runs. None: the rival won.
    passes: int = 0


def submit(slurm, *options, nodes=2):
    command = "touch ran-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}; exec sleep 900"
    argv = ["--parsable", "-o/dev/null", f"-N{nodes}", "--exclusive", *options, "--wrap", command]
    return slurm.run("sbatch", *argv).strip()


def has_run(slurm, job, restarts=0):
    return (slurm.folder / f"ran-{job}-{restarts}").exists()


def stage(site, *options, has_rival=True, **changes):
    slurm = site.slurm
    slurm.has_vms = True
    slurm.start(NODES, **{"SchedulerParameters": None} | changes)
    slurm.boot(NODES)
    for index in range(3):
        site.add_vm(f"c-n-{index}", spot=True, age=60)
    job = submit(slurm, *options)
    wait_for(lambda: has_run(slurm, job), "the job to begin")
    time.sleep(2)  # Or Slurm takes a node's answer to the launch for a sign of life after its DOWN.
    return job, submit(slurm) if has_rival else None


def lose(site, name="c-n-0"):
    site.slurm.kill_slurmd(name)
    site.compute.halt(site.vm(name))


def restart(site, how, has_rival):
    """`how` is "plain", "cron" or "watch". Under cron, the first pass comes at once."""
    slurm, passes = site.slurm, 0
    job, rival = stage(site, has_rival=has_rival)
    watch = site.start("watch") if how == "watch" else None
    if watch:
        wait_for(lambda: site.calls("Operations.list"), "the first check")
    time.sleep(1)  # The worst case for `watch`: it has just looked.
    lose(site)
    began = time.monotonic()
    if how == "plain":
        slurm.update("c-n-0", "down", "Preempted instance")
    while not (has_run(slurm, job, 1) or has_run(slurm, rival)):
        assert time.monotonic() < began + 240
        if how == "cron" and time.monotonic() >= began + 60 * passes:
            passes += 1
            assert site.sync().status == 0
        time.sleep(0.1)
    seconds = time.monotonic() - began
    if watch:
        watch.terminate()
        watch.communicate(timeout=30)
    return Restart(seconds if has_run(slurm, job, 1) else None, passes)
