"""`slurmsync demo`: the real pass against the emulator, until a staged cluster is right."""

import json
import os
import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from slurmsync.cli import demo_text, main, report
from slurmsync.cli.arguments import parse_arguments
from slurmsync.cli.terminal import heading, print_json, say
from slurmsync.emulator import showcase
from slurmsync.emulator.original import run_original
from slurmsync.emulator.server import Server
from slurmsync.emulator.world import World, WorldHost
from slurmsync.engine.nodes.rulebook import Rulebook
from slurmsync.engine.reconcile import Reconciliation
from slurmsync.engine.run import run_pass
from slurmsync.engine.session import Options, Session
from slurmsync.errors import Failure, UsageError
from slurmsync.features.report.hours import Period
from slurmsync.host import Host
from slurmsync.log import to_console
from slurmsync.model.verdict import Verdict

_MOST_PASSES = 20
_QUIET_PASSES = 2
_DAY = 86400
_TRIAL_STEP = 240  # A pass every minute would keep the reader waiting.
# The others change what the next run would not remember, or look at the real host.
_COMMANDS = ("status", "explain", "jobs", "history", "report")


class _Stage(NamedTuple):
    world: World
    controller: Host
    config: Path

    def session(self, only_looks: bool = False) -> Session:
        options = Options(str(self.config), dry_run=only_looks, is_a_command=only_looks)
        return Session(self.controller, options)

    def run(self, words: list[str], arguments: Namespace) -> int:
        """A command, with those flags of the demo that every command has."""
        given = {"--json": arguments.json, "-d": arguments.debug, "-t": arguments.trace_api}
        flags = [flag for flag, is_given in given.items() if is_given]
        return main(["--config", str(self.config), *flags, *words], self.controller)


def run(arguments: Namespace, host: Host) -> int:
    if arguments.trial and (arguments.words or arguments.after is not None):
        raise UsageError("demo --trial takes neither a command nor --after")
    if arguments.words:
        try:
            _check_command(arguments)
        except SystemExit as stop:  # argparse has said what is wrong.
            return int(stop.code or 0)
    with _in_utc(), _staged() as stage:
        if arguments.trial:
            return _trial(stage, arguments)
        if arguments.words:
            _run_passes(stage, arguments)
            return stage.run(arguments.words, arguments)
        _tell_the_story(stage, arguments)
    return 0


def _check_command(arguments: Namespace) -> None:
    asked = parse_arguments(arguments.words)
    is_a_dry_run = asked.command == "sync" and asked.dry_run
    if not (is_a_dry_run or asked.command in _COMMANDS):
        raise UsageError(f"the demo can run only {', '.join(_COMMANDS)} and --dry-run")
    if any(each.config or each.settings for each in (arguments, asked)):
        raise UsageError("the demo has its own cluster, so it takes no --config or --settings")


@contextmanager
def _in_utc() -> Iterator[None]:
    """So that the times are the same for every reader."""
    zone = os.environ.get("TZ")
    os.environ["TZ"] = "UTC"
    time.tzset()
    try:
        yield
    finally:
        if zone is None:
            del os.environ["TZ"]
        else:
            os.environ["TZ"] = zone
        time.tzset()


@contextmanager
def _staged() -> Iterator[_Stage]:
    world = showcase.stage()
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.cloud = world.cloud
        os.environ.update(server.environ)  # Before google-auth is imported, which reads it once.
        os.environ.setdefault("COLUMNS", str(shutil.get_terminal_size().columns))
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps(showcase.CONFIG | {"slurm_log_dir": folder}))
        yield _Stage(world, WorldHost(world, server.environ), config)


def _tell_the_story(stage: _Stage, arguments: Namespace) -> None:
    before = _cluster(stage)
    passes = _run_passes(stage, arguments)
    after = _cluster(stage)
    if arguments.json:
        print_json({"before": before, "passes": passes, "after": after})
        return
    demo_text.show_before(before)
    if passes:
        demo_text.show_passes(passes)
        demo_text.show_after(after, is_settled=not passes[-1]["steps"])
        now = stage.world.clock.now()
        period = Period(showcase.START - showcase.QUIET_TIME, now)
        demo_text.show_report(report.gather(stage.session(only_looks=True), period))
    demo_text.show_what_to_try()


def _trial(stage: _Stage, arguments: Namespace) -> int:
    world, config = stage.world, stage.config
    if not arguments.json:
        say("A made-up day, in which a model of the original is in charge and slurmsync watches.")
        heading("$ slurmsync trial")
    config.with_name("slurmsync.yaml").write_text(f"shadow: true\npass_interval: {_TRIAL_STEP}")
    for turn in range(_DAY // _TRIAL_STEP):
        if turn % 20 == 19:
            showcase.stop_a_spot_vm(world, by_hand=turn == 99)
        run_pass(stage.session())
        world.advance(20)
        run_original(world, config.with_name("slurmsync.log"))
        world.advance(_TRIAL_STEP - 20)
    return stage.run(["trial"], arguments)


def _run_passes(stage: _Stage, arguments: Namespace) -> list[dict[str, Any]]:
    """A minute apart: as many as --after says, or else until there is nothing more to do."""
    passes: list[dict[str, Any]] = []
    while not _are_enough(passes, arguments.after):
        if passes:
            stage.world.advance(60)
        passes.append(_one_pass(stage, arguments))
    return passes


def _are_enough(passes: list[dict[str, Any]], wanted: int | None) -> bool:
    if wanted is not None:
        return len(passes) >= wanted
    if len(passes) > _MOST_PASSES:
        raise Failure(f"the demo's cluster was not repaired in {_MOST_PASSES} passes")
    took_steps_lately = any(each["steps"] for each in passes[-_QUIET_PASSES:])
    return len(passes) > _QUIET_PASSES and not took_steps_lately


def _one_pass(stage: _Stage, arguments: Namespace) -> dict[str, Any]:
    session, debug, traces = stage.session(), arguments.debug, arguments.trace_api
    details = to_console(actions=True, debug=debug, traces=traces, keep_stdout=True)
    with details if debug or traces else nullcontext():
        run_pass(session)
    if session.report.errors:
        first_error = next(iter(session.report.errors))
        raise Failure(f"the demo's pass failed: {first_error}")
    return session.report.as_json()


def _cluster(stage: _Stage) -> dict[str, Any]:
    """Each node's two states as the emulator has them, and what slurmsync makes of those."""
    world = stage.world
    vms = {vm["name"]: vm["status"] for vm in world.compute.instances.values()}
    nodes = world.slurm.nodes
    running = [job for job in world.slurm.jobs.values() if job.state == "RUNNING"]
    jobs = {name: job.id for job in running for name in job.nodes}
    verdicts = _verdicts(stage, sorted({*nodes, *vms}))
    return {
        "nodes": [
            {
                "name": name,
                "slurm": nodes[name].state if name in nodes else None,
                "vm": vms.get(name),
                "job": jobs.get(name),
                "reason": nodes[name].reason if name in nodes else "",
                "status": verdict.status.value,
                "why": "" if verdict.is_idle else verdict.why,
            }
            for name, verdict in verdicts.items()
        ],
        "policies": [policy["name"] for policy in world.compute.policies.values()],
    }


def _verdicts(stage: _Stage, names: list[str]) -> dict[str, Verdict]:
    """Of a dry run, as `explain` gives them."""
    found = Reconciliation(stage.session(only_looks=True)).run(features=())
    if found.unread:
        raise Failure(f"the demo's cluster could not be read: {found.unread}")
    table = Rulebook(found.known).table
    return {name: found.decision.verdicts.get(name) or table.classify(name) for name in names}
