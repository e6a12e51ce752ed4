"""Reads both sides at the same time, and then what the nodes in trouble call for."""

import json
from collections.abc import Sequence

from slurmsync.errors import Failure
from slurmsync.features.health import troubles
from slurmsync.features.health.boot_stage import boot_began_after
from slurmsync.features.jobs import incidents
from slurmsync.features.nodes import progress as machines
from slurmsync.features.nodes import stops as causes
from slurmsync.features.nodes.read_groups import groups_of_stopped_vms
from slurmsync.features.nodes.read_stops import with_stops
from slurmsync.features.replace.read import with_templates
from slurmsync.files import read_if_present
from slurmsync.gcp.events import list_creations
from slurmsync.gcp.future_reservations import read_window
from slurmsync.gcp.instances import PROTECTION, list_instances
from slurmsync.gcp.listing import timestamp
from slurmsync.gcp.tpus import list_tpus
from slurmsync.model.cluster import Kind
from slurmsync.model.finding import FindingKind
from slurmsync.model.hostlists import abridge, expand
from slurmsync.model.job import Reservation
from slurmsync.model.machine import EVERYWHERE
from slurmsync.model.memory import Memory
from slurmsync.model.node import Flag
from slurmsync.model.observation import Observation, Snapshot, TheirRepair
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Step, Wait
from slurmsync.reading.progress import with_progress
from slurmsync.reading.readers import Readers
from slurmsync.slurm import parse

_MOST_ZONES_APART = 7  # Each lengthens a filter, and a URL may have 2,048 characters.


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation:
    def reservations() -> dict[str, Reservation] | None:
        try:
            return slurm.reservations() if seen.settings.has_checks else None
        except Failure as failure:
            readers.error(
                FindingKind.SLURM, f"cannot keep users off nodes that owe checks: {failure}"
            )
            return None

    slurm = readers.slurm
    reading = readers.host.start(reservations)
    seen = read_both_sides(readers, seen, memory)._replace(reservations=reading.result())
    situation = _with_suspended_jobs(readers, Situation(seen, memory))
    theirs = _their_repairs(readers) if situation.asking_for_repair() else {}
    seen = with_stops(readers, situation)._replace(their_repairs=theirs)
    seen = seen._replace(groups=groups_of_stopped_vms(readers, situation))
    if completing := troubles.long_completing(situation):
        seen = seen._replace(turning_over=_turning_over(readers, completing, seen.now))
    repairs = machines.repairs_asked_for(Situation(seen, memory) if theirs else situation)
    seen = with_progress(readers, seen, [*memory.operations.values(), *repairs.values()])
    seen = with_templates(readers, seen, memory)
    # A change takes two more calls: the second look, and the update.
    return seen._replace(slurm_is_slow=3 * slurm.slowest > readers.deadline.remaining())


def read_for_steps(readers: Readers, seen: Observation, steps: Sequence[Step]) -> Observation:
    """What only some steps need. With a slow Slurm, a lost node does not wait for any of it."""
    downs = [step for step in steps if step.action is Action.DOWN and not step.waiting]
    busy = {step.node.name for step in downs if step.node and step.node.has_jobs}
    unread = any(step.waiting is Wait.EXCLUSIONS_UNREAD for step in steps)
    if seen.slurm_is_slow and downs:
        if busy:
            readers.error(
                FindingKind.SLURM, "cannot record the jobs on lost nodes: Slurm is too slow"
            )
        return seen
    try:
        if unread:
            seen = seen._replace(unsuspendable=parse.unsuspendable_states(readers.slurm.config()))
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot read SuspendExcStates: {failure}")
    try:
        if busy:  # Now, since a requeued job no longer says where it ran.
            with readers.deadline.share(0.2):
                jobs = incidents.at_risk(readers.slurm.jobs().values(), busy)
                seen = seen._replace(jobs_at_risk=jobs)
                ids = {job.id for job in jobs}
                details = (job for job in readers.slurm.job_details() if job.id in ids)
                seen = seen._replace(ending_jobs={j.id: j for j in details if not j.requeues})
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot record the jobs on lost nodes: {failure}")
    return seen


def read_both_sides(readers: Readers, seen: Observation, memory: Memory) -> Observation:
    """Raises Failure if Slurm cannot be read. Gaps on the cloud's side are in the snapshot."""
    # The rest of the pass's time is for what was seen before a listing stalled.
    with readers.deadline.share(0.6):
        reading_slurm = readers.host.start(readers.slurm.nodes)
        google, cluster = readers.google, readers.cluster
        tpu_zones = sorted({nodeset.zones[0] for nodeset in cluster.of_kind(Kind.TPU)})
        reading_windows = readers.host.start(lambda: _windows(readers))
        reading_tpus = readers.host.start(lambda: list_tpus(google, cluster, tpu_zones))
        inventory = list_instances(
            google, cluster.name, details(seen, memory), _crowded(seen, memory)
        )
        inventory.merge(tpus := reading_tpus.result())
        if tpus.listing.gaps:
            readers.error(FindingKind.GOOGLE, f"cannot list every TPU: {tpus.listing.problem()}")
        if (listing := inventory.listing).gaps:
            readers.error(
                FindingKind.GOOGLE,
                f"cannot list every VM, so none there counts as absent: {listing.problem()}",
            )
        windows = reading_windows.result()
        nodes, unclear = reading_slurm.result()
    if unclear:
        readers.error(
            FindingKind.SLURM, f"cannot read {abridge(unclear, 500)}: {unclear[min(unclear)]}"
        )
    gaps = frozenset(listing.gaps), frozenset(tpus.listing.gaps), inventory.unclear | unclear
    snapshot = Snapshot(nodes, inventory.machines, frozenset(listing.locations), *gaps)
    seen = seen._replace(bucket=(readers.metadata.bucket_path or cluster.bucket_path).rstrip("/"))
    return seen._replace(snapshot=snapshot, windows=windows, now=readers.now(), skew=readers.skew)


def read_slurm_alone(readers: Readers, seen: Observation) -> Observation:
    """An observation from which nothing is concluded about any machine."""
    nodes, unclear = readers.slurm.nodes()
    zones = frozenset(zone for each in readers.cluster.nodesets.values() for zone in each.zones)
    blind = Snapshot(nodes, {}, frozenset(), frozenset({EVERYWHERE}), zones, unclear)
    return seen._replace(snapshot=blind)


def _crowded(seen: Observation, memory: Memory) -> list[str]:
    sizes = memory.zone_sizes
    crowded = [zone for zone in sizes if sizes[zone] > seen.settings.crowded_zone]
    return sorted(crowded, key=lambda zone: (-sizes[zone], zone))[: _MOST_ZONES_APART + 1]


def details(seen: Observation, memory: Memory) -> list[str]:
    wanted = {
        "physicalHost": seen.follows_hosts or memory.repairs,
        "upcomingMaintenance": seen.cluster.follows_maintenance or seen.settings.has_checks,
        PROTECTION: seen.holds.holds or seen.holds.protected,
    }
    return [field for field in wanted if wanted[field]]


def _windows(readers: Readers) -> dict[str, tuple[float, float]]:
    windows = {}
    for name, nodeset in readers.cluster.nodesets.items():
        try:
            if nodeset.future_reservation:
                windows[name] = read_window(readers.google, nodeset.future_reservation)
        except Failure as failure:
            readers.error(
                FindingKind.GOOGLE, f"cannot read the future reservation of {name}: {failure}"
            )
    return windows


def _with_suspended_jobs(readers: Readers, situation: Situation) -> Situation:
    """Only a drained node can lose a running VM to us, and only if something asks for that."""

    def may_lose_its_vm(name: str) -> bool:
        node, is_replaced = situation.nodes[name], situation.is_being_replaced(name)
        asked = is_replaced or situation.rule_for(node) or situation.asks_for_repair(node)
        cleans_up = situation.settings_of(name).clean_up and not situation.drained_by_person(node)
        return bool(asked or cleans_up) and name not in situation.memory.repairs

    idle = situation.where(lambda n, phase: phase and n.is_drained and n.is_up and not n.has_jobs)
    if not (names := set(filter(may_lose_its_vm, idle))):
        return situation
    try:
        jobs = incidents.at_risk(readers.slurm.jobs().values(), names)
        names &= {name for job in jobs for name in expand(job.nodes)}
    except Failure as failure:
        readers.error(
            FindingKind.SLURM, f"cannot rule out suspended jobs on drained nodes: {failure}"
        )
    snapshot = situation.seen.snapshot
    nodes = dict(snapshot.nodes)
    for name in names:
        nodes[name] = nodes[name]._replace(flags=nodes[name].flags | {Flag.SUSPENDED_JOB.value})
    seen = situation.seen._replace(snapshot=snapshot._replace(nodes=nodes))
    return Situation(seen, situation.memory)


def _turning_over(readers: Readers, names: list[str], now: float) -> frozenset[str]:
    try:
        ends = readers.slurm.ends_of_jobs()
    except Failure as failure:
        readers.error(FindingKind.SLURM, f"cannot learn which jobs are completing: {failure}")
        return frozenset()
    start, lately, hung = now - readers.settings.soonest_stuck, set[str](), set[str]()
    for is_completing, ended, nodes in ends:
        if is_completing or ended > start:
            (lately if ended > start else hung).update(expand(nodes))
    return frozenset(lately.intersection(names) - hung)


def _their_repairs(readers: Readers) -> dict[str, TheirRepair]:
    path = readers.installation.path(readers.settings.repairs_file)
    try:
        entries = dict(json.loads(read_if_present(path) or b"{}"))
    except (OSError, ValueError, TypeError) as error:
        readers.notice(FindingKind.SETUP, f"cannot take over the repairs in {path}: {error}")
        return {}
    return {
        name: TheirRepair(
            str(entry.get("operation_id")).rpartition("/")[2] or "unknown",
            timestamp(str(entry.get("timestamp"))),
        )
        for name, entry in entries.items()
        if isinstance(entry, dict) and entry.get("status") == "REPAIR_IN_PROGRESS"
    }


def recent_requests(
    readers: Readers, names: Sequence[str], situation: Situation, since: float
) -> dict[str, str] | None:
    """Which VMs were asked for, each with Google's error or "". None if that is not known."""
    absent = [name for name in names if name not in situation.machines]
    if not all(situation.would_see(name) for name in absent):
        return None
    if not absent:
        return {}
    starts = {name: boot_began_after(name, situation, since) for name in absent}
    zones = {zone for name in absent for zone in causes.zones_of(name, situation)}
    requests, listing = list_creations(readers.google, dict.fromkeys(zones, min(starts.values())))
    if listing.gaps:
        readers.error(FindingKind.GOOGLE, f"cannot list the requests for VMs: {listing.problem()}")
        return None
    return {name: code for at, name, code in requests if name in starts and at >= starts[name]}
