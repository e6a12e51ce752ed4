"""Delivers the outbox. That begins once the pass has ended and its lock is free."""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from slurmsync.errors import Failure
from slurmsync.files import Files
from slurmsync.host import Host
from slurmsync.locks import try_lock
from slurmsync.model.settings import Settings
from slurmsync.notify.outbox import Outbox

_PATIENCE = 5  # For each channel.
_NEVER = (400, 413, 422)  # It is this message that is refused, so it must not hold up the rest.


def deliver(outbox: Outbox, lock_path: Path, files: Files, settings: Settings, host: Host) -> None:
    for channel in settings.channels:
        if any(outbox.waiting(channel)):
            with suppress(Failure, OSError), try_lock(lock_path, files) as lock:
                if lock is not None:
                    _deliver_to(channel, outbox, settings, host)


def _deliver_to(channel: str, outbox: Outbox, settings: Settings, host: Host) -> None:
    end = host.clock.monotonic() + _PATIENCE
    refused: list[Path] = []
    for path, content in outbox.waiting(channel):
        why, is_only_this_one = send(channel, content, settings, host)
        if why:
            outbox.note_failure(channel, why)
            if not is_only_this_one:
                return
            refused.append(path)
        else:  # The channel works, so the messages that it refused were at fault.
            for done in (path, *refused):
                done.unlink(missing_ok=True)
            refused = []
        if host.clock.monotonic() >= end:
            return


def send(channel: str, content: bytes, settings: Settings, host: Host) -> tuple[str, bool]:
    """Why it was not taken, in words that never hold the URL, and whether to go on regardless."""
    try:
        if channel == "notify_command":
            status = host.feed(settings.notify_command, content, _PATIENCE)
            return f"it exited with status {status}" if status else "", False
        url = urlsplit(settings.notify_url)
        if url.path.startswith("/v1/spaces/"):  # Google Chat refuses a field that it does not know.
            content = json.dumps({"text": json.loads(content)["text"]}).encode()
        headers = {"Content-Type": "application/json; charset=UTF-8"}
        status = host.network.send("POST", settings.notify_url, content, headers, _PATIENCE).status
        return "" if 200 <= status < 300 else f"it answered HTTP {status}", status in _NEVER
    except TimeoutError:
        return f"no answer in {_PATIENCE} s", False
    except ConnectionError:
        return "it cannot be reached", False
    except (OSError, ValueError, LookupError) as error:
        return getattr(error, "strerror", None) or "it is not usable", not isinstance(
            error, OSError
        )
