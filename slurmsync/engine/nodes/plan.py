"""The main duty: remember, judge every node, and say what to do and what to tell."""

from collections.abc import Iterator, Mapping, Sequence

from slurmsync.engine.knowledge import Knowledge
from slurmsync.engine.nodes.remember import remember
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.features.capacity.findings import findings_of_rests
from slurmsync.features.checks.state import ChecksState
from slurmsync.features.health.left_out import as_first_told
from slurmsync.features.health.offenders import findings_of_offenders
from slurmsync.features.jobs.state import JobsReading, JobsState
from slurmsync.features.nodes.findings import (
    findings_of_settings,
    findings_of_steps,
    findings_of_unlisted,
    findings_of_verdicts,
)
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.replace.state import ReplaceState
from slurmsync.model.action import Action
from slurmsync.model.decision import Decision, Planned
from slurmsync.model.finding import Finding
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ReservationsReading
from slurmsync.model.node import HALTED
from slurmsync.model.step import Step
from slurmsync.model.verdict import Verdict


def plan_nodes(
    known: Knowledge, fleet: Fleet, planned: Sequence[Step]
) -> tuple[Decision, Knowledge]:
    followed, book = remember(known, fleet)
    verdicts, health = as_first_told(book.judge_all(), book.health.state)
    decision = _with_checks(book.steps_for(verdicts), verdicts, book, planned)
    steps = [*decision.steps, *_for_their_jobs(decision.steps, book)]
    findings = list(_findings(verdicts, steps, book))
    known = book.known.after(decision).remembering(health)
    return followed.then(Decision(steps, findings, verdicts=verdicts)), known


def _with_checks(
    steps: list[Step], verdicts: Mapping[str, Verdict], book: Rulebook, planned: Sequence[Step]
) -> Decision:
    known, fleet = book.known, book.fleet
    if not (fleet.settings.has_checks or fleet.claims.on_test):
        return Decision(steps)
    from slurmsync.features.checks.owing import Reserver
    from slurmsync.features.replace.progress import nodes_away

    halted = [n for n in verdicts if verdicts[n].status in HALTED and fleet.nodes[n].is_down]
    away = halted + nodes_away(known.state(ReplaceState), fleet)
    reserver = Reserver(
        fleet, known.state(ChecksState), known.reading(ReservationsReading), Planned(planned)
    )
    return reserver.before_nodes_return(steps, away)


def _for_their_jobs(steps: Sequence[Step], book: Rulebook) -> list[Step]:
    """The claims and comments that must come before a DOWN."""
    known, reading = book.known, book.known.reading(JobsReading)
    if not (reading.ending_jobs or reading.claimable):
        return []
    from slurmsync.features.jobs import comments, first_claim

    downs = [step for step in steps if step.action is Action.DOWN and not step.waiting]
    claimer = first_claim.Claimer(
        book.fleet, known.state(JobsState), reading, known.reading(ReservationsReading)
    )
    return [
        *first_claim.before_downs(downs, reading, claimer),
        *comments.before_downs(filter(book.stops.is_sure, downs), reading, book.fleet.now),
    ]


def _findings(
    verdicts: Mapping[str, Verdict], steps: Sequence[Step], book: Rulebook
) -> Iterator[Finding]:
    fleet = book.fleet
    replacing, config = book.known.state(ReplaceState), book.known.state(ReconfigureState)
    yield from findings_of_rests(book.capacity, fleet)
    yield from findings_of_verdicts(verdicts, fleet)
    yield from findings_of_offenders(book.health.state.offences)
    if replacing.rolls:
        from slurmsync.features.replace.rolls import findings_of_rolls

        yield from findings_of_rolls(replacing, fleet)
    if config.leaving:
        from slurmsync.features.reconfigure.rules import findings_of_waits

        yield from findings_of_waits(config, fleet)
    yield from findings_of_settings(fleet)
    yield from findings_of_steps(steps, fleet)
    yield from findings_of_unlisted(fleet)
