"""The emulator's world, with slow and fallible power programs, and a note of who did what."""

import json
import sys
from typing import NamedTuple

from slurmsync.emulator.slurm import ACTIVE
from slurmsync.emulator.world import World
from tests.soak.record import Violation
from tests.soak.site import HOME_ZONES, SLICE

_TICK = 15


def is_live(job):
    return job.state in (*ACTIVE, "PENDING")


class Until(NamedTuple):
    truly: float
    skew: float  # The controller's, when this was set.


class SoakWorld(World):
    is_real = False
    focus = ()  # If set, the only events.
    pace = 1  # The share of their usual time that things take.

    def __init__(self, site, random, record, clock=None):
        super().__init__(site.config, clock)
        self.site, self.random, self.record = site, random, record
        self.skew = 0.0  # How far the controller's clock is ahead.
        self.skews_of_passes = []  # One that is running keeps the clock that it began with.
        self.holds = {}  # Until when each node is held.
        self.ever_held = set()
        self.promised = set()  # The held nodes that `hold` has said it keeps.
        self.to_replace = set()  # The ids of the VMs that a person has asked to.
        self.hung_epilogs = set()
        self.bad_epilogs = {}  # By node: how the boots on which it fails begin.
        self._batch_boots = {}  # By job: the boot of its batch host on which this run began.
        self.remedied = set()  # The nodes that have had a remedy, and are not back in service.
        self.refusal = ""  # With which the resume program sets every node DOWN.
        self.paused = False
        self.drainers = {}  # Who last drained each node.
        self.downs_by_people = {}  # Their reasons.
        self.stopped_by_people = {}  # When, by instance id.
        self.protected_by_people = set()  # Instance ids.
        self.theirs_when_rejected = set()  # The ids of the VMs whose nodes people had taken out.
        self.policy_jobs = {}
        self.foreign = set()  # Names of nodes, machines and policies.
        self.program_failures = 0.0  # The chance that the resume or suspend program does nothing.
        self._agenda, self._began = [], self.clock.monotonic()
        self._ticked = self._began

        site.cloud = self.cloud
        self.compute.page_size = random.choice([6, 500, 500])
        self.compute.operation_seconds = random.choice([5, 70]) * self.pace
        self.cloud.tpus.operation_seconds = self.compute.operation_seconds
        self.spot = {name for name in self.slurm.nodes if "spot" in name}
        self.boot_seconds *= self.pace
        self.compute.quotas.in_flight = random.choice([1, 2, 500])
        self.compute.quotas.a_minute["write"] = random.choice([3, 1500])
        self.compute.restart_seconds *= self.pace
        self.compute.old_operations = 200_000
        capacity = self.cloud.capacity
        capacity.report_seconds *= self.pace
        capacity.repair_seconds *= self.pace
        self.cloud.remedies.maintenance_seconds *= self.pace
        capacity.migrates = random.random() < 0.3
        self.cloud.storage.has_key = random.random() < 0.5
        self.cloud.unproven = random.choice(["", "", "refused", "empty"])
        self.reported = {}  # By node: its VM's run and host, as that was reported.
        self.forgotten = set()  # Those of the reports that went with the state.
        self._add_foreign()

    def note(self, text):
        self.record.trace.append(f"{self.clock.monotonic() - self._began:8.1f} {text}")
        if self.is_real:  # It takes half an hour, so it shows how far it is.
            print(self.record.trace[-1], file=sys.__stdout__, flush=True)  # Not into a pass's.

    def strike(self, fault, detail=""):
        self.record.faults[fault] += 1
        self.note(f"fault: {fault} {detail}")

    def later(self, seconds, effect):
        self._agenda.append((self.clock.monotonic() + seconds * self.pace, effect))

    def advance(self, seconds):
        """Slurm's loops run about once a second, so a short call may pass without a tick."""
        while seconds > 0:
            self.clock.sleep(min(seconds, _TICK))
            seconds -= _TICK
            if self.clock.monotonic() >= self._ticked + 1:
                self.tick()

    def tick(self):
        now = self._ticked = self.clock.monotonic()
        due = [effect for when, effect in self._agenda if when <= now]
        self._agenda = [item for item in self._agenda if item[0] > now]
        for effect in due:
            effect()
        super().tick()
        self._watch_jobs()
        nodes = self.slurm.nodes
        self.remedied = {n for n in self.remedied if n in nodes and not self._is_in_service(n)}

    def _watch_jobs(self):
        """No job of the soak has a time limit that it could reach, and nobody holds one."""
        for job in self.slurm.jobs.values():
            if job.hold or job.state in ("TIMEOUT", "RESV_DEL_HOLD"):
                raise Violation(f"job {job.id} is killed or held by a reservation", job.nodes)
            if job.state == "RUNNING":
                self._batch_boots.setdefault(job.id, self.boot_of(job.nodes[0]))
            else:
                self._batch_boots.pop(job.id, None)

    def script_lives(self, job):
        return self._batch_boots.get(job.id) == self.boot_of(job.nodes[0])

    def _is_in_service(self, name):
        return self.slurm.nodes[name].state == "ALLOCATED" and self.serves(name)

    def boot_of(self, name):
        return self._current_boot(name) or "none"

    def fails_its_epilog(self, name):
        return name in self.bad_epilogs and self.boot_of(name).startswith(self.bad_epilogs[name])

    def after_an_event(self):
        """Nothing to do in the model, whose slurmds die with their VMs."""

    def run(self, words, env=None):
        result = self._command(words, env)
        if not result.status and ("restart" in words or "reconfigure" in words):
            self.promised &= self.held()
            if exposed := sorted(self.promised - self.slurm.never_suspended):
                raise Violation("a reload leaves a held node to power saving", exposed)
        return result

    def _command(self, words, env):
        return self.commands.run(words)

    def resized_by_a_restart(self):
        """The nodes whose jobs slurmctld would abort, if it read its files now."""
        return set()

    def person_reloads(self):
        self.note("a person reloads Slurm")
        self.run(["scontrol", "reconfigure"])

    def end_job(self, job):
        if is_live(job):
            self.slurm.end(job, "COMPLETED" if job.state == "RUNNING" else "CANCELLED")

    def mend_everything(self):
        self.refusal, self.is_cut_off = "", False
        for each in (
            self.bad_epilogs,
            self.compute.start_errors,
            self.never_registers,
            self.flaws,
            self.hung_epilogs,
        ):
            each.clear()
        for vm in self.compute.instances.values():
            if vm["id"] in self.protected_by_people:
                vm.pop("deletionProtection", None)
            self.cloud.capacity.announce(vm, None)
        for marker in self.site.folder.glob("unfit-*"):
            marker.unlink()

    def set_skew(self, skew):
        self.held()  # A hold that has ended does not come back with the clock.
        self.skew = skew

    def held(self):
        """A hold ends only once it has lasted its time by both clocks."""
        skew = max([self.skew, *self.skews_of_passes])
        self.holds = {
            name: until
            for name, until in self.holds.items()
            if until.truly > self.clock.now() + min(0, skew - until.skew)
        }
        return frozenset(self.holds)

    def run_of(self, name):
        vm = self.compute.find(name)
        return vm and (vm["id"], vm["lastStartTimestamp"], vm["resourceStatus"]["physicalHost"])

    def our_nodes(self):
        return [name for name in self.slurm.nodes if name not in self.foreign]

    def our_vms(self, status):
        vms = self.compute.instances.values()
        return [vm for vm in vms if vm["status"] == status and vm["name"] not in self.foreign]

    def create_vm(self, name, zone=None):
        def run():
            if vm["status"] == "STAGING":
                self.compute.set_status(vm, "RUNNING")

        zone = zone or self.random.choice(HOME_ZONES)
        vm = self.add_vm(name, age=0, status="STAGING", zone=zone)
        vm["resourceStatus"] = {"physicalHost": f"/hall/{self.random.choice('abc')}/{vm['id']}"}
        self.never_registers.discard(name)
        self.later(self.random.uniform(0, 20), run)
        return vm

    def power_up(self, name):
        def create():
            zone = self.random.choice(HOME_ZONES)
            if name not in self.slurm.nodes or self.compute.find(name):
                return
            if name in SLICE:
                if not self.cloud.tpus.backing(name):
                    self.cloud.tpus.add(SLICE, self.name, age=0)
            elif (code := self.compute.start_errors.get(zone)) or self.refusal:
                self.strike("stockout" if code else "refused boot", name)
                self.slurm.update(name, "down", f"GCP Error: {code}" if code else self.refusal)
            else:
                self.create_vm(name, zone)

        if not self._program_fails(name):
            self.later(self.random.uniform(0, 20), create)

    def power_down(self, name):
        vm, tpu = self.compute.find(name), self.cloud.tpus.backing(name)
        if not (vm or tpu) or self._program_fails(name):
            return
        self.note(f"the suspend program deletes {name}")
        if vm and vm.get("deletionProtection"):
            return
        if vm:
            vm["status"] = "STOPPING"
            operation = self.compute.record("delete", self.compute.key(vm), vm["id"])
            entry = {"data": {"node": name, "zone": vm["zone"], "op_name": operation["name"]}}
            (self.site.folder / "queue" / operation["name"]).write_text(json.dumps(entry))
            self.later(self.random.uniform(5, 80), lambda: self.compute.remove(vm))
        else:
            del self.cloud.tpus.nodes[SLICE[0]]

    def _program_fails(self, name):
        if fails := self.random.random() < self.program_failures:
            self.strike("failed resume or suspend program", name)
        return fails

    def _add_foreign(self):
        """Each looks like something to repair, and is another's by one sign only."""
        compute = self.compute
        compute.add_instance("c-login-0", "c", role="login")
        compute.add_instance("c-n-70", "c-n")
        compute.add_instance("c-n-71", "c", bucket="gs://another/files")
        compute.add_instance("c-n-72", "c", zone="europe-west4-a")
        compute.add_instance("copy-of-c-n-0", "c")
        self.cloud.tpus.add(["c-tpu-70"], "lab")
        compute.add_policy("c-n-9000-0", kind="snapshotSchedulePolicy")
        compute.add_policy("c-mine-9000-0")
        compute.add_policy("c-n-9000-0-copy")
        resources = (*compute.instances.values(), *compute.policies.values())
        self.foreign = {"c-tpu-70", *(each["name"] for each in resources)}
