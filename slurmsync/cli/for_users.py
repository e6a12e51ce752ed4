"""`status` and `jobs` for a user who can read neither the config nor the state.

Jobs come from Slurm alone, asked as that user, so its PrivateData holds.
"""

import json
import os
import shutil
from argparse import Namespace
from contextlib import suppress

from slurmsync.cli import job_stories, kept_nodes
from slurmsync.cli.tables import show_last_pass, show_nodesets
from slurmsync.cli.terminal import print_json, say
from slurmsync.clock import Deadline
from slurmsync.config.installation import config_path, public_status_path
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.model.cluster import Cluster
from slurmsync.model.settings import Settings
from slurmsync.slurm.accounting import NoAccounting
from slurmsync.slurm.commands import Slurm, own_user


def is_ordinary(arguments: Namespace, host: Host) -> bool:
    """Whether this user is denied the config, the settings or the state."""
    config = config_path(arguments.config, host.environ)
    for path in (
        config,
        config.with_name("slurmsync.yaml"),
        config.parent / Settings().state_dir / "state.json",
    ):
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        except PermissionError:
            return True
    return False


def status(arguments: Namespace, host: Host) -> int:
    path, now = public_status_path(host.environ), host.clock.now()
    try:
        last = json.loads(path.read_bytes())
        last["healthy"] = now <= (last["last_success"] or 0) + last.pop("stale_after")
    except (OSError, ValueError, LookupError, TypeError):
        where = "only the controller has it, and root sees more"
        raise Failure(f"there is no status for ordinary users in {path}; {where}") from None
    if arguments.json:
        print_json(last)
    else:
        show_last_pass(last, now)
        if last.get("paused"):
            say("An operator has paused slurmsync, so no failed node is repaired.", "yellow")
        show_nodesets(last["nodesets"])
        for name, cause in last["resting"].items():
            say(f"Nodeset {name} starts no new VMs after {cause}; slurmsync will retry.", "yellow")
        if last["private"]:
            say("The nodes are not shown, since Slurm's PrivateData may hide them.")
    return 0 if last["healthy"] else 1


def jobs(arguments: Namespace, host: Host) -> int:
    cluster, limits = Cluster("", {}), Settings()
    if squeue := shutil.which("squeue", path=host.environ.get("PATH")):
        cluster = cluster._replace(slurm_bin_dir=os.path.dirname(squeue))
    slurm = Slurm(host, cluster, Deadline(host.clock, limits.pass_deadline), limits.command_timeout)
    user = arguments.user or None
    if not user and not arguments.job:
        user = own_user()
    stories, errors = [], []
    try:
        stories = job_stories.gather(slurm, arguments.job, user)
    except NoAccounting as failure:
        errors.append(str(failure))
    kept = kept_nodes.read(slurm, [story["id"] for story in stories if story["losses"]])
    if arguments.json:
        print_json({"stories": stories, "kept": kept, "errors": errors})
    elif stories:
        job_stories.show(stories)
        kept_nodes.show(kept, host.clock.now())
    elif errors:
        say(f"{errors[0]}.")
    else:
        say(job_stories.nothing(arguments.job, user))
    job_is_unknown = arguments.job and not stories
    return 1 if job_is_unknown else 0
