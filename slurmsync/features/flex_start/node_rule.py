"""Flex-start: a VM may queue for days, but one that runs must join."""

from slurmsync.model.machine import Mark, Phase
from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Risk, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave
from slurmsync.model.words import duration


def candidates(situation: Situation) -> list[str]:
    return situation.where(lambda node, _: node.has(Flag.POWERING_UP) and not node.is_down)


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node, machine = situation.nodes[name], situation.machines.get(name)
    nodeset = situation.nodeset_of(name)
    if not (nodeset and nodeset.flex and situation.is_managed(name)):
        return verdict
    if machine is None or machine.mark is Mark.QUEUED:
        return leave("its Flex-start VM is queued for capacity")
    limit = 2 * situation.cluster.startup_timeout  # Zero is no limit.
    if not (limit and nodeset.in_group and machine.ours and machine.phase is Phase.RUNNING):
        return verdict
    if situation.drained_by_person(node) or node.is_rebooting or not machine.started:
        return verdict
    if situation.cloud_now < machine.started + limit:
        return verdict
    why = f"its Flex-start VM has run for over {duration(limit)} and never joined"
    return ask_for(Action.POWER_DOWN_FORCE, Topic.FLEX, why, risk=Risk.DELETE)
