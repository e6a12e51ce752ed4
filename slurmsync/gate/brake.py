"""The brake: when too much looks doomed at once, the view is likelier wrong than the cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from slurmsync.model.decision import Decision, Note
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hostlists import abridge
from slurmsync.model.memory import Memory, Spent, first_seen
from slurmsync.model.node import Flag
from slurmsync.model.situation import Situation
from slurmsync.model.step import Outcome, Result, Risk, Step, Topic, Wait
from slurmsync.model.words import duration


def apply(steps: Sequence[Step], situation: Situation) -> Decision:
    situation = situation.remembering(spent=_recent(situation.memory.spent, situation))
    known, braked = situation.memory.braked, {}
    if situation.seen.release_brake and not situation.pause:
        names = [step.name for step in steps if step.name in known and not step.waiting]
        notes = [Note(Topic.BRAKE, "release_brake", names, "with --release-brake")] if names else []
        # A step that this pass does not reach keeps its place, so each is forgotten once taken.
        still_wanted = {name: known[name] for name in names}
        return Decision(situation.memory._replace(braked=still_wanted), steps, notes=notes)
    if situation.settings.brake_release == "manual":
        # Only a new verdict ends the wait for a person, and neither a gap nor a hold is one.
        risky = {step.name for step in steps if step.risk}
        hidden = {name for name in known if situation.hold_on(name) or not situation.has_seen(name)}
        braked = {name: known[name] for name in known if name in risky or name in hidden}
    refusal = Finding(
        FindingKind.BRAKE, "the brake is not released, since slurmsync is paused", is_error=True
    )
    findings = [refusal] if situation.seen.release_brake else []
    decision = Decision(situation.memory._replace(braked=braked), findings=findings)
    for risk in Risk:
        if alike := [step for step in steps if step.risk is risk and not step.waiting]:
            decision = decision.then(_hold_back(risk, alike, decision.memory, situation))
    held = {step.name: step for step in decision.steps}
    return decision._replace(steps=[held.get(step.name, step) for step in steps])


def _hold_back(risk: Risk, steps: list[Step], memory: Memory, situation: Situation) -> Decision:
    """Its steps are those that must wait."""
    settings, braked, held, released = situation.settings, dict(memory.braked), [], []
    manual, window = settings.brake_release == "manual", duration(settings.brake_window)
    limit, used = _account(risk, situation)
    over = len(steps) + used > limit
    for step in steps:
        verdict = f"{step.topic.value} {step.machine.id}" if step.machine else step.topic.value
        earlier = situation.memory.braked.get(step.name)
        sighting = first_seen(earlier, verdict, situation.now)
        if over:
            braked[step.name] = sighting
        ends = sighting.since + settings.brake_window
        if (over or sighting is earlier) if manual else (over and situation.now < ends):
            held.append(step.wait(Wait.BRAKED, "the brake holds it", None if manual else ends))
        elif sighting is earlier:
            released.append(step.name)
    how = "only" if manual else f"once the verdict has stood for {window}, or now"
    error = (
        f"the brake holds {len(held):,} {risk.value}, because the limit is {limit:,} in {window}: "
        f"{abridge((step.name for step in held), 2000)}. They go ahead {how} with "
        "`slurmsync --release-brake`"
    )
    why = f"the verdict has stood for {window}" if over else "they are within its limit now"
    warning = (
        f"the brake releases {len(released):,} {risk.value}, since {why}: {abridge(released, 2000)}"
    )
    findings = [Finding(FindingKind.BRAKE, error, is_error=True)] if held else []
    notes = [Note(Topic.BRAKE, "release_brake", released, why, warning)] if released else []
    return Decision(memory._replace(braked=braked), held, findings, notes=notes)


def room(risk: Risk, situation: Situation) -> int:
    """How many more such steps it would let through now."""
    limit, used = _account(risk, situation)
    return limit - used


def _account(risk: Risk, situation: Situation) -> tuple[int, int]:
    """The limit, and how much of it is used."""
    settings, recent = situation.settings, _recent(situation.memory.spent, situation)
    spent = [row for row in recent.values() if row.risk is risk]
    size = min(spent, key=lambda row: row.at).cluster_size if spent else _size(situation)
    limit = max(settings.brake_minimum, size * settings.brake_percent // 100)
    return limit, sum(row.steps for row in spent)


def spend(memory: Memory, steps: Iterable[Step], sign: int, situation: Situation) -> Memory:
    """Enter steps in the account before they are sent, or with -1 take out those that were not."""
    account = dict(memory.spent)
    for risk, number in Counter(step.risk for step in steps if step.risk).items():
        key = f"{risk.name} {situation.now}"
        row = account.pop(key, None) or Spent(risk, situation.now, 0, _size(situation))
        if (total := row.steps + sign * number) > 0:
            account[key] = row._replace(steps=total)
    return memory._replace(spent=account)


def forget_taken(memory: Memory, outcomes: Iterable[Result]) -> Memory:
    """The brake no longer holds a step that has been sent."""
    sent = (Outcome.DONE, Outcome.REQUESTED)
    taken = {step.name for step, outcome, *_ in outcomes if step.risk and outcome in sent}
    return memory._replace(braked={n: row for n, row in memory.braked.items() if n not in taken})


def _recent(spent: Mapping[str, Spent], situation: Situation) -> dict[str, Spent]:
    start = situation.now - situation.settings.brake_window
    return {key: row for key, row in spent.items() if row.at > start}


def _size(situation: Situation) -> int:
    up = situation.where(lambda node, _: node.is_up and node.has(Flag.CLOUD, Flag.DYNAMIC))
    return max(sum(machine.ours for machine in situation.machines.values()), len(up))
