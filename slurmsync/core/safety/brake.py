"""The brake: when too much looks doomed at once, the view is likelier wrong than the cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from slurmsync.core.hostlists import abridge
from slurmsync.core.model.decision import Decision, Finding, Note
from slurmsync.core.model.memory import Memory, Spent, sighted
from slurmsync.core.model.node import Flag
from slurmsync.core.model.situation import Situation
from slurmsync.core.model.step import Step, Topic, Wait, group
from slurmsync.core.words import duration


def apply(steps: Sequence[Step], situation: Situation) -> Decision:
    memory, settings, now = situation.memory, situation.settings, situation.now
    memory = memory._replace(spent=_recent(memory.spent, situation))
    if situation.seen.release_brake and not situation.pause:
        return Decision(memory._replace(braked={}), steps)
    manual, window = settings.brake_release == "manual", duration(settings.brake_window)
    ready = group((s for s in steps if s.risk and not s.waiting), lambda step: step.risk)
    braked = {}
    if manual:  # Only a new verdict ends the wait for a person, and a gap in the view is none.
        risky = {step.name for step in steps if step.risk}
        stands = (n for n in memory.braked if n in risky or not situation.has_seen(n))
        braked = {name: memory.braked[name] for name in stands}
    waits, findings, notes = {}, [], []
    for risk, alike in ready.items():
        spent = [row for row in memory.spent.values() if row.risk is risk]
        size = min(spent, key=lambda row: row.at).cluster_size if spent else _size(situation)
        limit = max(settings.brake_minimum, size * settings.brake_percent // 100)
        over = len(alike) + sum(row.steps for row in spent) > limit
        held, released = [], []
        for step in alike:
            verdict = f"{step.topic.value} {step.machine.id}" if step.machine else step.topic.value
            sighting = sighted(memory.braked.get(step.name), verdict, now)
            stood = sighting is memory.braked.get(step.name)
            ends = sighting.since + settings.brake_window
            if over:
                braked[step.name] = sighting
            if (over or stood) if manual else (over and now < ends):
                waits[step.name] = None if manual else ends
                held.append(step.name)
            elif stood:
                released.append(step.name)
        kind = risk.value if risk else ""
        if held:
            how = "only" if manual else f"once the verdict has stood for {window}, or now"
            text = (
                f"the brake holds {len(held):,} {kind}, because the limit is {limit:,} in "
                f"{window}: {abridge(held, 2000)}. They go ahead {how} with "
                "`slurmsync --release-brake`"
            )
            findings.append(Finding(text, is_error=True))
        if released:
            why = f"the verdict has stood for {window}" if over else "they are within its limit now"
            text = f"the brake releases {len(released):,} {kind}, since {why}"
            warning = f"{text}: {abridge(released, 2000)}"
            notes.append(Note(Topic.BRAKE, "release_brake", released, why, warning))
    steps = [
        s.wait(Wait.BRAKED, "the brake holds it", waits[s.name]) if s.name in waits else s
        for s in steps
    ]
    return Decision(memory._replace(braked=braked), steps, findings, notes=notes)


def spend(memory: Memory, steps: Iterable[Step], sign: int, situation: Situation) -> Memory:
    """Enter steps in the account before they are sent, or with -1 take out those that were not."""
    account = dict(memory.spent)
    for risk, number in Counter(step.risk for step in steps if step.risk).items():
        key = f"{risk.name} {situation.now}"
        row = account.pop(key, None) or Spent(risk, situation.now, 0, _size(situation))
        if (total := row.steps + sign * number) > 0:
            account[key] = row._replace(steps=total)
    return memory._replace(spent=account)


def _recent(spent: Mapping[str, Spent], situation: Situation) -> dict[str, Spent]:
    start = situation.now - situation.settings.brake_window
    return {key: row for key, row in spent.items() if row.at > start}


def _size(situation: Situation) -> int:
    up = situation.where(lambda node, _: node.is_up and node.has(Flag.CLOUD, Flag.DYNAMIC))
    return max(sum(machine.ours for machine in situation.machines.values()), len(up))
