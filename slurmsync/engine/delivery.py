"""Sends what a pass has to tell, once it has ended and its lock is free.

Each channel has a thread of its own, so that a slow one holds up no other.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from functools import cache, partial

from slurmsync.clock import Deadline
from slurmsync.engine.notifications import channels_of
from slurmsync.engine.session import Session
from slurmsync.errors import Failure, UsageError
from slurmsync.gcp.client import Google
from slurmsync.gcp.credentials import Credentials
from slurmsync.gcp.transport import Transport
from slurmsync.locks import try_lock
from slurmsync.model.settings import CLOUD_LOGGING
from slurmsync.notify import cloud, findings
from slurmsync.notify.findings import News
from slurmsync.notify.messages import message
from slurmsync.notify.outbox import OutboxInMemory
from slurmsync.notify.state import FindingsState

_GOOGLES_TIME, _PATIENCE = 10, 5
_under_way = threading.Lock()  # Under `watch`, the last pass's delivery may still run.


class _Reporter(Google):
    writes = True


def deliver_all(session: Session, has_finished: bool = True) -> None:
    """`has_finished` says that the pass has come to its end, which is what a heartbeat means."""
    work = list(_work(session, has_finished))
    with ExitStack() as stack:
        if not work or not _under_way.acquire(blocking=False):
            return
        stack.callback(_under_way.release)
        with suppress(Failure, OSError):  # Better twice than never, if the disk has failed.
            lock = try_lock(session.state.path / "notify.lock", session.state.files)
            if stack.enter_context(lock) is None:
                return
        for future in [session.readers.host.start(each) for each in work]:
            with suppress(UsageError):  # The pass has said that the project is unknown.
                future.result()


def deliver_unqueued(session: Session, news: list[News]) -> None:
    """One try for each message, with no use of the state folder."""
    from slurmsync.notify.channels import deliver

    readers, outbox, channels = session.readers, OutboxInMemory(), channels_of(session)
    now, cluster = readers.now(), readers.cluster_name_if_read
    for each in news:
        outbox.post(channels, message(each, cluster, readers.host.name, now), each.id, True, now)
    work = [
        partial(deliver, channel, outbox, session.settings, readers.host, now)
        for channel in session.settings.channels
    ]
    if CLOUD_LOGGING in channels:
        connect = partial(_connect, session)
        work.append(partial(cloud.write_entries, connect, outbox, cluster, now, readers.skew or 0))
    wait([readers.host.start(each) for each in work])


def _work(session: Session, has_finished: bool) -> Iterator[Callable[[], None]]:
    readers, settings, outbox = session.readers, session.settings, session.state.outbox
    now, skew = readers.now(), readers.skew or 0
    for channel in settings.channels:
        from slurmsync.notify.channels import deliver

        if any(outbox.waiting(channel)):
            yield partial(deliver, channel, outbox, settings, readers.host, now)
    if CLOUD_LOGGING not in channels_of(session):
        return
    connect, cluster = cache(partial(_connect, session)), readers.cluster.name
    yield partial(cloud.write_entries, connect, outbox, cluster, now, skew)
    if has_finished and not session.state.is_standby:
        standing = findings.standing(session.memory.of(FindingsState).findings)
        points = cloud.points(session.report.nodesets, [row.severity for row in standing.values()])
        yield partial(cloud.write_series, connect, outbox, cluster, list(points), now, skew)


def _connect(session: Session) -> Google:
    """With time of its own, since the pass may have used up all that it had."""
    readers = session.readers
    transport = Transport(readers.host, Deadline(readers.host.clock, _GOOGLES_TIME), _PATIENCE)
    if "google" in vars(readers) and readers.google.credentials.has_token:
        credentials = readers.google.credentials
    else:
        credentials = Credentials(transport, readers.cluster.key_file, readers.metadata)
    return _Reporter(transport, credentials, readers.cluster.project, set())
