"""Flex-start: a VM may queue for days, but one that runs must join."""

from slurmsync.core.model import Phase
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action
from slurmsync.core.verdict import Verdict, ask_for, leave
from slurmsync.core.words import duration


def with_flex(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    nodeset = situation.cluster.locate(name).nodeset
    if not (nodeset and nodeset.flex and node and "POWERING_UP" in node.flags) or node.is_down:
        return verdict
    if machine is None or machine.status == "PENDING":
        return leave("its Flex-start VM is queued for capacity")
    limit = 2 * situation.cluster.startup_timeout  # Zero is no limit.
    if not (limit and nodeset.in_group and machine.ours and machine.phase is Phase.RUNNING):
        return verdict
    if situation.drained_by_person(node) or node.is_rebooting or not machine.started:
        return verdict
    if situation.now < machine.started + limit:
        return verdict
    why = f"its Flex-start VM has run for over {duration(limit)} and never joined"
    return ask_for(Action.POWER_DOWN_FORCE, "flex", why)
