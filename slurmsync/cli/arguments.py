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
from slurmsync.cli.help_texts import COMMANDS, EPILOG, description_of, overview
from slurmsync.model.words import parse_duration

_TEN_YEARS = 3650 * 86400
_MOST_DEMO_PASSES = 120
_FLAGS_OF_A_PASS = ("dry_run", "force", "release_brake", "record")


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    defaults = Namespace(config=None, settings=None, json=False, debug=False, trace_api=False)
    # Describing the commands would be a hundredth of a pass, so it waits until a word is left over.
    arguments, others = _pass_parser().parse_known_args(
        argv, Namespace(command=None, **vars(defaults))
    )
    if others:
        parser = whole_parser()
        arguments, others = parser.parse_known_args(argv, defaults)
        if arguments.command == "demo":
            arguments.words = others  # A command to run on the made-up cluster.
        elif others:
            parser.error(f"unrecognized arguments: {' '.join(others)}")
        if arguments.command:
            _refuse_flags_of_a_pass(parser, arguments)
    arguments.command = arguments.command or "sync"
    return arguments


def _refuse_flags_of_a_pass(parser: ArgumentParser, arguments: Namespace) -> None:
    for flag in _FLAGS_OF_A_PASS:
        command_has_it_too = arguments.command == "replace" and flag == "dry_run"
        if getattr(arguments, flag) and not command_has_it_too:
            parser.error(f"--{flag.replace('_', '-')} does not go with {arguments.command}")


def _pass_parser(with_help: bool = False) -> ArgumentParser:
    parser = ArgumentParser(
        prog="slurmsync",
        usage="slurmsync [OPTIONS] [COMMAND ...]",
        formatter_class=RawDescriptionHelpFormatter,
        epilog=EPILOG,
        add_help=False,
    )
    one_pass = parser.add_argument_group("options of a pass (with no command)").add_argument
    switch: dict[str, Any] = {"action": "store_true"}
    one_pass("-n", "--dry-run", help="show what a pass would do, and change nothing", **switch)
    one_pass("-f", "--force", help="ignore the lock of another pass, but no safety rule", **switch)
    too_many = "allow the steps that were held back for touching too many nodes at once"
    one_pass("--release-brake", help=too_many, **switch)
    one_pass("--record", metavar="FILE", help="save what the pass saw, for `slurmsync replay`")
    add_common = _add_common(parser, with_help)
    add_common("--version", action="version", version=f"slurmsync {__version__}")
    return parser


def whole_parser(listed: bool = False) -> ArgumentParser:
    """argparse lists, and shtab completes, only the commands that are `listed`."""
    parser = _pass_parser(with_help=True)
    parser.description = overview()
    subparsers = parser.add_subparsers(
        dest="command", prog="slurmsync", metavar="COMMAND", help=None if listed else SUPPRESS
    )
    parsers = {}
    for commands in COMMANDS.values():
        for name, summary in commands.items():
            listing: dict[str, Any] = {"help": summary} if listed else {}
            parsers[name] = subparsers.add_parser(
                name,
                description=description_of(name),
                formatter_class=RawDescriptionHelpFormatter,
                add_help=False,
                **listing,
            )
    _add_arguments({name: each.add_argument for name, each in parsers.items()})
    for each in parsers.values():
        each.usage = _usage_so_far(each)
        _add_common(each, with_help=True)
    parsers["demo"].usage = "slurmsync demo [--after PASSES] [--trial] [COMMAND ...]"
    return parser


def _usage_so_far(parser: ArgumentParser) -> str:
    """With the command's own flags alone, which those of every command would bury."""
    return parser.format_usage().removeprefix("usage: ").rstrip()


def _add_arguments(add: Mapping[str, Callable[..., object]]) -> None:
    nodes = {"metavar": "NODES", "help": "a hostlist such as c-gpu-[0-3], or a nodeset"}
    switch = {"action": "store_true"}
    add["explain"]("node", metavar="NODE", help="a node's name, such as c-gpu-3")
    add["jobs"]("job", nargs="?", metavar="JOBID", help="only this job, such as 812 or 812_4")
    add["jobs"]("--user", metavar="NAME", help="only this user's jobs")
    for name in ("jobs", "trial"):
        add[name]("--since", **_duration_option("7d", "how far back to look"))
    add["history"]("nodes", nargs="*", **nodes)
    when = {"type": _moment, "metavar": "WHEN"}
    for name, default in (("history", "1d"), ("report", "7d")):
        start = f"the start, such as 2h (ago) or 2026-03-01 (default: {default})"
        add[name]("--since", default=default, help=start, **when)
        add[name]("--until", help="the end (default: now); a date includes that day", **when)
    add["history"]("--action", action="append", help="only these actions, such as delete,down")
    add["history"]("--diff", help="also show what changed in each config file", **switch)
    add["history"]("--records", help="also list the files for `slurmsync replay`", **switch)
    add["wait"]("nodes", nargs="+", **nodes)
    ends = "up", "gone", "replaced"
    add["wait"]("--until", choices=ends, default="up", help="what to wait for (default: up)")
    add["wait"]("--timeout", **_duration_option("10m", "when to give up"))
    add["replay"]("file", metavar="FILE", help="from --record, or from `history --records`")
    add["replay"]("node", nargs="?", metavar="NODE", help="explain only this node")
    for name in ("retry", "hold", "release"):
        add[name]("nodes", nargs="*", **nodes)
        add[name]("--all", help="every node", **switch)
    add["replace"]("nodes", nargs="*", **nodes)
    add["replace"]("--outdated", help="the nodes whose VM is older than its template", **switch)
    add["replace"]("--cancel", help="stop replacing these nodes, or all nodes", **switch)
    add["replace"]("-n", "--dry-run", default=SUPPRESS, help="only show the plan", **switch)
    add["hold"]("--for", dest="length", **_duration_option(None, "how long, such as 2h"))
    add["hold"]("--why", default="", metavar="TEXT", help="a reason, for `sinfo -R` and `status`")
    add["pause"]("--for", dest="length", **_duration_option(None, "how long, such as 2h"))
    add["pause"]("--why", default="", metavar="TEXT", help="a reason, which `status` shows")
    moment = "stop after this many passes; 0 is before the first (default: the end)"
    add["demo"]("--after", type=_passes, metavar="PASSES", help=moment)
    add["demo"]("--trial", help="show a day in shadow mode beside the original script", **switch)
    add["doctor"]("--notify", help="also send a test notification", **switch)
    add["completion"]("shell", choices=("bash", "zsh"))


def _passes(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _MOST_DEMO_PASSES):
        raise ArgumentTypeError(f"expected a number from 0 to {_MOST_DEMO_PASSES}, found {text!r}")
    return int(text)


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

    summary = f"{meaning} (default: {default or 'until you end it'})"
    return {"type": duration, "default": default, "metavar": "DURATION", "help": summary}


def _add_common(parser: ArgumentParser, with_help: bool) -> Callable[..., object]:
    """Returns the way to add more flags to their group."""
    # Without defaults, so that a flag before the command is not reset by the command's parser.
    common = parser.add_argument_group("options of every command", argument_default=SUPPRESS)
    add = common.add_argument
    add("--json", action="store_true", help="print JSON")
    add(
        "--config",
        metavar="FILE",
        help="the cluster's config (default: $SLURM_CONFIG_YAML, else /slurm/scripts/config.yaml)",
    )
    add(
        "--settings",
        metavar="FILE",
        help="the settings (default: $SLURMSYNC_SETTINGS, else slurmsync.yaml beside the config)",
    )
    add("-d", "--debug", action="store_true", help="also log Slurm's commands, and steps that wait")
    add("-t", "--trace-api", action="store_true", help="also log each request to Google")
    if with_help:
        add("-h", "--help", action="help", help="show this help and exit")
    return add
