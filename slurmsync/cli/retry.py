"""`slurmsync retry`: the cause is mended, so go now."""

from argparse import Namespace
from collections.abc import Mapping

from slurmsync.cli.common import chosen_names, open_session, require_known_to_config
from slurmsync.cli.hands_off import user
from slurmsync.cli.terminal import print_json, say
from slurmsync.engine.retry import end_waits
from slurmsync.host import Host
from slurmsync.model.action import Topic
from slurmsync.model.decision import Note
from slurmsync.model.hostlists import abridge
from slurmsync.state.parts import Parts

# By the keys of `end_waits`, which the JSON has.
_ENDED = {
    "failed_trial": "slurmsync will try again to fix the shared fault in nodeset {}.",
    "day_left_alone": "slurmsync had given up on {}, and will try its fixes again.",
    "count_of_outages": "Reset the count of outages of {}.",
    "back_off": "Ended the wait after failed requests for {}.",
    "rest": "The nodes of nodeset {} that were drained after failed boots will be undrained.",
    "hour_left_alone": "Ended the hour's wait before the next restart of {}.",
    "stopped_roll": "slurmsync will go on replacing the VMs of nodeset {}.",
    "config_back_off": "Ended the wait before {} is tried again.",
}


def run(arguments: Namespace, host: Host) -> int:
    def edit(memory: Parts) -> Parts:
        memory, found = end_waits(memory, names, session.readers.cluster)
        ended.update(found)
        return memory

    ended: dict[str, list[str]] = {}
    with open_session(arguments, host, read_only=False) as session:
        names = chosen_names(session, arguments)
        require_known_to_config(session, names)
        if session.save(edit):
            why = f"by {user(session)}"
            session.tell([Note(Topic.RETRY, "retry", names if ended else [], why)])
    errors = session.report.problems()
    if arguments.json:
        print_json({"ended": ended, "errors": errors})
        return int(bool(errors))
    for error in errors:
        say(error, "red")
    if not errors:
        _show(ended)
    return int(bool(errors))


def _show(ended: Mapping[str, list[str]]) -> None:
    for what, which in ended.items():
        say(_ENDED[what].format(abridge(which, 200)))
    say(
        "The next pass will try again."
        if ended
        else "slurmsync is not waiting to try any of these again, so nothing has changed."
    )
