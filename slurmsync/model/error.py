"""Sorts the cloud's errors by what can be done about them."""

import re
from enum import Enum
from typing import NamedTuple


class ErrorKind(Enum):
    PASSING = "a passing fault"
    THROTTLED = "a limit on requests"
    STOCKOUT = "a stockout"
    QUOTA = "a quota"
    GONE = "a resource that is gone"
    IN_USE = "a resource in use"
    BUSY = "a resource that is busy"
    BOOT = "a failed boot"
    IMPOSSIBLE = "something that this machine cannot do"
    NEEDS_PERSON = "a fault that needs a person"


SHORTAGES = (ErrorKind.STOCKOUT, ErrorKind.QUOTA)
# The faults that another machine, perhaps in another zone, might not meet.
REFUSALS = (*SHORTAGES, ErrorKind.IMPOSSIBLE, ErrorKind.BOOT)


class Error(NamedTuple):
    text: str
    code: str = ""
    fault: ErrorKind = ErrorKind.PASSING


# By the start of the code, ignoring case and underscores: immediate errors say
# `resourceNotReady` where operations say `RESOURCE_NOT_READY`.
_BY_CODE = {
    "ratelimitexceeded": ErrorKind.THROTTLED,
    "userratelimitexceeded": ErrorKind.THROTTLED,
    "concurrentoperations": ErrorKind.THROTTLED,
    "preempted": ErrorKind.STOCKOUT,
    "resourceoperationrateexceeded": ErrorKind.PASSING,
    "internalerror": ErrorKind.PASSING,
    "zoneresourcepoolexhausted": ErrorKind.STOCKOUT,
    "resourcepoolexhausted": ErrorKind.STOCKOUT,
    "failedprecondition": ErrorKind.IMPOSSIBLE,
    "resourceinusebyanotherresource": ErrorKind.IN_USE,
    "resourcenotready": ErrorKind.BUSY,
    "instanceshouldberunning": ErrorKind.BUSY,
    "resourcenotfound": ErrorKind.GONE,
}
# These have no code of their own.
_OF_RESOURCES = re.compile(r"(?is)^(?!.*(per ?minute|requests)).*quota")
_NO_CAPACITY = re.compile(r"(?i)due to preemption|was preempted|reservation.*available resources")


def kind_of_error(status: int, code: str, message: str = "") -> ErrorKind:
    """`status` is the HTTP status, or 0 if no reply came."""
    plain = code.replace("_", "").lower()
    for start, fault in _BY_CODE.items():
        if plain.startswith(start):
            return fault
    if "quota" in plain or (plain == "resourceexhausted" and _OF_RESOURCES.search(message)):
        return ErrorKind.QUOTA
    if status == 429:
        return ErrorKind.THROTTLED
    if status != 404 and _NO_CAPACITY.search(message):
        return ErrorKind.STOCKOUT
    if status == 404:
        return ErrorKind.GONE
    if status in (0, 401, 408) or status >= 500:
        return ErrorKind.PASSING
    return ErrorKind.NEEDS_PERSON
