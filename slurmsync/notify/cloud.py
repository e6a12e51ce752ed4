"""Writes findings to Cloud Logging, and a heartbeat and a few series to Cloud Monitoring.

A failure here is no finding, since many controllers lack the roles. `doctor` names them.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from itertools import islice

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google, Json
from slurmsync.log import log
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import Severity
from slurmsync.model.settings import CLOUD_LOGGING, CLOUD_MONITORING
from slurmsync.notify.outbox import LastTry, Message, Outbox

WRITE_ENTRIES = "logging.entries.write"
WRITE_SERIES = "monitoring.projects.timeSeries.create"
_MOST_IN_A_REQUEST = 200
_LONGEST_PAUSE = 1800
_CLOSEST_POINTS = 10  # Google refuses two points of a series within 5 s.
_LONGEST_HOSTLIST = 20_000  # An entry has at most 256 KiB.
_OUT = ("recovering", "resting", "held", "stuck", "out")  # Of the columns of `status`.

Connect = Callable[[], Google]
Point = tuple[str, dict[str, str], int]  # A metric, its labels and its value.


def points(nodesets: Mapping[str, Mapping[str, int]], open_: list[Severity]) -> Iterator[Point]:
    yield "heartbeat", {}, 1
    for severity in (Severity.CRITICAL, Severity.WARNING):
        yield "findings", {"severity": severity.value}, open_.count(severity)
    for name, columns in nodesets.items():
        out = sum(columns[each] for each in _OUT)
        for state, number in (("wanted", columns["wanted"]), ("up", columns["up"]), ("out", out)):
            yield "nodes", {"nodeset": name, "state": state}, number


def write_entries(connect: Connect, outbox: Outbox, cluster: str, now: float, skew: float) -> None:
    def write() -> None:
        google = connect()
        body = {
            "logName": f"projects/{google.project}/logs/slurmsync",
            "resource": _resource(google.project, cluster),
            "entries": list(_entries(messages, skew)),
        }
        if body["entries"]:
            google.execute(google.prepare(WRITE_ENTRIES, body=body | {"partialSuccess": True}))

    last = outbox.last_try(CLOUD_LOGGING)
    messages = list(islice(outbox.waiting(CLOUD_LOGGING), _MOST_IN_A_REQUEST))
    has_news = any(each.is_critical and each.time > last.at for each in messages)
    if messages and (has_news or not last.at <= now < last.not_before):
        last = _try(write, last, now)
        if not last.failure:
            outbox.remove(each.path for each in messages)
        outbox.note_try(CLOUD_LOGGING, last)


def write_series(
    connect: Connect, outbox: Outbox, cluster: str, values: list[Point], now: float, skew: float
) -> None:
    def write() -> None:
        google = connect()
        resource, project = _resource(google.project, cluster), f"projects/{google.project}"
        series = [_series(point, resource, now - skew) for point in values]
        for start in range(0, len(series), _MOST_IN_A_REQUEST):
            body = {"timeSeries": series[start : start + _MOST_IN_A_REQUEST]}
            google.execute(google.prepare(WRITE_SERIES, name=project, body=body))

    last = outbox.last_try(CLOUD_MONITORING)
    if not last.at <= now < max(last.not_before, last.at + _CLOSEST_POINTS):
        outbox.note_try(CLOUD_MONITORING, _try(write, last, now))


def _try(write: Callable[[], None], last: LastTry, now: float) -> LastTry:
    """The pause doubles while the failures last, so that one lost heartbeat costs no more."""
    try:
        write()
    except Failure as failure:
        log.debug("Google did not take what the pass tells: %s", failure)
        if getattr(failure, "status", 0) == 400:  # It keeps what is valid, and never the rest.
            return LastTry(now)
        since = last.since if last.failure else now
        is_refused = failure.fault is ErrorKind.NEEDS_PERSON
        pause = _LONGEST_PAUSE if is_refused else min(now - since, _LONGEST_PAUSE)
        return LastTry(now, str(failure), since, now + pause)
    return LastTry(now)


def _resource(project: str, cluster: str) -> Json:
    """Not the VM: Google does not alert on the absent metrics of a VM that is stopped."""
    labels = {"location": "global", "namespace": "slurmsync", "node_id": cluster}
    return {"type": "generic_node", "labels": {"project_id": project, **labels}}


def _entries(messages: Iterable[Message], skew: float) -> Iterator[Json]:
    for message in messages:
        with suppress(ValueError, LookupError, TypeError):  # The file may be damaged.
            yield _entry(json.loads(message.content), message, skew)


def _entry(body: Json, message: Message, skew: float) -> Json:
    finding = body["finding"]
    finding["nodes"] = finding["nodes"][:_LONGEST_HOSTLIST]
    return {
        "insertId": f"{body['host']}-{message.path.stem}",  # One that is sent twice shows once.
        "timestamp": _stamp(message.time - skew),
        "severity": "INFO" if body["event"] == "close" else finding["severity"].upper(),
        "jsonPayload": body | {"message": body["text"].replace("```\n", "").removesuffix("\n```")},
    }


def _series(point: Point, resource: Json, at: float) -> Json:
    metric, labels, value = point
    return {
        "metric": {"type": f"custom.googleapis.com/slurmsync/{metric}", "labels": labels},
        "resource": resource,
        "metricKind": "GAUGE",
        "valueType": "INT64",
        "points": [{"interval": {"endTime": _stamp(at)}, "value": {"int64Value": str(value)}}],
    }


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
