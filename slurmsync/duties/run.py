"""One pass: the duties of this host's role, in order. One that fails stops no other."""

from collections.abc import Callable, Iterator

from slurmsync.duties import record
from slurmsync.duties.context import Context
from slurmsync.duties.reconfigure.detect import finish_interrupted_reconfigure, reconfigure
from slurmsync.duties.role import is_standing_by
from slurmsync.duties.scripts import install_scripts
from slurmsync.errors import Failure, UsageError
from slurmsync.log import log

Duty = Callable[[Context], None]


def run_pass(context: Context) -> None:
    try:
        role = context.report.role = context.metadata.role
        log.debug("this is a %s of cluster %s", role, context.cluster.name)
        for name, duty in _duties(context):
            _run_duty(context, name, duty)
    except Failure as failure:
        context.report.error(str(failure))
        context.memory.braked = {}  # No verdict stands while it cannot be checked.
    record.finish(context)


def _duties(context: Context) -> Iterator[tuple[str, Duty]]:
    """Asked one at a time, since a reconfigure changes what the later ones see."""
    is_controller = context.metadata.role == "controller"
    if context.metadata.bucket_is_mounted and not is_controller:
        return
    yield "interrupted reconfigure", finish_interrupted_reconfigure
    yield "scripts", install_scripts  # First, since a new config may name them.
    if is_controller and is_standing_by(context):
        log.debug("the other controller is in charge")
        return
    yield "reconfigure", reconfigure
    if is_controller:
        # Imported here because the thousands of other hosts have no use for them.
        from slurmsync.duties.holds import keep_holds
        from slurmsync.duties.jobs import follow_jobs
        from slurmsync.duties.nodes.sync import sync_nodes
        from slurmsync.duties.placement import prepare_placement
        from slurmsync.duties.toolkit.in_use import toolkit_duties

        delete_ended_policies = prepare_placement(context)
        yield "nodes", sync_nodes
        yield "holds", keep_holds
        yield "jobs", follow_jobs
        yield "placement", delete_ended_policies
        yield from toolkit_duties(context)


def _run_duty(context: Context, name: str, duty: Duty) -> None:
    report = context.report
    earlier, errors, entries = set(report.notices), len(report.errors), len(report.entries)
    try:
        duty(context)
    except UsageError:
        raise
    except (Failure, OSError) as failure:
        report.error(f"{name}: {failure}")
    except Exception as error:
        log.debug("%s raised:", name, exc_info=True)
        report.error(f"{name}: a bug in slurmsync, {error!r}; --debug shows where")
    raised = {text: names for text, names in report.notices.items() if text not in earlier}
    record.tell_once(context, name, raised, complete=len(report.errors) == errors)
    if len(report.entries) > entries:  # So that a kill in a later duty forgets nothing done.
        record.save(context)
