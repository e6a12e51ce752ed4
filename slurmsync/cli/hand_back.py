"""`slurmsync hand-back`: leaves nothing in Slurm that the original would never lift."""

from argparse import Namespace
from pathlib import Path

from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, keep_from_power_saving, user
from slurmsync.cli.terminal import print_json, say
from slurmsync.engine.nodes.read import read_slurm_alone
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.hand_back import rules as hand_back
from slurmsync.features.topology.read import told_hosts
from slurmsync.host import Host
from slurmsync.locks import pid_lock
from slurmsync.model.decision import Decision, Note
from slurmsync.model.finding import FindingKind
from slurmsync.model.hold import ALL, Hold, by_name
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Topic

_LONGEST_PASS = 600  # One that reconfigures.
_JOBS_END_IN = 3


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host, read_only=False, despite_shadow=True) as session:
        pid_file = session.installation.path(session.settings.pid_file)
        with pid_lock(pid_file, session.state.files, _LONGEST_PASS) as locked:
            if not locked:
                raise Failure(f"nothing is lifted: another pass still holds {pid_file}")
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
        say("Nothing that only slurmsync would lift is left.", "green")
    return 0 if report.ok else 1


def _end_holds(session: Session) -> list[Hold]:
    was = session.state.holds.change(lambda was: was._replace(holds=(), pause=None))
    why = f"by {user(session)}, since the original takes over"
    notes = [Note(Topic.HOLD, "release", [*by_name(was.holds)], why)]
    session.tell(notes + [Note(Topic.PAUSE, "unpause", [ALL], why)] * bool(was.pause))
    return [hold for hold in (*was.holds, was.pause) if hold and hold.owner]


def _lift(session: Session) -> None:
    readers = session.readers
    cluster, slurm = readers.cluster, readers.slurm
    if readers.metadata.role != "controller" or readers.is_standby:
        return
    seen = read_slurm_alone(readers, session.observe())._replace(
        reservations=slurm.reservations(),
        check_jobs=slurm.own_jobs(),
        told_hosts=told_hosts(Path(cluster.output_dir)),
    )
    keep_from_power_saving(session, seen)
    decision = hand_back.plan(Situation(seen, session.memory))
    # Slurm keeps a reservation until its jobs have ended.
    cancels = [step for step in decision.steps if step.action is Action.CANCEL]
    rest = [step for step in decision.steps if step.action is not Action.CANCEL]
    if session.act(session.memory, decision._replace(steps=cancels), seen):
        readers.host.clock.sleep(_JOBS_END_IN)
    outcomes = session.act(session.memory, Decision(session.memory, rest), seen)
    if any(result.outcome is Outcome.WAITING for result in outcomes):
        raise Failure("some steps were not taken")
