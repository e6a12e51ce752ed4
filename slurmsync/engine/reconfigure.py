"""Takes up a new config, or one that is unfinished. Every host does that in every pass.

Rendering is many modules, so they are imported only when there is a change.
"""

from typing import TYPE_CHECKING

from slurmsync.engine.features import UNFINISHED
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.reconfigure.detect import is_applied, new_hash
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.log import log
from slurmsync.model.finding import FindingKind
from slurmsync.model.orders import Change

if TYPE_CHECKING:
    from slurmsync.features.reconfigure.waiting import Plan


def take_up_new_config(session: Session) -> None:
    readers = session.readers
    digest = new_hash(readers)
    if digest and not session.state.change_path.exists():
        _apply(session, digest)
    bucket_was_read = readers.cluster.hybrid or readers.bucket or not readers.metadata.bucket_path
    if bucket_was_read and (not digest or is_applied(readers, digest)):
        state = session.memory.of(ReconfigureState)
        session.state.store.update(state._replace(config_failures={}, leaving={}))


def _apply(session: Session, digest: str) -> None:
    from slurmsync.features.reconfigure.new_config import plan_new
    from slurmsync.features.reconfigure.rules import backs_off

    readers, state = session.readers, session.memory.of(ReconfigureState)
    if not session.dry_run and (waiting := backs_off(digest, state, readers.now())):
        session.act(waiting)
        return
    with readers.deadline.suspended():
        _carry_out(session, plan_new(readers, digest, state, _lost_a_change(session)))


def _carry_out(session: Session, plan: "Plan") -> None:
    if any(plan.at_stake):
        from slurmsync.engine.drain_first import drain_and_carry_out

        drain_and_carry_out(session, plan)
    else:
        session.act(plan.decision)


def _lost_a_change(session: Session) -> bool:
    """Whether the record of one was found damaged since a config was last applied."""
    try:
        damaged = session.state.change_path.with_suffix(".damaged").stat()
        return damaged.st_mtime_ns >= session.installation.hash_path.stat().st_mtime_ns
    except FileNotFoundError:
        return False


def carry_on(session: Session, failed: Change | None = None) -> None:
    """A roll-back is planned and guarded like a change that was interrupted, since it is one."""
    with session.duty(UNFINISHED):
        path = session.state.change_path
        try:
            change = failed or session.state.unfinished_change()
        except ValueError as error:
            if not session.dry_run:
                path.replace(path.with_suffix(".damaged"))
            raise Failure(f"cannot read {path}: {error}") from None
        if change:
            from slurmsync.features.reconfigure.unfinished import plan_unfinished

            log.info("carrying on with a reconfigure that is unfinished")
            with session.readers.deadline.suspended():
                state = session.memory.of(ReconfigureState)
                _carry_out(session, plan_unfinished(session.readers, change, state))
            if path.exists() and not session.state.failed_change:
                session.readers.notice(
                    FindingKind.NEW_CONFIG,
                    "A new cluster config is only partly applied. To see what is left, run "
                    "`slurmsync --dry-run`",
                )


def undo_if_failed(session: Session) -> None:
    failed, session.state.failed_change = session.state.failed_change, None
    if failed:
        carry_on(session, failed)
        session.state.failed_change = None  # A second failure is left to the next pass.
