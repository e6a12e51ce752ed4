"""Changes nodes in Slurm: one `scontrol update` per action and reason."""

from collections.abc import Callable, Sequence

from slurmsync.core import hostlists
from slurmsync.core.model import OUR_REASON, Node
from slurmsync.core.steps import NODE_ACTIONS, Action, Outcome, Step, Topic, group
from slurmsync.duties.context import Context
from slurmsync.duties.nodes.second_look import SecondLook
from slurmsync.errors import Failure

_TOOK_EFFECT: dict[Action, Callable[[Node], bool]] = {
    Action.DOWN: lambda node: node.is_down,
    Action.POWER_DOWN: lambda node: node.has("POWER_DOWN", "POWERING_DOWN"),
    Action.POWER_DOWN_FORCE: lambda node: node.has("POWER_DOWN", "POWERING_DOWN"),
    Action.DRAIN: lambda node: node.is_drained and node.reason.startswith(OUR_REASON),
    Action.UNDRAIN: lambda node: not node.is_drained,
    Action.RESUME: lambda node: not (node.is_down or node.has("DRAIN", "POWERING_DOWN")),
    Action.POWER_UP: lambda node: node.is_booting,
}


def update_nodes(context: Context, look: SecondLook, steps: Sequence[Step]) -> list[Step]:
    """Return the steps that took effect."""
    done = []
    for action in NODE_ACTIONS:
        wanted = [step for step in steps if step.action is action]
        for alike in group(wanted, lambda step: step.reason).values():
            by_name = {step.name: step for step in alike}
            for names in hostlists.split(list(by_name)):
                done += _update(context, look, [by_name[name] for name in names])
    return done


def _update(
    context: Context, look: SecondLook, steps: list[Step], first: bool = True
) -> list[Step]:
    done = []
    # Grouped again, since a person may have drained a node, and so changed its reason.
    for reason, alike in group(look.confirm(steps), lambda step: step.reason).items():
        action = alike[0].action
        nodes = {step.name: step.node for step in alike if step.node}
        try:
            names = [node.name for node in nodes.values()]
            if action is Action.REMOVE:
                context.slurm.remove(names)
            else:
                context.slurm.update(names, action.value, reason)
        except Failure as failure:
            done += _salvage(context, look, alike, failure, first)
            continue
        if action is Action.DOWN:
            look.expect({n: node._replace(base="DOWN", reason=reason) for n, node in nodes.items()})
        elif action is Action.DRAIN and alike[0].topic != Topic.REPAIR:
            context.memory.drained.update(dict.fromkeys(nodes, reason))
        elif action is Action.UNDRAIN:
            for name in nodes:
                context.memory.drained.pop(name, None)
        if action is not Action.DOWN and any(s.machine and s.machine.is_tpu for s in alike):
            look.forget()  # A step for another node of the TPU may rest on these.
        context.report.add(alike, Outcome.DONE)
        done += alike
    return done


def _salvage(
    context: Context, look: SecondLook, steps: list[Step], failure: Failure, first: bool
) -> list[Step]:
    """A failed update may have changed any of its nodes, and its error names none."""
    look.forget()
    try:
        nodes = look.nodes()
    except Failure:
        context.report.add(steps, Outcome.FAILED, f"{failure}; it may have taken effect")
        return []
    changed = group(steps, lambda step: _took_effect(step.action, nodes.get(step.name)))
    done, rest = changed.get(True, []), changed.get(False, [])
    context.report.add(done, Outcome.DONE)
    if first:
        return done + _update(context, look, rest, first=False)
    if len(rest) > 1 and "Invalid node name" in str(failure):
        # Slurm drops every name that sorts after the one it does not know.
        for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
            done += _update(context, look, half, first=False)
    else:
        context.report.add(rest, Outcome.FAILED, str(failure))
    return done


def _took_effect(action: Action, node: Node | None) -> bool:
    if node is None or action is Action.REMOVE:
        return node is None and action is Action.REMOVE
    return _TOOK_EFFECT[action](node)
