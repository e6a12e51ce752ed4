"""`slurmsync explain NODE`: both sides' view of one node, and what slurmsync makes of it."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from slurmsync.cli import history
from slurmsync.cli.session import names_in, require_known, session
from slurmsync.cli.terminal import facts, heading, print_json, relative, say
from slurmsync.core import boots, leaks, recovery
from slurmsync.core.boot_stage import progress_of
from slurmsync.core.model import Machine
from slurmsync.core.plan import judge
from slurmsync.core.situation import Situation
from slurmsync.core.steps import Action, Step
from slurmsync.core.words import count, duration
from slurmsync.duties.context import Context
from slurmsync.duties.nodes.observe import recent_requests
from slurmsync.duties.nodes.sync import decide
from slurmsync.duties.toolkit.in_use import toolkit_duties
from slurmsync.errors import Failure, UsageError
from slurmsync.host import Host

_RECENT = 10


def run(arguments: Namespace, host: Host) -> int:
    with session(arguments, host) as context:
        name, *others = names_in(context, [arguments.node])
        if others:
            raise UsageError(f"explain takes one node, and {arguments.node} is {len(others) + 1}")
        situation, _, steps = decide(context)
        require_known([name], situation)
        steps = [*steps, *_other_steps(context)]
        explanation = _gather(context, name, situation, steps)
    if arguments.json:
        print_json(explanation)
    else:
        _show(explanation)
    return 0


def _other_steps(context: Context) -> Iterator[Step]:
    """What the other duties would do, from a dry run of each."""
    seen = len(context.report.entries)
    for name, duty in toolkit_duties(context):
        try:
            duty(context)
        except (Failure, OSError) as failure:
            context.report.error(f"{name}: {failure}")
    return (step for entry in context.report.entries[seen:] for step in entry.steps)


def _gather(
    context: Context, name: str, situation: Situation, steps: Sequence[Step]
) -> dict[str, Any]:
    node, machine = situation.snapshot.nodes.get(name), situation.snapshot.machines.get(name)
    verdict, sharing = judge(name, situation), machine.workers if machine else ()
    mine = [
        s for s in steps if s.name == name or (s.name in sharing and s.action is not Action.DOWN)
    ]
    return {
        "node": name,
        "slurm": node and {"state": node.state, "reason": node.reason},
        "machine": machine
        and {key: getattr(machine, key) for key in ("name", "id", "zone", "status", "spot")},
        "status": verdict.status.value,
        "why": verdict.why,
        "boot": _boot(context, name, situation),
        "steps": [
            {"action": s.action.value, "why": s.why, "waiting": s.waiting, "until": s.until}
            for s in mine
        ],
        "next": [*_next(name, situation, mine)] or ["nothing"],
        "history": history.records_of(context, {name}, 0)[-_RECENT:],
        "console": _console_link(context.google.project, machine),
        "errors": context.report.errors,
    }


def _boot(context: Context, name: str, situation: Situation) -> str:
    node = situation.snapshot.nodes.get(name)
    if node is None or not node.is_booting or not situation.is_managed(name):
        return ""
    if name not in situation.snapshot.machines and not situation.is_managed_vm(name):
        return "it has no TPU yet"
    since = leaks.in_trouble_since(name, leaks.Trouble.BOOTING, situation)
    requests = recent_requests(context, [name], situation, situation.now)
    if requests is None:
        return "whether a VM was requested could not be read"
    why = progress_of(name, situation, requests).why
    if since < situation.now:
        return f"powering up for at least {duration(situation.now - since)}, and {why}"
    return why


def _next(name: str, situation: Situation, steps: Sequence[Step]) -> Iterator[str]:
    now, memory = situation.now, situation.memory
    machine, nodeset = situation.snapshot.machines.get(name), situation.cluster.locate(name).nodeset
    for step in steps:
        if not step.waiting:
            yield f"{step.action.value}, on the next pass: {step.why}"
        elif step.until:
            yield f"{step.action.value} {relative(step.until, now)}, since {step.waiting}"
    if operation := memory.operations.get(machine.name if machine else name):
        end = relative(operation.sent + situation.settings.operation_deadline, now)
        sent = relative(operation.sent, now)
        yield f"the {operation.action.value} that was sent {sent} is followed, and times out {end}"
    else:
        yield from (
            f"{s.action.value} waits, since {s.waiting}" for s in steps if s.waiting and not s.until
        )
    if machine and (retry := recovery.retry_of(machine, situation)):
        times = count(retry.failures, "time")
        yield f"{retry.action.value} has failed {times}, last with {retry.error}"
    if (hold := situation.hold_on(name)) and hold.owner:
        yield f"the hold ends {relative(hold.until, now)}"
    rest = memory.rests.get(nodeset.name) if nodeset else None
    if rest and rest.reopened is None:
        first = f"one node reopens {relative(boots.rest_ends(rest, situation), now)}"
        yield f"its nodeset rests; {f'{rest.probe} is being tried' if rest.probing else first}"


def _console_link(project: str, machine: Machine | None) -> str:
    page = "instances"
    if machine and machine.is_tpu:
        page = f"tpus/details/{machine.zone}/{machine.name}"
    elif machine:
        page = f"instancesDetail/zones/{machine.zone}/instances/{machine.name}"
    return f"https://console.cloud.google.com/compute/{page}?project={project}"


def _show(explanation: dict[str, Any]) -> None:
    slurm, machine = explanation["slurm"], explanation["machine"]
    in_slurm = "; ".join(filter(None, slurm.values())) if slurm else "not listed"
    in_cloud = "none"
    if machine:
        in_cloud = "{status} in {zone}, id {id}".format_map(machine)
        in_cloud += ", Spot" if machine["spot"] else ""
    say(explanation["node"], "bold")
    facts(
        [
            ("Slurm", in_slurm),
            ("Machine", in_cloud),
            ("Rule", f"{explanation['status']}: {explanation['why']}"),
            *([("Boot", explanation["boot"])] if explanation["boot"] else []),
            *(("" if index else "Next", text) for index, text in enumerate(explanation["next"])),
            ("Console", explanation["console"]),
            *(("Problem", error) for error in explanation["errors"]),
        ]
    )
    if explanation["history"]:
        heading("Recent history")
        history.show(explanation["history"], with_names=False)
