"""The rules, in order. Each may amend the verdict that those before it have left."""

from collections.abc import Iterable
from typing import Protocol

from slurmsync.features.dyn_nodes import rules as dyn
from slurmsync.features.flex_start import node_rule as flex
from slurmsync.features.health import leaks, left_out
from slurmsync.features.health import shared_fault_rule as shared_faults
from slurmsync.features.nodes import drains, table
from slurmsync.features.reconfigure import node_rules as old_size
from slurmsync.features.repair import exclusive
from slurmsync.features.repair import rules as repair
from slurmsync.features.replace import rules as replace
from slurmsync.gate import suspend_exc_states as exclusions
from slurmsync.model.situation import Situation
from slurmsync.model.verdict import Verdict


class Rule(Protocol):
    """A module. It judges only its own candidates, so a quiet pass judges next to nothing."""

    def candidates(self, situation: Situation) -> Iterable[str]: ...

    def judge(self, name: str, verdict: Verdict, situation: Situation) -> Verdict: ...


RULES: list[Rule] = [
    dyn,  # A dyn node whose VM is gone.
    repair,  # A drain that asks for host repair.
    flex,  # A Flex-start VM that is queued, or never joins.
    leaks,  # Trouble that has lasted.
    shared_faults,  # Trouble that several nodes of a nodeset have.
    drains,  # Holds, names that are taken, future reservations and rests.
    old_size,  # A VM that Slurm rejects since its node got another size.
    replace,  # A node that is to get a new VM, or whose drain matches a rule.
    exclusive,  # What Slurm will undo when a job ends.
    left_out,  # Last, since it reports whatever the others have left out of service.
]


def judge_all(situation: Situation) -> dict[str, Verdict]:
    """The table gives the first verdict on any name, and SuspendExcStates has the last word."""
    verdicts = {name: table.classify(name, situation) for name in table.candidates(situation)}
    for rule in RULES:
        for name in set(rule.candidates(situation)):
            before = verdicts.get(name) or table.classify(name, situation)
            after = rule.judge(name, before, situation)
            keeps_notice = before.notice and not after.notice
            verdicts[name] = after._replace(notice=before.notice) if keeps_notice else after
    return {name: exclusions.honour(name, verdicts[name], situation) for name in sorted(verdicts)}
