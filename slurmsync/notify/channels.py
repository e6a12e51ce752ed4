"""Delivers the outbox. That begins once the pass has ended and its lock is free."""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.locks import try_lock
from slurmsync.model.settings import Settings

_PATIENCE = 5  # For each channel.
_NEVER = (400, 413, 422)  # It is this message that is refused, so it must not hold up the rest.


def deliver(session: Session) -> None:
    state, host = session.state, session.readers.host
    for channel in session.settings.channels:
        if not any(state.outbox.waiting(channel)):
            continue
        with suppress(Failure, OSError), try_lock(state.path / "notify.lock", state.files) as lock:
            end, tried = host.clock.monotonic() + _PATIENCE, list[Path]()
            for path, content in state.outbox.waiting(channel) if lock is not None else ():
                why, is_final = send(channel, content, session.settings, host)
                if why:
                    state.outbox.note_failure(channel, why)
                if why and not is_final:
                    break
                tried.append(path)
                while tried and not why:  # The channel works, so those before were at fault.
                    tried.pop().unlink(missing_ok=True)
                if host.clock.monotonic() >= end:
                    break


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
