"""Changes nodes in Slurm: one `scontrol update` per action and reason."""

from collections.abc import Callable, Iterator

from slurmsync.engine.send.writers import Writers
from slurmsync.errors import Failure
from slurmsync.model import hostlists
from slurmsync.model.action import Action
from slurmsync.model.drain import is_drained_as
from slurmsync.model.error import Error
from slurmsync.model.grouping import group
from slurmsync.model.hold import Holds
from slurmsync.model.node import Flag, Node
from slurmsync.model.orders import Unspare
from slurmsync.model.reason import Why, parse_reason
from slurmsync.model.step import Outcome, Result, Step, failed, results

TOOK_EFFECT: dict[Action, Callable[[Node], bool]] = {
    Action.DOWN: lambda node: node.is_down,
    Action.POWER_DOWN: lambda node: node.has(Flag.POWER_DOWN, Flag.POWERING_DOWN),
    Action.POWER_DOWN_FORCE: lambda node: node.has(Flag.POWER_DOWN, Flag.POWERING_DOWN),
    Action.DRAIN: lambda node: node.is_drained and node.reason.is_ours,
    Action.UNDRAIN: lambda node: not node.is_drained,
    Action.RESUME: lambda node: not (node.is_down or node.has(Flag.DRAIN, Flag.POWERING_DOWN)),
    Action.POWER_UP: lambda node: node.is_booting,
    Action.REBOOT: lambda node: node.is_rebooting,
    Action.REMOVE: lambda node: False,
}


def update(writers: Writers, steps: list[Step]) -> list[Result]:
    return [result for part in _parts(steps) for result in _update(writers, part)]


def _parts(steps: list[Step]) -> Iterator[list[Step]]:
    by_name = {step.name: step for step in steps}
    return ([by_name[name] for name in names] for names in hostlists.split(list(by_name)))


def _update(writers: Writers, steps: list[Step], first: bool = True) -> list[Result]:
    look, outcomes = writers.look, []
    # Before each command, since a person may have drained a node, and so changed its reason.
    while confirmed := look.confirm(steps):
        ((state, reason), alike), *others = group(confirmed, _command).items()
        steps = [step for _, later in others for step in later]
        action, nodes = alike[0].action, {step.name: step.node for step in alike if step.node}
        try:
            names = [node.name for node in nodes.values()]
            if action is Action.REMOVE:
                writers.slurm.remove(names)
            elif action is Action.REBOOT:
                writers.slurm.reboot(names)
            else:
                writers.slurm.update(names, state, reason)
        except Failure as failure:
            outcomes += _salvage(writers, alike, failure, first)
            continue
        if action is Action.DOWN:
            ours = parse_reason(reason)
            look.expect({n: node._replace(base="DOWN", reason=ours) for n, node in nodes.items()})
        elif any(step.machine and step.machine.is_tpu for step in alike):
            look.forget()  # A step for another node of the TPU may rest on these.
        outcomes += results(alike, Outcome.DONE)
    return outcomes


def _command(step: Step) -> tuple[str, str]:
    node, returns = step.node, step.action in (Action.RESUME, Action.UNDRAIN)
    # Before 26.05.5, those two mark a node as not responding, which lasts if it is off.
    if returns and node and node.is_off and node.is_down_or_drained:
        return "resume" if node.has(Flag.INVALID_REG) else "idle", ""
    # Undrained nodes open one by one, as each answers a ping. A small job could then get one first.
    if step.action is Action.UNDRAIN and node and _waits_for_its_group(node):
        return "idle", ""
    return step.action.value, step.reason


def _waits_for_its_group(node: Node) -> bool:
    is_well_and_empty = node.is_up and not (node.has_jobs or node.is_rebooting)
    return is_drained_as(node, Why.REPLACING) and is_well_and_empty


def _salvage(writers: Writers, steps: list[Step], failure: Failure, first: bool) -> list[Result]:
    """A failed update may have changed any of its nodes, and its error names none."""

    def took_effect(step: Step) -> bool:
        node = nodes.get(step.name)
        return TOOK_EFFECT[step.action](node) if node else step.action is Action.REMOVE

    try:
        nodes = writers.look.nodes_now()
    except Failure:
        return [failed(step, Error(f"{failure}; it may have taken effect")) for step in steps]
    changed = group(steps, took_effect)
    done, rest = results(changed.get(True, []), Outcome.DONE), changed.get(False, [])
    if first:
        return done + _update(writers, rest, first=False)
    if len(rest) > 1 and "Invalid node name" in str(failure):
        # Slurm drops every name that sorts after the one it does not know.
        halves = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        return done + [result for half in halves for result in _update(writers, half, first=False)]
    return done + results(rest, Outcome.FAILED, str(failure))


def change_exclusions(writers: Writers, steps: list[Step]) -> list[Result]:
    """Ours are noted first and forgotten last, so that a kill leaves none in Slurm for good."""

    def note(edit: Callable[[set[str], set[str]], set[str]], part: list[Step]) -> None:
        def spared(was: Holds) -> Holds:
            names = edit(set(hostlists.expand(was.spared)), {step.name for step in part})
            return was._replace(spared=hostlists.compress(names))

        writers.state.holds.change(spared)

    outcomes = []
    for part in filter(None, map(writers.look.confirm, _parts(steps))):
        try:
            if part[0].action is Action.SPARE:
                note(set.union, part)
                writers.slurm.exclude("+", [step.name for step in part])
            else:
                if listed := [step.name for step in part if step.order == Unspare(True)]:
                    writers.slurm.exclude("-", listed)
                note(set.difference, part)
            outcomes += results(part, Outcome.DONE)
        except (Failure, OSError) as failure:
            outcomes += results(part, Outcome.FAILED, str(failure))
    return outcomes
