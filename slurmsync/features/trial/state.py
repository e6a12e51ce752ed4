"""What a shadow remembers."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from slurmsync.model.action import Action


class Seen(str, Enum):
    WATCH = "watch"  # Passes that followed each other without a gap.
    WANTED = "wanted"  # A step of ours.
    DECLINED = "declined"  # One that the original's table has, and ours has not.
    THEIRS = "theirs"  # One that the original has left its trace of.
    FINDING = "finding"


class Case(NamedTuple):
    """What a shadow has met in every pass from `since` to `last`. This is trial.jsonl's format."""

    seen: Seen
    since: float
    last: float
    names: str = ""
    action: Action | None = None
    why: str = ""
    difference: str = ""
    ready: float | None = None  # When it would have been sent.
    came_about: bool = False


class TrialState(NamedTuple):
    cases: Mapping[str, Case] = {}  # While they are open.
