"""Delivers the outbox to a webhook or a command."""

import json
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from zlib import crc32

from slurmsync.host import Host
from slurmsync.model.settings import Settings
from slurmsync.notify.outbox import LastTry, Outbox

_PATIENCE = 10  # For each message.
_TIME_IN_A_PASS = 20
_PACE = 1  # Slack and Google Chat each take one message a second.
_HOUR = 3600
_LATE = 600


class Reply(Enum):
    TAKEN = auto()
    MALFORMED = auto()  # It is this message that is refused, so it must not hold up the rest.
    UNANSWERED = auto()  # It may have arrived.
    LATER = auto()
    DEAD = auto()


_BY_STATUS = {
    **dict.fromkeys(range(200, 300), Reply.TAKEN),
    **dict.fromkeys((400, 413, 422), Reply.MALFORMED),
    **dict.fromkeys((401, 403, 404, 410), Reply.DEAD),
}


class Answer(NamedTuple):
    reply: Reply
    why: str = ""  # In words that never hold the URL.
    wait: float = 0  # Seconds until the next try.


def deliver(channel: str, outbox: Outbox, settings: Settings, host: Host, now: float) -> None:
    before = last = last_try_of(channel, outbox, settings)
    clock, malformed = host.clock, list[Path]()
    end = clock.monotonic() + _TIME_IN_A_PASS
    for number, message in enumerate(outbox.waiting(channel)):
        is_news = message.is_critical and message.time > before.at
        if before.at <= now < before.not_before and not is_news:
            continue
        if number and channel == "notify_url":
            clock.sleep(_PACE)
        answer = send(channel, message.content, settings, host)
        is_given_up = answer.reply is Reply.UNANSWERED and last.unanswered == message.path.name
        last = _after(last, answer, message.path.name, is_given_up, now)
        if answer.reply is Reply.TAKEN:  # So the messages that it refused were at fault.
            outbox.remove([message.path, *malformed])
            malformed = []
        elif answer.reply is Reply.MALFORMED:
            malformed.append(message.path)
        elif is_given_up:
            outbox.remove([message.path])
        if answer.reply in (Reply.LATER, Reply.DEAD) or clock.monotonic() >= end:
            break
        if answer.reply is Reply.UNANSWERED and not is_given_up:
            break
    if last != before:
        outbox.note_try(channel, last)


def _after(last: LastTry, answer: Answer, name: str, is_given_up: bool, now: float) -> LastTry:
    if answer.reply is Reply.TAKEN:
        unanswered = "" if last.unanswered == name else last.unanswered
        return LastTry(now, unanswered=unanswered, destination=last.destination)
    return last._replace(
        at=now,
        failure=answer.why,
        since=last.since if last.failure else now,
        not_before=now + answer.wait,
        needs_a_person=last.needs_a_person or is_given_up or answer.reply is Reply.DEAD,
        unanswered=name if answer.reply is Reply.UNANSWERED else last.unanswered,
    )


def last_try_of(channel: str, outbox: Outbox, settings: Settings) -> LastTry:
    destination, last = crc32(ascii(getattr(settings, channel)).encode()), outbox.last_try(channel)
    return last if last.destination == destination else LastTry(destination=destination)


def why_undelivered(channel: str, outbox: Outbox, settings: Settings, now: float) -> str:
    last = last_try_of(channel, outbox, settings)
    return last.failure if last.needs_a_person or now > last.since + _LATE else ""


def send(channel: str, content: bytes, settings: Settings, host: Host) -> Answer:
    try:
        if channel == "notify_url":
            return _post(settings.notify_url, content, host)
        status = host.feed(settings.notify_command, content, _PATIENCE)
        if status:
            return Answer(Reply.LATER, f"it exited with status {status}")
        return Answer(Reply.TAKEN)
    except TimeoutError:
        return Answer(Reply.UNANSWERED, f"no answer in {_PATIENCE} s")
    except ConnectionError:
        return Answer(Reply.LATER, "it cannot be reached")
    except OSError as error:
        return Answer(Reply.LATER, error.strerror or "it is not usable")
    except (ValueError, LookupError):
        return Answer(Reply.MALFORMED, "it is not usable")


def _post(url: str, content: bytes, host: Host) -> Answer:
    if urlsplit(url).path.startswith("/v1/spaces/"):  # Google Chat refuses any other field.
        content = json.dumps({"text": json.loads(content)["text"]}).encode()
    headers = {"Content-Type": "application/json; charset=UTF-8"}
    response = host.network.send("POST", url, content, headers, _PATIENCE)
    reply, why = _BY_STATUS.get(response.status, Reply.LATER), f"it answered HTTP {response.status}"
    if reply is Reply.DEAD:
        return Answer(reply, f"{why}, so the webhook no longer works and needs a new URL", _HOUR)
    wait = 0
    with suppress(ValueError):
        wait = min(int(response.headers.get("Retry-After", "")), _HOUR)
    return Answer(reply, why, wait)
