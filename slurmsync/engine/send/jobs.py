"""Submits and cancels maintenance jobs, and chains of checks. A chain may be left at any job."""

from slurmsync.engine.send.writers import Writers
from slurmsync.model.orders import Cancel, NewJob, Submit
from slurmsync.model.step import Step

# Everything reaches it as an argument, so no name is ever read as shell code.
_FOLLOWER_SCRIPT = b"""#!/bin/sh
# Drains the node for the first check that failed. Usage: BIN_DIR NODE [JOB REASON]...
bin=$1 node=$2
shift 2
while [ $# -gt 0 ]; do
  case $("$bin/squeue" -h -t all -j "$1" -o %T) in
  FAILED | TIMEOUT | OUT_OF_MEMORY)
    exec "$bin/scontrol" update "nodename=$node" state=drain "reason=$2" ;;
  esac
  shift 2
done
"""


def submit(writers: Writers, step: Step, order: Submit) -> None:
    chain: list[NewJob] = []
    for job in order.jobs:
        if job.is_empty:
            words = ["--output=/dev/null", "--wrap=true"]
        elif job.script:
            words = [f"--dependency=afterok:{chain[-1].id}"] if chain else []
            words += [f"--output={job.output}"] if job.output else []
            words += [str(writers.installation.path(job.script))]
        else:
            follower = writers.state.path / "check_follower.sh"
            writers.files.write(follower, _FOLLOWER_SCRIPT, 0o755)
            any_failed = "?".join(f"afternotok:{each.id}" for each in chain)
            words = [f"--dependency={any_failed}", "--output=/dev/null", str(follower)]
            words += [writers.readers.cluster.slurm_bin_dir, step.name]
            words += [word for each in chain for word in (each.id, each.failure)]
        writers.confirm(step)
        submitted = job.id or writers.slurm.submit(step.name, job.name, [*order.options, *words])
        chain.append(job._replace(id=submitted))


def cancel(writers: Writers, step: Step, order: Cancel) -> None:
    for job in order.jobs:  # One by one, to keep their order.
        writers.confirm(step)
        writers.slurm.cancel(job, order.only_pending)
