"""Ends holds that have expired, and keeps Slurm's power saving off the nodes that are held."""

from contextlib import suppress

from slurmsync.core import hostlists
from slurmsync.core.holds import ALL, by_name
from slurmsync.duties.context import Context
from slurmsync.log import log
from slurmsync.state.holds import Holds


def keep_holds(context: Context) -> None:
    stored, problem = context.holds_file.read()
    now = context.now()
    if problem:
        context.report.error(problem)
    if context.dry_run:
        return
    mendable = problem and all(hold.owner for hold in stored.holds)
    if mendable or any(hold.until <= now for hold in stored.holds):
        before = context.holds_file.change(
            lambda was: was._replace(holds=tuple(hold for hold in was.holds if hold.until > now))
        )
        for hold in before.holds:
            if hold.until <= now:
                log.warning("%s's hold on %s has expired: %s", hold.owner, hold.subject, hold.why)
                context.report.note("hold", "expire", hold.names(), f"{hold.owner}: {hold.why}")
    spare_held_nodes(context)


def spare_held_nodes(context: Context) -> str:
    """Return why Slurm may still power held nodes down, if it may."""
    if not any(_held_and_spared(context)):
        return ""
    config = context.slurm.config()
    held, ours = _held_and_spared(context)  # Again, since a hold may have come meanwhile.
    if "SuspendExcStates" not in config:
        return "before 23.02, Slurm cannot be told to spare nodes"
    if ":" in (listed := config.get("SuspendExcNodes", "")):
        return "Slurm cannot add to a SuspendExcNodes that has a count in it"
    excluded: set[str] = set()
    with suppress(ValueError):
        excluded = set(hostlists.expand(listed))
    # Asked on every pass, since a reconfigure resets the list.
    to_add = {name for name in held - excluded if context.cluster.locate(name).defined}
    if to_add - ours:
        _set_spared(context, ours | to_add)  # First, so that a kill cannot leave them for good.
    for sign, names in (("+", to_add), ("-", (ours - held) & excluded)):
        for part in hostlists.split(sorted(names)) if names else ():
            context.slurm.run(
                "scontrol", "update", f"SuspendExcNodes{sign}={hostlists.compress(part)}"
            )
    if ours - held:
        _set_spared(context, (ours | to_add) & held)
    return ""


def _held_and_spared(context: Context) -> tuple[set[str], set[str]]:
    stored, _ = context.holds_file.read()
    held = set(by_name(hold for hold in stored.holds if hold.owner and hold.until > context.now()))
    if ALL in held:
        cluster = context.cluster
        held = {name for each in cluster.nodesets.values() for name in cluster.node_names(each)}
    return held, set(hostlists.expand(stored.spared))


def _set_spared(context: Context, names: set[str]) -> None:
    def edit(was: Holds) -> Holds:
        return was._replace(spared=hostlists.compress(names))

    context.holds_file.change(edit)
