"""The world with the model of Slurm, whose clock is simulated."""

from slurmsync.emulator.slurm import Node
from tests.soak.site import CHECK, node_names
from tests.soak.truth import drainer_of, nodes_of
from tests.soak.world import SoakWorld, is_live
from tests.support.sizes import hardware_of

_FOREIGN = {"c-metal-0": set(), "lab-n-0": {"CLOUD"}}


class ModelWorld(SoakWorld):
    def __init__(self, site, random, record, version):
        super().__init__(site, random, record)
        slurm, commands, self._begun = self.slurm, self.commands, set()
        commands.version, slurm.version = version, tuple(map(int, version.split(".")[:2]))
        slurm.resume_program, slurm.suspend_program = self.power_up, self.power_down
        slurm.suspend_time, slurm.slurmd_timeout = 240, 300
        slurm.resume_timeout = random.choice([300, 300, 1200])
        slurm.return_to_service = random.choice([1, 2, 2])
        commands.config["ReturnToService"] = str(slurm.return_to_service)
        commands.config["SLURM_CONF"] = str(site.folder / "etc/slurm.conf")
        commands.config["RebootProgram"] = random.choice(["(null)", "/sbin/reboot"])
        slurm.epilog_fails = self.fails_its_epilog
        commands.reload = self._restart
        self.hardware_for = lambda name: hardware_of(self.cloud, site.installed(), name)
        commands.excluded_in_files = lambda: site.excluded_in_files() | _FOREIGN.keys()
        for name, node in slurm.nodes.items():
            node.exclusive = "once" in name
        for name, flags in _FOREIGN.items():
            slurm.nodes[name] = Node(name, flags=set(flags), heard=float("inf"))
            slurm.never_suspended.add(name)
        self.foreign |= _FOREIGN.keys()

    def tick(self):
        super().tick()
        for job in self.slurm.jobs.values():
            if job.command and job.state == "RUNNING" and job.id not in self._begun:
                self._begun.add(job.id)
                self.later(self.random.uniform(5, 100), lambda job=job: self._finish(job))
        for name, node in self.slurm.nodes.items():
            if name not in self.hung_epilogs or not node.is_powered:
                node.flags.discard("COMPLETING")

    def end_job(self, job):
        ran = job.state == "RUNNING"
        super().end_job(job)
        for name in self.hung_epilogs.intersection(job.nodes if ran else ()):
            self.slurm.nodes[name].flags.add("COMPLETING")

    def _finish(self, job):
        """As the scripts of slurmsync's own jobs would."""
        slurm, (script, *words), (name,) = self.slurm, job.command, job.nodes
        if job.state != "RUNNING" or not self.serves(name):
            return
        unfit = script.endswith(CHECK) and (self.site.folder / f"unfit-{name}").exists()
        slurm.end(job, "FAILED" if unfit else "COMPLETED")
        for number, reason in zip(words[2::2], words[3::2], strict=True):
            if slurm.jobs[int(number)].state == "FAILED":
                slurm.update(name, "drain", reason)

    def resized_by_a_restart(self):
        sizes, nodes = self.site.sizes_in_files(), self.slurm.nodes
        return {n for n in sizes.keys() & nodes.keys() if nodes[n].size.aborts_jobs(sizes[n])}

    def _resize_as_in_the_files(self):
        for name, node in nodes_of(self).items():
            waits_for_people = node.drainer in ("person", "repair", "rule", "test")
            if waits_for_people or node.downed_by_person:
                self._keep_for_people(name)
        self.resize(self.site.sizes_in_files())

    def _run_slurmd(self, name):
        node = self.slurm.nodes[name]
        may_be_overwritten = "DRAIN" in node.flags and "INVALID_REG" not in node.flags
        was_theirs = may_be_overwritten and drainer_of(self, node) in ("person", "repair")
        super()._run_slurmd(name)
        if was_theirs and "INVALID_REG" in node.flags:
            self._keep_for_people(name)

    def _keep_for_people(self, name):
        """Slurm writes why it rejects a node over a person's reason, but the VM is still theirs."""
        if vm := self.compute.find(name):
            self.theirs_when_rejected.add(vm["id"])

    def _restart(self):
        config = self.site.installed()
        removed = set(self.our_nodes()) - set(node_names(config))
        for job in self.slurm.jobs.values():
            if is_live(job) and removed.intersection(job.nodes):
                self.slurm.end(job, "NODE_FAIL")
        for job in self.slurm.jobs.values():
            job.pool = [name for name in job.pool if name not in removed]
        for name in removed:
            del self.slurm.nodes[name]
        self.define_nodes(config)
        self._resize_as_in_the_files()
        self.note(f"slurmctld restarts with {len(self.our_nodes())} nodes")
        return True
