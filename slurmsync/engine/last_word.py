"""Tells of a pass that cannot begin or cannot end. Otherwise only cron's mail would."""

from contextlib import suppress

from slurmsync.config.installation import config_path, last_good_settings_path
from slurmsync.engine.delivery import deliver_all
from slurmsync.engine.features import DUTIES
from slurmsync.engine.notifications import tell
from slurmsync.engine.session import Options, Session
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host
from slurmsync.model.finding import Finding, FindingKind


def tell_of_its_end(session: Session, about: FindingKind, text: str) -> None:
    if session.dry_run or session.options.tells_all:  # Whoever is looking has seen it.
        return
    report = session.report
    report.find(Finding(about, text, is_error=True, grave=True))
    report.incomplete.update([*DUTIES, None])
    with suppress(Failure, UsageError, OSError):
        report.role = session.readers.metadata.role
        tell(session)
        deliver_all(session, has_finished=False)


def tell_of_wrong_settings(host: Host, options: Options, error: UsageError) -> None:
    """By the channels of the last settings that worked, if a pass has ever run here."""
    last_good = last_good_settings_path(config_path(options.config, host.environ))
    with suppress(UsageError):
        session = Session(host, options._replace(settings=str(last_good)))
        tell_of_its_end(
            session,
            FindingKind.CONFIG,
            f"slurmsync cannot start, so no failed node is recovered: {error}",
        )
