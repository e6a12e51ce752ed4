"""What is remembered and read about the topology."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.model.action import Action
from slurmsync.model.fleet import Fleet
from slurmsync.model.step import Outcome, Result
from slurmsync.model.timers import Past


class TopologyState(NamedTuple):
    topology: Mapping[str, Past] = {}  # One row, "tried": the last reload or failure.

    def after_sending(self, outcomes: Sequence[Result], fleet: Fleet, now: Past) -> "TopologyState":
        if outcomes[0].step.action is not Action.PLACE:
            return self
        were_pinned = any(each.outcome is Outcome.DONE and each.step.reason for each in outcomes)
        return self if were_pinned else TopologyState({"tried": now})


class TopologyReading(NamedTuple):
    told_hosts: Mapping[str, str] = {}  # Those that the installed file was rendered from.
    places: Mapping[str, str] = {}  # Where nodes belong, if Slurm can move them as it runs.
    moves_live: bool = False
    needs_every_node_placed: bool = False  # In a tree that cannot be added to.
    lacks_root: bool = False  # The file has no switch under which `places` could be set.
