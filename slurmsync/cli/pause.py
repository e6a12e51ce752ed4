"""`slurmsync pause` and `unpause`: the emergency stop. Neither needs Slurm or the config."""

from argparse import Namespace

from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, new_hold, user
from slurmsync.cli.terminal import clock_time, print_json, say
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.model.action import Topic
from slurmsync.model.decision import Note
from slurmsync.model.hold import ALL, NEVER, Hold


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host, read_only=False) as session:
        before = session.state.holds.read()[0].pause
        pause = None
        if arguments.command == "pause":
            pause = _pause(session, new_hold(session, ALL, arguments))
        else:
            _unpause(session, before)
    # A damaged config is no failure of a pause.
    errors = [error for error in session.report.problems() if error not in session.readers.errors]
    if arguments.json:
        print_json(
            {
                "paused": as_json(pause) if pause else None,
                "before": as_json(before) if before else None,
                "errors": errors,
            }
        )
    else:
        _show(pause, before, errors)
    return 1 if errors else 0


def _show(pause: Hold | None, before: Hold | None, errors: list[str]) -> None:
    if pause:
        end = clock_time(pause.until) if pause.until < NEVER else "`slurmsync unpause`"
        say(
            f"slurmsync is paused until {end}. It still reports problems, but recovers no failed "
            "node."
        )
        if before:
            say(f"It replaces {before.owner}'s pause: {before.why}")
    elif before:
        say(f"Ended {before.owner}'s pause: {before.why}")
    else:
        say("slurmsync was not paused.")
    for error in errors:
        say(error, "red")


def _pause(session: Session, pause: Hold) -> Hold:
    """Return the pause that is in force, which has no end if its end could not be saved."""
    holds = session.state.holds
    try:
        holds.switch_to_paused()
    except OSError as error:
        instead = "stop its cron job or systemd timer instead, or set `shadow: true`"
        raise Failure(f"{error}. slurmsync is NOT paused; {instead}") from None
    what = "the pause's owner, reason and end"
    if not session.report.saves(what, holds.change, lambda was: was._replace(pause=pause)):
        pause = pause._replace(until=NEVER)
    why = f"{pause.owner}: {pause.why}"
    session.tell([Note(Topic.PAUSE, "pause", [ALL], why, until=as_json(pause)["until"])])
    return pause


def _unpause(session: Session, before: Hold | None) -> None:
    try:
        session.state.holds.change(lambda was: was._replace(pause=None))
    except (Failure, OSError) as failure:
        raise Failure(f"{failure}. The pause has not ended") from None
    if before:
        session.tell([Note(Topic.PAUSE, "unpause", [ALL], f"by {user(session)}")])
