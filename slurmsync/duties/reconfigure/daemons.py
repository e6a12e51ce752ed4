"""Restarts Slurm's daemons, and tells the users who are logged in."""

import os
from contextlib import suppress

from slurmsync.core.words import duration
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.log import log
from slurmsync.slurm.parse import decode, parse_ping

CONTROLLER = "slurmctld"


def restart(context: Context, daemon: str) -> None:
    """Raises Failure unless the daemon is back."""
    # Clusters' sudoers allow exactly this form.
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    argv = [*sudo, "systemctl", "restart", f"{daemon}.service"]
    _run(context, argv, context.settings.reconfigure_deadline)
    if daemon == CONTROLLER:
        _await_controller(context)
        reload_controller(context)


def reload_controller(context: Context) -> None:
    context.slurm.run("scontrol", "reconfigure")
    # Some versions answer that and then exit over what they read.
    context.host.clock.sleep(1)
    _await_controller(context)


def announce(context: Context, message: str) -> None:
    try:
        _run(context, ["wall", message], 30)
    except Failure as failure:
        log.info("users were not told: %s", failure)


def _await_controller(context: Context) -> None:
    clock, patience = context.host.clock, context.settings.reconfigure_deadline
    give_up = clock.monotonic() + patience
    while clock.monotonic() < give_up:
        with suppress(Failure):
            controllers = parse_ping(context.slurm.attempt("scontrol", "ping").stdout)
            if controllers.get(context.host.name, next(iter(controllers.values()))):
                return
        clock.sleep(0.5)
    raise Failure(f"slurmctld did not answer within {duration(patience)}; its log says why")


def _run(context: Context, argv: list[str], timeout: float) -> None:
    command = " ".join(argv)
    log.debug("running %s", command)
    try:
        status, _, stderr = context.host.run(argv, context.host.environ, timeout)
    except OSError as error:
        raise Failure(f"`{command}` failed: {error.strerror or error}") from None
    if status != 0:
        raise Failure(f"`{command}` failed: {decode(stderr.strip()[:300]) or f'status {status}'}")
