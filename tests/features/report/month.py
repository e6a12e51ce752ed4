"""A month of known faults, with real passes. What they cost is noted from the model alone."""

from collections import defaultdict

from slurmsync.emulator.slurm_records import Size
from tests.support.site import cluster_config, nodeset

DAY = 86400


class Month:
    def __init__(self, make_site):
        nodesets = {"gpu": nodeset(8), "cpu": nodeset(2, 10)}
        self.site = site = make_site(cluster_config(nodeset=nodesets))
        site.set(nodesets={"gpu": {"price_per_hour": 88.5}})
        site.slurm.slurmd_timeout = 300
        for number, name in enumerate(sorted(site.world.static)):
            site.slurm.nodes[name].size = Size(gpus=8 if "gpu" in name else 0)
            vm = site.world.bring_up(name, spot="cpu" in name)
            vm["resourceStatus"] = {"physicalHost": f"/hall/rack/host-{number}"}
        self.began = self.now
        self.outages = []  # Each [node, cause, began, ended].
        self.losses = []  # Each [job, when its run began, when it was lost, when it ran again].
        self.idle = []  # Each (node, since, until), while it is reserved for a job that waits.
        self._causes, self._runs = {}, {}
        self.minutes(1)

    @property
    def now(self):
        return self.site.world.clock.now()

    def minutes(self, number):
        """The model is looked at whenever a pass looks at it, so the two can agree exactly."""
        for _ in range(number):
            self._note_nodes()
            self.site.sync()
            self._note_jobs()
            for _ in range(6):
                self.idle += [(name, self.now, self.now + 10) for name in self._kept_idle()]
                self.site.world.advance(10)
                self._note_jobs()

    def skip_to(self, day):
        """The quiet time, without its passes."""
        self.site.world.clock.sleep(self.began + day * DAY - self.now)
        for name in filter(self.site.world.serves, self.site.slurm.nodes):
            self.site.slurm.hear_from(name)
        self.minutes(1)

    def _note_nodes(self):
        still_out = {row[0]: row for row in self.outages if row[3] is None}
        for name, cause in self._causes.items():
            node, vm = self.site.slurm.nodes[name], self.site.vm(name)
            is_open = node.base != "DOWN" and node.flags <= {"CLOUD", "RESERVED"}
            works = is_open and vm is not None and vm["status"] == "RUNNING"
            if not works and name not in still_out:
                self.outages.append([name, cause, self.now, None])
            elif works and name in still_out:
                still_out[name][3] = self.now

    def _note_jobs(self):
        for job in self.site.slurm.jobs.values():
            before = self._runs.get(job.id)
            self._runs[job.id] = job.started
            if before and not job.started:
                self.losses.append([job, before, self.now, None])
            elif job.started != before:  # Its start moves once its nodes have booted.
                for loss in (loss for loss in self.losses if loss[0] is job and loss[3] == before):
                    loss[3] = job.started

    def _kept_idle(self):
        slurm = self.site.slurm
        waiting = (job for job in slurm.jobs.values() if job.state != "RUNNING")
        claims = filter(None, (slurm.reservations.get(f"slurmsync_job_{j.id}") for j in waiting))
        out = {name for name, *_, ended in self.outages if ended is None}
        return [name for claim in claims for name in claim.nodes if name not in out]

    def stop(self, name, cause, stockout_minutes=0):
        event = "preempted" if cause == "preempted" else "guestTerminate"
        self._causes[name] = cause
        self.site.compute.halt(self.site.vm(name), f"compute.instances.{event}")
        if stockout_minutes:
            self.site.compute.start_errors[name] = "ZONE_RESOURCE_POOL_EXHAUSTED"
            self.minutes(stockout_minutes)
            self.site.compute.start_errors.clear()
            self.site.run("retry", "--all")
        self.minutes(8)

    def hang(self, name):
        self._causes[name] = "dead"
        self.site.world.hang(name)
        self.minutes(18)

    def drain(self, name):
        self._causes[name] = "person"
        self.site.slurm.update(name, "drain", "bad cable")
        self.minutes(2)

    def hold(self, name):
        self._causes[name] = "held"
        self.site.run("hold", name)
        self.site.sync()
        self.minutes(2)

    def finish(self, job):
        self.site.slurm.end(job)
        self.minutes(1)

    def hours_out(self, since, until):
        """By nodeset and cause."""
        hours = defaultdict(float)
        for name, cause, began, ended in self.outages:
            seconds = min(ended or until, until) - max(began, since)
            if seconds > 0:
                hours[name.split("-")[1], cause] += seconds / 3600
        return hours


def live_through_a_month(make_site):
    month = Month(make_site)
    site = month.site
    month.skip_to(2)
    month.stop("c-cpu-0", "preempted")
    month.skip_to(3)
    long_job = site.slurm.submit([f"c-gpu-{index}" for index in range(4)])
    month.skip_to(6)
    month.stop("c-gpu-1", "vm_stopped", stockout_minutes=12)
    month.skip_to(9)
    month.finish(long_job)
    month.hang("c-gpu-5")
    month.skip_to(12)
    month.hold("c-gpu-7")
    month.skip_to(13)
    site.run("release", "c-gpu-7")
    month.minutes(4)
    month.skip_to(17)
    month.drain("c-gpu-5")
    month.skip_to(19)
    site.slurm.update("c-gpu-5", "resume")
    month.minutes(3)
    short_job = site.slurm.submit(["c-cpu-0", "c-cpu-1"])
    month.skip_to(20)
    month.stop("c-cpu-0", "preempted", stockout_minutes=5)
    month.finish(short_job)
    month.skip_to(29)
    month.drain("c-gpu-2")
    month.skip_to(30)
    return month
