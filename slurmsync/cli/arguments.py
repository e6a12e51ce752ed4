"""The commands and their flags."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any

from slurmsync import __version__
from slurmsync.core.words import parse_duration

_TEN_YEARS = 3650 * 86400
_EPILOG = """Exit status: 0 done, or another pass holds the lock; 1 something failed, could not be
read, or met the brake; 2 wrong usage or configuration."""


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    common = _common()
    parser = ArgumentParser(
        prog="slurmsync",
        description="Keep Slurm's cloud nodes and their Google Cloud machines in step. "
        "With no command, run one pass.",
        epilog=_EPILOG,
        parents=[common],
        add_help=False,
    )
    parser.add_argument("--version", action="version", version=f"slurmsync {__version__}")
    one_pass = parser.add_argument_group("options of a pass").add_argument
    one_pass("-n", "--dry-run", action="store_true", help="print every step and change nothing")
    one_pass("-f", "--force", action="store_true", help="skip the lock; no safety rule is skipped")
    one_pass("--release-brake", action="store_true", help="take the steps that the brake holds")
    one_pass("--record", metavar="FILE", help="save what the pass saw, for `replay`")
    defaults = Namespace(config=None, settings=None, json=False, debug=False, trace_api=False)
    # Describing the commands would be a hundredth of a pass, so it waits until a word is left over.
    arguments, others = parser.parse_known_args(argv, Namespace(command=None, **vars(defaults)))
    if others:
        parser.add_argument("-h", "--help", action="help", help="show this and exit")
        _add_commands(parser, common)
        arguments = parser.parse_args(argv, defaults)
    for flag in ("dry_run", "force", "release_brake", "record"):
        if arguments.command and getattr(arguments, flag):
            parser.error(f"--{flag.replace('_', '-')} does not go with {arguments.command}")
    arguments.command = arguments.command or "sync"
    return arguments


def _add_commands(parser: ArgumentParser, common: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=[common])

    nodes: dict[str, Any] = {
        "metavar": "NODES",
        "help": "a hostlist such as c-gpu-[0-3], or a nodeset",
    }
    command("status", "the nodesets, the last successful pass, and what needs a person")
    add = command("explain", "one node: both states, the rule, what happens next").add_argument
    add("node", metavar="NODE")
    add = command("jobs", "the jobs that lost a node, and what became of them").add_argument
    add("--since", **_length("7d", "how far back"))
    add = command("history", "every action, with its evidence and outcome").add_argument
    add("nodes", nargs="*", **nodes)
    add("--since", **_length("1d", "how far back"))
    for name, summary in (
        ("hold", "drain these nodes, and otherwise leave them alone"),
        ("release", "end a hold"),
    ):
        add = command(name, summary).add_argument
        add("nodes", nargs="*", **nodes)
        add("--all", action="store_true", help="every node")
        if name == "hold":
            add("--for", dest="length", **_length("1h", "how long"))
            add("--why", default="", metavar="TEXT", help="shown in Slurm's reason, and by status")
    add = command(
        "pause", "the emergency stop: passes read and report, but change nothing"
    ).add_argument
    add("--for", dest="length", **_length(None, "how long"))
    add("--why", default="", metavar="TEXT", help="shown by status")
    command("unpause", "end the pause")
    add = command("replay", "decide again from a record, on any machine").add_argument
    add("file", metavar="FILE", help="from --record, or named by history")
    add("node", nargs="?", metavar="NODE", help="explain only this node")
    add = command("wait", "wait until nodes are up, or their machines are gone").add_argument
    add("nodes", nargs="+", **nodes)
    add("--until", choices=("up", "gone"), default="up", help="what to wait for (default: up)")
    add("--timeout", **_length("10m", "when to give up"))
    command("watch", "stay running: a pass every minute, and one at once after a preemption")
    command("doctor", "check the installation, and say how to cure what is wrong")
    add = command("trial", "compare the shadow with the original, and give a verdict").add_argument
    add("--since", **_length("7d", "how far back"))
    command("hand-back", "lift our drains, holds and reservations, before the original takes over")
    add = command("demo", "repair a made-up cluster; needs no cloud, Slurm or root").add_argument
    add("--trial", action="store_true", help="shadow a model of the original for a day instead")


def _length(default: str | None, meaning: str) -> dict[str, Any]:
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
