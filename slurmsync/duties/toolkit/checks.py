"""Keeps users off a node that has come back until its checks have passed."""

import math
import os
from collections.abc import Iterable

from slurmsync.core import checks
from slurmsync.core.checks import FOLLOWER, SUFFIX, Chain
from slurmsync.core.memory import sighted
from slurmsync.core.model import FAILED_CHECK
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step, Topic, group
from slurmsync.duties.context import Context
from slurmsync.duties.toolkit.one_by_one import take_each
from slurmsync.errors import Failure
from slurmsync.slurm import reservations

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


def owe_checks(context: Context, situation: Situation, names: Iterable[str]) -> set[str]:
    """Reserve those of these nodes that have checks. Return the ones that still lack that."""
    if not (wanted := {name for name in names if checks.apply_to(name, situation)}):
        return set()
    try:
        wanted -= checks.owed(reservations.list_reservations(context.slurm), situation).keys()
    except Failure as failure:
        context.report.error(f"cannot keep users off nodes that owe checks: {failure}")
        return wanted

    def take(step: Step) -> bool:
        context.memory.checks[step.name] = sighted(None, "owed", context.now())
        reservations.reserve(context.slurm, step.name, step.name + SUFFIX, None, "infinite")
        return True

    why = "users must stay off it until it has passed its checks"
    steps = [Step(Action.RESERVE, name, Topic.CHECKS, why) for name in sorted(wanted)]
    return wanted - {step.name for step in take_each(context, steps, take)}


def run_checks(context: Context, situation: Situation) -> None:
    slurm = context.slurm
    for script in missing_scripts(context):
        context.report.notice(
            f"the check {script} cannot be read, so nodes that owe it stay reserved"
        )
    present = reservations.list_reservations(slurm)
    owed, worked_on = checks.owed(present, situation), checks.worked_on(present, situation.now)
    jobs = group(reservations.list_own_jobs(slurm), lambda job: job.node) if owed else {}
    chains = {
        name: checks.plan_chain(name, each.start, jobs.get(name, []), name in worked_on, situation)
        for name, each in sorted(owed.items())
    }
    idle = sighted(None, "owed", context.now())
    context.memory.checks = {name: chain.progress or idle for name, chain in chains.items()}

    def take(step: Step) -> bool:
        chain = chains[step.name]
        if step.action is Action.SUBMIT:
            _submit(context, situation, step.name, chain)
        elif step.action is Action.CANCEL:
            # One by one, since the follower would take a cancelled check for a failed one.
            for link in chain.active:
                slurm.run("scancel", "--quiet", link.id)
        elif step.action is Action.DRAIN:
            node = slurm.nodes().nodes.get(step.name)
            if node is None or (node.is_drained and not node.reason.startswith(FAILED_CHECK)):
                return False  # A person was quicker, and their reason stays.
            slurm.update([node.name], "drain", step.reason)
        elif any(link.state != "PENDING" for link in chain.active):
            return False  # Slurm deletes no reservation in which a job is still ending.
        else:
            reservations.unreserve(slurm, step.name + SUFFIX)
        return True

    for name, chain in chains.items():
        if chain.notice:
            context.report.notice(chain.notice, [name])
    take_each(context, [step for chain in chains.values() for step in chain.steps], take)


def missing_scripts(context: Context) -> list[str]:
    scripts = {script for each in context.settings.nodesets.values() for script in each.checks}
    return sorted(s for s in scripts if not os.access(context.config_path.parent / s, os.R_OK))


def _submit(context: Context, situation: Situation, name: str, chain: Chain) -> None:
    scripts, nodeset = checks.scripts_of(name, situation), context.cluster.locate(name).nodeset
    ids = {link.position: link.id for link in chain.submitted}
    minutes = math.ceil(context.settings.check_timeout / 60)
    common = [f"--reservation={name}{SUFFIX}", f"--time={minutes}", "--kill-on-invalid-dep=no"]
    for link in chain.missing:
        if link.position == FOLLOWER:
            follower = context.state_dir / "check_follower.sh"
            context.files.write(follower, _FOLLOWER_SCRIPT, 0o755)
            any_failed = "?".join(f"afternotok:{job}" for job in ids.values())
            words = [f"--dependency={any_failed}", "--output=/dev/null", str(follower)]
            words += [context.cluster.slurm_bin_dir, name]
            for position, job in ids.items():
                words += [job, checks.failure_reason(name, scripts[position], situation)]
        else:
            script, before = scripts[link.position], ids.get(link.position - 1)
            words = [f"--dependency=afterok:{before}"] if before else []
            words += [f"--output={checks.log_of(name, script, situation)}"]
            words += [str(context.config_path.parent / script)]
        partition = nodeset.partition if nodeset else ""
        job = reservations.submit(context.slurm, name, link.job_name, partition, common + words)
        ids[link.position] = job
