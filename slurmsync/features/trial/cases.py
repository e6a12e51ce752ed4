"""What a shadow notes in each pass. A case stays open for as long as passes keep meeting it."""

from collections.abc import Iterable, Iterator, Mapping

from slurmsync.features.trial import original
from slurmsync.model.hostlists import compress
from slurmsync.model.machine import Phase
from slurmsync.model.memory import Case, Seen
from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, group
from slurmsync.model.verdict import Verdict

LONGEST_GAP = 150  # In this time both the shadow and the original have had their turn.


def met(
    steps: Iterable[Step], verdicts: Mapping[str, Verdict], situation: Situation
) -> Iterator[Case]:
    now, wanted = situation.now, set()
    yield Case(Seen.WATCH, now, now)
    for step in steps:
        wanted.add((step.action, step.name))
        difference, ready = original.difference_of(step, situation), None if step.waiting else now
        yield Case(Seen.WANTED, now, now, step.name, step.action, step.why, difference, ready)
    for name, verdict in verdicts.items():
        for action in original.would(name, situation):
            if (action, name) not in wanted:
                difference = original.difference_in_leaving(name, action, situation)
                yield Case(Seen.DECLINED, now, now, name, action, verdict.why, difference)
    for name in situation.where(lambda node, _: node.is_down):
        if (reason := (node := situation.nodes[name]).reason.head) in original.DOWN_REASONS:
            yield Case(Seen.THEIRS, node.reason_time or now, now, name, Action.DOWN, reason)


def follow(
    still_open: Mapping[str, Case], found: Iterable[Case], situation: Situation, complete: bool
) -> tuple[dict[str, Case], list[Case]]:
    """The cases that are open now, and those that have closed. `complete`: nothing went unread."""
    gap = max(LONGEST_GAP, 2.5 * situation.settings.pass_interval)
    recent = {key: case for key, case in still_open.items() if situation.now < case.last + gap}
    cases = {}
    for case in found:
        about = case.why if case.seen is Seen.FINDING else case.names
        key = f"{case.seen.value} {case.action.value if case.action else ''} {about}"
        if was := recent.get(key):
            case = case._replace(since=was.since, ready=was.ready or case.ready)
        cases[key] = case
    closed = [
        case._replace(came_about=key in recent and _came_about(case, situation, complete))
        for key, case in still_open.items()
        if key not in cases or key not in recent
    ]
    alike = group(closed, lambda case: case._replace(names=""))
    return cases, [
        case._replace(names=compress(c.names for c in alike[case] if c.names)) for case in alike
    ]


def _came_about(case: Case, situation: Situation, complete: bool) -> bool:
    if case.seen is not Seen.WANTED:
        return False
    node, machine = situation.pair(case.names)
    runs = machine is not None and machine.phase in (Phase.STARTING, Phase.RUNNING)
    match case.action:
        case Action.DOWN:
            return bool(node and node.is_down)
        case Action.RESUME:
            return bool(node and not (node.is_down or node.has(Flag.POWERING_DOWN)))
        case Action.POWER_UP:
            return bool(node and not node.is_off)
        case Action.POWER_DOWN | Action.POWER_DOWN_FORCE:
            return bool(node and (node.is_off or node.is_booting))
        case Action.START:
            return runs
        case Action.STOP | Action.DELETE:
            return situation.has_seen(case.names) and not runs
        case Action.DRAIN | Action.UNDRAIN:
            return False
    return complete  # A file, a policy or a reservation that no longer needs the step.
