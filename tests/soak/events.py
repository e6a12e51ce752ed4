"""What befalls the cluster. Each event does nothing if it finds nothing to act on."""

from tests.soak.people import (
    person_asks_for_repair,
    person_cancels_the_rolls,
    person_closes,
    person_holds,
    person_pauses,
    person_powers_up,
    person_releases,
    person_reloads,
    person_replaces,
    person_replaces_a_drained_node,
    person_resumes,
    person_retries,
    person_starts,
    person_stops,
    script_drains,
    some,
    some_nodes,
)
from tests.soak.site import FEWEST, HOME_ZONES, MOST, SLICE
from tests.soak.truth import NodeFacts, nodes_of
from tests.support.bucket import publish
from tests.support.sizes import use_machine_type

_MACHINE_TYPES = ("t2d-tiny-1", "t2d-standard-4", "t2d-highmem-4", "g2-standard-8")


def job_arrives(world):
    def finish():
        world.end_job(job)
        world.later(300, lambda: world.slurm.jobs.pop(job.id, None))

    if names := some_nodes(world, 3):
        names = [name for name in names if ("once" in name) == ("once" in names[0])]  # A partition.
        job = world.slurm.submit(names, requeue=world.random.random() < 0.8)
        if not world.is_real and len({name.rpartition("-")[0] for name in names}) == 1:
            job.pool = [f"{names[0].rpartition('-')[0]}-{index}" for index in range(3)] + names
            job.pool = sorted(set(job.pool) & world.slurm.nodes.keys())
        world.note(f"job {job.id} wants {' '.join(names)}")
        world.later(world.random.uniform(30, 600), finish)
        if len(names) > 1:
            policy = f"c-{world.random.choice(['n', 'slurmgcp-managed-n'])}-{job.id}-0"
            world.compute.add_policy(policy)
            world.policy_jobs[policy] = job


def preemption(world):
    for vm in some(world, (vm for vm in world.our_vms("RUNNING") if vm["name"] in world.spot), 3):
        world.strike("preemption", vm["name"])
        world.compute.halt(vm)
        if world.random.random() < 0.3:
            world.compute.remove(vm)


def tpu_preemption(world):
    if (tpu := world.cloud.tpus.backing(SLICE[0])) and tpu["state"] == "READY":
        world.strike("preemption", " ".join(SLICE))
        tpu["state"] = "PREEMPTED"


def host_error(world):
    for vm in some(world, world.our_vms("RUNNING")):
        world.strike("host error", vm["name"])
        world.compute.halt(vm, "compute.instances.hostError")


def host_error_is_over_at_once(world):
    """Under a job, which Slurm then takes to be running."""
    busy = (
        vm
        for vm in world.our_vms("RUNNING")
        if nodes_of(world).get(vm["name"], NodeFacts()).has_job
    )
    for vm in some(world, busy):
        world.strike("unseen reboot", vm["name"])
        world.slurm.overlooked_reboots.add(vm["name"])
        world.compute.halt(vm, "compute.instances.hostError")
        world.compute.set_status(vm, "RUNNING")


def run_limit_is_reached(world):
    action = world.random.choice(["Stop", "Delete"])
    for vm in some(world, world.our_vms("RUNNING"), 3):
        world.strike("run limit", vm["name"])
        world.compute.limit_run(vm, 0, action)
        world.compute.finish_operations()


def stop_fails(world):
    for vm in some(world, world.our_vms("RUNNING")):
        world.strike("failed stop", vm["name"])
        stop = world.compute.record("stop", world.compute.key(vm), vm["id"], "ada@example.com")
        stop["error"] = {"errors": [{"code": "INTERNAL_ERROR"}]}


def vms_vanish(world):
    for vm in some(world, world.our_vms("RUNNING"), 3):
        world.strike("vanished VM", vm["name"])
        world.compute.remove(vm)


def name_is_reused(world):
    for vm in some(world, world.our_vms(world.random.choice(["RUNNING", "TERMINATED"]))):
        world.strike("reused name", vm["name"])
        world.compute.remove(vm)
        world.create_vm(vm["name"])


def stray_vm(world):
    off = [name for name, node in world.slurm.nodes.items() if "POWERED_DOWN" in node.flags]
    for name in some(world, [*off, "c-n-50", "c-gone-0"], 2):
        if name not in SLICE and not world.compute.find(name):
            world.strike("stray VM", name)
            vm = world.create_vm(name)
            if world.random.random() < 0.1:
                vm["deletionProtection"] = True
                world.protected_by_people.add(vm["id"])
            world.never_registers.add(name)


def slurmd_dies(world):
    for vm in some(world, world.our_vms("RUNNING")):
        if vm["name"] not in world.never_registers:
            world.strike("dead slurmd", vm["name"])
            world.never_registers.add(vm["name"])


def nodes_hang(world):
    for vm in some(world, (vm for vm in world.our_vms("RUNNING") if world.serves(vm["name"])), 4):
        world.strike("hung node", vm["name"])
        world.hang(vm["name"])


def controller_is_cut_off(world):
    world.strike("controller cut off")
    world.is_cut_off = True
    world.later(world.random.uniform(60, 1200), lambda: setattr(world, "is_cut_off", False))


def epilog_fails(world):
    """Until the node reboots, until it has a new VM, or for as long as the troubles last."""
    for vm in some(world, world.our_vms("RUNNING"), 3):
        world.strike("failing epilog", vm["name"])
        world.bad_epilogs[vm["name"]] = world.random.choice(
            [world.boot_of(vm["name"]), vm["id"], ""]
        )


def fault_is_announced(world):
    for vm in some(world, world.our_vms("RUNNING"), 2):
        world.strike("fault notice", vm["name"])
        start, can_reschedule = world.clock.now() + 86400, world.random.random() < 0.8
        world.cloud.remedies.announce_fault(vm, "FAILURE_GPU_XID", start, can_reschedule)


def slurm_drains(world):
    for name in some_nodes(world):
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
    for name in some_nodes(world):
        world.strike("hung epilog", name)
        world.hung_epilogs.add(name)


def node_is_unfit(world):
    for name in some(world, (name for name in world.our_nodes() if "fixed" in name)):
        world.strike("failing check", name)
        (world.site.folder / f"unfit-{name}").touch()


def maintenance_is_announced(world):
    def take_place():
        stands = "upcomingMaintenance" in vm["resourceStatus"]
        if stands and vm["status"] == "RUNNING" and world.random.random() < 0.5:
            world.strike("maintenance", vm["name"])
            world.compute.halt(vm, "compute.instances.terminateOnHostMaintenance")
        world.cloud.capacity.announce(vm, None)

    if vms := some(world, (vm for vm in world.our_vms("RUNNING") if "fixed" in vm["name"])):
        vm, seconds = vms[0], world.random.uniform(200, 1500)
        world.note(f"maintenance is announced for {vm['name']}")
        world.cloud.capacity.announce(vm, world.clock.now() + seconds * world.pace)
        world.later(seconds + 30, take_place)


def power_up_is_left_over(world):
    """As when one crosses with a registration, which no run on the real Slurm can aim at."""
    for name in some_nodes(world):
        if world.slurm.nodes[name].is_powered:
            world.strike("leftover POWER_UP", name)
            world.slurm.nodes[name].flags.add("POWER_UP")


def script_changes(world):
    script = f"#!/bin/sh\n# {world.random.randrange(1000)}\n".encode()
    world.cloud.storage.put("files/slurm-controller-script-tune_sh", script)


def boots_are_refused(world):
    world.refusal = "Reservation is not active, nodes cannot be resumed"
    world.later(world.random.uniform(60, 600), lambda: setattr(world, "refusal", ""))


def config_changes(world):
    size = world.random.randint(FEWEST, MOST)
    world.note(f"the bucket's config gets {size} nodes in n")
    world.site.publish(size)


def machine_type_changes(world):
    """Not on the real Slurm, whose slurmds all have this machine's size."""
    site, machine_type = world.site, world.random.choice(_MACHINE_TYPES)
    for name in some(world, site.config["nodeset"], 2):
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
    errors |= dict.fromkeys(some(world, HOME_ZONES, 3), code)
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
_ONLY_IN_THE_MODEL = {
    host_error_is_over_at_once: 2,
    power_up_is_left_over: 1,
    machine_type_changes: 0.7,
}


def something_happens(world):
    weights = _WEIGHTS | ({} if world.is_real else _ONLY_IN_THE_MODEL)
    weights = dict.fromkeys(world.focus, 1) or weights
    world.random.choices(list(weights), list(weights.values()))[0](world)
    world.after_an_event()
