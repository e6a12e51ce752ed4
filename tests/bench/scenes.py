"""What a pass finds, and the proof that it did what its row says."""

import json
import random
import re
import shutil
from datetime import datetime

import hostlist

from tests.bench import controller
from tests.bench.cluster import SPOT


class Quiet:
    STATE = "IDLE+CLOUD"

    def __init__(self, site):
        self.site = site

    def stage(self):
        pass

    def check(self, report):
        site = self.site
        assert not report["steps"] and not report["notices"], str(report)[:2000]
        assert not site.cloud.mutations(), site.cloud.mutations()[:3]
        if site.case.role == "controller":
            assert report["nodes"]["unchanged"] == site.case.nodes, report["nodes"]
            # Any other flag, even NOT_RESPONDING, would send the pass down a slower path.
            states = set(re.findall(r" State=(\S+)", site.slurm.run("scontrol", "show", "nodes")))
            assert states == {self.STATE}, states


class Silence(Quiet):
    """Every VM runs, and no slurmd answers."""

    STATE = "IDLE+CLOUD+NOT_RESPONDING"

    def __init__(self, site):
        super().__init__(site)
        for nodeset, size in site.sizes.items():
            site.slurm.update(site.node(nodeset, f"[0-{size - 1}]"), "noresp")


class Preemption:
    QUOTAS = False

    def __init__(self, site):
        self.site = site
        if not self.QUOTAS:
            site.compute.quotas.lift()
        # Scattered, as real ones are, so that the hostlists are long.
        self._indexes = random.Random(0).sample(range(site.sizes[SPOT]), site.case.lost)
        self._names = {site.node(SPOT, index) for index in self._indexes}
        # Without the start time that real nodes have, slurmsync would read each VM again.
        controller.register(site.slurm, sorted(self._names))
        self._calm = shutil.copytree(site.state_dir, site.folder / "calm")

    def stage(self):
        site = self.site
        if down := self._down():
            site.slurm.update(hostlist.collect_hostlist(down), "resume")
        # Or slurmsync would remember the last round, and see nodes that keep failing.
        shutil.rmtree(site.state_dir)
        shutil.copytree(self._calm, site.state_dir)
        site.cloud.finish_operations()
        site.compute.operations.clear()
        for index in self._indexes:
            site.compute.halt(site.add_machine(SPOT, index))

    def check(self, report):
        site = self.site
        assert report["nodes"]["preempted"] == site.case.lost, report["nodes"]
        assert self._down() == self._names, "other nodes are DOWN than were preempted"
        assert len(site.cloud.mutations()) == len(self._names), "not one request for each VM"
        site.cloud.finish_operations()
        assert all(site.vm(name)["status"] == "RUNNING" for name in self._names), "not all started"

    def race_window(self):
        """By the debug log: from asking Slurm for the last time until it had taken the DOWNs."""
        asked, window = None, None
        for line in self.site.log_path.read_text().splitlines():
            if "running scontrol -a show nodes" in line:
                asked = _time_of(line)
            elif asked and " DOWN: its Spot VM" in line:
                window = _time_of(line) - asked
        return window.total_seconds()

    def _down(self):
        return {name for name, state in self.site.slurm.states().items() if "DOWN" in state}


class Aftermath(Preemption):
    """Every start has worked, and no slurmd has registered yet."""

    def stage(self):
        super().stage()
        self.site.cloud.calls.clear()
        super().check(self.site.sync().json)

    def check(self, report):
        operations = json.loads((self.site.state_dir / "state.json").read_text())["tables"][
            "operations"
        ]
        assert sum(row["finished"] for row in operations.values()) == len(self._names), (
            "not followed"
        )
        assert not self.site.cloud.mutations()


class Gone(Preemption):
    """With no event to say why, so that each gets a second look."""

    QUOTAS = True

    def stage(self):
        super().stage()
        self.site.compute.operations.clear()
        for name in self._names:
            self.site.compute.remove(self.site.vm(name))

    def check(self, report):
        assert self._down() == self._names, "other nodes are DOWN than have lost their VM"


def _time_of(line):
    return datetime.strptime(line[:23], "%Y-%m-%d %H:%M:%S,%f")
