"""Removes the managed group of a Flex-start job once we have emptied it.

The suspend program finds a group only by a member. Any other group is meant to outlast its members.
"""

from collections.abc import Iterable, Iterator

from slurmsync.model.decision import Decision
from slurmsync.model.memory import FirstSeen
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Result, Step, Topic

SHRUNK, DELETED = "shrunk", "deleted"


def groups_of_jobs_shrunk(outcomes: Iterable[Result], situation: Situation) -> Iterator[str]:
    """The resume program makes a group for each job on a Flex-start nodeset's dynamic nodes."""
    for step, outcome, *_ in outcomes:
        is_deleted = step.action is Action.DELETE and outcome is Outcome.REQUESTED
        if is_deleted and step.machine and step.machine.group:
            nodeset, _, is_static = situation.place(step.name)
            if nodeset and nodeset.in_group and not is_static:
                yield step.machine.group


def plan(situation: Situation) -> Decision:
    sizes, now = situation.seen.group_sizes, situation.now
    groups, steps, ended = dict[str, FirstSeen](), [], []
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
