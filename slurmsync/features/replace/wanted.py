"""Which nodes are to be replaced, and what stands in the way of one."""

from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Phase
from slurmsync.model.memory import Replacement, Stage
from slurmsync.model.node import Flag
from slurmsync.model.settings import Cure
from slurmsync.model.situation import Situation

OUTDATED = "its VM is older than its template"
_TOO_SMALL = "Slurm rejects its VM at the node's new size"
RELAPSES, RELAPSE_WINDOW = 2, 86400


def outdated(situation: Situation) -> list[str]:
    """The nodes whose VM was created before their nodeset's template."""
    known, nodesets = situation.memory.templates, situation.cluster.nodesets.values()
    made = {
        each.name: known[each.template].created or 0 for each in nodesets if each.template in known
    }
    newest = max(made.values(), default=0)
    return [
        name
        for name, vm in (situation.machines.items() if newest else ())
        if vm.created and vm.created < newest and vm.ours and name in situation.nodes
        if (nodeset := situation.nodeset_of(name)) and vm.created < made.get(nodeset.name, 0)
    ]


def why_not(name: str, situation: Situation, named: bool = False) -> str:
    """Why this node can get no new VM from us."""
    nodeset = situation.nodeset_of(name)
    if nodeset is None or name not in situation.nodes or not situation.is_managed_vm(name):
        return "only the VMs of ordinary nodesets are replaced"
    if nodeset.flex and not named:
        return "a Flex-start VM may not come back, so it is replaced only when it is named"
    return ""


def why_old_vm_stays(name: str, situation: Situation) -> str:
    """Why we do not replace a VM that Slurm rejects at its node's new size, and what to do."""
    row, replace = situation.memory.old_vms[name], "`slurmsync replace` gives it a new VM"
    if situation.hold_on(name):
        return "it is held, so it keeps that VM until its release"
    if row.persons_reason:
        return f"a person took it out ({row.persons_reason:.200}); power it down once they are done"
    nodeset = situation.nodeset_of(name)
    template = situation.memory.templates.get(nodeset.template) if nodeset else None
    if not (template and template.created and name in situation.machines):
        return f"it is not known whether a new VM would be larger, but {replace}"
    if name not in outdated(situation.narrowed([name])):
        return "a new VM would be no larger, so correct the nodeset's node_conf"
    if situation.settings_of(name).recovery == "leave":
        return f"`recovery` is `leave`, but {replace}"
    return why_not(name, situation)


def wanted(situation: Situation) -> dict[str, Replacement]:
    """Those under way, then those of drain rules, of people, and of `replace_outdated`."""
    rows, every, now = dict[str, Replacement](), situation.settings.every, situation.now
    for name in outdated(situation) if any(each.replace_outdated for each in every) else ():
        if situation.settings_of(name).replace_outdated and not why_not(name, situation):
            rows[name] = Replacement(situation.machines[name].id, now, OUTDATED)
    for name in situation.memory.old_vms.keys() & situation.nodes.keys() - situation.leaving:
        if situation.nodes[name].has(Flag.INVALID_REG) and not why_old_vm_stays(name, situation):
            rows[name] = Replacement(situation.machines[name].id, now, _TOO_SMALL)
    rows |= situation.memory.replacements
    has_rules = any(each.drain_rules for each in every)
    for name in situation.where(lambda node, _: node.is_drained) if has_rules else ():
        (node, machine), row = situation.pair(name), rows.get(name)
        rule = situation.rule_for(node) if node else None
        if (
            not (node and rule)
            or rule.action is Cure.REPORT
            or (row and row.leg is not Stage.WAITING)
        ):
            continue
        keeps_its_vm = rule.action is not Cure.REPLACE
        if (machine or not keeps_its_vm) and not why_not(name, situation, named=keeps_its_vm):
            why = f"its drain matches the rule {rule.reason!r}"
            vm, marked = machine.id if machine else "", row.marked if row else ""
            rows[name] = Replacement(vm, now, why, marked, rule.action, node.reason.head)
    return rows


def may_begin(name: str, row: Replacement, situation: Situation) -> bool:
    """Holds and people's drains win, and so does anything that is already happening to it."""
    node, machine = situation.pair(name)
    if not (node and situation.is_managed(name) and situation.has_seen(name)):
        return False
    if situation.hold_on(name) or name in situation.leaving or node.is_rebooting or node.is_booting:
        return False
    if machine is None:
        can_be_done = bool(row.drain) and row.cure is Cure.REPLACE
    else:
        can_be_done = machine.ours and machine.phase is Phase.RUNNING and not node.is_off
    if row.drain:
        matches = situation.rule_for(node) is not None and node.reason.head == row.drain
        return can_be_done and matches and not (node.has_jobs or hindrance(name, situation))
    theirs = situation.drained_by_person(node) or node.is_down_by_person or node.has(Flag.FAIL)
    return can_be_done and not (theirs or situation.asks_for_repair(node))


def hindrance(name: str, situation: Situation) -> Finding | None:
    """Why the drain rule that matches this node has stopped."""
    nodeset, rule = situation.nodeset_of(name), situation.rule_for(situation.nodes[name])
    if not (nodeset and rule) or rule.action is Cure.REPORT:
        return None
    roll = situation.memory.rolls.get(nodeset.name)
    if roll and rule.reason in roll.shared and not situation.is_being_replaced(name):
        fault = f"{nodeset.name}: {rule.reason}"
        text = f"shared fault in nodeset {fault}, so its drain rule waits for `slurmsync retry`"
        return Finding(FindingKind.SHARED, text, subject=fault)
    times = situation.memory.relapses.get(name, ())
    if len(times) >= RELAPSES and not situation.is_being_replaced(name):
        text = f"drained again for {rule.reason!r}, though a rule has acted twice in a day"
        return Finding(FindingKind.LEFT_ALONE, text)
    return None
