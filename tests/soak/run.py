"""One run: a storm of events and faults, and then a calm in which the cluster must come right."""

import tempfile
import traceback
from functools import partial
from pathlib import Path
from random import Random

import tests.support.guard.sitecustomize  # noqa: F401
from tests.soak.accounting import account_for_every_node, judge_the_all_clear
from tests.soak.convergence import MOST_PASSES, QUIET_PASSES, wrongs
from tests.soak.events import something_happens
from tests.soak.faults import Faults
from tests.soak.model import ModelWorld
from tests.soak.people import (
    end_failed_trials,
    end_holds_on_maintenance,
    end_rolls,
    end_short_holds,
    unpause,
)
from tests.soak.process import Process
from tests.soak.record import Record, Violation
from tests.soak.site import FEWEST, Site, choose_settings
from tests.soak.world import is_live

_FAULT_RATES = (0.1, 0.3, 0.5, 0.6)
_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # There, fsync costs nothing.
_VERSIONS = ("24.11.5", "26.05.5")


def simulate(seed, stormy_passes=80, focus=()):
    """The record of a run, which ends at its first violation."""
    random, record = Random(seed), Record(seed)
    version, split = _VERSIONS[seed % 2], bool(seed // 2 % 2)
    record.kind = f"{version} with the {'split' if split else 'single-file'} layout"
    with tempfile.TemporaryDirectory(prefix="slurmsync-soak-", dir=_MEMORY) as folder:
        site = Site(Path(folder), choose_settings(random), split)
        site.install()
        world = ModelWorld(site, random, record, version)
        world.focus, next_pass = focus, partial(calm_pass, world)
        try:
            set_up(world)
            for _ in range(stormy_passes):
                stormy_pass(world)
            end_faults(world)
            account_for_every_node(world, next_pass, MOST_PASSES * 60)
            end_troubles(world)
            end_holds_on_maintenance(world)
            _converge(world)
            account_for_every_node(world, next_pass, MOST_PASSES * 60)
        except Violation as violation:
            record.violation, record.suspects = str(violation), violation.names
        except Exception:  # It must name its seed, and not end the other runs.
            record.violation = f"the soak itself failed: {traceback.format_exc()}"
    return record


def _pass(world, faults, *arguments):
    world.record.passes += 1
    Process(world, faults).execute(*arguments)


def set_up(world):
    world.site.publish(FEWEST + 2)
    _pass(world, Faults(world))
    world.site.publish(FEWEST + 1)
    world.program_failures = 0.1


def stormy_pass(world):
    past = {key: dict(vm) for key, vm in world.compute.instances.items()}
    for _ in range(2):
        world.advance(world.random.uniform(5, 45) * world.pace)
        something_happens(world)
    _pass(world, _stormy(world, past, may_overlap=True))
    if world.record.passes % 4 == 0:
        judge_the_all_clear(world)


def _stormy(world, past, may_overlap):
    def meanwhile():
        chance = world.random.random()
        if chance < 0.05:
            something_happens(world)
        elif chance < 0.053 and may_overlap:
            world.strike("two passes at once")
            _pass(world, _stormy(world, past, may_overlap=False), "--force")

    return Faults(world, world.random.choice(_FAULT_RATES), meanwhile, past)


def end_faults(world):
    """Calls work again, but what is wrong with nodes and VMs stays."""
    world.note("the faults end")
    world.program_failures = 0
    world.set_skew(0)
    world.commands.is_up = True
    world.compute.unreachable.clear()
    unpause(world)
    end_short_holds(world)


def end_troubles(world):
    world.note("the calm begins")
    world.mend_everything()
    world.advance(60 * world.pace)  # A VM is not healthy until its mended slurmd has had its say.
    end_rolls(world)
    end_failed_trials(world)
    calm_pass(world)  # A `retry` asks for steps, which only a pass can take.


def calm_pass(world):
    _pass(world, Faults(world))
    if world.record.passes % 3 == 0:
        judge_the_all_clear(world)
    world.advance(60 * world.pace)


def _converge(world):
    record, world.slurm.suspend_time = world.record, float("inf")
    # A job's end is an event too, and may call for a write.
    while (wrong := wrongs(world)) or any(map(is_live, world.slurm.jobs.values())):
        if record.passes_to_converge == MOST_PASSES:
            for name, what in wrong.items():
                world.note(f"truth: {name} {what}")
            raise Violation(f"not right after {MOST_PASSES} passes", list(wrong))
        record.passes_to_converge += 1
        end_failed_trials(world)
        calm_pass(world)
    writes = record.writes.total()
    for _ in range(QUIET_PASSES):
        calm_pass(world)
        if record.writes.total() > writes:
            raise Violation("a cluster that is right gets a write")
    if wrong := wrongs(world):
        raise Violation("a cluster that was right is so no longer", list(wrong))
