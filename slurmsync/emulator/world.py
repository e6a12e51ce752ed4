"""A whole made-up cluster: the cloud, Slurm, the programs between them, and a clock to wind."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from slurmsync.clock import Clock
from slurmsync.emulator.cloud import Cloud
from slurmsync.emulator.compute import ZONES
from slurmsync.emulator.protocol import Json
from slurmsync.emulator.slurm import Controller
from slurmsync.emulator.slurm_commands import Commands
from slurmsync.emulator.slurm_records import Node, Size
from slurmsync.host import Finished, Host

_TICK = 10


class SimulatedClock(Clock):
    def __init__(self, start: float = 1_800_000_000) -> None:
        self._start, self._elapsed = start, 0.0

    def now(self) -> float:
        return self._start + self._elapsed

    def monotonic(self) -> float:
        return self._elapsed

    def sleep(self, seconds: float) -> None:
        self._elapsed += seconds


class World:
    def __init__(self, config: Mapping[str, Any], clock: Clock | None = None) -> None:
        self.name: str = config["slurm_cluster_name"]
        self.clock = clock or SimulatedClock()
        self.cloud = Cloud(self.clock, config["project"])
        self.compute = self.cloud.compute
        self.slurm = Controller(self.clock)
        self.commands = Commands(self.slurm)
        self.slurm.resume_program, self.slurm.suspend_program = self._resume, self._suspend
        self.slurm.reboot_program = self._reboot
        self.spot: set[str] = set()  # Nodes whose new VMs are Spot VMs.
        self.never_registers: set[str] = set()
        self.is_cut_off = False  # No slurmd and the controller hear each other.
        self._hung: set[str] = set()  # Boots.
        self.flaws: dict[str, str] = {}  # Why Slurm rejects a node's next registration.
        # What a VM that is made now has. With None it measures up to any size.
        self.hardware_for: Callable[[str], Size | None] = lambda name: None
        self._hardware: dict[str, Size | None] = {}  # By instance id.
        self.boot_seconds = 30.0
        self._boots: dict[str, tuple[str, float | None]] = {}  # Which boot, and when it is over.
        self.static: set[str] = set()
        self.commands.excluded_in_files = self.static.copy
        self.define_nodes(config)

    def define_nodes(self, config: Mapping[str, Any]) -> None:
        for kind in ("nodeset", "nodeset_tpu"):
            for nodeset, entry in (config.get(kind) or {}).items():
                static = entry.get("node_count_static") or 0
                for index in range(static + (entry.get("node_count_dynamic_max") or 0)):
                    name = f"{self.name}-{nodeset}-{index}"
                    self.slurm.nodes.setdefault(name, Node(name))
                    if index < static:
                        self.static.add(name)
                        self.slurm.never_suspended.add(name)

    def add_vm(self, name: str, **options: Any) -> Json:
        options.setdefault("spot", name in self.spot)
        options.setdefault("bucket", self.cloud.attributes.get("slurm_bucket_path", ""))
        vm = self.compute.add_instance(name, self.name, **options)
        self._hardware[vm["id"]] = self.hardware_for(name)
        return vm

    def bring_up(self, name: str, **options: Any) -> Json:
        """A node that has been in service for a while."""
        instance = self.add_vm(name, **options)
        self.slurm.register(name)
        self.slurm.nodes[name].slurmd_started = self.clock.now() - options.get("age", 3600) + 30
        self._boots[name] = (self._boot_of(instance), None)
        return instance

    def serves(self, name: str) -> bool:
        """Whether a slurmd is alive on this node."""
        boot = self._current_boot(name)
        return boot is not None and self._boots.get(name) == (boot, None) and boot not in self._hung

    def is_hung(self, name: str) -> bool:
        return self._current_boot(name) in self._hung

    def hang(self, name: str) -> None:
        """Its slurmd answers no more, until its VM boots again."""
        self._hung.add(self._current_boot(name) or "")

    def advance(self, seconds: float) -> None:
        while seconds > 0:
            self.clock.sleep(min(seconds, _TICK))
            seconds -= _TICK
            self.tick()

    def tick(self) -> None:
        self.cloud.finish_operations()
        for name in self.slurm.nodes:
            self._run_slurmd(name)
        if self.commands.is_up:
            self._end_empty_jobs()
            self.slurm.tick()

    def _end_empty_jobs(self) -> None:
        for job in self.slurm.jobs.values():
            if job.command == ["true"] and job.state == "RUNNING" and self.serves(job.nodes[0]):
                self.slurm.end(job)

    def _current_boot(self, name: str) -> str | None:
        if tpu := self.cloud.tpus.backing(name):
            return tpu["id"] if tpu["state"] == "READY" else None
        instance = self.compute.find(name)
        return self._boot_of(instance) if instance and instance["status"] == "RUNNING" else None

    def _boot_of(self, instance: Json) -> str:
        reboots = self.cloud.remedies.boots[instance["id"]]
        return f"{instance['id']} {instance.get('lastStartTimestamp')} {reboots}"

    def _run_slurmd(self, name: str) -> None:
        boot = self._current_boot(name)
        if boot is None or boot in self._hung or name in self.never_registers or self.is_cut_off:
            return
        known, ready = self._boots.get(name, ("", None))
        if known != boot:
            self._boots[name] = (boot, self.clock.now() + self.boot_seconds)
        elif ready is None:
            self.slurm.hear_from(name)
        elif ready <= self.clock.now() and self.commands.is_up:
            self._boots[name] = (boot, None)
            self.slurm.register(name, self.flaws.get(name, "") or self._shortfall(name))

    def resize(self, sizes: Mapping[str, Size]) -> None:
        """As slurmctld starts on files with these sizes, and the slurmds register with it."""
        for name in sorted(sizes.keys() & self.slurm.nodes.keys()):
            if sizes[name] != self.slurm.nodes[name].size:
                self.slurm.resize(name, sizes[name])
                if self.serves(name) and self.slurm.nodes[name].is_powered:
                    self.slurm.validate(name, self._shortfall(name))

    def _shortfall(self, name: str) -> str:
        vm = self.compute.find(name)
        hardware = self._hardware.get(vm["id"]) if vm else None
        return hardware.shortfall(self.slurm.nodes[name].size) if hardware else ""

    def _resume(self, name: str) -> None:
        compute = self.compute
        if code := compute.start_errors.get(name) or compute.start_errors.get(ZONES[0]):
            refused = compute.record("insert", f"zones/{ZONES[0]}/{name}", "0")
            refused["error"] = {"errors": [{"code": code, "message": "No VM was made."}]}
            self.slurm.update(name, "down", f"GCP Error: {code}")
        elif compute.find(name) is None:
            instance = self.add_vm(name, age=0)
            compute.record("insert", compute.key(instance), instance["id"])

    def _reboot(self, name: str) -> None:
        if (instance := self.compute.find(name)) and self.serves(name) and not self.is_cut_off:
            self.cloud.remedies.boots[instance["id"]] += 1

    def _suspend(self, name: str) -> None:
        instance = self.compute.find(name)
        if instance and not instance.get("deletionProtection"):
            self.compute.remove(instance)


class WorldHost(Host):
    """A controller in that world. Only Slurm's commands, DNS and the clock are not real."""

    def __init__(self, world: World, environ: Mapping[str, str]) -> None:
        super().__init__()
        self.world, self.clock, self.environ = world, world.clock, environ
        self.name = f"{world.name}-controller"
        self.addresses = {self.name: "10.0.0.2"}

    def full_name(self) -> str:
        return f"{self.name}.internal"

    def address_of(self, name: str) -> str:
        return self.addresses.get(name, "")

    def run(self, argv: Sequence[str], env: Mapping[str, str], timeout: float) -> Finished:
        with self.world.cloud.lock:
            return self.world.commands.run(argv)
