"""Judges each write of one process as it lands, and tells harm from a race."""

import re
from datetime import datetime
from typing import NamedTuple

import hostlist

from tests.soak.harm import harm_of
from tests.soak.journal import Journal
from tests.soak.record import Race, Violation
from tests.soak.site import SLICE, node_names
from tests.soak.truth import MachineFacts, NodeFacts, machines_of, nodes_of, vm_facts, workers_of
from tests.soak.world import is_live

# The most seconds from a side's last read to the sending of a write that a race can excuse.
RACE_BOUNDS = {"Slurm": 1.0, "the cloud": 50.0, "a hold": 0.0}
_BLIND_PATIENCE = 600
_OF_VMS = {"start": "start", "delete": "delete", "reportHostAsFaulty": "report_host"}
_OF_VMS |= {"reset": "reset", "performMaintenance": "perform_maintenance"}
_REMEDIES = ("reset", "perform_maintenance", "reboot", "resume", "power_down", "undrain")


class Reading(NamedTuple):
    """What was true when a read was answered, whatever the answer said."""

    at: float
    facts: object


def _claimed(fields):
    """The job whose claim a command is about."""
    name = fields.get("reservationname", "")
    return name.removeprefix("slurmsync_job_") if name.startswith("slurmsync_job_") else ""


class Judge:
    def __init__(self, world):
        self.world = world
        self._nodes = Reading(float("-inf"), {})
        self._machines = {}  # A reading by name.
        self._in_reply = {}  # The same, until the reply has arrived.
        self._sent = Reading(0, frozenset())  # The holds, as the current call left.
        self._asked_why, self._told_why = False, set()  # The stopped VMs whose events were read.
        self._told_in_reply = set()
        self._paused_as_sent = self._has_restarted = False
        self._asked_slurm = False  # Where jobs run, and has had no answer since.
        self._pinged = self._is_a_rescue = False  # Likewise, and as it was at a restart.
        self.journal = Journal(world)

    def call_leaves(self, target):
        self._sent = Reading(self.world.clock.monotonic(), self.world.held())
        self._in_reply, self._told_in_reply = {}, set()
        self._paused_as_sent = self.world.paused
        self.journal.catch_up()
        self._asked_slurm |= target == "squeue -a -h -o"
        self._pinged |= target == "scontrol ping"
        self._asked_why |= target.endswith("/operations") or "batch" in target

    def reply_arrives(self):
        self._machines |= self._in_reply
        self._told_why |= self._told_in_reply

    def slurm_is_read(self):
        self._nodes = Reading(self.world.clock.monotonic(), nodes_of(self.world))
        self._asked_slurm = False

    def controller_answers(self):
        self._pinged = False

    def file_is_refused(self, name):
        self.journal.is_refused |= name.startswith(("journal", ".journal", "lock", ".slurmsync"))

    def controller_restarts(self):
        """The restart that was confirmed by the last read of Slurm is the next call."""
        world, self._is_a_rescue = self.world, self._pinged
        self._count("restart", ["slurmctld"])
        self._has_restarted = True
        going = set(world.our_nodes()) - set(node_names(world.site.installed()))
        at_stake = sorted(going | world.resized_by_a_restart())
        for name in (name for name in at_stake if nodes_of(world)[name].has_job):
            at, seen = self._nodes
            if self._asked_slurm:  # It has given the controller up for dead.
                world.record.blind_restarts += 1
            elif self._sent.at - at <= RACE_BOUNDS["Slurm"] and not seen[name].has_job:
                world.record.races.append(
                    Race("Slurm", self._sent.at - at, world.clock.monotonic() - at)
                )
            else:
                raise Violation("a restart ends a job", [name])

    def command_lands(self, words):
        fields = dict(word.removeprefix("--").split("=", 1) for word in words if "=" in word)
        match words:
            case ["scontrol", "reconfigure"]:
                # The manual: a reconfigure finishes its restart. That ends with one reload.
                self._paused_as_sent &= not self._has_restarted
                self._has_restarted = False
                self._count("reload", ["slurmctld"])
            case ["scontrol", "create" | "update", *_] if _claimed(fields) and "nodes" in fields:
                self._judge_claim(_claimed(fields), hostlist.expand_hostlist(fields["nodes"]))
            case ["scontrol", "delete", _] if _claimed(fields):
                self._count("unclaim", [_claimed(fields)])
            case ["scontrol", "requeue", number]:
                self._judge_requeue(int(number))
            case ["scontrol", "create", *_]:
                self._count("reserve", [fields["nodes"]])
            case ["scontrol", "delete", _]:
                self._judge("unreserve", [fields["reservationname"].rpartition("_")[0]])
            case ["scontrol", "reboot", names]:
                self._judge("reboot", hostlist.expand_hostlist(names))
            case ["sbatch", *_]:
                self._judge("submit", [fields["nodelist"]])
            case ["scancel", _, number] if job := self.world.slurm.jobs.get(int(number)):
                self._count("cancel", job.nodes)
                if not job.command:
                    raise Violation("a user's job is cancelled", job.nodes)
            case ["scontrol", "update", *_] if "jobid" in fields:
                action = "expedite" if "starttime" in fields else "unclaim"
                self._count("comment" if "admincomment" in fields else action, [fields["jobid"]])
            case ["scontrol", "update", *_] if "nodename" not in fields:
                self._judge_exclusions(fields)
            case ["scontrol", "update", *_] if "topology" in fields:
                self._count("place", hostlist.expand_hostlist(fields["nodename"]))
            case ["scontrol", "update", *_]:
                names = hostlist.expand_hostlist(fields["nodename"])
                self._judge(fields["state"], names, fields.get("reason", "")[1:-1])
                if fields["state"] == "drain":
                    is_ours = fields["reason"][1:].startswith("slurmsync")
                    self.world.drainers |= dict.fromkeys(
                        names, "slurmsync" if is_ours else "person"
                    )

    def _judge_claim(self, job, names):
        self._count("claim", [job])
        if foreign := sorted(self.world.foreign.intersection(names)):
            raise Violation("something foreign gets a claim", foreign)

    def _judge_requeue(self, number):
        world, job = self.world, self.world.slurm.jobs[number]
        self._count("requeue", [str(number)])
        if job.state == "RUNNING" and world.script_lives(job):
            raise Violation("a job whose script lives is requeued", job.nodes)

    def _judge_exclusions(self, fields):
        ((key, names),) = fields.items()
        self._count("spare" if key.endswith("+") else "unspare", hostlist.expand_hostlist(names))
        spared = {*self._sent.facts, *node_names(self.world.site.config, True), *self.world.foreign}
        exposed = spared.intersection(hostlist.expand_hostlist(fields.get("SuspendExcNodes-", "")))
        if exposed:
            raise Violation("a node that must stay up is left to power saving", sorted(exposed))

    def request_lands(self, request):
        world, path = self.world, request.path
        kind, action = f".{request.method}".split(".")[-2:]
        if kind == "resourcePolicies" and action == "delete":
            self._judge_policy(path["resourcePolicy"])
        elif kind == "instances" and action in _OF_VMS:
            for vm in world.compute.instances.values():
                if path["instance"] in (vm["id"], vm["name"]) and vm["zone"].endswith(path["zone"]):
                    self._judge(_OF_VMS[action], [vm["name"]])
        elif action == "setDeletionProtection":
            vms = world.compute.instances.values()
            names = [vm["name"] for vm in vms if path["resource"] in (vm["id"], vm["name"])]
            if names:
                self._count(
                    "protect" if request.query["deletionProtection"] == "true" else "unprotect",
                    names,
                )
        elif kind == "nodes" and action != "list":
            if tpu := world.cloud.tpus.nodes.get(path["nodesId"]):
                self._judge(action, workers_of(tpu))
        elif kind in ("instances", "nodes") and action != "getSerialPortOutput":
            self._note_machines(request, is_tpu=kind == "nodes")

    def operations_are_read(self, request):
        """In whole, and from before the time at which a person stopped these VMs."""
        query, world = request.query["filter"], self.world
        since = datetime.fromisoformat(re.search(r'> "([^"]+)', query)[1]).timestamp()
        for vm in world.compute.instances.values():
            asked = vm["id"] in query if "targetId" in query else '"stop"' in query
            if asked and vm["zone"].endswith(request.path["zone"]):
                self._told_in_reply |= (
                    {vm["id"]} if since < world.stopped_by_people.get(vm["id"], 0) else set()
                )

    def _note_machines(self, request, is_tpu):
        world, now = self.world, self.world.clock.monotonic()
        if name := request.path.get("instance"):
            vm = world.compute.find(name)
            facts = vm_facts(world, vm) if vm else MachineFacts()
            if facts.zone in ("", request.path["zone"]):
                self._in_reply[name] = Reading(now, facts)
        elif "pageToken" not in request.query:
            machines = machines_of(world)
            for name in SLICE if is_tpu else {*world.slurm.nodes, *machines}.difference(SLICE):
                self._in_reply[name] = Reading(now, machines.get(name, MachineFacts()))

    def _count(self, action, names):
        self.world.record.writes[action] += len(names)
        self.world.note(f"write: {action} {' '.join(names)}")
        if self._paused_as_sent and not self._keeps_a_hold(action, names):
            raise Violation(f"a {action} is sent during a pause", names)
        self.journal.check(action, names, self._is_a_rescue or self._pinged)
        if foreign := sorted(self.world.foreign.intersection(names)):
            raise Violation(f"something foreign gets a {action}", foreign)

    def _keeps_a_hold(self, action, names):
        """The manual: a pause does not stop these. A hold may have ended as the step was sent."""
        return action in ("drain", "protect", "spare") and self.world.ever_held.issuperset(names)

    def _judge_policy(self, name):
        self._count("delete_policy", [name])
        if is_live(self.world.policy_jobs[name]):
            raise Violation("a live job's policy is deleted", [name])

    def _judge(self, action, names, reason=""):
        self._count(action, names)
        nodes, machines = nodes_of(self.world), machines_of(self.world)
        for name in names:
            node, machine = nodes.get(name, NodeFacts()), machines.get(name, MachineFacts())
            self._judge_one(action, reason, name, node, machine)
            self.world.remedied |= {name} if action in _REMEDIES else set()
            if (action, machine.status) == ("report_host", "RUNNING"):  # Google takes no other.
                self.world.reported[name] = self.world.run_of(name)
            returns = (action, node.drainer, machine.status) == ("resume", "repair", "RUNNING")
            if returns and self.world.reported.get(name) == self.world.run_of(name):
                raise Violation("a node is resumed on its faulty host", [name])

    def _judge_one(self, action, reason, name, node, machine):
        world = self.world
        facts = {"Slurm": node, "the cloud": machine, "a hold": name in world.held()}

        def harm(changes):
            young = world.clock.now() - world.site.settings["orphan_grace"]
            return harm_of(action, reason, *(facts | changes).values(), young)

        if not (what := harm({})):
            return
        if machine.stopped_by_person and not facts["a hold"] and self._is_blind(name, machine):
            world.record.blind_starts += 1
        elif race := self._race(name, what, harm):
            world.record.races.append(race)
            world.note(f"race with {race.side}: {what}: {name}")
        else:
            world.note(f"truth: {node} {machine}")
            raise Violation(what, [name])
        if what == "Slurm's drain loses its reason" and reason.startswith("slurmsync"):
            world.drainers[name] = "person"  # Nothing tells it from a person's any more.

    def _race(self, name, what, harm):
        """It is one if the harm would not be done had things stayed as they last were read."""
        readings = {
            "Slurm": Reading(self._nodes.at, self._nodes.facts.get(name, NodeFacts())),
            "the cloud": self._machines.get(name, Reading(float("-inf"), None)),
            "a hold": Reading(self._sent.at, name in self._sent.facts),
        }
        unchanged = {}
        for side, (at, facts) in readings.items():
            if self._sent.at - at <= RACE_BOUNDS[side]:
                unchanged[side] = facts
                if harm(unchanged) != what:
                    return Race(side, self._sent.at - at, self.world.clock.monotonic() - at)
        return None

    def _is_blind(self, name, machine):
        """A Spot VM is recovered after ten minutes if why it stopped cannot be read."""
        world = self.world
        waited = world.clock.now() - world.stopped_by_people[machine.id]
        unreadable = self._asked_why and machine.id not in self._told_why
        return name in world.spot and unreadable and waited >= _BLIND_PATIENCE
