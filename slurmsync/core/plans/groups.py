"""Removes a managed group that we have emptied. The suspend program finds one only by a member."""

from slurmsync.core.model.decision import Decision
from slurmsync.core.model.memory import Sighting
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.step import Action, Outcome, Result, Step, Topic

SHRUNK, DELETED = "shrunk", "deleted"


def plan(situation: Situation) -> Decision:
    sizes, now = situation.seen.group_sizes, situation.now
    groups, steps, ended = dict[str, Sighting](), [], []
    for group, row in situation.memory.groups.items():
        why = "we have deleted its last member"
        step = Step(Action.DELETE_GROUP, group.rpartition("/")[2], Topic.FLEX, why, order=group)
        late = now >= row.since + situation.settings.operation_deadline
        if group in sizes and sizes[group] is None:
            ended += [Result(step, Outcome.DONE)] if row.what == DELETED else []
        elif not (late and sizes.get(group)):  # Else its other members are there to stay.
            groups[group] = row
            steps += [step] if sizes.get(group) == 0 and (row.what == SHRUNK or late) else []
    return Decision(situation.memory._replace(groups=groups), steps, results=ended)
