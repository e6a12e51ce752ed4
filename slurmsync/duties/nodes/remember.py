"""Brings memory up to date with what was just observed, before anything is decided."""

from slurmsync.core import boots, causes, leaks
from slurmsync.core.situation import Situation
from slurmsync.core.steps import group
from slurmsync.duties.context import Context
from slurmsync.duties.nodes.follow import follow_operations
from slurmsync.duties.nodes.repairs import follow_repairs
from slurmsync.gcp.events import list_stops
from slurmsync.log import log


def remember(context: Context, situation: Situation, names: list[str]) -> None:
    memory = context.memory
    _learn_causes(context, situation, names)
    restarts = follow_operations(context, situation)
    follow_repairs(context, situation, names)
    memory.troubles = leaks.watch(names, situation)
    memory.boots, endings = boots.follow_boots(names, situation)
    endings += restarts
    memory.tallies = boots.tally(endings, situation)
    before, memory.rests = memory.rests, boots.next_rests(endings, memory.tallies, situation)
    for name, rest in memory.rests.items():
        if rest.reopened is None:
            context.report.notice(
                f"nodeset {name} rests after {rest.cause}, so that jobs go elsewhere; "
                "it reopens by itself"
            )
        elif before[name].reopened is None:
            log.info("nodeset %s has rested, and reopens", name)


def _learn_causes(context: Context, situation: Situation, names: list[str]) -> None:
    memory = context.memory
    if unexplained := list(causes.to_ask_about(names, situation)):
        with context.deadline.share(0.2):
            since = causes.earliest_event(unexplained, situation)
            events, listing = list_stops(context.google, since)
        if listing.gaps:
            context.report.error(f"cannot learn why VMs stopped: {listing.problem()}")
        by_name = group(events, lambda event: event.name)
        for name in unexplained:
            machine = situation.snapshot.machines.get(name)
            if listing.covers(machine.zone if machine else None):
                memory.losses[name] = causes.explain(name, by_name.get(name, []), situation)
    for name in list(memory.losses):
        # While a start is tried the VM is STAGING, and it may fall back with the same cause.
        is_over = not causes.loss_of(name, situation) and name not in memory.operations
        if is_over and situation.would_see(name):
            del memory.losses[name]
