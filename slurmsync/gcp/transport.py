"""HTTP for one pass: inside its deadline, traced, counted, and retried after a passing fault."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from slurmsync.clock import Deadline
from slurmsync.gcp.errors import ApiError, no_reply
from slurmsync.gcp.network import Reply
from slurmsync.host import Host
from slurmsync.log import trace
from slurmsync.model.error import ErrorKind

T = TypeVar("T")
_TRIES = 4


class Transport:
    def __init__(self, host: Host, deadline: Deadline, timeout: float) -> None:
        self.host = host
        self.requests: Counter[int] = Counter()  # By HTTP status; 0 if no reply came.
        # How far the monotonic clock is ahead of Google's, by the reply that was quickest.
        self.offset: float | None = None
        self.deadline = deadline
        self.timeout = timeout
        self._network = host.network

    def send(
        self,
        method: str,
        url: str,
        body: bytes | str | None,
        headers: Mapping[str, str],
        timeout: float | None = None,
    ) -> Reply:
        timeout = self.deadline.timeout(timeout or self.timeout)
        content = body.encode() if isinstance(body, str) else body
        began = self.host.clock.monotonic()
        # Headers and bodies hold tokens and secrets, so traces show neither.
        shown = f"{method} {unquote(url)}"
        try:
            reply = self._network.send(method, url, content, headers, timeout)
        except OSError as error:
            self.requests[0] += 1
            trace.debug("%s: %s", shown, error)
            raise no_reply(f"{urlsplit(url).netloc}: {error}") from None
        self.requests[reply.status] += 1
        with suppress(ValueError):
            theirs = parsedate_to_datetime(reply.headers.get("Date", "")).timestamp()
            offset = self.host.clock.monotonic() - theirs
            self.offset = offset if self.offset is None else min(self.offset, offset)
        took = (self.host.clock.monotonic() - began) * 1000
        trace.debug("%s: %d, %d bytes, %.0f ms", shown, reply.status, len(reply.data), took)
        return reply

    def back_off(self, tries: int) -> bool:
        """Sleep before another try, unless there is no time for one or there were enough."""
        pause = 0.25 * 2**tries * self.host.random.uniform(0.5, 1)
        if tries >= _TRIES or pause >= self.deadline.remaining():
            return False
        self.host.clock.sleep(pause)
        return True

    def retrying(self, attempt: Callable[[], T]) -> T:
        tries = 0
        while True:
            try:
                return attempt()
            except ApiError as error:
                tries += 1
                # Compute's limits, which give 403, last for the minute. Those that give 429 do not.
                passes = error.fault is ErrorKind.PASSING or error.status == 429
                if not (passes and self.back_off(tries)):
                    raise
