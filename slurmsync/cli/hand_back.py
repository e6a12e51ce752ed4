"""`slurmsync hand-back`: leaves nothing in Slurm that the original would never lift."""

from argparse import Namespace
from pathlib import Path

from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, user
from slurmsync.cli.terminal import print_json, say
from slurmsync.engine.holds import keep_from_power_saving
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.checks.state import ChecksState
from slurmsync.features.hand_back import rules as hand_back
from slurmsync.features.health.state import HealthState
from slurmsync.features.jobs.first_claim import claims_in
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.reconfigure.topology_summary import told_hosts
from slurmsync.features.replace.state import ReplaceState
from slurmsync.features.topology.state import TopologyReading
from slurmsync.host import Host
from slurmsync.locks import pid_lock
from slurmsync.model.action import Action, Topic
from slurmsync.model.decision import Decision, Note
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hold import ALL, Hold, by_name
from slurmsync.model.step import Outcome
from slurmsync.reading.both_sides import read_slurm_alone
from slurmsync.state.parts import Parts

_LONGEST_PASS = 600  # One that reconfigures.
_JOBS_END_IN = 3


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host, read_only=False, despite_shadow=True) as session:
        pid_file = session.installation.path(session.settings.pid_file)
        with pid_lock(pid_file, session.state.files, _LONGEST_PASS) as locked:
            if not locked:
                raise Failure(
                    "nothing was handed back, because a pass is still running (it has locked "
                    f"{pid_file})"
                )
            ended = _end_holds(session)
            session.state.set_change_aside()
            try:
                with session.readers.deadline.suspended():
                    _lift(session)
            except Failure as failure:
                session.report.error(
                    FindingKind.SLURM, f"{failure}; run `slurmsync hand-back` again"
                )
            session.save()
    report = session.report
    if arguments.json:
        print_json({"ended": [as_json(hold) for hold in ended], **report.as_json()})
        return 0 if report.ok else 1
    for hold in ended:
        say(f"Ended {hold.owner}'s hold or pause on {hold.subject}: {hold.why}", "yellow")
    for line in (*report.lines(), *report.errors):
        say(line)
    if report.ok:
        say("No drain or reservation is left that only slurmsync would end.", "green")
    return 0 if report.ok else 1


def _end_holds(session: Session) -> list[Hold]:
    was = session.state.holds.change(lambda was: was._replace(holds=(), pause=None))
    why = f"by {user(session)}, since the original takes over"
    notes = [Note(Topic.HOLD, "release", [*by_name(was.holds)], why)]
    if was.pause:
        notes.append(Note(Topic.PAUSE, "unpause", [ALL], why))
    session.tell(notes)
    return [hold for hold in (*was.holds, was.pause) if hold and hold.owner]


def _lift(session: Session) -> None:
    readers = session.readers
    if readers.metadata.role != "controller" or readers.is_standby:
        return
    known = session.knowledge()
    known = known._replace(seen=read_slurm_alone(readers, known.seen))
    reservations = readers.slurm.reservations()
    decision = hand_back.plan(known.fleet(), reservations, readers.slurm.own_jobs())
    if claimed := claims_in(reservations):
        decision = decision.then(hand_back.end_claims(claimed, readers.slurm.job_details()))
    known = known.having_read(TopologyReading(told_hosts(Path(readers.cluster.output_dir))))
    keep_from_power_saving(session, known, hands_back=True)
    decision = decision.then(_forget(session.memory))
    # Slurm keeps a reservation until its jobs have ended.
    cancels = [step for step in decision.steps if step.action is Action.CANCEL]
    rest = [step for step in decision.steps if step.action is not Action.CANCEL]
    if session.act(decision._replace(steps=cancels), known):
        readers.host.clock.sleep(_JOBS_END_IN)
    outcomes = session.act(Decision(rest), known)
    if any(result.outcome is Outcome.WAITING for result in outcomes):
        raise Failure("some drains or reservations could not be ended yet")


def _forget(memory: Parts) -> Decision:
    """All that would make a later pass of ours drain or reserve these nodes again."""
    config = memory.of(ReconfigureState)
    text = (
        "A new cluster config is waiting for jobs to end. The original slurmsync.py will apply "
        "it at once, which ends those jobs"
    )
    return Decision(
        findings=[Finding(FindingKind.CONFIG_WAITS, text)] if config.leaving else [],
        states=[
            memory.of(CapacityState)._replace(rests={}),
            config._replace(leaving={}, old_vms={}),
            ChecksState(),
            memory.of(HealthState)._replace(healing={}, shared_faults={}),
            memory.of(ReplaceState)._replace(replacements={}, rolls={}),
        ],
    )
