"""What befalls the cluster. Each event does nothing if it finds nothing to act on."""

import json
import re
from contextlib import suppress

from slurmsync.emulator.slurm import InvalidState
from tests.soak.faults import Faults
from tests.soak.process import Process
from tests.soak.site import FEWEST, HOME_ZONES, MOST, SLICE
from tests.soak.world import Until
from tests.support.bucket import publish
from tests.support.sizes import use_machine_type

_FOR_GOOD = 30 * 86400
_MACHINE_TYPES = ("t2d-tiny-1", "t2d-standard-4", "t2d-highmem-4", "g2-standard-8")


def _some(world, items, most=1):
    items = list(items)
    return world.random.sample(items, min(len(items), world.random.randint(1, most)))


def _nodes(world, most=1):
    """People can tell Slurm nothing while it is down."""
    return _some(world, world.our_nodes(), most) if world.commands.is_up else []


def job_arrives(world):
    def finish():
        world.end_job(job)
        world.later(300, lambda: world.slurm.jobs.pop(job.id, None))

    if names := _nodes(world, 3):
        names = [name for name in names if ("once" in name) == ("once" in names[0])]  # A partition.
        job = world.slurm.submit(names, requeue=world.random.random() < 0.8)
        world.note(f"job {job.id} wants {' '.join(names)}")
        world.later(world.random.uniform(30, 600), finish)
        if len(names) > 1:
            policy = f"c-{world.random.choice(['n', 'slurmgcp-managed-n'])}-{job.id}-0"
            world.compute.add_policy(policy)
            world.policy_jobs[policy] = job


def preemption(world):
    for vm in _some(world, (vm for vm in world.our_vms("RUNNING") if vm["name"] in world.spot), 3):
        world.strike("preemption", vm["name"])
        world.compute.halt(vm)
        if world.random.random() < 0.3:
            world.compute.remove(vm)


def tpu_preemption(world):
    if (tpu := world.cloud.tpus.backing(SLICE[0])) and tpu["state"] == "READY":
        world.strike("preemption", " ".join(SLICE))
        tpu["state"] = "PREEMPTED"


def host_error(world):
    for vm in _some(world, world.our_vms("RUNNING")):
        world.strike("host error", vm["name"])
        world.compute.halt(vm, "compute.instances.hostError")


def run_limit_is_reached(world):
    action = world.random.choice(["Stop", "Delete"])
    for vm in _some(world, world.our_vms("RUNNING"), 3):
        world.strike("run limit", vm["name"])
        world.compute.limit_run(vm, 0, action)
        world.compute.finish_operations()


def stop_fails(world):
    for vm in _some(world, world.our_vms("RUNNING")):
        world.strike("failed stop", vm["name"])
        stop = world.compute.record("stop", world.compute.key(vm), vm["id"], "ada@example.com")
        stop["error"] = {"errors": [{"code": "INTERNAL_ERROR"}]}


def vms_vanish(world):
    for vm in _some(world, world.our_vms("RUNNING"), 3):
        world.strike("vanished VM", vm["name"])
        world.compute.remove(vm)


def name_is_reused(world):
    for vm in _some(world, world.our_vms(world.random.choice(["RUNNING", "TERMINATED"]))):
        world.strike("reused name", vm["name"])
        world.compute.remove(vm)
        world.create_vm(vm["name"])


def stray_vm(world):
    off = [name for name, node in world.slurm.nodes.items() if "POWERED_DOWN" in node.flags]
    for name in _some(world, [*off, "c-n-50", "c-gone-0"], 2):
        if name not in SLICE and not world.compute.find(name):
            world.strike("stray VM", name)
            vm = world.create_vm(name)
            if world.random.random() < 0.1:
                vm["deletionProtection"] = True
                world.protected_by_people.add(vm["id"])
            world.never_registers.add(name)


def slurmd_dies(world):
    for vm in _some(world, world.our_vms("RUNNING")):
        if vm["name"] not in world.never_registers:
            world.strike("dead slurmd", vm["name"])
            world.never_registers.add(vm["name"])


def nodes_hang(world):
    for vm in _some(world, (vm for vm in world.our_vms("RUNNING") if world.serves(vm["name"])), 4):
        world.strike("hung node", vm["name"])
        world.hang(vm["name"])


def controller_is_cut_off(world):
    world.strike("controller cut off")
    world.is_cut_off = True
    world.later(world.random.uniform(60, 1200), lambda: setattr(world, "is_cut_off", False))


def epilog_fails(world):
    """Until the node reboots, until it has a new VM, or for as long as the troubles last."""
    for vm in _some(world, world.our_vms("RUNNING"), 3):
        world.strike("failing epilog", vm["name"])
        world.bad_epilogs[vm["name"]] = world.random.choice(
            [world.boot_of(vm["name"]), vm["id"], ""]
        )


def fault_is_announced(world):
    for vm in _some(world, world.our_vms("RUNNING"), 2):
        world.strike("fault notice", vm["name"])
        start, can_reschedule = world.clock.now() + 86400, world.random.random() < 0.8
        world.cloud.remedies.announce_fault(vm, "FAILURE_GPU_XID", start, can_reschedule)


def slurm_drains(world):
    for name in _nodes(world):
        if world.slurm.nodes[name].state in ("IDLE", "ALLOCATED"):
            world.note(f"Slurm drains {name}")
            world.slurm.update(name, "drain", "Prolog error")
            world.drainers[name] = "Slurm"


def bad_image(world):
    prefix = f"c-{world.random.choice(['n', 'spot'])}-"
    world.strike("bad image", prefix)
    world.flaws |= {name: "Low TmpDisk" for name in world.our_nodes() if name.startswith(prefix)}
    world.later(world.random.uniform(60, 900), world.flaws.clear)


def epilog_hangs(world):
    for name in _nodes(world):
        world.strike("hung epilog", name)
        world.hung_epilogs.add(name)


def node_is_unfit(world):
    for name in _some(world, (name for name in world.our_nodes() if "fixed" in name)):
        world.strike("failing check", name)
        (world.site.folder / f"unfit-{name}").touch()


def maintenance_is_announced(world):
    def take_place():
        stands = "upcomingMaintenance" in vm["resourceStatus"]
        if stands and vm["status"] == "RUNNING" and world.random.random() < 0.5:
            world.strike("maintenance", vm["name"])
            world.compute.halt(vm, "compute.instances.terminateOnHostMaintenance")
        world.cloud.capacity.announce(vm, None)

    if vms := _some(world, (vm for vm in world.our_vms("RUNNING") if "fixed" in vm["name"])):
        vm, seconds = vms[0], world.random.uniform(200, 1500)
        world.note(f"maintenance is announced for {vm['name']}")
        world.cloud.capacity.announce(vm, world.clock.now() + seconds * world.pace)
        world.later(seconds + 30, take_place)


def person_asks_for_repair(world):
    nodes = world.slurm.nodes if world.commands.is_up else {}
    up = (name for name in nodes if nodes[name].state in ("IDLE", "ALLOCATED"))
    for name in _some(world, (n for n in up if n not in SLICE and n not in world.foreign)):
        world.note(f"a person drains {name} for XID")
        world.slurm.update(name, "drain", "XID")
        world.drainers[name] = "repair" if world.site.split else "person"


def script_drains(world):
    nodes = world.slurm.nodes if world.commands.is_up else {}
    up = (name for name in nodes if nodes[name].state in ("IDLE", "ALLOCATED"))
    for name in _some(world, (n for n in up if n not in SLICE and n not in world.foreign), 2):
        reason = world.random.choice(
            ["NHC: a disk", "NHC: a disk", *["leaky driver"] * (not world.is_real)]
        )
        world.note(f"a script drains {name} for {reason}")
        world.slurm.update(name, "drain", reason)
        world.drainers[name] = "rule"


def person_replaces(world):
    name = world.random.choice(["n", "fixed", "spot", "once"])
    world.to_replace |= {
        vm["id"] for vm in world.compute.instances.values() if f"-{name}-" in vm["name"]
    }
    Process(world, Faults(world)).execute("replace", name)


def person_replaces_a_drained_node(world):
    nodes = world.slurm.nodes if world.commands.is_up else {}
    drained = (
        n for n in nodes if "DRAIN" in nodes[n].flags and nodes[n].reason.startswith("ticket")
    )
    for name in _some(world, (name for name in drained if world.compute.find(name))):
        world.drainers[name] = "rule"
        Process(world, Faults(world)).execute("replace", name)


def person_cancels_the_rolls(world):
    Process(world, Faults(world)).execute("replace", "--cancel")


def person_retries(world):
    Process(world, Faults(world)).execute("retry", "--all")


def end_rolls(world):
    """What a rule has stopped at is a person's to end."""
    person_cancels_the_rolls(world)
    for name, node in world.slurm.nodes.items():
        is_asked = node.reason.startswith("ticket") and world.drainers.get(name) == "rule"
        if (is_asked or node.reason.startswith(("NHC", "leaky"))) and "DRAIN" in node.flags:
            world.slurm.update(name, "drain", 'ticket "0"')
            world.drainers[name] = "person"


def end_failed_trials(world):
    """The finding of a node whose remedies have all failed asks for this, once it is mended."""
    state = "".join(p.read_text(errors="replace") for p in world.site.state_dir.glob("state.json"))
    if re.search("was tried in vain|no remedy is left|its roll has stopped", state):
        found = json.loads(Process(world, Faults(world)).execute("status", "--json").out)
        told = (each for each in found["needs_person"] if each["kind"] != "repeat")
        if names := sorted(
            {name for each in told for name in each["names"]} & set(world.our_nodes())
        ):
            Process(world, Faults(world)).execute("retry", *names)


def person_reloads(world):
    if world.commands.is_up:
        world.person_reloads()


def power_up_is_left_over(world):
    """As when one crosses with a registration, which no run on the real Slurm can aim at."""
    for name in _nodes(world):
        if world.slurm.nodes[name].is_powered:
            world.strike("leftover POWER_UP", name)
            world.slurm.nodes[name].flags.add("POWER_UP")


def person_powers_up(world):
    for name in _nodes(world):
        if world.slurm.nodes[name].state == "IDLE+POWERED_DOWN":
            world.note(f"a person powers up {name}")
            world.slurm.update(name, "power_up")


def script_changes(world):
    script = f"#!/bin/sh\n# {world.random.randrange(1000)}\n".encode()
    world.cloud.storage.put("files/slurm-controller-script-tune_sh", script)


def boots_are_refused(world):
    world.refusal = "Reservation is not active, nodes cannot be resumed"
    world.later(world.random.uniform(60, 600), lambda: setattr(world, "refusal", ""))


def person_closes(world):
    for name in _nodes(world):
        state = world.random.choice(["drain", "drain", "fail", "down"])
        reason = f'ticket "{world.random.randrange(1000)}"'
        world.note(f"a person sets {name} to {state}")
        world.slurm.update(name, state, reason)
        if state == "down":
            world.downs_by_people[name] = reason
        if state != "down" or world.slurm.nodes[name].flags & {"DRAIN", "FAIL"}:
            world.drainers[name] = "person"  # With their reason on it, any drain is theirs.


def person_resumes(world):
    reasons = {name: world.slurm.nodes[name].reason for name in world.our_nodes()}
    closed = (name for name in reasons if reasons[name].startswith(("ticket", "slurmsync: check")))
    for name in _some(world, closed, 2) if world.commands.is_up else ():
        with suppress(InvalidState):
            world.slurm.update(name, "resume")
            world.note(f"a person resumes {name}")


def person_stops(world):
    for vm in _some(world, world.our_vms("RUNNING")):
        world.note(f"a person stops {vm['name']}")
        world.compute.halt(vm, "stop", user="ada@example.com")
        world.stopped_by_people[vm["id"]] = world.clock.now()


def person_starts(world):
    for vm in _some(world, world.our_vms("TERMINATED")):
        world.note(f"a person starts {vm['name']}")
        world.compute.set_status(vm, "RUNNING")
        world.stopped_by_people.pop(vm["id"], None)
        world.never_registers.discard(vm["name"])


def person_holds(world):
    lasting = (name for name in world.our_nodes() if int(name.rpartition("-")[2]) < FEWEST)
    for name in _some(world, lasting):
        seconds = world.random.choice([300 * world.pace, 900 * world.pace, _FOR_GOOD])
        world.promised.discard(name)
        world.ever_held.add(name)
        world.holds[name] = Until(world.clock.now() + seconds, world.skew)
        words = ["hold", name, "--for", str(seconds), "--why", "tests"]
        if not (Process(world, Faults(world)).execute(*words).status or world.paused):
            world.promised.add(name)


def person_releases(world):
    for name in _some(world, sorted(world.held())):
        del world.holds[name]
        Process(world, Faults(world)).execute("release", name)


def person_pauses(world):
    if not world.paused:
        Process(world, Faults(world)).execute("pause")
        world.paused = True
        world.later(world.random.uniform(10, 200), lambda: unpause(world))


def unpause(world):
    world.paused = False
    Process(world, Faults(world)).execute("unpause")


def end_short_holds(world):
    """One that was made while the clock was ahead would last for hours."""
    far = world.clock.now() + _FOR_GOOD / 2
    world.holds = {name: until for name, until in world.holds.items() if until.truly > far}
    others = (name for name in world.our_nodes() if name not in world.holds)
    Process(world, Faults(world)).execute("release", *others)


def end_holds_on_maintenance(world):
    """A hold keeps slurmsync from cancelling a node's maintenance job, and the job from running."""
    jobs = world.slurm.jobs.values()
    waiting = {job.options.get("job-name") for job in jobs if job.state == "PENDING"}
    for name in sorted(world.held()):
        if f"{name}_maintenance" in waiting:
            del world.holds[name]
            Process(world, Faults(world)).execute("release", name)


def config_changes(world):
    size = world.random.randint(FEWEST, MOST)
    world.note(f"the bucket's config gets {size} nodes in n")
    world.site.publish(size)


def machine_type_changes(world):
    """Not on the real Slurm, whose slurmds all have this machine's size."""
    site, machine_type = world.site, world.random.choice(_MACHINE_TYPES)
    for name in _some(world, site.config["nodeset"], 2):
        world.note(f"the bucket's config gives {name} the machine type {machine_type}")
        use_machine_type(site, site.config, name, machine_type)
    publish(site, site.config, site.split)


def zone_outage(world):
    zone, unreachable = world.random.choice(HOME_ZONES), world.compute.unreachable
    world.compute.outage_signal = world.random.choice(["scope", "unreachables", "partial"])
    world.cloud.tpus.unreachable = unreachable
    unreachable.add(zone)
    world.later(world.random.uniform(10, 240), lambda: unreachable.discard(zone))


def stockout(world):
    errors = world.compute.start_errors
    code = world.random.choice(["ZONE_RESOURCE_POOL_EXHAUSTED"] * 3 + ["UNSUPPORTED_OPERATION"])
    errors |= dict.fromkeys(_some(world, HOME_ZONES, 3), code)
    world.later(world.random.uniform(60, 900), errors.clear)


def slurmctld_stops(world):
    world.commands.is_up = False
    world.later(world.random.uniform(5, 120), lambda: setattr(world.commands, "is_up", True))


def clock_jumps(world):
    skew = 0 if world.skew else world.random.choice([-1, 1]) * world.random.choice([45, 400, 7200])
    world.strike("clock jump", f"to {skew:+} s")
    world.set_skew(skew)


def state_is_corrupted(world):
    # Never the holds' spare copy too: by design only a person can mend that.
    name = world.random.choice(["state.json", "state.json", "holds.json", "journal.jsonl"])
    if (path := world.site.state_dir / name).exists():
        world.strike("corrupt state", name)
        world.forgotten.update(world.reported.values() if name == "state.json" else ())
        content = path.read_bytes()
        wrong = [b"", content[: len(content) // 2], content.replace(b":{", b":[", 2), b"\0" * 99]
        path.write_bytes(world.random.choice([each for each in wrong if each != content]))


_WEIGHTS = {
    job_arrives: 22,
    preemption: 8,
    tpu_preemption: 2,
    host_error: 3,
    run_limit_is_reached: 2,
    stop_fails: 1,
    vms_vanish: 3,
    name_is_reused: 3,
    stray_vm: 4,
    slurmd_dies: 1,
    nodes_hang: 2,
    controller_is_cut_off: 0.3,
    epilog_fails: 1.5,
    fault_is_announced: 1.5,
    slurm_drains: 2,
    bad_image: 0.5,
    epilog_hangs: 0.5,
    node_is_unfit: 0.5,
    maintenance_is_announced: 1.5,
    person_asks_for_repair: 1.5,
    script_drains: 2,
    person_replaces: 1,
    person_replaces_a_drained_node: 1,
    person_cancels_the_rolls: 0.3,
    person_retries: 1,
    person_reloads: 2,
    person_powers_up: 1,
    script_changes: 0.5,
    boots_are_refused: 0.5,
    person_closes: 5,
    person_resumes: 4,
    person_stops: 3,
    person_starts: 3,
    person_holds: 2,
    person_releases: 2,
    person_pauses: 0.5,
    config_changes: 0.5,
    zone_outage: 2,
    stockout: 1.5,
    slurmctld_stops: 1,
    clock_jumps: 2,
    state_is_corrupted: 2,
}
_ONLY_IN_THE_MODEL = {power_up_is_left_over: 1, machine_type_changes: 0.7}


def something_happens(world):
    weights = _WEIGHTS | ({} if world.is_real else _ONLY_IN_THE_MODEL)
    weights = dict.fromkeys(world.focus, 1) or weights
    world.random.choices(list(weights), list(weights.values()))[0](world)
    world.after_an_event()
