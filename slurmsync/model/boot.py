"""How a boot has ended."""

from enum import Enum
from typing import NamedTuple


class BootFailure(str, Enum):
    """The values are shown, and kept in the state."""

    NONE = ""
    STOCKOUT = "a stockout"
    QUOTA = "a quota"
    PERMISSION = "a missing permission"
    IMAGE = "a bad image"
    INVALID = "a request that Google cannot accept"
    REFUSED_BY_GOOGLE = "a refusal by Google"
    REFUSED = "a refusal"
    IMPOSSIBLE = "something that this machine cannot do"
    NO_SLURMD = "a failed boot"
    REJECTED = "VMs that Slurm rejects"
    TIMED_OUT = "boots that timed out"
    NO_VM = "boots that got no VM"
    JOB_FAULT = "a fault as jobs start or end"

    @property
    def is_shortage(self) -> bool:
        """The resume program ends a boot with no word of why only in a stockout or at a quota."""
        return self in (BootFailure.STOCKOUT, BootFailure.QUOTA, BootFailure.NO_VM)

    @property
    def is_a_mistake(self) -> bool:
        """Google refuses every such boot until a person mends the cause."""
        return self in (BootFailure.PERMISSION, BootFailure.IMAGE, BootFailure.INVALID)


class BootEnd(NamedTuple):
    """Of one boot, or one restart in place."""

    name: str
    failure: BootFailure = BootFailure.NONE
    words: str = ""  # Google's or Slurm's own.
    began: float | None = None  # When a pass first saw it under way, if one did.

    @property
    def story(self) -> str:
        return f"{self.failure.value} ({self.words})" if self.words else self.failure.value
