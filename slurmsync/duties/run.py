"""One pass: the duties of this host's role, in order. One that fails stops no other."""

from collections.abc import Callable, Iterator

from slurmsync.core import hostlists
from slurmsync.core.memory import Notice
from slurmsync.duties.context import Context
from slurmsync.duties.reconfigure import finish_interrupted_reconfigure, reconfigure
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
        _save(context)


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
        from slurmsync.duties.nodes import sync_nodes
        from slurmsync.duties.placement import delete_ended_policies

        yield "nodes", sync_nodes
        yield "placement", delete_ended_policies


def _run_duty(context: Context, name: str, duty: Duty) -> None:
    report = context.report
    earlier, errors = set(report.notices), len(report.errors)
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
    _tell_once(context, name, raised, complete=len(report.errors) == errors)
    _save(context)


def _save(context: Context) -> None:
    try:
        if not context.dry_run:
            context.store.save(context.memory)
    except (Failure, OSError) as failure:
        context.report.error(f"cannot save the state: {failure}")


def _tell_once(context: Context, duty: str, raised: dict[str, list[str]], complete: bool) -> None:
    """Cron mails every warning, so one that still stands is not repeated each minute."""
    known = context.memory.notices
    for text, names in raised.items():
        before = known.get(text)
        is_new = before is None or not set(names) <= set(before.names)
        # A dry run remembers nothing, and a shadow under cron would mail every minute.
        tell = log.info if context.dry_run else log.warning if is_new else log.debug
        tell("%s%s", text, f": {hostlists.abridge(names, 2000)}" if names else "")
        known[text] = Notice(duty, tuple(names), before.since if before else context.now())
    if complete:
        for text in [text for text in known if known[text].duty == duty and text not in raised]:
            del known[text]
