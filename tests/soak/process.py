"""One slurmsync process: its host, on which every call passes the faults and the judge."""

import errno
import io
import os
import traceback
from contextlib import redirect_stderr, redirect_stdout
from email.utils import formatdate
from functools import cache
from types import SimpleNamespace
from urllib.parse import urlsplit

from slurmsync.cli import hold, pause, replace, retry, status, sync
from slurmsync.cli.arguments import parse_arguments
from slurmsync.clock import Clock
from slurmsync.emulator.protocol import Refusal
from slurmsync.emulator.server import environ
from slurmsync.emulator.world import WorldHost
from slurmsync.errors import Failure
from slurmsync.gcp.network import Reply
from slurmsync.host import Finished
from tests.soak import disk
from tests.soak.judge import Judge
from tests.soak.record import Violation
from tests.support.site import Result

_ENVIRON = environ("127.0.0.1:9") | {"SUDO_USER": "ada"}
_REFUSALS = {"rate limit": (403, "rateLimitExceeded"), "server error": (503, "backendError")}
_COMMANDS = {"sync": sync, "hold": hold, "release": hold, "pause": pause, "unpause": pause}
_COMMANDS |= {"status": status, "replace": replace, "retry": retry}
_WRITES = {"update", "restart", "reconfigure", "create", "delete", "sbatch", "scancel", "reboot"}
_parse = cache(parse_arguments)  # Building the parser takes a sixth of a small pass.


class Killed(BaseException):
    pass


class _HostClock(Clock):
    def __init__(self, world):
        self._world = world

    def now(self):
        return self._world.clock.now() + self._world.skew

    def monotonic(self):
        return self._world.clock.monotonic()

    def sleep(self, seconds):
        with disk.running(None):
            self._world.advance(seconds)


class Process(WorldHost):
    threaded = False

    def __init__(self, world, faults):
        super().__init__(world, _ENVIRON | {"SLURM_CONFIG_YAML": str(world.site.config_path)})
        self.clock, self.network = _HostClock(world), self
        self.random.seed(world.random.getrandbits(64))
        self.folder, self.locks = str(world.site.folder), {}
        self._faults, self._judge = faults, Judge(world)
        self._dead = self._disk_is_full = False

    def execute(self, *arguments):
        out, err, parsed, code = io.StringIO(), io.StringIO(), _parse(arguments), 1
        self.world.note(" ".join(["slurmsync", *arguments]))
        self.world.skews_of_passes.append(self.world.skew)
        try:
            with redirect_stdout(out), redirect_stderr(err), disk.running(self):
                code = _COMMANDS[parsed.command].run(parsed, self)
        except (Killed, Failure, OSError):  # The last two are exit status 1.
            pass
        except Exception:
            raise Violation(f"slurmsync raised: {traceback.format_exc()}") from None
        self.world.held()  # What has ended by this pass's clock stays so.
        self.world.skews_of_passes.pop()
        for line in (out.getvalue() + err.getvalue()).splitlines():
            if "a bug in slurmsync" in line:
                raise Violation(line)
        return Result(code, out.getvalue(), err.getvalue())

    def start(self, work):
        """A thread may finish before or after whatever runs beside it."""
        start = super().start
        if self.world.random.random() < 0.5:
            return start(work)
        return SimpleNamespace(result=lambda: start(work).result())

    def touches_file(self, name, grows):
        fault = self._faults.for_file(grows)
        self._survive(fault, name)
        self._disk_is_full |= fault == "full disk"
        if grows and self._disk_is_full:
            self.world.strike("full disk", name)
            self._judge.file_is_refused(name)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def run(self, argv, env, timeout):
        words = [os.path.basename(argv[0]), *argv[1:]]
        fault = self._faults.for_command(writes=not _WRITES.isdisjoint(words))
        title, commands = " ".join(words[:4]), self.world.commands
        with disk.running(None):
            self._travel(fault, title, timeout)
            if fault == "failed command":
                self.world.strike(fault, title)
                return Finished(1, b"", b"Socket timed out on send/recv operation")
            if "restart" in words:
                self._judge.controller_restarts()
            elif commands.is_up:
                self._judge.command_lands(words)
            result = self.world.run(words, env)
            if result.status and not commands.is_up:
                self.world.strike("slurmctld down", title)
            elif fault == "truncated output" and result.stdout:
                self.world.strike(fault, title)
                return self._truncated(result.stdout, words)
            elif words[-1] in ("nodes", "%A|%P|%N|%n"):
                self._judge.slurm_is_read()
            elif words[-1] == "ping" and not result.status:
                self._judge.controller_answers()
            self._return(fault, title, timeout)
        return result

    def _truncated(self, output, words):
        kept = output[: self.world.random.randrange(len(output))]
        # Nothing marks the end of squeue's lines, so only its status can tell of a cut between two.
        looks_whole = words[0] == "squeue" and kept[-1:] in (b"", b"\n")
        return Finished(-9 if looks_whole else 0, kept)

    def send(self, method, url, body, headers, timeout):
        world, title = self.world, urlsplit(url).path
        fault = self._faults.for_exchange(writes=method != "GET")
        with disk.running(None):
            self._travel(fault, title, timeout)
            if fault == "dropped connection":
                world.strike(fault, title)
                raise ConnectionError("connection reset")
            world.cloud.traps.clear()
            world.cloud.on("*", self._request_lands, times=float("inf"))
            refusals = world.compute.quotas.refusals
            status, kind, content = world.cloud.handle(method, url, headers, body or b"")
            for _ in range(world.compute.quotas.refusals - refusals):
                world.strike("quota", title)
            if fault == "slow batch" and "batch" in title:
                seconds = (
                    (body or b"").count(b"Content-ID") * world.random.uniform(1, 8) * world.pace
                )
                if seconds > timeout:
                    self._time_out(fault, title, timeout)
                world.strike(fault, title)
                world.advance(seconds)
            self._return(fault, title, timeout)
            if fault == "garbled reply" and content:
                world.strike(fault, title)
                content = content[: world.random.randrange(len(content) // 2 + 1)]
            else:
                self._judge.reply_arrives()
        date = formatdate(world.clock.now(), usegmt=True)
        return Reply(status, {"content-type": kind, "Date": date}, content)

    def _request_lands(self, request):
        """Once for each part of a batch."""
        world, compute = self.world, self.world.compute
        if fault := self._faults.for_request():
            world.strike(fault, request.method)
            raise Refusal(*_REFUSALS[fault], "Try again later.")
        self._faults.distort(request)
        if request.path.get("zone") in compute.unreachable or compute.repeated(request):
            return
        self._judge.request_lands(request)
        is_listing = request.method == "compute.zoneOperations.list"
        if is_listing and "nextPageToken" not in compute.list_operations(request):
            self._judge.operations_are_read(request)

    def _travel(self, fault, title, timeout):
        """From the sending of a call to its landing."""
        self._survive(fault, title)
        self._judge.call_leaves(title)
        if fault == "hang":
            self._time_out(fault, title, timeout)
        if fault == "slow call":
            self.world.strike(fault, title)
        self.world.advance(self.world.random.uniform(0, timeout if fault == "slow call" else 0.1))
        self._faults.meanwhile()
        self._judge.journal.skip_to_end()

    def _return(self, fault, title, timeout):
        if fault == "kill after a write":
            self._survive("kill", f"after {title}")
        if fault in ("lost reply", "trickling reply"):
            self._time_out(fault, title, timeout)

    def _time_out(self, fault, title, timeout):
        self.world.strike(fault, title)
        self.world.advance(timeout)
        raise TimeoutError(f"no answer in {timeout:.0f} s")

    def _survive(self, fault, title):
        if fault == "kill" and not self._dead:
            self.world.strike(fault, title)
            self._dead = True
        if self._dead:  # Again and again, so that no clean-up takes effect.
            raise Killed
