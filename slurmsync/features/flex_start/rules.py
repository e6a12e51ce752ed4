"""Removes the managed group of a Flex-start job once we have emptied it.

The suspend program finds a group only by a member. Any other group is meant to outlast its members.
"""

from slurmsync.features.flex_start.state import DELETED, SHRUNK, GroupsReading, GroupsState
from slurmsync.model.action import Action, Topic
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.orders import ManagedGroup
from slurmsync.model.step import Outcome, Result, Step


def plan(fleet: Fleet, state: GroupsState, read: GroupsReading) -> Decision:
    groups, steps, ended = {}, [], []
    for link, row in state.groups.items():
        size = read.group_sizes.get(link)
        is_gone = link in read.group_sizes and size is None
        is_late = fleet.now >= row.since + fleet.settings.operation_deadline
        if is_gone:
            if row.what == DELETED:
                ended.append(Result(_delete(link), Outcome.DONE))
        elif not (is_late and size):  # Or else its other members are there to stay.
            groups[link] = row
            if size == 0 and (row.what == SHRUNK or is_late):
                steps.append(_delete(link))
    return Decision(steps, states=[GroupsState(groups)], results=ended)


def _delete(link: str) -> Step:
    name, why = link.rpartition("/")[2], "slurmsync has deleted its last VM"
    return Step(Action.DELETE_GROUP, name, Topic.FLEX, why, order=ManagedGroup(link))
