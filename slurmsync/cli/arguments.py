"""The commands and their flags."""

from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from slurmsync import __version__
from slurmsync.model.words import parse_duration

_TEN_YEARS = 3650 * 86400
_EPILOG = """exit status: 0 done, or another pass holds the lock; 1 something failed,
could not be read, or met the brake; 2 wrong usage or configuration"""
_FLAGS_OF_A_PASS = ("dry_run", "force", "release_brake", "record")
COMMANDS = {
    "see": {
        "status": "the nodesets, the last good pass, and what needs a person",
        "explain": "one node: both states, the rule, what happens next",
        "jobs": "the jobs that lost a node, and what became of them",
        "history": "every action and finding, with its evidence and outcome",
        "report": "a period's availability, outages, and what they cost",
        "wait": "wait until nodes are up, gone or replaced",
        "replay": "decide again from a record, on any machine",
    },
    "act": {
        "retry": "end back-offs and rests, so that the next pass goes at once",
        "replace": "give nodes new VMs, a few at a time, ending no job",
        "hold": "drain these nodes, and otherwise leave them alone",
        "release": "end a hold",
        "pause": "the emergency stop: passes report, but change nothing",
        "unpause": "end the pause",
    },
    "set up": {
        "demo": "repair a made-up cluster; needs no cloud, Slurm or root",
        "doctor": "check the installation, and say how to cure what is wrong",
        "trial": "compare the shadow with the original, and give a verdict",
        "watch": "stay running: a pass every minute, and after a preemption",
        "hand-back": "lift our drains and reservations, for the original",
        "completion": "print a script that completes commands in a shell",
    },
}


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    defaults = Namespace(config=None, settings=None, json=False, debug=False, trace_api=False)
    # Describing the commands would be a hundredth of a pass, so it waits until a word is left over.
    arguments, others = _pass_parser().parse_known_args(
        argv, Namespace(command=None, **vars(defaults))
    )
    if others:
        parser = whole_parser()
        arguments = parser.parse_args(argv, defaults)
        if arguments.command:
            _refuse_flags_of_a_pass(parser, arguments)
    arguments.command = arguments.command or "sync"
    return arguments


def _refuse_flags_of_a_pass(parser: ArgumentParser, arguments: Namespace) -> None:
    for flag in _FLAGS_OF_A_PASS:
        command_has_it_too = arguments.command == "replace" and flag == "dry_run"
        if getattr(arguments, flag) and not command_has_it_too:
            parser.error(f"--{flag.replace('_', '-')} does not go with {arguments.command}")


def _pass_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="slurmsync",
        usage="slurmsync [OPTIONS] [COMMAND ...]",
        formatter_class=RawDescriptionHelpFormatter,
        epilog=_EPILOG,
        parents=[_common()],
        add_help=False,
    )
    parser.add_argument("--version", action="version", version=f"slurmsync {__version__}")
    one_pass = parser.add_argument_group("options of a pass").add_argument
    one_pass("-n", "--dry-run", action="store_true", help="print every step and change nothing")
    one_pass("-f", "--force", action="store_true", help="skip the lock; no safety rule is skipped")
    one_pass("--release-brake", action="store_true", help="take the steps that the brake holds")
    one_pass("--record", metavar="FILE", help="save what the pass saw, for `replay`")
    return parser


def whole_parser(listed: bool = False) -> ArgumentParser:
    """argparse lists, and shtab completes, only the commands that are `listed`."""
    parser = _pass_parser()
    parser.add_argument("-h", "--help", action="help", help="show this and exit")
    parser.description = _description()
    subparsers = parser.add_subparsers(
        dest="command", prog="slurmsync", metavar="COMMAND", help="one of those above"
    )
    common = _common()
    add_argument_to = {}
    for commands in COMMANDS.values():
        for name, summary in commands.items():
            listing: dict[str, Any] = {"help": summary} if listed else {}
            command = subparsers.add_parser(name, description=summary, parents=[common], **listing)
            add_argument_to[name] = command.add_argument
    _add_arguments(add_argument_to)
    return parser


def _description() -> str:
    lines = [
        "Keep Slurm's cloud nodes and their Google Cloud machines in step.",
        "With no command, run one pass.",
    ]
    for purpose, commands in COMMANDS.items():
        lines += ["", f"commands to {purpose}:"]
        lines += [f"  {name:<12}{summary}" for name, summary in commands.items()]
    return "\n".join(lines)


def _add_arguments(add: Mapping[str, Callable[..., object]]) -> None:
    nodes = {"metavar": "NODES", "help": "a hostlist such as c-gpu-[0-3], or a nodeset"}
    switch = {"action": "store_true"}
    add["explain"]("node", metavar="NODE")
    add["jobs"]("job", nargs="?", metavar="JOBID", help="tell this job's story")
    add["jobs"]("--user", metavar="NAME", help="only this user's")
    for name in ("jobs", "trial"):
        add[name]("--since", **_duration_option("7d", "how far back"))
    add["history"]("nodes", nargs="*", **nodes)
    when = {"type": _moment, "metavar": "WHEN"}
    for name, default in (("history", "1d"), ("report", "7d")):
        examples = f"such as 2h or 2026-03-01 (default: {default})"
        add[name]("--since", default=default, help=examples, **when)
        add[name]("--until", help="likewise; a date alone means its end", **when)
    add["history"]("--action", action="append", help="only these, such as delete,down")
    add["wait"]("nodes", nargs="+", **nodes)
    ends = "up", "gone", "replaced"
    add["wait"]("--until", choices=ends, default="up", help="what for (default: up)")
    add["wait"]("--timeout", **_duration_option("10m", "when to give up"))
    add["replay"]("file", metavar="FILE", help="from --record, or named by history")
    add["replay"]("node", nargs="?", metavar="NODE", help="explain only this node")
    for name in ("retry", "hold", "release"):
        add[name]("nodes", nargs="*", **nodes)
        add[name]("--all", help="every node", **switch)
    add["replace"]("nodes", nargs="*", **nodes)
    add["replace"]("--outdated", help="those whose VM is older than its template", **switch)
    add["replace"]("--cancel", help="end it for these nodes, or for all", **switch)
    add["replace"]("-n", "--dry-run", default=SUPPRESS, help="only say what it would do", **switch)
    add["hold"]("--for", dest="length", **_duration_option(None, "how long"))
    add["hold"]("--why", default="", metavar="TEXT", help="shown in Slurm's reason, and by status")
    add["pause"]("--for", dest="length", **_duration_option(None, "how long"))
    add["pause"]("--why", default="", metavar="TEXT", help="shown by status")
    add["demo"]("--trial", help="shadow a model of the original for a day instead", **switch)
    add["doctor"]("--notify", help="also send a test message", **switch)
    add["completion"]("shell", choices=("bash", "zsh"))


def _moment(text: str) -> float | date:
    """Seconds ago, a day, or a time."""
    for parse in (parse_duration, date.fromisoformat, datetime.fromisoformat):
        with suppress(ValueError):
            return parse(text)
    raise ArgumentTypeError(f"expected 2h, 2026-03-01 or '2026-03-01 14:30', found {text!r}")


def _duration_option(default: str | None, meaning: str) -> dict[str, Any]:
    def duration(text: str) -> float:
        try:
            seconds = parse_duration(text)
        except ValueError as error:
            raise ArgumentTypeError(f"expected {error}, found {text!r}") from None
        if not 0 < seconds <= _TEN_YEARS:
            raise ArgumentTypeError("expected a duration above zero, and of at most ten years")
        return seconds

    summary = f"{meaning} (default: {default or 'until it is ended'})"
    return {"type": duration, "default": default, "metavar": "DURATION", "help": summary}


def _common() -> ArgumentParser:
    # Without defaults, so that a flag before the command is not reset by the command's parser.
    common = ArgumentParser(add_help=False, argument_default=SUPPRESS)
    add = common.add_argument
    add(
        "--config",
        metavar="FILE",
        help="the cluster's config (default: $SLURM_CONFIG_YAML, else /slurm/scripts/config.yaml)",
    )
    add(
        "--settings",
        metavar="FILE",
        help="our settings (default: $SLURMSYNC_SETTINGS, else slurmsync.yaml beside the config)",
    )
    add("--json", action="store_true", help="print JSON")
    add("-d", "--debug", action="store_true", help="also log commands and waiting steps")
    add("-t", "--trace-api", action="store_true", help="also log each API request")
    return common
