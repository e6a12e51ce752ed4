"""One pass: the duties of this host's role, in order. One that fails stops no other."""

from collections.abc import Callable

from slurmsync.core import hostlists
from slurmsync.core.memory import Notice
from slurmsync.duties.context import Context
from slurmsync.duties.nodes import sync_nodes
from slurmsync.duties.placement import delete_ended_policies
from slurmsync.errors import Failure, UsageError
from slurmsync.log import log


def run_pass(context: Context) -> None:
    try:
        context.report.role = context.metadata.role
    except Failure as failure:
        context.report.error(str(failure))
        return
    log.debug("this is a %s of cluster %s", context.report.role, context.cluster.name)
    if context.report.role == "controller":
        _run_duty(context, "nodes", sync_nodes)
        _run_duty(context, "placement", delete_ended_policies)


def _run_duty(context: Context, name: str, duty: Callable[[Context], None]) -> None:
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
    if not context.dry_run:
        try:
            context.store.save(context.memory)
        except (Failure, OSError) as failure:
            report.error(f"cannot save the state: {failure}")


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
