"""Rule 16, from the world's side: a job pinned to any node runs, or a finding names that node."""

import json

from tests.soak.faults import Faults
from tests.soak.process import Process
from tests.soak.record import Violation
from tests.soak.site import node_names
from tests.soak.truth import MachineFacts, machines_of, nodes_of
from tests.soak.world import is_live


def account_for_every_node(world, next_pass, patience, waits_for_rests=True):
    """After a reload, which is when Slurm stops giving jobs to some nodes that look well."""
    world.note("a job is pinned to every node")
    world.person_reloads()
    give_up, jobs, ran = world.clock.monotonic() + patience, {}, set()
    while True:
        for name in (name for name in world.our_nodes() if name not in ran):
            if name in jobs and not is_live(jobs[name]):
                world.end_job(jobs.pop(name))
            if name not in jobs:
                jobs[name] = world.slurm.submit([name])
            if jobs[name].state == "RUNNING" and world.serves(name):
                ran.add(name)
                world.end_job(jobs[name])
        told = _in_findings(world, waits_for_rests) if set(world.our_nodes()) - ran else set()
        if not (lost := sorted(set(world.our_nodes()) - ran - told - world.held())):
            break
        if world.clock.monotonic() > give_up:
            for name in lost:
                world.note(f"truth: {name} {world.slurm.nodes[name]} {world.compute.find(name)}")
            raise Violation("a node takes no job, and no finding names it", lost)
        next_pass()
    for job in jobs.values():
        world.end_job(job)
    world.record.accounted.update(
        "ran a job" if name in ran else "in a finding" if name in told else "held"
        for name in world.our_nodes()
    )


def _in_findings(world, waits_for_rests):
    """That of a rest names its nodeset."""
    needs = json.loads(Process(world, Faults(world)).execute("status", "--json").out)["findings"]
    # A node's past, or a remedy that is on its way, does not account for it.
    lasting = (
        f for f in needs if f["kind"] != "repeat" and (f["kind"], f["severity"]) != ("out", "info")
    )
    names = {name for finding in lasting for name in finding["names"]}
    for name in () if waits_for_rests else world.our_nodes():
        of_a_rest = f"New VMs of nodeset {name.split('-')[1]} failed "
        told = (each for each in needs if of_a_rest in each["text"])
        rests = any("has drained" in each["text"] or each["kind"] != "capacity" for each in told)
        if rests and world.slurm.nodes[name].reason.startswith("slurmsync: resting"):
            names.add(name)
    return names


def judge_the_all_clear(world):
    """Rule 22. `status` says "Nothing needs a person" only if both these lists are empty.

    A soak always has some finding, so each static node that is out must be in one of them itself.
    """
    before = _static_nodes_out(world)
    status = json.loads(Process(world, Faults(world)).execute("status", "--json").out)
    needs = (each for each in status["needs_person"] if each["kind"] != "repeat")
    shown = {name for row in (*status["out"], *needs) for name in row["names"]}
    out = set() if status["unread"] or status["errors"] else before & _static_nodes_out(world)
    world.record.seen_out += len(out)
    if hidden := sorted(out - shown):
        for name in hidden:
            world.note(f"truth: {name} {world.slurm.nodes[name]} {world.compute.find(name)}")
        raise Violation("a static node is out, and `status` does not say so", hidden)


def _static_nodes_out(world):
    """As far as Slurm or Google could show it. One that is off boots for a job."""
    nodes, machines = nodes_of(world), machines_of(world)
    lagging = {key.rpartition("/")[2] for key in world.compute.lagging}

    def is_out(name):
        node, status = nodes[name], machines.get(name, MachineFacts()).status
        is_silent = node.up and "NOT_RESPONDING" in world.slurm.nodes[name].flags
        is_lost = node.up and status != "RUNNING" and name not in lagging
        return (
            node.down
            or node.booting
            or is_silent
            or is_lost
            or bool(node.drainer and not node.has_job)
        )

    return set(filter(is_out, nodes.keys() & node_names(world.site.installed(), static_only=True)))
