"""One pass: the duties of this host's role, in order, and what it leaves behind."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from slurmsync.config.cluster import parse_cluster
from slurmsync.config.installation import last_good_settings_path, public_status_path
from slurmsync.config.section import Section
from slurmsync.config.settings import read_settings
from slurmsync.config.yamlfile import parse_yaml
from slurmsync.engine.features import DUTIES, RECONFIGURE, SCRIPTS
from slurmsync.engine.notifications import tell
from slurmsync.engine.reconfigure import carry_on, take_up_new_config, undo_if_failed
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features import scripts
from slurmsync.features.health.state import HealthState
from slurmsync.features.jobs.state import JobsState
from slurmsync.files import read_if_present
from slurmsync.gate.brake import after_no_look
from slurmsync.gate.state import BrakeState, Heartbeat, Timing
from slurmsync.gcp.state import Learned
from slurmsync.log import log
from slurmsync.model.action import Topic
from slurmsync.model.decision import Note
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.notify.state import Totals
from slurmsync.state import rows
from slurmsync.state.parts import Parts


def run_pass(session: Session) -> None:
    readers, report = session.readers, session.report
    try:
        report.role = readers.metadata.role
        log.debug("this is a %s of cluster %s", report.role, readers.cluster.name)
        if report.role == "controller" or not readers.metadata.bucket_is_mounted:
            _run_duties(session, report.role == "controller")
    except Failure as failure:
        report.error(failure.about, str(failure))
        report.incomplete.update(DUTIES)
        session.state.store.update(after_no_look(session.memory.of(BrakeState), session.settings))
    if session.options.record and not report.statuses:
        report.error(FindingKind.DUTY, "no nodes were read, so there is no record")
    if not session.options.dry_run:
        _finish(session)
    tell(session)


def _run_duties(session: Session, is_controller: bool) -> None:
    readers = session.readers
    with suppress(Failure):  # An unfinished reconfigure may be why Slurm cannot say.
        if readers.is_standby:
            session.state.stand_by()
    carry_on(session)
    undo_if_failed(session)
    with session.duty(SCRIPTS):  # First, since a new config may name them.
        session.act(scripts.plan(readers))
    is_standby = readers.is_standby
    if is_controller and readers.cluster.backup_controller and not session.state.holds.is_shared:
        problem = "Slurm's StateSaveLocation, which both controllers share, cannot be found"
        text = f"holds and the pause apply on this controller alone: {problem}"
        readers.notice(FindingKind.SETUP, text)
    with session.duty(RECONFIGURE):
        take_up_new_config(session)
    undo_if_failed(session)
    if is_standby:
        log.debug("the other controller is in charge")
    elif is_controller:
        _reconcile(session)


def _reconcile(session: Session) -> None:
    # Imported here, like the rest, because the thousands of other hosts have no use for it.
    from slurmsync.engine.reconcile import Reconciliation

    done = Reconciliation(session).run()
    undo_if_failed(session)
    if not session.report.statuses:
        return
    shows_rolls = bool(session.settings.metrics_file) or _is_published(session)
    if shows_rolls or session.settings.cloud_monitoring:
        done.count(shows_rolls)
    if session.options.record:
        done.write_record(Path(session.options.record))
    if session.settings.shadow and not session.options.dry_run:
        from slurmsync.engine.shadow import take_notes

        take_notes(session, done)


def _finish(session: Session) -> None:
    now = session.readers.now()
    if not session.settings.shadow:
        session.report.saves("the holds", _end_expired_holds, session)
        session.report.saves("the ended job incidents", _file_ended_incidents, session)
        session.report.saves("a copy of the config", _keep_good_config, session)
    is_a_trial = session.settings.shadow or session.options.tells_all  # Perhaps of other settings.
    if not is_a_trial:
        session.report.saves("a copy of the settings", _keep_good_settings, session)
    if session.memory.of(HealthState).ended_outages:
        from slurmsync.engine.outages import file_ended_outages

        session.report.saves("the ended outages", file_ended_outages, session)
    session.save(partial(_with_this_pass, session, now))
    if session.settings.metrics_file:
        from slurmsync.engine.metrics import write_metrics

        write_metrics(session)
    is_in_charge = session.report.role == "controller" and not session.state.is_standby
    if is_in_charge and _is_published(session):
        from slurmsync.engine.public import publish

        session.report.saves("the status for users", publish, session)


def _with_this_pass(session: Session, now: float, memory: Parts) -> Parts:
    timing, problems = memory.of(Timing), session.report.problems()
    last_success = timing.last_pass.succeeded if timing.last_pass else None
    beat = Heartbeat(
        now, last_success if problems else now, tuple(text[:500] for text in problems[:5])
    )
    memory = memory.replace(
        timing._replace(heartbeat={"last": beat}), session.readers.learned(memory.of(Learned))
    )
    if session.settings.metrics_file:
        from slurmsync.engine.metrics import counts_of

        memory = memory.replace(memory.of(Totals).plus(counts_of(session)))
    return memory


def _is_published(session: Session) -> bool:
    return public_status_path(session.readers.host.environ).parent.is_dir()


def _keep_good_config(session: Session) -> None:
    installation = session.installation
    content = None if session.readers.config_damage else read_if_present(installation.config_path)
    if content and content != read_if_present(installation.last_good_path):
        with suppress(UsageError):  # It may have been spoilt since this pass read it.
            parse_cluster(Section(parse_yaml(content, ""), ""))
            session.state.files.write(installation.last_good_path, content)


def _keep_good_settings(session: Session) -> None:
    path = session.installation.settings_path
    copy = last_good_settings_path(session.installation.config_path)
    content = (read_if_present(path) if path else None) or b""
    if content != read_if_present(copy):
        with suppress(UsageError):  # They may have been spoilt since this pass read them.
            if path and read_settings(path, required=False) == session.settings:
                session.state.files.write(copy, content)


def _end_expired_holds(session: Session) -> None:
    holds_file = session.state.holds
    now, skew = session.readers.now(), session.readers.skew
    stored, problem = holds_file.read()
    if problem:
        session.report.error(FindingKind.FILES, problem)
    holds_file.tidy()
    if stored.in_force(now, skew) == stored:
        return
    before = holds_file.change(lambda was: was.in_force(now, skew))
    notes = []
    for hold in filter(None, [*before.holds, before.pause]):
        topic = Topic.PAUSE if hold is before.pause else Topic.HOLD
        what = "pause" if hold is before.pause else f"hold on {hold.subject}"
        if hold.has_ended(now, skew):
            subject = f"{hold.owner}'s {what} has expired: {hold.why} {hold.until:.0f}"
            text = (
                f"The {what} that {hold.owner} set ({hold.why}) has expired, and no longer keeps "
                "slurmsync from making changes"
            )
            session.report.find(Finding(FindingKind.EXPIRED, text, subject=subject))
            notes.append(Note(topic, "expire", hold.names(), f"{hold.owner}: {hold.why}"))
    session.tell(notes)


def _file_ended_incidents(session: Session) -> None:
    state = session.memory.of(JobsState)
    ended = [rows.encode(incident) for incident in state.incidents.values() if incident.ended]
    session.state.ended_incidents.append(ended)
    still_open = {job: incident for job, incident in state.incidents.items() if not incident.ended}
    session.state.store.update(state._replace(incidents=still_open))
