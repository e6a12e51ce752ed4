"""What a cluster that has been left in peace must look like."""

import json
import re

import hostlist

from slurmsync.features.reconfigure.render.switches import name_of, physical
from tests.soak.site import SLICE, node_names
from tests.soak.truth import MachineFacts, NodeFacts, machines_of, nodes_of
from tests.soak.world import is_live
from tests.support.sizes import hardware_of

# In minutes: the longest back-off, a rest with its probe, the brake, and ten for boots.
MOST_PASSES = 60 + 40 + 10 + 10
QUIET_PASSES = 3


def wrongs(world):
    """What is not right yet, by name."""
    nodes, machines, held = nodes_of(world), machines_of(world), world.held()
    static, found = node_names(world.site.config, static_only=True), {}
    for name in sorted({*nodes, *machines} - world.foreign):
        node, machine = nodes.get(name, NodeFacts()), machines.get(name, MachineFacts())
        if name in world.slurm.nodes and _is_moving(world.slurm.nodes[name], node):
            wrong = (
                "it is between power states"
                if node.booting or not (name in held and node.down)
                else ""
            )
        elif "ResumeTimeout" in node.reason and _is_news(world, name):
            wrong = "its boot has timed out since the last pass"
        elif name in held:
            wrong = (
                "it is held but open to jobs" if not (node.drainer or node.downed_by_person) else ""
            )
        elif _is_rejected_but_theirs(world, name, machine):
            wrong = ""
        elif machine.status:
            wrong = _with_machine(node, machine, world.site.settings, held)
        else:
            wrong = _without_machine(node, name in static)
        name_is_taken = name in nodes and node.off and machine.status == "TERMINATED"
        if node.drainer == "slurmsync" and name not in held and not name_is_taken:
            wrong = "slurmsync's drain remains"
        elif name_is_taken and not (node.drainer or node.down or machine.is_tpu):
            wrong = "jobs are sent to it, though a stopped VM has its name"
        elif _is_off_and_silent(world, name) and not (node.drainer or node.down or name in held):
            wrong = "after a reload it would take no jobs"
        elif node.drainer == "repair" and name not in held and not machine.stopped_by_person:
            # With `recovery: leave`, a VM that stops before it is reported is a person's to start.
            report = world.reported.get(name)
            unreported = not report or report[0] != machine.id or report in world.forgotten
            is_left = world.site.settings["recovery"] == "leave" and machine.status == "TERMINATED"
            wrong = wrong if unreported and is_left else "its repair is not over"
        if wrong:
            found[name] = f"{wrong}: {node} {machine}"
    for policy in world.compute.policies.values():
        job = world.policy_jobs.get(policy["name"])
        if job and not is_live(job):
            found[policy["name"]] = "its job has ended"
    if set(world.our_nodes()) != set(node_names(world.site.config)):
        found["config"] = "Slurm does not have the bucket's"
    added = world.site.excluded_in_files() | world.slurm.never_suspended
    for name in added.symmetric_difference({*static, *held, *world.foreign} & nodes.keys()):
        found[name] = "SuspendExcNodes is wrong about it"
    for entry in (world.site.folder / "queue").iterdir():
        if (name := json.loads(entry.read_text())["data"]["node"]) not in held:
            found[name] = "its delete is not verified"
    return found | _about_sizes(world, nodes, held) | _about_upkeep(world, nodes, held)


def _about_sizes(world, nodes, held):
    found = {}
    for name in () if world.is_real else world.our_nodes():
        size = world.slurm.nodes[name].size
        if machine := hardware_of(world.cloud, world.site.config, name):
            fits = size.gpus == machine.gpus and machine.memory / 2 < size.memory <= machine.memory
            if not fits:
                found[name] = f"Slurm has {size} for a machine type with {machine}"
    for vm in world.compute.instances.values():
        is_ours = vm.get("deletionProtection") and vm["id"] not in world.protected_by_people
        if is_ours and vm["name"] not in held:
            found[vm["name"]] = "its VM is still protected"
    return found


def _about_upkeep(world, nodes, held):
    found, folder = {}, world.site.folder
    for key, each in world.slurm.reservations.items():
        name = each.nodes[0]
        can_be_checked = nodes[name].up and not nodes[name].drainer
        is_simply_off = nodes[name].off and not (nodes[name].drainer or nodes[name].down)
        has_failed = nodes[name].reason.startswith("slurmsync: check")
        is_needless = can_be_checked or is_simply_off or has_failed or not key.endswith("_check")
        if name not in held and is_needless:
            found[name] = f"the reservation {key} remains"
    script = world.cloud.storage.contents.get("files/slurm-controller-script-tune_sh")
    installed = folder / "custom/controller.d/tune.sh"
    if script and not (installed.exists() and installed.read_bytes() == script):
        found["script"] = "the bucket's is not installed"
    for vm in world.our_vms("RUNNING") if world.site.split else ():
        rack = name_of(physical(vm["resourceStatus"]["physicalHost"])[-1])
        if nodes.get(vm["name"], NodeFacts()).up and _switch_of(world, vm["name"]) != rack:
            found[vm["name"]] = "it is under the wrong switch"
    return found


def _switch_of(world, name):
    if pinned := world.slurm.nodes[name].topology:
        return pinned.rpartition(":")[2]
    text = "".join(path.read_text() for path in (world.site.folder / "etc").glob("topology.*"))
    leaves = re.findall(r"(?:SwitchName=|switch: )(\S+)\s+[Nn]odes[=:] ?'?([^\s']+)", text)
    return next(switch for switch, names in leaves if name in hostlist.expand_hostlist(names))


def _is_rejected_but_theirs(world, name, machine):
    is_rejected = name in world.slurm.nodes and "INVALID_REG" in world.slurm.nodes[name].flags
    return is_rejected and machine.status == "RUNNING" and machine.id in world.theirs_when_rejected


def _is_moving(state, node):
    return node.booting or bool(state.flags & {"POWER_DOWN", "POWERING_DOWN"})


def _is_off_and_silent(world, name):
    node = world.slurm.nodes.get(name)
    return node and node.flags >= {"POWERED_DOWN", "NOT_RESPONDING"}


def _is_news(world, name):
    return world.clock.now() - world.slurm.nodes[name].reason_time <= 60


def _without_machine(node, is_static):
    if node.up:
        return "it is up with no machine"
    if node.drainer in ("person", "test"):
        return ""
    if node.down or node.drainer:
        return "it is out of service with no machine"
    return "it is static and powered down" if is_static else ""


def _with_machine(node, machine, settings, held):
    if machine.status not in ("RUNNING", "TERMINATED"):
        return "its machine is between states"
    if machine.status == "TERMINATED":
        if node.up:
            return "it is up on a stopped machine"
        if machine.stopped_by_person or (machine.is_tpu and held.intersection(SLICE)):
            return ""
        if node.off:
            return (
                "its stopped machine leaks"
                if settings["clean_up"] and node.drainer not in ("person", "test")
                else ""
            )
        return "its machine is not recovered" if settings["recovery"] != "leave" else ""
    if node.off:
        return "its machine is an orphan" if not machine.is_tpu else ""
    if node.drainer and re.fullmatch("slurmsync: check .* : reboot issued", node.reason):
        return "it has not been tested since its reboot"
    if node.drainer in ("person", "test") or node.downed_by_person:
        return ""
    # Our drain can put its reason on the DOWN of a hung node, which then has only a remedy left.
    if node.down and not node.drainer and node.reason.startswith("slurmsync") and machine.healthy:
        return "slurmsync's DOWN remains"
    stuck = (node.down or node.drainer == "Slurm") and not machine.is_tpu
    return "it is not healed" if stuck and settings["recovery"] != "leave" else ""
