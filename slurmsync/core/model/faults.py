"""Sorts the cloud's errors by what can be done about them."""

import re
from enum import Enum
from typing import NamedTuple


class Fault(Enum):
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


SHORTAGES = (Fault.STOCKOUT, Fault.QUOTA)
# The faults that another machine, perhaps in another zone, might not meet.
REFUSALS = (*SHORTAGES, Fault.IMPOSSIBLE, Fault.BOOT)


class Error(NamedTuple):
    text: str
    code: str = ""
    fault: Fault = Fault.PASSING


# By the start of the code, ignoring case and underscores: immediate errors say
# `resourceNotReady` where operations say `RESOURCE_NOT_READY`.
_BY_CODE = {
    "ratelimitexceeded": Fault.THROTTLED,
    "userratelimitexceeded": Fault.THROTTLED,
    "concurrentoperations": Fault.THROTTLED,
    "preempted": Fault.STOCKOUT,
    "resourceoperationrateexceeded": Fault.PASSING,
    "internalerror": Fault.PASSING,
    "zoneresourcepoolexhausted": Fault.STOCKOUT,
    "resourcepoolexhausted": Fault.STOCKOUT,
    "failedprecondition": Fault.IMPOSSIBLE,
    "resourceinusebyanotherresource": Fault.IN_USE,
    "resourcenotready": Fault.BUSY,
    "instanceshouldberunning": Fault.BUSY,
    "resourcenotfound": Fault.GONE,
}
# These have no code of their own.
_OF_RESOURCES = re.compile(r"(?is)^(?!.*(per ?minute|requests)).*quota")
_NO_CAPACITY = re.compile(r"(?i)due to preemption|was preempted|reservation.*available resources")


def sort_fault(status: int, code: str, message: str = "") -> Fault:
    """`status` is the HTTP status, or 0 if no reply came."""
    plain = code.replace("_", "").lower()
    for start, fault in _BY_CODE.items():
        if plain.startswith(start):
            return fault
    if "quota" in plain or (plain == "resourceexhausted" and _OF_RESOURCES.search(message)):
        return Fault.QUOTA
    if status == 429:
        return Fault.THROTTLED
    if status != 404 and _NO_CAPACITY.search(message):
        return Fault.STOCKOUT
    if status == 404:
        return Fault.GONE
    if status in (0, 401, 408) or status >= 500:
        return Fault.PASSING
    return Fault.NEEDS_PERSON
