"""Host repair: an operator asks for it by draining a node with one of a few reasons."""

from slurmsync.core.model import RETIRED, NodeStatus, Phase
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Topic
from slurmsync.core.verdict import Verdict, ask_for, leave


def with_repair(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    if node is None or node.is_off or not situation.asks_for_repair(node):
        return verdict
    if verdict.status is NodeStatus.unknown or node.has("POWER_DOWN") or node.is_rebooting:
        return verdict
    running = machine is not None and machine.phase is Phase.RUNNING
    if (repair := situation.memory.repairs.get(name)) is None:
        if not running or not situation.is_managed_vm(name):
            return verdict
        if node.has_jobs:
            return leave("its host is reported as faulty once its jobs have ended")
        return ask_for(Action.REPORT_HOST, Topic.REPAIR, "its drain asks for host repair")
    if not repair.finished:
        return leave("its host is being repaired")
    if repair.error:
        why = f"its host's repair failed with {repair.error}"
        return ask_for(Action.DRAIN, Topic.REPAIR, why, reason=f"{RETIRED}: {repair.error}")
    if machine and running and node.has_joined(machine) and "NOT_RESPONDING" not in node.flags:
        return ask_for(Action.RESUME, Topic.REPAIR, "its host has been repaired")
    if machine is None and not situation.would_see(name):
        return verdict
    coming = machine is not None and machine.phase is not Phase.STOPPED
    why = "its VM did not return from host repair"
    patience = situation.settings.stuck_after if coming else 0
    return ask_for(Action.POWER_DOWN, Topic.REPAIR, why, not_before=repair.sent + patience)
