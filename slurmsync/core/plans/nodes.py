"""The main duty: bring Slurm's nodes and the cloud's machines into agreement."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from slurmsync.core.hostlists import abridge
from slurmsync.core.model.decision import Decision, Finding
from slurmsync.core.model.node import HALTED, NodeStatus
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.step import Action, Step, Topic, Wait, group
from slurmsync.core.model.verdict import Verdict
from slurmsync.core.plans import checks
from slurmsync.core.plans.check_chain import owes_checks
from slurmsync.core.recovery import causes, machines, rests, shared, troubles
from slurmsync.core.rules import judge_all
from slurmsync.core.rules.steps import steps_for
from slurmsync.core.safety import clocks, strangers
from slurmsync.core.words import count


def plan(situation: Situation) -> Decision:
    followed, situation = _remember(situation)
    verdicts = judge_all(situation)
    steps, situation = _with_checks(steps_for(verdicts, situation), verdicts, situation)
    findings = list(_findings(verdicts, steps, situation))
    return followed.then(Decision(situation.memory, steps, findings, verdicts=verdicts))


def _remember(situation: Situation) -> tuple[Decision, Situation]:
    """Bring memory up to date with what was seen. Each part builds on those before it."""
    situation = situation.knowing(clocks.after_a_look(situation))
    situation = situation.remembering(
        drained={name: situation.memory.drained[name] for name in situation.our_drains},
        zone_sizes=dict(Counter(m.zone for m in situation.machines.values() if not m.workers)),
        losses=causes.learn(situation),
        strangers=strangers.still_there(situation),
    )
    if (states := situation.seen.unsuspendable) is not None:
        situation = situation.remembering(unsuspendable={" ".join(sorted(states)): situation.now})
    requests, restarts = machines.follow_requests(situation)
    followed = requests.then(machines.follow_repairs(situation.knowing(requests.memory)))
    boots, endings = rests.follow_boots(situation)
    tallies = rests.tally(endings + restarts, situation)
    resting = rests.next_rests(endings + restarts, tallies, situation)
    watched = troubles.watch(situation)
    memory = followed.memory._replace(troubles=watched, boots=boots, tallies=tallies, rests=resting)
    return followed, situation.knowing(memory._replace(shared_faults=shared.follow(situation)))


def _with_checks(
    steps: list[Step], verdicts: Mapping[str, Verdict], situation: Situation
) -> tuple[list[Step], Situation]:
    """Reserve the nodes that may come back on the same machine, before they do.

    Google or a person may start the machine too, and Slurm takes a node back as it registers.
    """

    def brings_back(step: Step) -> bool:
        repaired = (step.action, step.topic) == (Action.RESUME, Topic.REPAIR)
        return (repaired or step.action is Action.START) and owes_checks(step.name, situation)

    if not situation.settings.has_checks:
        return steps, situation
    if situation.seen.reservations is None:
        why = "it is not reserved for its checks yet"
        return [s.wait(Wait.NOT_READY, why) if brings_back(s) else s for s in steps], situation
    ready = [step for step in steps if not step.waiting]
    names = {s.name for s in ready if brings_back(s) or (s.action is Action.DOWN and s.machine)}
    names |= {n for n in verdicts if verdicts[n].status in HALTED and situation.nodes[n].is_down}
    owing = checks.owe(names, situation)
    return [*steps, *owing.steps], situation.knowing(owing.memory)


def _findings(
    verdicts: Mapping[str, Verdict], steps: Sequence[Step], situation: Situation
) -> Iterator[Finding]:
    def notice(name: str) -> str:
        verdict = verdicts[name]
        return f"unknown: {verdict.why}" if verdict.status is NodeStatus.unknown else verdict.notice

    for name, rest in situation.memory.rests.items():
        if rest.reopened is None:
            why = f"nodeset {name} rests after {rest.story}, so that jobs go elsewhere"
            yield Finding(f"{why}; it reopens by itself")
    yield from (Finding(text, tuple(ns)) for text, ns in group(verdicts, notice).items() if text)
    for nodeset in sorted(situation.settings.nodesets.keys() - situation.cluster.nodesets.keys()):
        yield Finding(f"the settings name a nodeset that the config lacks: {nodeset}")
    for name, each in situation.cluster.nodesets.items():
        if each.exclusive and situation.settings.of(name).checks:
            why = "Slurm deletes a VM there after its first job, so every job gets a new one"
            yield Finding(f"the checks of nodeset {name} cannot run: {why}; remove the setting")
    if left := [step for step in steps if step.waiting is Wait.LEFT_ALONE]:
        names = tuple(step.name for step in left)
        yield Finding(f"left alone for an hour, because {left[0].detail}", names)
    if unlisted := list(situation.unlisted()):
        text = (
            f"Slurm does not list {count(len(unlisted), 'node')} that the config defines, so "
            f"their VMs are left alone: {abridge(unlisted, 500)}. On Slurm 22.05 the "
            "likely cure is PrivateData=cloud in slurm.conf; otherwise reconfigure Slurm"
        )
        yield Finding(text, is_error=True)
