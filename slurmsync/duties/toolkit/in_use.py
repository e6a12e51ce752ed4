"""Which of these duties a cluster uses. One that it does not use is not even imported."""

from collections.abc import Callable, Iterator

from slurmsync.duties.context import Context


def toolkit_duties(context: Context) -> Iterator[tuple[str, Callable[[Context], None]]]:
    if (situation := context.situation) is None:
        return
    memory, cluster, settings = context.memory, situation.cluster, context.settings
    if settings.has_checks or cluster.follows_maintenance or memory.in_use:
        from slurmsync.duties.toolkit.maintenance import follow_maintenance

        yield "maintenance", lambda context: follow_maintenance(context, situation)
    if settings.has_checks or memory.checks:
        from slurmsync.duties.toolkit.checks import run_checks

        yield "checks", lambda context: run_checks(context, situation)
    if context.delete_queue.is_dir():
        from slurmsync.duties.toolkit.delete_queue import watch_deletes

        yield "deletes", lambda context: watch_deletes(context, situation)
    if any(machine.host for machine in situation.snapshot.machines.values()):
        from slurmsync.duties.toolkit.topology import update_topology

        yield "topology", lambda context: update_topology(context, situation)
