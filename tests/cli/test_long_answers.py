"""`jobs` and `history` stay quick when they have much to tell."""

import cProfile
import io
import pstats
import time
import tracemalloc
from contextlib import redirect_stdout

import pytest

from slurmsync.cli import terminal
from slurmsync.state.journal import as_lines
from tests.support.site import ModelSite, cluster_config

REST = "slurmsync: resting after a stockout"


def resting_site(folder, server, nodes):
    """Twice as many jobs wait as nodes rest. Every other job asks for a node by name."""
    folder.mkdir()
    site = ModelSite(folder, cluster_config(nodes), server)
    for name in site.slurm.nodes:
        site.slurm.update(name, "drain", REST)
    for name in site.slurm.nodes:
        site.slurm.submit([name])
        site.slurm.submit([name]).nodes = []
    return site


def test_jobs_of_a_user_grows_in_step_with_the_nodes_and_jobs(tmp_path, server):
    def calls(nodes):
        site = resting_site(tmp_path / str(nodes), server, nodes)
        with cProfile.Profile() as profile:
            out = site.run("jobs", "--user", "user").out
        assert out.count(f"c-n-[0-{nodes - 1}]: resting after a stockout") == nodes
        assert out.count(" c-n-1: resting after a stockout") == 1
        return pstats.Stats(profile).total_calls

    _, small, large = calls(2), calls(50), calls(200)  # The first pays for the imports.
    assert large / small < 4.5


def preemption(number, at):
    """What the journal holds of one, as (intent, outcome) for the DOWN and the start."""
    why = "its Spot VM was preempted in us-central1-a"
    line = {"time": at, "name": f"c-n-{number % 5000}", "topic": "preempted", "why": why}
    evidence = {"slurm": "ALLOCATED+CLOUD", "machine": "TERMINATED", "zone": "us-central1-a"}
    seen = line | {"evidence": evidence | {"id": str(10**18 + number)}}
    return [
        seen | {"action": "down", "outcome": "sending"},
        seen | {"action": "down", "outcome": "done", "intent": at},
        seen | {"action": "start", "outcome": "sending"},
        seen | {"action": "start", "outcome": "requested", "intent": at},
        line | {"action": "start", "outcome": "done", "time": at + 60},
    ]


def fill_journal(site, megabytes):
    """With one preemption after another, so that no two share a row. Returns their number."""
    now = site.world.clock.now()
    count = megabytes * 2**20 // len(as_lines(preemption(1000, now)))
    site.state_dir.mkdir()
    with open(site.state_dir / "journal.jsonl", "wb") as file:
        for number in range(count):
            file.write(as_lines(preemption(number, now - (count - number) * 120)))
    return count


@pytest.mark.slow
def test_history_of_a_full_journal_takes_seconds(site):
    count = fill_journal(site, 20)
    began = time.process_time()
    out = site.run("history", "--since", "30d").out
    assert time.process_time() - began < 5
    assert (out.count(" down "), out.count("(confirmed 1m later)")) == (count, count)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
def test_history_needs_at_most_four_times_the_journals_size_in_memory(site, flags):
    site.run("history")  # It pays for the imports.
    count = fill_journal(site, 5)
    tracemalloc.start()
    out = site.run("history", "--since", "30d", *flags).out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.count("was preempted") >= 2 * count
    assert peak < 20 * 2**20


@pytest.mark.parametrize(
    ("no_colour", "failed"), [("", "\x1b[31mfailed  \x1b[0m"), ("1", "failed  ")]
)
def test_a_terminal_gets_colour_unless_that_is_switched_off(monkeypatch, no_colour, failed):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_colour)
    screen = io.StringIO()
    screen.isatty = lambda: True
    with redirect_stdout(screen):
        terminal.table(["A", "B"], [[terminal.styled("failed", "red"), "[bold]x"]])
    assert screen.getvalue().splitlines()[-1] == f"{failed}[bold]x"
