"""The commands and their flags."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence

from slurmsync import __version__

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
    )
    parser.add_argument("--version", action="version", version=f"slurmsync {__version__}")
    one_pass = parser.add_argument_group("options of a pass").add_argument
    one_pass("-n", "--dry-run", action="store_true", help="print every step and change nothing")
    one_pass("-f", "--force", action="store_true", help="skip the lock; no safety rule is skipped")
    one_pass("--release-brake", action="store_true", help="take the steps that the brake holds")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=[common])

    command("demo", "repair a made-up cluster; needs no cloud account, Slurm or root")

    defaults = Namespace(config=None, settings=None, json=False, debug=False, trace_api=False)
    arguments = parser.parse_args(argv, defaults)
    if arguments.command and (arguments.dry_run or arguments.force or arguments.release_brake):
        parser.error(f"--dry-run, --force and --release-brake do not go with {arguments.command}")
    arguments.command = arguments.command or "sync"
    return arguments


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
