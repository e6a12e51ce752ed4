"""`slurmsync pause` and `unpause`: the emergency stop. Neither needs Slurm or the config."""

from argparse import Namespace

from slurmsync.cli.common import open_session
from slurmsync.cli.hands_off import as_json, new_hold, user
from slurmsync.cli.terminal import clock_time, print_json, say
from slurmsync.core.model.decision import Note
from slurmsync.core.model.hold import ALL, NEVER
from slurmsync.core.model.step import Topic
from slurmsync.errors import Failure
from slurmsync.host import Host


def run(arguments: Namespace, host: Host) -> int:
    with open_session(arguments, host, read_only=False) as session:
        pause = new_hold(session, ALL, arguments) if arguments.command == "pause" else None
        try:
            before = session.state.holds.change(lambda was: was._replace(pause=pause)).pause
        except (Failure, OSError) as failure:
            instead = "is NOT paused; stop its schedule instead, or set `shadow: true`"
            raise Failure(f"{failure}. slurmsync {instead if pause else 'is as it was'}") from None
        if pause:
            until = as_json(pause)["until"]
            why = f"{pause.owner}: {pause.why}"
            session.tell([Note(Topic.PAUSE, "pause", [ALL], why, until=until)])
        elif before:
            session.tell([Note(Topic.PAUSE, "unpause", [ALL], f"by {user(session)}")])
    errors = session.report.problems()
    if arguments.json:
        now, was = (hold and as_json(hold) for hold in (pause, before))
        print_json({"paused": now, "before": was, "errors": errors})
        return int(bool(errors))
    if pause:
        end = clock_time(pause.until) if pause.until < NEVER else "`slurmsync unpause`"
        say(f"Paused until {end}. Passes on this host read and report, and change nothing.")
    if before:
        say(f"{'It replaces' if pause else 'Ended'} {before.owner}'s pause: {before.why}")
    elif not pause:
        say("slurmsync was not paused.")
    for error in errors:
        say(error, "red")
    return int(bool(errors))
