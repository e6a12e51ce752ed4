"""`slurmsync watch`: a pass every minute, and one at once after a preemption."""

import gc
import signal
import sys
from argparse import Namespace
from collections import Counter

from slurmsync.cli.sync import new_session, notify, one_pass
from slurmsync.cli.terminal import print_json
from slurmsync.clock import Deadline
from slurmsync.engine.session import Options
from slurmsync.errors import Failure, UsageError
from slurmsync.features.nodes.state import NodesState
from slurmsync.gcp.events import HOST_ERROR, PREEMPTED, list_stops
from slurmsync.host import Host
from slurmsync.log import log, to_console
from slurmsync.model.action import Wait
from slurmsync.model.machine import Event

_LOOK_BACK = 120
_PASSES_PER_EVENT = 4  # The event can come before the VM's status changes.


def run(arguments: Namespace, host: Host) -> int:
    watch = Watch(arguments, host)
    handlers = {sig: signal.signal(sig, watch.stop) for sig in (signal.SIGTERM, signal.SIGINT)}
    debug, traces = arguments.debug, arguments.trace_api
    try:
        with to_console(actions=True, debug=debug, traces=traces, keep_stdout=arguments.json):
            watch.run()
    finally:
        for sig, handler in handlers.items():
            signal.signal(sig, handler)
    return 0


class Watch:
    def __init__(self, arguments: Namespace, host: Host) -> None:
        self._arguments, self._host = arguments, host
        self._options = Options(arguments.config, arguments.settings)
        self._session = new_session(host, self._options)
        self._stopping = self._checks = False
        self._passes: Counter[Event] = Counter()  # Of each recent preemption.

    def stop(self, *_: object) -> None:
        """A pass that has begun is finished first."""
        self._stopping = True

    def run(self) -> None:
        clock = self._host.clock
        next_pass = next_check = clock.monotonic()
        while not self._stopping:
            now, settings = clock.monotonic(), self._session.settings
            if now >= next_pass:
                next_pass = now + settings.pass_interval
                self._pass()
            elif self._checks and now >= next_check:
                next_check = now + settings.watch_interval
                if self._requests_wait() or self._preemption_is_unhandled():
                    next_pass = now
            else:
                wake = min(next_pass, next_check) if self._checks else next_pass
                clock.sleep(min(wake - now, 0.2))

    def _pass(self) -> None:
        try:
            session = new_session(self._host, self._options)
            ran = one_pass(session, self._arguments)
        except (Failure, UsageError, OSError) as error:
            log.error("%s", error)  # The file may be mended before the next pass.
            return
        if self._arguments.json:
            print_json({"ran": ran, "dry_run": session.dry_run, **session.report.as_json()})
        sys.stdout.flush()
        if ran:
            self._host.start(lambda: notify(session))
            self._session, self._checks = session, bool(session.report.statuses)
            losses = session.memory.of(NodesState).losses
            for event in self._passes:
                if event.name in losses and losses[event.name].happened == event.at:
                    self._passes[event] = _PASSES_PER_EVENT
        gc.collect()

    def _requests_wait(self) -> bool:
        """An operation that ends makes room for another, and an epilog lets its job start."""
        waits = {entry.steps[0].waiting for entry in self._session.report.entries}
        return Wait.THROTTLED in waits or Wait.COMPLETING in waits

    def _preemption_is_unhandled(self) -> bool:
        """One request for each zone that has VMs, with the last pass's client and token."""
        session = self._session
        session.readers.transport.deadline = Deadline(
            self._host.clock, session.settings.watch_interval
        )
        since = session.readers.googles_now() - _LOOK_BACK
        zones = dict.fromkeys(session.memory.of(NodesState).zone_sizes, since)
        events, listing = list_stops(session.readers.google, zones, [PREEMPTED, HOST_ERROR])
        if listing.gaps:
            log.info("cannot check for preemptions: %s", listing.problem())
        ours = [
            event for event in events if event.name.startswith(f"{session.readers.cluster.name}-")
        ]
        self._passes = Counter({event: self._passes[event] + 1 for event in ours})
        return any(passes <= _PASSES_PER_EVENT for passes in self._passes.values())
