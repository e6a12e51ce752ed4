"""What operators and their scripts do to the cluster."""

import json
import re
from contextlib import suppress

from slurmsync.emulator.slurm import InvalidState
from tests.soak.faults import Faults
from tests.soak.process import Process
from tests.soak.site import FEWEST, SLICE
from tests.soak.world import Until

_FOR_GOOD = 30 * 86400


def some(world, items, most=1):
    items = list(items)
    return world.random.sample(items, min(len(items), world.random.randint(1, most)))


def some_nodes(world, most=1):
    """People can tell Slurm nothing while it is down."""
    return some(world, world.our_nodes(), most) if world.commands.is_up else []


def person_asks_for_repair(world):
    nodes = world.slurm.nodes if world.commands.is_up else {}
    up = (name for name in nodes if nodes[name].state in ("IDLE", "ALLOCATED"))
    for name in some(world, (n for n in up if n not in SLICE and n not in world.foreign)):
        world.note(f"a person drains {name} for XID")
        world.slurm.update(name, "drain", "XID")
        world.drainers[name] = "repair" if world.site.split else "person"


def script_drains(world):
    nodes = world.slurm.nodes if world.commands.is_up else {}
    up = (name for name in nodes if nodes[name].state in ("IDLE", "ALLOCATED"))
    for name in some(world, (n for n in up if n not in SLICE and n not in world.foreign), 2):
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
    for name in some(world, (name for name in drained if world.compute.find(name))):
        world.drainers[name] = "rule"
        world.to_replace.add(world.compute.find(name)["id"])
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
    if re.search("not try the others|nothing left to try|in its nodeset have been failing", state):
        found = json.loads(Process(world, Faults(world)).execute("status", "--json").out)
        told = (each for each in found["needs_person"] if each["kind"] != "repeat")
        if names := sorted(
            {name for each in told for name in each["names"]} & set(world.our_nodes())
        ):
            Process(world, Faults(world)).execute("retry", *names)


def person_reloads(world):
    if world.commands.is_up:
        world.person_reloads()


def person_powers_up(world):
    for name in some_nodes(world):
        if world.slurm.nodes[name].state == "IDLE+POWERED_DOWN":
            world.note(f"a person powers up {name}")
            world.slurm.update(name, "power_up")


def person_closes(world):
    for name in some_nodes(world):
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
    for name in some(world, closed, 2) if world.commands.is_up else ():
        with suppress(InvalidState):
            world.slurm.update(name, "resume")
            world.note(f"a person resumes {name}")


def person_stops(world):
    for vm in some(world, world.our_vms("RUNNING")):
        world.note(f"a person stops {vm['name']}")
        world.compute.halt(vm, "stop", user="ada@example.com")
        world.stopped_by_people[vm["id"]] = world.clock.now()


def person_starts(world):
    for vm in some(world, world.our_vms("TERMINATED")):
        world.note(f"a person starts {vm['name']}")
        world.compute.set_status(vm, "RUNNING")
        world.stopped_by_people.pop(vm["id"], None)
        world.never_registers.discard(vm["name"])


def person_holds(world):
    lasting = (name for name in world.our_nodes() if int(name.rpartition("-")[2]) < FEWEST)
    for name in some(world, lasting):
        seconds = world.random.choice([300 * world.pace, 900 * world.pace, _FOR_GOOD])
        world.promised.discard(name)
        world.ever_held.add(name)
        world.holds[name] = Until(world.clock.now() + seconds, world.skew)
        words = ["hold", name, "--for", str(seconds), "--why", "tests"]
        if not (Process(world, Faults(world)).execute(*words).status or world.paused):
            world.promised.add(name)


def person_releases(world):
    for name in some(world, sorted(world.held())):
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
