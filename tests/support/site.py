"""A cluster for one test, and slurmsync's command line run against it."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import yaml

from slurmsync import cli
from slurmsync.clock import Clock
from slurmsync.emulator.cloud import Cloud
from slurmsync.emulator.world import World, WorldHost
from slurmsync.host import Host
from slurmsync.model.hostlists import compress

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"
SUBNETWORK = "projects/p/regions/us-central1/subnetworks/net"


def nodeset(static=0, dynamic=0, **more):
    counts = {"node_count_static": static, "node_count_dynamic_max": dynamic}
    return {**counts, "subnetwork": SUBNETWORK, **more}


def cluster_config(dynamic=8, static=0, **more):
    nodesets = {"n": nodeset(static, dynamic)}
    return {"slurm_cluster_name": "c", "project": "p", "nodeset": nodesets, **more}


def sample_config(name):
    return yaml.safe_load((SAMPLES / "configs" / name / "config.yaml").read_text())


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def steps(self, *outcomes):
        """Such as {"down c-n-[0-1]"}; by default those that were sent or seen to work."""
        names = {}
        for step in self.json["steps"]:
            if step["outcome"] in (outcomes or ("done", "requested")):
                names.setdefault(step["action"], []).extend(step["names"])
        return {f"{action} {compress(names[action])}" for action in names}


class Site:
    def __init__(self, folder, config, cloud, host):
        self.folder, self.cloud, self.compute, self.host = folder, cloud, cloud.compute, host
        self.config_path = folder / "config.yaml"
        self.state_dir = folder / ".slurmsync"
        self.log_path = folder / "log" / "slurmsync.log"
        self.config = config | {"slurm_log_dir": str(self.log_path.parent)}
        self.configure()
        self._settings = {}
        self.set(pid_file=str(folder / "slurmsync.pid"))

    def configure(self, **changes):
        self.config |= changes
        self.config_path.write_text(yaml.safe_dump(self.config))

    def set(self, **settings):
        self._settings |= settings
        (self.folder / "slurmsync.yaml").write_text(yaml.safe_dump(self._settings))

    def run(self, *arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = cli.main(["--config", str(self.config_path), *arguments], self.host)
        assert "a bug in slurmsync" not in err.getvalue(), err.getvalue()
        return Result(status, out.getvalue(), err.getvalue())

    def sync(self, *arguments):
        return self.run("--json", *arguments)

    def history(self, *arguments):
        """Such as [("delete", "c-n-0", "requested")]. Findings are left out."""
        lines = self.run("history", "--json", *arguments).json["history"]
        return [
            (line["action"], line["name"], line["outcome"])
            for line in lines
            if line["topic"] != "finding"
        ]

    def files(self, folder="."):
        paths = (self.folder / folder).rglob("*")
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def vm(self, name):
        return self.compute.find(name)

    def calls(self, suffix):
        return [call for call in self.cloud.calls if call.method.endswith(suffix)]


class ModelSite(Site):
    """Slurm is the model and the clock is simulated. Google's client still talks HTTP."""

    def __init__(self, folder, config, server):
        self.world = World(config)
        self.slurm, self.commands = self.world.slurm, self.world.commands
        server.cloud = self.world.cloud
        super().__init__(folder, config, self.world.cloud, WorldHost(self.world, dict(os.environ)))

    def up(self, *indexes, **options):
        return [self.world.bring_up(f"c-n-{index}", **options) for index in indexes]

    def stray(self, name, **options):
        """A VM on which no slurmd will start."""
        self.world.never_registers.add(name)
        return self.world.add_vm(name, **options)

    def force(self, name, state, reason=""):
        node = self.slurm.nodes[name]
        node.base, *flags = state.split("+")
        node.flags, node.reason = {"CLOUD", *flags}, reason
        node.changed = self.world.clock.now()

    def state(self, name):
        return self.slurm.nodes[name].state.replace("+NOT_RESPONDING", "")

    def minutes(self, number):
        """A pass, then a minute, that many times."""
        results = []
        for _ in range(number):
            results.append(self.sync())
            self.world.advance(60)
        return results

    def put_clock_ahead(self, seconds):
        """Of Google's."""
        clock = self.world.clock
        self.host.clock = SimpleNamespace(
            now=lambda: clock.now() + seconds, monotonic=clock.monotonic, sleep=clock.sleep
        )

    def writes(self):
        return len(self.cloud.mutations()) + len(self.commands.updates())

    def before_command(self, word, effect, skip=0):
        """Run `effect` once, just before a command with this word. It may return its result."""
        run, seen = self.commands.run, []

        def intercepted(argv):
            if word in argv:
                seen.append(argv)
                if len(seen) == skip + 1 and (result := effect()):
                    return result
            return run(argv)

        self.commands.run = intercepted


def every_sleep(site, effect):
    """Keeps the world going while a command sleeps."""
    clock, sleep = site.world.clock, site.world.clock.sleep

    def sleep_and_tick(seconds):
        sleep(seconds)
        site.world.tick()
        effect(clock.monotonic())

    clock.sleep = sleep_and_tick


class RealSite(Site):
    """Real Slurm, the real clock, and unless `in_process`, slurmsync in a process of its own."""

    def __init__(self, folder, config, server, slurm, in_process=False):
        self.slurm, self._in_process = slurm, in_process
        server.cloud = Cloud(Clock(), config["project"])
        self.env = os.environ | {"SLURM_CONF": str(slurm.conf)}
        self.program = [sys.executable, "-m", "slurmsync"]
        super().__init__(folder, config | {"slurm_bin_dir": str(slurm.bin)}, server.cloud, Host())
        self.host.environ = self.env

    def add_vm(self, name, **options):
        return self.compute.add_instance(name, self.config["slurm_cluster_name"], **options)

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [*self.program, "--config", str(self.config_path), *arguments],
            env=self.env,
            cwd=self.folder,
            stderr=subprocess.PIPE,
            text=True,
            **{"stdout": subprocess.PIPE} | options,
        )

    def run(self, *arguments, **options):
        if self._in_process:
            return super().run(*arguments, **options)
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=100)
        return Result(process.returncode, out, err)
