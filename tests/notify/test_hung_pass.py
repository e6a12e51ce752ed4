"""A pass that hangs where no timeout reaches says so before it is abandoned."""

import os
import threading
import time
from concurrent.futures import wait
from pathlib import Path

import pytest

from slurmsync.engine import run
from slurmsync.files import Files
from tests.notify.conftest import events
from tests.notify.test_cloud import SERIES, turns

pytestmark = pytest.mark.slow


@pytest.fixture
def site(site, hook):
    site.set(notify_url=hook.url)
    site.minutes(1)
    return site


@pytest.fixture
def hung_pass(site, monkeypatch):
    """Runs a pass in which `owner.name` hangs, if `applies` to its arguments."""

    def run_until_abandoned(owner, name, applies=lambda *_: True):
        real, abandoned, statuses = getattr(owner, name), threading.Event(), []

        def hang(*arguments, **options):
            if not applies(*arguments):
                return real(*arguments, **options)
            is_the_pass = threading.current_thread() is threading.main_thread()
            site.world.clock.sleep(120 if is_the_pass else 0)
            abandoned.wait(90)
            raise KeyboardInterrupt if is_the_pass else RuntimeError("the process has ended")

        def start(work, real_start=site.host.start):
            future = real_start(work)
            started.append(future)
            return future

        started = []
        with monkeypatch.context() as patch:
            patch.setattr(site.host, "start", start)
            patch.setattr(os, "_exit", lambda status: (statuses.append(status), abandoned.set()))
            patch.setattr(owner, name, hang)
            site.run()
            wait(started)  # They would have ended with the process.
        assert statuses == [1]

    return run_until_abandoned


def test_it_tells_each_channel_with_what_it_had_found_and_sends_no_heartbeat(site, hook, hung_pass):
    site.commands.is_up = False
    hung_pass(run, "_finish")
    assert events(hook) == [("open", "slurm"), ("open", "deadline")]
    assert turns(site) == [("open", "slurm", "CRITICAL"), ("open", "deadline", "CRITICAL")]
    assert len(site.calls(SERIES)) == 1

    hung_pass(run, "_finish")
    assert len(hook.messages) == 2
    site.commands.is_up = True
    site.minutes(2)
    assert sorted(events(hook)[2:]) == [("close", "deadline"), ("close", "slurm")]


def test_a_receiver_that_takes_6_s_gets_each_message_once(site, hook, hung_pass):
    waits = iter([6])
    hook.before_answer = lambda: time.sleep(next(waits, 0))
    site.commands.is_up = False
    hung_pass(run, "_finish")
    assert events(hook) == [("open", "slurm"), ("open", "deadline")]
    site.minutes(1)
    assert events(hook)[2:] == [("close", "deadline")]


def test_it_tells_although_it_had_not_yet_learned_its_role(site, hook, hung_pass):
    hung_pass(run, "run_pass")
    assert events(hook) == [("open", "deadline")]
    assert turns(site) == [("open", "deadline", "CRITICAL")]


def test_it_ends_and_tells_although_the_log_file_hangs(site, hook, hung_pass):
    site.stray("c-n-0")
    hung_pass(os, "write", lambda fd, _: Path(f"/proc/self/fd/{fd}").resolve() == site.log_path)
    assert events(hook) == [("open", "deadline")]
    assert turns(site) == [("open", "deadline", "CRITICAL")]


def test_it_tells_although_no_file_can_be_written(site, hook, hung_pass):
    site.commands.is_up = False
    hung_pass(Files, "write")
    assert sorted(events(hook)) == [("open", "deadline"), ("open", "slurm")]
    assert sorted(turns(site)) == [("open", "deadline", "CRITICAL"), ("open", "slurm", "CRITICAL")]


def test_while_the_state_cannot_be_read_it_tells_hourly(site, hook, hung_pass):
    told = []
    for pause in (0, 3600, 0):
        hung_pass(Path, "read_bytes", lambda path: path.name == "state.json")
        told.append((len(hook.messages), len(turns(site))))
        site.world.clock.sleep(pause)
    assert told == [(1, 1), (1, 1), (2, 2)]
