"""Holds the emulator's Slurm model to the real controller: both get the same random story."""

import os
import re
import subprocess
import time
from random import Random

import pytest

from slurmsync.emulator.slurm import ACTIVE, Controller, Node
from slurmsync.emulator.slurm_commands import Commands
from slurmsync.emulator.world import SimulatedClock

UPDATES = ["down", "drain", "undrain", "resume", "idle", "power_up", "power_down"]
UPDATES += ["power_down_force"]
# Each with its own terms. In the last, a boot or a power-down times out within its turn.
PARTITIONS = {
    "plain": "",
    "exclusive": "PowerDownOnIdle=YES",
    "hasty": "ResumeTimeout=2 SuspendTimeout=2",
}
EACH, TURNS = 14, 9
# Slurm takes in a round of pings only once it has given up on the dead, after 10 s. An answer
# from before a slurmd's end would then bring its node back from DOWN.
LAST_ANSWER_COUNTS = 11
SEEDS = range(int(os.environ.get("SLURMSYNC_TEST_SEEDS", 1)))


class Both:
    def __init__(self, slurm):
        self.real, self.model = slurm, Controller(SimulatedClock())
        self.model.version = slurm.version
        self.model.resume_timeout = self.model.suspend_timeout = float("inf")
        self.commands, self.jobs, self.stories, self.wrong = Commands(self.model), {}, {}, {}
        lines = []
        for kind, terms in PARTITIONS.items():
            lines.append(f"PartitionName={kind} Nodes={kind}[0-{EACH - 1}] {terms}")
            for name in (f"{kind}{index}" for index in range(EACH)):
                timeouts = 2 if kind == "hasty" else None
                self.model.nodes[name] = Node(
                    name, exclusive=kind == "exclusive", timeouts=timeouts
                )
                self.stories[name] = []
        slurm.start(
            ",".join(self.model.nodes), partitions=lines, each="TmpDisk=1", MessageTimeout=25
        )

    def choices(self, node):
        is_booting, has_slurmd = "POWERING_UP" in node.flags, node.name in self.real.slurmds
        boots = (["boot"] * 6 + ["boot_badly"] * 2) * is_booting
        updates = [*UPDATES, "unreserve" if node.name in self.model.reservations else "reserve"]
        if node.name in self.jobs:  # `idle` is never sent to a node with a job.
            others = [word for word in updates if word != "idle"]
            return others + ["finish"] * 3 * (has_slurmd or is_booting) + boots
        # Nor does anything wait for an answer from a slurmd that is dead.
        return updates + ["job"] * 3 * (has_slurmd or not node.is_powered) + boots

    def do(self, name, word):
        real, model = self.real, self.model
        self.stories[name].append(word)
        if word == "boot":
            real.start_slurmd(name)
            model.register(name)
        elif word == "boot_badly":
            real.start_slurmd(name, *real.without_a_disk())
            model.register(name, "Low TmpDisk")
        elif word == "job":
            job = real.submit(name, "-p", name.rstrip("0123456789"), "--no-requeue", wait=False)
            self.jobs[name] = job, model.submit([name], requeue=False)
        elif word == "finish":
            self.cancel(name)
        else:
            argv = self.command(name, word)
            status = subprocess.run(argv, env=real.env, capture_output=True, check=False).returncode
            if self.commands.run(argv).status != status:
                self.wrong.setdefault(
                    name, f"{self.stories[name]}: Slurm's exit status is {status}"
                )

    def command(self, name, word):
        if word == "unreserve":
            return ["scontrol", "delete", f"reservationname={name}"]
        if word == "reserve":
            terms = ["users=root", "starttime=now", "duration=infinite", "flags=maint,ignore_jobs"]
            what = [f"reservationname={name}", f"nodes={name}"]
            return ["scontrol", "create", "reservation", *what, *terms]
        because = [f"reason=why{len(self.stories[name])}"] * (word in ("down", "drain", "fail"))
        return ["scontrol", "update", f"nodename={name}", f"state={word}", *because]

    def cancel(self, name):
        job, modelled = self.jobs.pop(name)
        self.real.run("scancel", "--quiet", job)
        self.model.end(modelled, "CANCELLED")

    def differences(self):
        text, jobs = self.real.run("scontrol", "show", "nodes"), self.real.jobs()
        found = {}
        for record in filter(str.strip, text.split("\n\n")):
            name, state = re.search(r"NodeName=(\S+).*?State=(\S+)", record, re.S).groups()
            reason = re.search(r"Reason=(.*) \[", record)
            node, (job, modelled) = self.model.nodes[name], self.jobs.get(name, ("", None))
            theirs = view(state.split("+"), reason[1] if reason else "", jobs.get(job))
            ours = view([node.base, *node.flags], node.reason, modelled and modelled.state)
            if theirs != ours and name not in self.wrong:
                found[name] = f"{self.stories[name]}: Slurm has {theirs}, the model {ours}"
        return found

    def settle(self):
        for _ in range(4):
            self.model.tick()
            self.model.clock.sleep(3)
        time.sleep(4)  # So that nothing agrees only on its way somewhere else.
        give_up = time.monotonic() + 8
        while (found := self.differences()) and time.monotonic() < give_up:
            time.sleep(0.5)
        self.wrong |= found


def view(state, reason, job):
    # On a node that is on, NOT_RESPONDING comes and goes with the pings.
    ignored = {"CLOUD", "PLANNED", *(() if "POWERED_DOWN" in state else ["NOT_RESPONDING"])}
    return "+".join(sorted(set(state) - ignored)), reason, job in ACTIVE


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.on_slurm("forky", "trixie")
def test_states_and_reasons_agree_after_every_turn(slurm, seed):
    both, random = Both(slurm), Random(seed)
    for turn in range(TURNS):
        nodes = both.model.nodes
        words = {name: random.choice(both.choices(nodes[name])) for name in nodes}
        # As when a VM is lost or deleted. A slurmd that lived on would bring its node back.
        for name in list(slurm.slurmds):
            if words[name] == "down" or not nodes[name].is_powered:
                slurm.kill_slurmd(name)
        time.sleep(LAST_ANSWER_COUNTS)
        for name in nodes.keys() - both.wrong.keys():
            both.do(name, words[name])
        both.settle()
        for name in [name for name, (_, job) in both.jobs.items() if job.state not in ACTIVE]:
            both.cancel(name)
        if turn % 3 == 2:
            slurm.reload()
            both.model.reload(set())
            for story in both.stories.values():
                story.append("reload")
            both.settle()
    assert not both.wrong, "\n".join(f"{name} {what}" for name, what in sorted(both.wrong.items()))


@pytest.mark.on_slurm("forky")
def test_they_agree_on_what_a_reboot_leaves_of_a_persons_word(slurm):
    both = Both(slurm)
    words = {f"plain{index}": word for index, word in enumerate(["", "drain", "fail", "down"])}
    slurm.boot(",".join(words))
    slurm.tell_boots_apart()
    for name in words:
        both.model.register(name)
        both.do(name, "drain")
        slurm.run("scontrol", "reboot", name)
        both.model.reboot(name)
    slurm.wait_until(",".join(words), "DOWN", "DRAIN", "REBOOT_ISSUED")
    for name, word in words.items():
        slurm.kill_slurmd(name)
        if word:
            both.do(name, word)
    slurm.tell_boots_apart()
    for name in words:
        both.do(name, "boot")
    both.settle()
    assert not both.wrong, "\n".join(f"{name} {what}" for name, what in sorted(both.wrong.items()))
