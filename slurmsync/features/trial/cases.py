"""What a shadow notes in each pass. A case stays open for as long as passes keep meeting it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from slurmsync.features.trial import original
from slurmsync.features.trial.state import Case, Seen
from slurmsync.model.action import Action
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import compress
from slurmsync.model.machine import Phase
from slurmsync.model.node import Flag, Node
from slurmsync.model.step import Step
from slurmsync.model.verdict import Verdict

LONGEST_GAP = 150  # In this time both the shadow and the original have had their turn.


def met(
    steps: Sequence[Step], verdicts: Mapping[str, Verdict], restraints: original.Restraints
) -> Iterator[Case]:
    fleet = restraints.stops.fleet
    now = fleet.now
    yield Case(Seen.WATCH, now, now)
    for step in steps:
        difference = original.difference_of(step, fleet)
        ready = None if step.waiting else now
        yield Case(Seen.WANTED, now, now, step.name, step.action, step.why, difference, ready)
    wanted = {(step.action, step.name) for step in steps}
    for name, verdict in verdicts.items():
        for action in original.would(name, fleet):
            if (action, name) not in wanted:
                difference = restraints.difference_in_leaving(name, action)
                yield Case(Seen.DECLINED, now, now, name, action, verdict.why, difference)
    yield from _downs_of_the_original(fleet)


def _downs_of_the_original(fleet: Fleet) -> Iterator[Case]:
    for name in fleet.where(lambda node, _: node.is_down):
        node = fleet.nodes[name]
        if node.reason.head in original.DOWN_REASONS:
            since = node.reason_time or fleet.now
            yield Case(Seen.THEIRS, since, fleet.now, name, Action.DOWN, node.reason.head)


def follow(
    still_open: Mapping[str, Case], found: Iterable[Case], fleet: Fleet, complete: bool
) -> tuple[dict[str, Case], list[Case]]:
    """The cases that are open now, and those that have closed. `complete`: nothing went unread."""
    gap = max(LONGEST_GAP, 2.5 * fleet.settings.pass_interval)
    recent = {key: case for key, case in still_open.items() if fleet.now < case.last + gap}
    cases = {_key_of(case): _continued(case, recent.get(_key_of(case))) for case in found}
    closed = [
        case._replace(came_about=key in recent and _came_about(case, fleet, complete))
        for key, case in still_open.items()
        if key not in cases or key not in recent
    ]
    return cases, _merged(closed)


def _key_of(case: Case) -> str:
    about = case.why if case.seen is Seen.FINDING else case.names
    return f"{case.seen.value} {case.action.value if case.action else ''} {about}"


def _continued(case: Case, earlier: Case | None) -> Case:
    return (
        case._replace(since=earlier.since, ready=earlier.ready or case.ready) if earlier else case
    )


def _merged(cases: Iterable[Case]) -> list[Case]:
    """Those that differ only in their nodes become one."""
    alike = group(cases, lambda case: case._replace(names=""))
    return [
        case._replace(names=compress(c.names for c in alike[case] if c.names)) for case in alike
    ]


_SHOWS_ON_THE_NODE: dict[Action | None, Callable[[Node], bool]] = {
    Action.DOWN: lambda node: node.is_down,
    Action.RESUME: lambda node: not (node.is_down or node.has(Flag.POWERING_DOWN)),
    Action.POWER_UP: lambda node: not node.is_off,
    Action.POWER_DOWN: lambda node: node.is_off or node.is_booting,
    Action.POWER_DOWN_FORCE: lambda node: node.is_off or node.is_booting,
    Action.DRAIN: lambda node: False,
    Action.UNDRAIN: lambda node: False,
}


def _came_about(case: Case, fleet: Fleet, complete: bool) -> bool:
    if case.seen is not Seen.WANTED:
        return False
    node, machine = fleet.pair(case.names)
    if shows := _SHOWS_ON_THE_NODE.get(case.action):
        return node is not None and shows(node)
    runs = machine is not None and machine.phase in (Phase.STARTING, Phase.RUNNING)
    if case.action is Action.START:
        return runs
    if case.action in (Action.STOP, Action.DELETE):
        return fleet.has_seen(case.names) and not runs
    return complete  # A file, a policy or a reservation that no longer needs the step.
