"""A node's Reason in Slurm, parsed once into who set it and why."""

import re
from enum import Enum
from functools import lru_cache
from typing import NamedTuple


class Why(str, Enum):
    """By how the text starts. The first match wins."""

    HELD = "slurmsync: held"
    RESTING = "slurmsync: resting"
    UNRESERVED = "slurmsync: unbooked: outside its future reservation"
    RETIRED = "slurmsync: host repair failed"
    FAILED_CHECK = "slurmsync: check "
    BLOCKED = "slurmsync: name clash"
    LEAVING = "slurmsync: leaving the config"
    REPLACING = "slurmsync: replacing"
    PENDING_STOP = "slurmsync: stop pending"
    RESIZING = "slurmsync: new size in the config"
    FAULT_NOTICE = "slurmsync: hardware fault"
    UNCHECKED = "slurmsync: unchecked"
    LOST = "slurmsync: "
    REFUSED = "GCP Error"  # The resume program's. The next six are Slurm's own.
    SILENT = "Not responding"
    TIMED_OUT = "ResumeTimeout"
    REBOOTED = "Node unexpectedly"
    REBOOTING = "Reboot ASAP"
    NO_RETURN = "reboot timed out"
    KEPT_DOWN = "reboot complete"  # After a reboot with nextstate=down.
    OTHER = ""


OURS = Why.LOST.value
_OUR_WHYS = frozenset(why for why in Why if why.startswith(OURS))
# The drains that slurmsync both sets and lifts.
OUR_DRAINS = (
    Why.HELD,
    Why.RESTING,
    Why.UNRESERVED,
    Why.BLOCKED,
    Why.LEAVING,
    Why.RESIZING,
    Why.REPLACING,
    Why.PENDING_STOP,
    Why.FAULT_NOTICE,
    Why.UNCHECKED,
)
# From 23.02, Slurm adds these to whatever reason is there as it sets a node DOWN.
_ADDED = {
    "Not responding": Why.SILENT,
    "ResumeTimeout reached": Why.TIMED_OUT,
    "reboot issued": Why.REBOOTING,
    "reboot complete": Why.KEPT_DOWN,
    "reboot timed out": Why.NO_RETURN,
}
_RENAMED = "slurmsync: outside its future reservation", Why.UNRESERVED.value  # As 1.0 wrote it.
_TAIL = re.compile(f"(?:(?:^| : )({'|'.join(_ADDED)}))+$")
_REPAIR_KINDS = ("PERFORMANCE", "SDC", "XID", "unspecified")
_REFUSALS = {
    "a stockout": re.compile(r"(?i)RESOURCE_POOL_EXHAUSTED|stock.?out|not have enough resources"),
    "a quota": re.compile(r"(?i)quota.*exceeded|exceeded.*quota"),
    "a missing permission": re.compile(r"(?i)^GCP Error.*permission"),
    "a refusal by Google": re.compile(r"^GCP Error"),
}


class Reason(NamedTuple):
    text: str = ""
    why: Why = Why.OTHER  # Of its head, which may be left over from before.
    refusal: str = ""  # Why the cloud made no VM, if the text says so.
    repair_kind: str = ""  # The fault, if the text asks for host repair.
    then: Why | None = None  # Why Slurm set it DOWN afterwards, which also renewed its time.

    @property
    def head(self) -> str:
        return _TAIL.sub("", self.text) or self.text

    @property
    def is_ours(self) -> bool:
        return self.why in _OUR_WHYS

    @property
    def is_a_persons(self) -> bool:
        if (self.then or self.why) is Why.KEPT_DOWN:
            return True
        return bool(self.text) and self.why is Why.OTHER and self.then is None


@lru_cache(maxsize=1024)
def parse_reason(text: str) -> Reason:
    tail = _TAIL.search(text)
    head = text[: tail.start()] if tail else text
    kind = head.partition("[")[0].strip()
    in_todays_words = text.replace(*_RENAMED)
    return Reason(
        text,
        why=next(why for why in Why if in_todays_words.startswith(why)),
        refusal=next((what for what, pattern in _REFUSALS.items() if pattern.search(text)), ""),
        repair_kind=kind if kind in _REPAIR_KINDS else "",
        then=_ADDED[tail[1]] if tail else None,
    )
