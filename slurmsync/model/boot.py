"""How a boot has ended."""

from enum import Enum
from typing import NamedTuple


class BootFailure(str, Enum):
    """The values are shown, and kept in the state."""

    NONE = ""
    STOCKOUT = "a stockout"
    QUOTA = "a quota"
    PERMISSION = "a missing permission"
    REFUSED_BY_GOOGLE = "a refusal by Google"
    REFUSED = "a refusal"
    IMPOSSIBLE = "something that this machine cannot do"
    NO_SLURMD = "a failed boot"
    REJECTED = "VMs that Slurm rejects"
    TIMED_OUT = "boots that timed out"

    @property
    def is_shortage(self) -> bool:
        return self in (BootFailure.STOCKOUT, BootFailure.QUOTA)


class BootEnd(NamedTuple):
    """Of one boot, or one restart in place."""

    name: str
    failure: BootFailure = BootFailure.NONE
    words: str = ""  # Google's or Slurm's own.

    @property
    def story(self) -> str:
        return f"{self.failure.value} ({self.words})" if self.words else self.failure.value
