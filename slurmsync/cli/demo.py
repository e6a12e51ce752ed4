"""`slurmsync demo`: the real pass against the emulator, until a staged cluster is right."""

import json
import os
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from slurmsync.cli import main
from slurmsync.cli.terminal import heading, hosts, say, table
from slurmsync.emulator import showcase
from slurmsync.emulator.original import run_original
from slurmsync.emulator.server import Server
from slurmsync.emulator.world import World, WorldHost
from slurmsync.engine.run import run_pass
from slurmsync.engine.session import Options, Session
from slurmsync.errors import Failure
from slurmsync.host import Host
from slurmsync.log import to_console
from slurmsync.model.action import Action
from slurmsync.model.step import Outcome
from slurmsync.notify.sentences import sentence

_MOST_PASSES = 20
_QUIET_PASSES = 2
_DAY = 86400
_TRIAL_STEP = 240  # A pass every minute would keep the reader waiting.


def run(arguments: Namespace, host: Host) -> int:
    world = showcase.stage(host.clock.now() - (_DAY if arguments.trial else 0))
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.cloud = world.cloud
        os.environ.update(server.environ)  # Before google-auth is imported, which reads it once.
        os.environ.setdefault("COLUMNS", str(shutil.get_terminal_size().columns))
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps(showcase.CONFIG | {"slurm_log_dir": folder}))
        controller = WorldHost(world, server.environ)
        if arguments.trial:
            return _trial(world, controller, config, arguments)
        before = _cluster(world)
        passes = _converge(world, controller, Options(str(config)), arguments)
        after = _cluster(world)
        if not arguments.json:
            _show(before, passes, after)
            for command in (["jobs", "2"], ["status"]):
                heading(f"$ slurmsync {' '.join(command)}")
                main(["--config", str(config), *command], controller)
    if arguments.json:
        print(json.dumps({"before": before, "passes": passes, "after": after}))
    return 0


def _trial(world: World, controller: Host, config: Path, arguments: Namespace) -> int:
    if not arguments.json:
        say("A made-up day, in which a model of the original is in charge and slurmsync watches.")
        heading("$ slurmsync trial")
    config.with_name("slurmsync.yaml").write_text(f"shadow: true\npass_interval: {_TRIAL_STEP}")
    for turn in range(_DAY // _TRIAL_STEP):
        if turn % 20 == 19:
            showcase.stop_a_spot_vm(world, by_hand=turn == 99)
        run_pass(Session(controller, Options(str(config))))
        world.advance(20)
        run_original(world, config.with_name("slurmsync.log"))
        world.advance(_TRIAL_STEP - 20)
    argv = ["--config", str(config), "trial"]
    if arguments.json:
        argv.append("--json")
    return main(argv, controller)


def _show(before: dict[str, Any], passes: list[dict[str, Any]], after: dict[str, Any]) -> None:
    say("A made-up cluster: Google is emulated, Slurm is a model, the passes are real.")
    _show_cluster("Before", before)
    _show_passes(passes)
    _show_cluster("After", after)
    say()
    say(f"Converged: the last {_QUIET_PASSES} of {len(passes)} passes changed nothing.", "green")


def _converge(
    world: World, controller: Host, options: Options, arguments: Namespace
) -> list[dict[str, Any]]:
    passes: list[dict[str, Any]] = []
    while len(passes) < _MOST_PASSES:
        session = Session(controller, options)
        if arguments.debug or arguments.trace_api:
            with to_console(
                actions=True, debug=arguments.debug, traces=arguments.trace_api, keep_stdout=True
            ):
                run_pass(session)
        else:
            run_pass(session)
        passes.append(session.report.as_json())
        if session.report.errors:
            first_error = next(iter(session.report.errors))
            raise Failure(f"the demo's pass failed: {first_error}")
        took_steps_lately = any(report["steps"] for report in passes[-_QUIET_PASSES:])
        if len(passes) > _QUIET_PASSES and not took_steps_lately:
            return passes
        world.advance(60)
    raise Failure(f"the demo's cluster did not converge in {_MOST_PASSES} passes")


def _cluster(world: World) -> dict[str, Any]:
    """As the emulator has it, not as slurmsync sees it."""
    vms = {vm["name"]: vm["status"] for vm in world.compute.instances.values()}
    nodes = world.slurm.nodes
    running = [job for job in world.slurm.jobs.values() if job.state == "RUNNING"]
    jobs = {name: job.id for job in running for name in job.nodes}
    return {
        "nodes": [
            {
                "name": name,
                "slurm": nodes[name].state if name in nodes else None,
                "vm": vms.get(name),
                "job": jobs.get(name),
                "reason": nodes[name].reason if name in nodes else "",
            }
            for name in sorted({*nodes, *vms})
        ],
        "policies": [policy["name"] for policy in world.compute.policies.values()],
    }


def _show_cluster(title: str, cluster: dict[str, Any]) -> None:
    heading(title)
    rows = (
        [*(str(node[key] or "-") for key in ("name", "slurm", "vm", "job")), _why_out(node)]
        for node in cluster["nodes"]
    )
    table(["Node", "Slurm", "VM", "Job", "Reason"], rows)
    say("Placement policies: " + ", ".join(cluster["policies"]))


def _why_out(node: dict[str, Any]) -> str:
    """Slurm may leave a reason on a node that is back in service."""
    states = str(node["slurm"]).split("+")
    is_out_of_service = "DOWN" in states or "DRAIN" in states
    return str(node["reason"]) if is_out_of_service else ""


def _show_passes(passes: list[dict[str, Any]]) -> None:
    heading("Steps, by pass; one pass a minute")
    for number, report in enumerate(passes, 1):
        for step in report["steps"]:
            if number > 1 and step in passes[number - 2]["steps"]:  # It is still waiting.
                continue
            what = Action(step["action"]), Outcome(step["outcome"]), hosts(step["names"])
            say(f"{number}  {sentence(*what, step['why'], '')}")
