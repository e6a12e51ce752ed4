"""A shared fault is one finding, and clean-up goes on only once one replacement has worked."""

from slurmsync.features.health import shared_faults as shared
from slurmsync.features.health import troubles
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.memory import Trial
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Topic
from slurmsync.model.verdict import Verdict, ask_for, leave


def candidates(situation: Situation) -> list[str]:
    if not (faults := situation.memory.shared_faults):
        return []
    out = situation.where(lambda node, phase: phase and (node.is_drained or node.is_down))
    return [*out, *(row.node for row in faults.values() if row.node in situation.nodes)]


def judge(name: str, verdict: Verdict, situation: Situation) -> Verdict:
    faults, (node, machine) = situation.memory.shared_faults, situation.pair(name)
    if row := faults.get(fault := shared.fault_of(name, situation)):
        tried = ", which a new VM did not help," if row.trial is Trial.FAILED else ""
        cure = "run `slurmsync retry`" if tried and situation.settings_of(name).clean_up else ""
        text = f"shared fault{tried} in nodeset {fault}; mend its cause, then "
        text += cure or "resume the nodes"
        notice = Finding(FindingKind.SHARED, text, subject=fault)
        may_go = row.trial is Trial.WORKED or (row.trial is Trial.WAITING and name == row.node)
        if verdict.action is Action.DELETE and not may_go:
            return leave(f"{verdict.why}, but it waits for the trial of {row.node}", notice)
        return verdict._replace(notice=notice)
    on_trial = any((row.node, row.trial) == (name, Trial.WAITING) for row in faults.values())
    is_off = node and machine is None and troubles.takes_jobs(node, None)
    if on_trial and is_off and situation.settings_of(name).clean_up and situation.has_seen(name):
        why = "it is the trial of whether a new VM ends its nodeset's shared fault"
        return ask_for(Action.POWER_UP, Topic.LEAK, why, risk=None)
    return verdict
