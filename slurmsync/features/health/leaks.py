"""VMs that cost money and that no remedy is for. They are reported, and with `clean_up` removed."""

from collections.abc import Iterable
from typing import NamedTuple

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.state import Trouble
from slurmsync.features.nodes.stops import Stops
from slurmsync.model.action import Action, Risk, Topic
from slurmsync.model.finding import THE_NODE, THE_VM, Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import StopCause, nodes_sharing
from slurmsync.model.node import Flag, NodeStatus
from slurmsync.model.verdict import Verdict, ask_for, leave

_OF_TPUS = (Trouble.DEAD, Trouble.FAULT)  # A TPU can be neither reset nor replaced alone.


class LeaksRule(NamedTuple):
    fleet: Fleet
    health: Health
    stops: Stops

    def candidates(self) -> Iterable[str]:
        known = self.fleet.nodes.keys() | self.fleet.without_node
        kinds = tuple(each.name for each in (Trouble.STOPPED, Trouble.BOOTING, *_OF_TPUS))
        troubles = self.health.state.troubles
        return (n for n in troubles if troubles[n].what.startswith(kinds) and n in known)

    def judge(self, name: str, verdict: Verdict) -> Verdict:
        leak = self._leak_of(name)
        if leak is None:
            return verdict
        notice = self._notice(leak)
        if verdict.action or verdict.status not in (NodeStatus.unchanged, NodeStatus.unknown):
            return verdict.telling(notice)
        why = "it is stuck booting" if leak is Trouble.BOOTING else leak.value
        only_told = verdict if verdict.status is NodeStatus.unknown else leave(why, notice)
        if not (self.fleet.settings_of(name).clean_up and self._is_ripe(name, leak)):
            return only_told
        if leak is Trouble.BOOTING and self._is_cut_off():
            return only_told
        action = Action.POWER_DOWN_FORCE if leak is Trouble.BOOTING else Action.DELETE
        due = self.health.since(name, leak) + self.fleet.settings_of(name).clean_up_grace
        clean_up = ask_for(action, Topic.LEAK, why, risk=Risk.DELETE, at=due)
        # The gate's guards refuse this under a job or a person's drain. Then it is only told.
        return clean_up.telling(notice).or_else(only_told)

    def _leak_of(self, name: str) -> Trouble | None:
        trouble, machine = self.health.trouble_with(name), self.fleet.machines.get(name)
        is_of_a_tpu = trouble in _OF_TPUS and machine is not None and machine.is_tpu
        is_leak = is_of_a_tpu or trouble in (Trouble.STOPPED, Trouble.BOOTING)
        return trouble if trouble and is_leak and self.health.has_lasted(name, trouble) else None

    def _notice(self, leak: Trouble) -> Finding:
        if leak is Trouble.BOOTING:
            text = (
                f"{THE_NODE} is stuck powering up, and takes no jobs. Its slurmd has not "
                "registered with Slurm"
            )
            cause = (
                "stuck boot: no slurmd has registered; `slurmsync explain NODE` says how far it got"
            )
            return Finding(FindingKind.BOOT, text, cause=cause)
        if leak is Trouble.STOPPED:
            text = (
                f"{THE_VM} is stopped, and its node is powered down or gone from Slurm. Its disks "
                "still cost money, and no new VM can take its name. If nobody needs those disks, "
                "delete the VM"
            )
            cause = (
                "leak: its VM is stopped behind a node that is powered down or gone; delete the VM"
            )
            return Finding(FindingKind.LEAK, text, cause=cause)
        text = f"{THE_NODE} takes no jobs, but its TPU runs and costs money. Delete the TPU"
        cause = "leak: its TPU runs, but can take no jobs; delete the TPU"
        return Finding(FindingKind.LEAK, text, cause=cause)

    def _is_cut_off(self) -> bool:
        """If slurmctld hears from no node, no boot can end, however sound its machine is."""
        fleet = self.fleet
        booted = fleet.where(lambda node, phase: phase and not (node.is_off or node.is_booting))
        is_any_silent = any(fleet.nodes[name].has(Flag.NOT_RESPONDING) for name in booted)
        return is_any_silent and not fleet.any_node_answers()

    def _is_ripe(self, name: str, leak: Trouble) -> bool:
        """Whether nothing but a clean-up will end it."""
        fleet, machine = self.fleet, self.fleet.machines.get(name)
        if machine is None:
            return leak is Trouble.BOOTING
        if fleet.cloud_now < (machine.started or 0) + fleet.settings_of(name).stuck_after:
            return False
        if leak is Trouble.BOOTING:
            return True
        if leak is Trouble.STOPPED:
            return machine.is_stopped and self._was_stopped_by_nobody(name)
        nodes = filter(None, map(fleet.nodes.get, nodes_sharing(name, machine)))
        return all(node.is_down_or_drained for node in nodes)

    def _was_stopped_by_nobody(self, name: str) -> bool:
        """The record of a person's stop expires, so an unknown cause may well be one."""
        is_known = self.stops.cause_of(name) not in (StopCause.PERSON, StopCause.UNKNOWN)
        return is_known and self.stops.is_explained(name)
