"""What `status`, `jobs`, `history` and `--help` tell a person who has 80 columns."""

import pytest

from slurmsync import main
from slurmsync.cli import for_users
from slurmsync.cli.help_texts import COMMANDS
from slurmsync.emulator import squeue
from slurmsync.host import Finished
from tests.support.site import cluster_config, nodeset


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def words(result):
    return " ".join(result.out.split())


def interrupt_a_job(site):
    """Its Spot VM cannot be started again, so it waits."""
    lost, _ = site.up(0, 1, spot=True)
    job = site.slurm.submit(["c-n-0", "c-n-1"])
    site.world.advance(600)
    site.compute.start_errors["c-n-0"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
    site.compute.halt(lost)
    site.minutes(1)
    return job


class TestStatus:
    def test_a_usual_incident_fits_one_screen_and_begins_with_what_needs_a_person(self, make_site):
        nodesets = {"n": nodeset(0, 8), "gpu": nodeset(2), "debug": nodeset(0, 4)}
        site = make_site(cluster_config(nodeset=nodesets))
        site.set(drain_rules=[{"reason": "NHC*", "action": "report"}])
        for name in ("c-gpu-0", "c-gpu-1"):
            site.world.bring_up(name)
        site.slurm.update("c-gpu-1", "drain", "NHC: a GPU is missing")
        interrupt_a_job(site)
        site.minutes(2)
        lines = site.run("status").out.splitlines()
        assert (lines[2], "c-gpu-1" in lines[3]) == ("Needs a person", True)
        assert "Nodes reserved for requeued jobs" in lines
        assert len(lines) <= 24 and max(map(len, lines)) <= 80, "\n".join(lines)

    def test_a_healthy_cluster_has_no_empty_column(self, make_site):
        site = make_site(cluster_config(0, static=2))
        site.up(0, 1)
        site.sync()
        lines = site.run("status").out.splitlines()
        assert lines[1] == "Nothing needs a person."
        assert (lines[3], lines[5].split()) == ("Nodeset  Should be up  Up", ["n", "2", "2"])

    def test_nodes_that_are_not_up_are_counted_in_words(self, site):
        site.up(0, 1)
        site.run("hold", "c-n-1")
        site.sync()
        assert "n 2 1 1 on hold, 6 powered down" in words(site.run("status"))

    def test_all_is_not_well_once_passes_have_stopped(self, site):
        site.sync()
        site.world.clock.sleep(3600)
        shown = site.run("status").out
        assert ("is not running" in shown, "Nothing needs a person" in shown) == (True, False)


class TestKeptNodes:
    @pytest.mark.parametrize("command", ["status", "jobs", "jobs 1", "jobs 1 as its owner"])
    def test_they_are_shown_with_their_end(self, site, command, monkeypatch):
        interrupt_a_job(site)
        monkeypatch.setattr(for_users, "is_ordinary", lambda *_: "owner" in command)
        argv = command.split()[:2]
        (reservation,) = site.slurm.reservations.values()
        (kept,) = site.run(*argv, "--json").json["kept"]
        assert (kept["job"], kept["names"]) == ("1", reservation.nodes)
        assert kept["until"] == pytest.approx(reservation.end, abs=1)
        shown = words(site.run(*argv))
        assert "c-n-[0-1]: until job 1 (user) runs again, or" in shown and "(in 9m" in shown

    def test_they_are_not_shown_once_the_job_runs(self, site):
        (vm,) = site.up(0, spot=True)
        job = site.slurm.submit(["c-n-0"])
        site.compute.halt(vm)
        site.minutes(1)
        assert (job.state, len(site.slurm.reservations)) == ("RUNNING", 1)
        assert [site.run(each, "--json").json["kept"] for each in ("status", "jobs")] == [[], []]

    def test_unread_reservations_are_not_taken_for_none(self, site):
        interrupt_a_job(site)
        site.before_command("reservation", lambda: Finished(1, b"", b"timeout"))
        assert "did not say whether nodes are reserved" in site.run("jobs").out


class TestJobs:
    def test_a_task_of_an_array_has_slurms_name_while_slurm_knows_it(self, site, monkeypatch):
        job = interrupt_a_job(site)
        usual = squeue._job_details
        monkeypatch.setattr(
            squeue,
            "_job_details",
            lambda *args: usual(*args).replace("\x1f1\x1f", "\x1f7_4\x1f", 1),
        )
        (row,) = site.run("jobs", "--json").json["jobs"]
        assert (row["job"], row["address"]) == ("1", "7_4")
        for command in ("jobs", "report", "status"):
            assert "7_4" in site.run(command).out, command
        del site.slurm.jobs[job.id]
        assert site.run("jobs", "--json").json["jobs"][0]["address"] == "1"

    @pytest.mark.parametrize(("is_cancelled", "minutes"), [(True, 3), (False, 8)])
    def test_the_wait_is_the_same_as_in_the_report(self, site, is_cancelled, minutes):
        job = interrupt_a_job(site)
        site.minutes(2)
        if is_cancelled:
            site.slurm.end(job, "CANCELLED")
        site.minutes(5)
        (loss,) = site.run("jobs", "--json").json["jobs"][0]["losses"]
        (reported,) = site.run("report", "--json").json["jobs"]
        assert loss["waited"] == pytest.approx(reported["waited"]) == minutes * 60
        assert all(f" {minutes}m " in site.run(each).out for each in ("jobs", "report"))


def test_history_names_the_job_of_a_step_and_tells_of_a_failure(site):
    interrupt_a_job(site)
    site.minutes(1)
    shown = words(site.run("history"))
    assert "job 1" in shown and "(result seen 1m later, " in shown


@pytest.mark.parametrize("command", ["", *(name for group in COMMANDS.values() for name in group)])
def test_each_help_fits_and_has_the_common_options_last(command, capsys):
    assert main([*command.split(), "--help"]) == 0
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80
    assert "--config" not in shown.partition("options of every command")[0]


def test_help_begins_with_the_everyday_commands(capsys):
    main(["--help"])
    assert "  status " in capsys.readouterr().out.splitlines()[7]
