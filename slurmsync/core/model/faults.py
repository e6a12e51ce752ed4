"""Sorts the cloud's errors by what can be done about them."""

from enum import Enum
from typing import NamedTuple


class Fault(Enum):
    PASSING = "a passing fault"
    STOCKOUT = "a stockout"
    QUOTA = "a quota"
    GONE = "a resource that is gone"
    IN_USE = "a resource in use"
    BUSY = "a resource that is busy"
    BOOT = "a failed boot"
    IMPOSSIBLE = "something that this machine cannot do"
    NEEDS_PERSON = "a fault that needs a person"


class Error(NamedTuple):
    text: str
    code: str = ""
    fault: Fault = Fault.PASSING


# By the start of the code, ignoring case and underscores: immediate errors say
# `resourceNotReady` where operations say `RESOURCE_NOT_READY`.
_BY_CODE = {
    "ratelimitexceeded": Fault.PASSING,
    "userratelimitexceeded": Fault.PASSING,
    "resourceoperationrateexceeded": Fault.PASSING,
    "internalerror": Fault.PASSING,
    "zoneresourcepoolexhausted": Fault.STOCKOUT,
    "resourcepoolexhausted": Fault.STOCKOUT,
    "failedprecondition": Fault.IMPOSSIBLE,
    "quotaexceeded": Fault.QUOTA,
    "resourceinusebyanotherresource": Fault.IN_USE,
    "resourcenotready": Fault.BUSY,
    "resourcenotfound": Fault.GONE,
}


def sort_fault(status: int, code: str) -> Fault:
    """`status` is the HTTP status, or 0 if no reply came."""
    plain = code.replace("_", "").lower()
    for start, fault in _BY_CODE.items():
        if plain.startswith(start):
            return fault
    if status == 404:
        return Fault.GONE
    if status in (0, 401, 408, 429) or status >= 500:
        return Fault.PASSING
    return Fault.NEEDS_PERSON
