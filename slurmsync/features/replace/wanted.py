"""Which nodes are to be replaced, and what stands in the way of one."""

from collections.abc import Iterator, Mapping

from slurmsync.features.replace.state import Replacement, ReplaceState, Template, TemplatesReading
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine
from slurmsync.model.node import Flag, Node

OUTDATED = "its VM is older than its template"
_TOO_SMALL = "Slurm rejects its VM at the node's new size"
WORKED_ON = "somebody has it in an active maintenance reservation"


def with_templates(state: ReplaceState, read: TemplatesReading, fleet: Fleet) -> ReplaceState:
    in_use = {nodeset.template for nodeset in fleet.cluster.nodesets.values()}
    fresh = {link: Template(created, fleet.now) for link, created in read.templates.items()}
    known = {**state.templates, **fresh}
    return state._replace(templates={link: row for link, row in known.items() if link in in_use})


def outdated(fleet: Fleet, templates: Mapping[str, Template]) -> list[str]:
    """The nodes whose VM was created before their nodeset got its template."""
    in_use_since = fleet.claims.new_templates
    made = {
        name: max(templates[each.template].created or 0, in_use_since.get(each.template, 0))
        for name, each in fleet.cluster.nodesets.items()
        if each.template in templates
    }
    newest = max(made.values(), default=0)  # Most VMs are newer, and need no closer look.

    def is_older(name: str, vm: Machine) -> bool:
        if not (vm.created and vm.created < newest and vm.ours and name in fleet.nodes):
            return False
        return vm.created < made.get(fleet.nodeset_name_of(name), 0)

    return [name for name, vm in fleet.machines.items() if is_older(name, vm)] if newest else []


def is_outdated(name: str, fleet: Fleet, templates: Mapping[str, Template]) -> bool:
    return name in outdated(fleet.narrowed([name]), templates)


def why_not(name: str, fleet: Fleet, named: bool = False) -> str:
    """Why this node can get no new VM from us."""
    nodeset = fleet.nodeset_of(name)
    if nodeset is None or name not in fleet.nodes or not fleet.is_managed_vm(name):
        return "only the VMs of ordinary nodesets are replaced"
    if nodeset.flex and not named:
        return "a Flex-start VM may not come back, so it is replaced only when it is named"
    return ""


def why_old_vm_stays(fleet: Fleet, templates: Mapping[str, Template], name: str) -> str:
    """Why we do not replace a VM that Slurm rejects at its node's new size, and what to do."""
    by_hand = "`slurmsync replace NODE` gives it a new VM"
    if fleet.hold_on(name):
        return "it is held, so it keeps that VM until its release"
    if reason := fleet.claims.old_vms[name]:
        return f"a person took it out ({reason:.200}); power it down once they are done"
    nodeset = fleet.nodeset_of(name)
    template = templates.get(nodeset.template) if nodeset else None
    if not (template and template.created and name in fleet.machines):
        return f"it is not known whether a new VM would be larger, but {by_hand}"
    if not is_outdated(name, fleet, templates):
        return "a new VM would be no larger, so correct the nodeset's node_conf"
    if fleet.settings_of(name).recovery == "leave":
        return f"`recovery` is `leave`, but {by_hand}"
    return why_not(name, fleet)


def wanted(fleet: Fleet, state: ReplaceState) -> dict[str, Replacement]:
    """A later source wins."""
    rows = dict(_for_their_age(fleet, state.templates))
    rows.update(_for_their_size(fleet, state.templates))
    rows.update(state.replacements)
    return rows


def _for_their_age(
    fleet: Fleet, templates: Mapping[str, Template]
) -> Iterator[tuple[str, Replacement]]:
    if not any(each.replace_outdated for each in fleet.settings.every):
        return
    for name in outdated(fleet, templates):
        if fleet.settings_of(name).replace_outdated and not why_not(name, fleet):
            yield name, Replacement(fleet.machines[name].id, fleet.now, OUTDATED)


def _for_their_size(
    fleet: Fleet, templates: Mapping[str, Template]
) -> Iterator[tuple[str, Replacement]]:
    for name in fleet.claims.old_vms.keys() & fleet.nodes.keys():
        is_rejected = fleet.nodes[name].has(Flag.INVALID_REG) and not fleet.is_leaving(name)
        if is_rejected and not why_old_vm_stays(fleet, templates, name):
            yield name, Replacement(fleet.machines[name].id, fleet.now, _TOO_SMALL)


def may_begin(name: str, row: Replacement, fleet: Fleet) -> bool:
    """Holds and people's drains win, and so does anything that is already happening to it."""
    node, machine = fleet.pair(name)
    if not (node and machine and machine.ours and machine.is_running) or node.is_off:
        return False
    if _is_busy_otherwise(name, node, fleet):
        return False
    was_asked_for = bool(row.drain) and node.reason.head == row.drain
    return was_asked_for or not _is_taken_by_people(node, fleet)


def _is_busy_otherwise(name: str, node: Node, fleet: Fleet) -> bool:
    if not (fleet.is_managed(name) and fleet.has_seen(name)):
        return True
    is_kept = bool(fleet.hold_on(name)) or fleet.is_worked_on(name) or fleet.is_leaving(name)
    return is_kept or node.is_rebooting or node.is_booting


def _is_taken_by_people(node: Node, fleet: Fleet) -> bool:
    return fleet.taken_out_by_person(node) or fleet.asks_for_repair(node)
