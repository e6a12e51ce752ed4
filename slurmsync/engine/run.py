"""One pass: the duties of this host's role, in order, and what it leaves behind."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from slurmsync.config.cluster import parse_cluster
from slurmsync.config.installation import public_status_path
from slurmsync.config.section import Section
from slurmsync.config.yamlfile import parse_yaml
from slurmsync.engine.notifications import tell
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features import scripts
from slurmsync.features.reconfigure.detect import is_applied, new_hash
from slurmsync.files import read_if_present
from slurmsync.log import log
from slurmsync.model.decision import Note
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.memory import Duty, Heartbeat, Memory, unchecked
from slurmsync.model.orders import Change
from slurmsync.model.step import Topic
from slurmsync.state import rows

if TYPE_CHECKING:
    from slurmsync.features.reconfigure.read_stakes import Plan


def run_pass(session: Session) -> None:
    readers, report = session.readers, session.report
    try:
        report.role = readers.metadata.role
        log.debug("this is a %s of cluster %s", report.role, readers.cluster.name)
        if report.role == "controller" or not readers.metadata.bucket_is_mounted:
            _run_duties(session, report.role == "controller")
    except Failure as failure:
        report.error(failure.about, str(failure))
        report.blind.update(Duty)
        session.state.store.memory = unchecked(session.memory, session.settings)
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
    _carry_on(session)
    _undo_if_failed(session)
    with session.duty(Duty.SCRIPTS):  # First, since a new config may name them.
        session.act(session.memory, scripts.plan(readers, session.memory))
    standby = readers.is_standby
    if is_controller and readers.cluster.backup_controller and not session.state.holds.is_shared:
        problem = "Slurm's StateSaveLocation, which both controllers share, cannot be found"
        readers.notice(
            FindingKind.SETUP, f"holds and the pause apply on this controller alone: {problem}"
        )
    with session.duty(Duty.RECONFIGURE):
        _reconfigure(session)
    _undo_if_failed(session)
    if standby:
        log.debug("the other controller is in charge")
    elif is_controller:
        # Imported here, like the rest, because the thousands of other hosts have no use for it.
        from slurmsync.engine.reconcile import Reconciliation, all_duties

        done = Reconciliation(session).run(all_duties(readers, session.memory))
        _undo_if_failed(session)
        if session.report.statuses and (session.settings.metrics_file or _is_published(session)):
            done.count()
        if session.options.record and session.report.statuses:
            done.write_record(Path(session.options.record))
        if session.settings.shadow and session.report.statuses and not session.options.dry_run:
            from slurmsync.engine.shadow import take_notes

            take_notes(session, done)


def _reconfigure(session: Session) -> None:
    readers = session.readers
    digest = new_hash(readers)
    if digest and not session.state.change_path.exists():
        _take_up_new_config(session, digest)
    is_known = readers.cluster.hybrid or readers.bucket or not readers.metadata.bucket_path
    if is_known and (not digest or is_applied(readers, digest)):
        session.state.store.memory = session.memory._replace(config_failures={}, leaving={})


def _take_up_new_config(session: Session, digest: str) -> None:
    from slurmsync.features.reconfigure.new_config import plan_new
    from slurmsync.features.reconfigure.rules import backs_off

    readers, memory = session.readers, session.memory
    if not session.dry_run and (waiting := backs_off(digest, memory, readers.now())):
        session.act(memory, waiting)
        return
    with readers.deadline.suspended():
        _carry_out(session, memory, plan_new(readers, digest, memory, _lost_a_change(session)))


def _carry_out(session: Session, before: Memory, plan: "Plan") -> None:
    if any(plan.at_stake):
        from slurmsync.engine.reconfigure import drain_and_carry_out

        drain_and_carry_out(session, before, plan)
    else:
        session.act(before, plan.decision)


def _lost_a_change(session: Session) -> bool:
    """Whether the record of one was found damaged since a config was last applied."""
    try:
        damaged = session.state.change_path.with_suffix(".damaged").stat()
        return damaged.st_mtime_ns >= session.installation.hash_path.stat().st_mtime_ns
    except FileNotFoundError:
        return False


def _carry_on(session: Session, failed: Change | None = None) -> None:
    """A roll-back is planned and guarded like a change that was interrupted, since it is one."""
    with session.duty(Duty.UNFINISHED):
        path = session.state.change_path
        try:
            change = failed or session.state.unfinished_change()
        except ValueError as error:
            if not session.dry_run:
                path.replace(path.with_suffix(".damaged"))
            raise Failure(f"cannot finish it: {path}: {error}") from None
        if change:
            from slurmsync.features.reconfigure.unfinished import plan_unfinished

            log.info("carrying on with a reconfigure that is unfinished")
            with session.readers.deadline.suspended():
                memory = session.memory
                _carry_out(session, memory, plan_unfinished(session.readers, change, memory))
            if path.exists() and not session.state.failed_change:
                session.readers.notice(
                    FindingKind.NEW_CONFIG,
                    "a reconfigure is unfinished; `--dry-run` shows what is left",
                )


def _undo_if_failed(session: Session) -> None:
    failed, session.state.failed_change = session.state.failed_change, None
    if failed:
        _carry_on(session, failed)
        session.state.failed_change = None  # A second failure is left to the next pass.


def _finish(session: Session) -> None:
    def beat(memory: Memory) -> Memory:
        before, problems = memory.heartbeat.get("last"), session.report.problems()
        succeeded = now if not problems else before.succeeded if before else None
        last = Heartbeat(now, succeeded, tuple(text[:500] for text in problems[:5]))
        memory = session.readers.learned(memory)._replace(heartbeat={"last": last})
        return metrics.with_totals(memory, session) if has_metrics else memory

    now = session.readers.now()
    if has_metrics := session.settings.metrics_file:
        from slurmsync.engine import metrics
    if not session.settings.shadow:
        session.report.saves("the holds", _end_expired_holds, session)
        session.report.saves("the ended job incidents", _file_ended_incidents, session)
        session.report.saves("a copy of the config", _keep_good_config, session)
    session.save(beat)
    if has_metrics:
        metrics.write_metrics(session)
    is_in_charge = session.report.role == "controller" and not session.state.is_standby
    if is_in_charge and _is_published(session):
        from slurmsync.engine.public import publish

        session.report.saves("the status for users", publish, session)


def _is_published(session: Session) -> bool:
    return public_status_path(session.readers.host.environ).parent.is_dir()


def _keep_good_config(session: Session) -> None:
    installation = session.installation
    content = None if session.readers.config_damage else read_if_present(installation.config_path)
    if content and content != read_if_present(installation.last_good_path):
        with suppress(UsageError):  # It may have been spoilt since this pass read it.
            parse_cluster(Section(parse_yaml(content, ""), ""))
            session.state.files.write(installation.last_good_path, content)


def _end_expired_holds(session: Session) -> None:
    holds_file, now, skew = session.state.holds, session.readers.now(), session.readers.skew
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
            text = f"{hold.owner}'s {what} has expired: {hold.why}"
            session.report.find(
                Finding(FindingKind.EXPIRED, text, subject=f"{text} {hold.until:.0f}")
            )
            notes.append(Note(topic, "expire", hold.names(), f"{hold.owner}: {hold.why}"))
    session.tell(notes)


def _file_ended_incidents(session: Session) -> None:
    incidents = session.memory.incidents
    session.state.ended_incidents.append([rows.encode(i) for i in incidents.values() if i.ended])
    still_open = {job: incident for job, incident in incidents.items() if not incident.ended}
    session.state.store.memory = session.memory._replace(incidents=still_open)
