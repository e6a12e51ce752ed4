"""The brake: when too much looks doomed at once, the view is likelier wrong than the cluster."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from slurmsync.gate.state import BrakeState, Spent
from slurmsync.model.action import Risk, Topic, Wait
from slurmsync.model.decision import Decision, Note
from slurmsync.model.error import ErrorKind
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import abridge
from slurmsync.model.node import Flag
from slurmsync.model.settings import Settings
from slurmsync.model.step import Result, Step
from slurmsync.model.timers import FirstSeen, first_seen
from slurmsync.model.words import duration, sentences


class Brake:
    """Judges the steps of one duty. `duty` is "" for the nodes, whose rows have plain names."""

    def __init__(self, state: BrakeState, fleet: Fleet, duty: str = "") -> None:
        start = fleet.now - fleet.settings.brake_window
        self._spent = {key: row for key, row in state.spent.items() if row.at > start}
        self._fleet = fleet
        self._settings = fleet.settings
        self._is_manual = fleet.settings.brake_release == "manual"
        self._prefix = f"{duty}: " if duty else ""
        is_own = {key: _duty_in(key) == duty for key in state.braked}
        self._held = {_name_in(key): row for key, row in state.braked.items() if is_own[key]}
        self._of_others = {key: row for key, row in state.braked.items() if not is_own[key]}

    def apply(self, steps: Sequence[Step]) -> Decision:
        is_involved = not self._prefix or self._held or any(step.risk for step in steps)
        if not is_involved:
            return Decision(steps)
        if not self._fleet.seen.release_brake:
            return self._judge(steps)
        if not self._fleet.pause:
            return self._release(steps)
        text = "--release-brake has no effect while slurmsync is paused"
        refusal = Finding(FindingKind.BRAKE, text, is_error=True)
        return Decision(findings=[refusal]).then(self._judge(steps))

    def _judge(self, steps: Sequence[Step]) -> Decision:
        decision = Decision()
        rows = self._still_waiting_for_a_person(steps)
        for risk in Risk:
            if alike := [step for step in steps if step.risk is risk and not step.waiting]:
                timers, held_back = self._hold_back(risk, alike)
                rows |= timers
                decision = decision.then(held_back)
        held = {(step.action, step.name): step for step in decision.steps}
        steps = [held.get((step.action, step.name), step) for step in steps]
        return decision._replace(steps=steps, states=[self._state_with(rows)])

    def room(self, risk: Risk) -> int:
        """How many more such steps it would let through now."""
        return self._limit(risk) - sum(row.steps for row in self._spent_on(risk))

    def _release(self, steps: Sequence[Step]) -> Decision:
        names = [step.name for step in steps if step.name in self._held and not step.waiting]
        notes = [Note(Topic.BRAKE, "release_brake", names, "with --release-brake")] if names else []
        # A step that this pass does not reach keeps its place, so each is forgotten once taken.
        state = self._state_with({name: self._held[name] for name in names})
        return Decision(steps, states=[state], notes=notes)

    def _still_waiting_for_a_person(self, steps: Sequence[Step]) -> dict[str, FirstSeen]:
        """Only a new verdict ends that wait, and neither a failed read nor a hold is one."""
        if not self._is_manual:
            return {}
        risky = {step.name for step in steps if step.risk}
        return {
            name: row
            for name, row in self._held.items()
            if name in risky or self._fleet.hold_on(name) or not self._fleet.has_seen(name)
        }

    def _hold_back(self, risk: Risk, steps: list[Step]) -> tuple[dict[str, FirstSeen], Decision]:
        """The timers to keep, and a decision whose steps are those that must wait."""
        is_over_limit = len(steps) > self.room(risk)
        timers = {step.name: self._timer_of(step) for step in steps}
        held, released = [], []
        for step in steps:
            timer = timers[step.name]
            was_held = timer is self._held.get(step.name)
            ends = None if self._is_manual else timer.since + self._settings.brake_window
            if self._must_wait(is_over_limit, was_held, ends):
                held.append(step.wait(Wait.BRAKED, "too many such changes are due at once", ends))
            elif was_held:
                released.append(step.name)
        findings = [self._finding(risk, held)] if held else []
        notes = [self._note(risk, released, is_over_limit)] if released else []
        return timers if is_over_limit else {}, Decision(held, findings, notes=notes)

    def _must_wait(self, is_over_limit: bool, was_held: bool, ends: float | None) -> bool:
        if ends is None:
            return is_over_limit or was_held
        return is_over_limit and self._fleet.now < ends

    def _timer_of(self, step: Step) -> FirstSeen:
        verdict = f"{step.topic.value} {step.machine.id}" if step.machine else step.topic.value
        return first_seen(self._held.get(step.name), verdict, self._fleet.now)

    def _finding(self, risk: Risk, held: Sequence[Step]) -> Finding:
        window = duration(self._settings.brake_window)
        names = abridge((step.name for step in held), 2000)
        what_follows = (
            f"Unless you stop them with `slurmsync pause`, they go ahead {window} after they "
            "were first held"
        )
        text = sentences(
            f"slurmsync is holding back {len(held):,} {risk.value}, because its safety limit is "
            f"{self._limit(risk):,} in {window}: {names}",
            "They wait for you" if self._is_manual else what_follows,
        )
        return Finding(FindingKind.BRAKE, text, is_error=True, cause=f"too many {risk.value}")

    def _note(self, risk: Risk, names: Sequence[str], is_over_limit: bool) -> Note:
        why = "they are within the limit now"
        if is_over_limit:
            why = f"they have stayed due for {duration(self._settings.brake_window)}"
        what = f"{len(names):,} {risk.value}"
        warning = f"the safety limit now lets {what} go ahead, since {why}: {abridge(names, 2000)}"
        return Note(Topic.BRAKE, "release_brake", names, why, warning)

    def _spent_on(self, risk: Risk) -> list[Spent]:
        return [row for row in self._spent.values() if row.risk is risk]

    def _limit(self, risk: Risk) -> int:
        """By the cluster's size when the window began, since our own steps shrink it."""
        first = min(self._spent_on(risk), key=lambda row: row.at, default=None)
        size = first.cluster_size if first else _size_of(self._fleet)
        return max(self._settings.brake_minimum, size * self._settings.brake_percent // 100)

    def _state_with(self, rows: Mapping[str, FirstSeen]) -> BrakeState:
        own = {self._prefix + name: row for name, row in rows.items()}
        return BrakeState(self._spent, self._of_others | own)


def _duty_in(key: str) -> str:
    return key.rpartition(": ")[0]


def _name_in(key: str) -> str:
    return key.rpartition(": ")[2]


def _size_of(fleet: Fleet) -> int:
    up = fleet.where(lambda node, _: node.is_up and node.has(Flag.CLOUD, Flag.DYNAMIC))
    return max(sum(machine.ours for machine in fleet.machines.values()), len(up))


def spend(state: BrakeState, steps: Iterable[Step], sign: int, fleet: Fleet) -> BrakeState:
    """Enter steps in the account before they are sent, or with -1 take out those that were not."""
    account = dict(state.spent)
    for risk, number in Counter(step.risk for step in steps if step.risk).items():
        key = f"{risk.name} {fleet.now}"
        row = account.pop(key, None) or Spent(risk, fleet.now, 0, _size_of(fleet))
        total = row.steps + sign * number
        if total > 0:
            account[key] = row._replace(steps=total)
    return state._replace(spent=account)


def settle_account(state: BrakeState, outcomes: Sequence[Result], fleet: Fleet) -> BrakeState:
    """A step that had no effect is paid back, and one that was taken is no longer held."""

    def may_have_worked(result: Result) -> bool:
        got_no_answer = result.error is not None and result.error.fault is ErrorKind.PASSING
        return got_no_answer or result.was_taken

    state = spend(state, (each.step for each in outcomes if not may_have_worked(each)), -1, fleet)
    taken = {each.step.name for each in outcomes if each.step.risk and each.was_taken}
    braked = {key: row for key, row in state.braked.items() if _name_in(key) not in taken}
    return state._replace(braked=braked)


def after_no_look(state: BrakeState, settings: Settings) -> BrakeState:
    """No verdict stands while it cannot be checked, though a person's say is still needed."""
    return state if settings.brake_release == "manual" else state._replace(braked={})
