"""The managed groups that we have deleted members of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slurmsync.model.action import Action
from slurmsync.model.fleet import Fleet
from slurmsync.model.orders import ManagedGroup
from slurmsync.model.step import Outcome, Result, Step
from slurmsync.model.timers import FirstSeen, Past

SHRUNK, DELETED = "shrunk", "deleted"


class GroupsState(NamedTuple):
    groups: Mapping[str, FirstSeen] = {}  # By link: SHRUNK or DELETED, and when.

    def after_sending(self, outcomes: Sequence[Result], fleet: Fleet, now: Past) -> "GroupsState":
        groups = dict(self.groups)
        for step, outcome, *_ in outcomes:
            # A delete of a group that has failed is sent again in a while, like any other.
            if isinstance(step.order, ManagedGroup) and outcome in (
                Outcome.REQUESTED,
                Outcome.FAILED,
            ):
                groups[step.order.link] = FirstSeen(DELETED, now)
            is_deleted = step.action is Action.DELETE and outcome is Outcome.REQUESTED
            if is_deleted and (link := _group_of_one_job(step, fleet)):
                groups[link] = FirstSeen(SHRUNK, now)
        return GroupsState(groups)


def _group_of_one_job(step: Step, fleet: Fleet) -> str:
    """The resume program makes a group for each job on a Flex-start nodeset's dynamic nodes."""
    nodeset, _, is_static = fleet.place(step.name)
    is_for_a_job = nodeset and nodeset.in_group and not is_static
    return step.machine.group if step.machine and is_for_a_job else ""


class GroupsReading(NamedTuple):
    group_sizes: Mapping[str, int | None] = {}  # None for one that is gone.
