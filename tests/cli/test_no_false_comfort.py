"""A command promises nothing that has not happened, and names the wait that it cannot end."""

from slurmsync.cli import for_users
from slurmsync.host import Finished
from tests.features.replace.test_replace import fleet


def said(site, *command):
    return " ".join(site.run(*command).out.split())


def check_of_passes(site):
    checks = site.run("doctor", "--json").json["findings"]
    (check,) = (each for each in checks if each["check"] == "passes")
    return check["result"], check["text"]


class TestReplacing:
    def test_a_node_counts_as_drained_only_once_slurm_has_the_drain(self, make_site):
        site = fleet(make_site, 4)
        site.slurm.submit(["c-n-0"])
        assert "The next pass drains c-n-0" in said(site, "replace", "c-n-0")
        assert "c-n-0 not yet" in said(site, "status")
        site.sync()
        assert "c-n-0 yes" in said(site, "status")

    def test_the_nodes_of_a_job_that_are_drained_beside_the_first_are_named(self, make_site):
        site = fleet(make_site, 4)
        site.slurm.submit(["c-n-1", "c-n-2"])
        told = said(site, "replace", "n")
        assert "The next pass drains c-n-[0-2]" in told and "replaces c-n-0 first" in told
        site.sync()
        assert site.state("c-n-2") == "ALLOCATED+DRAIN" and site.state("c-n-3") == "IDLE"

    def test_a_config_that_is_not_applied_yet_is_given_as_a_cause_of_nothing_to_do(self, make_site):
        site = fleet(make_site, 2)
        assert "try again after the next pass" in said(site, "replace", "--outdated")

    def test_no_drain_is_promised_in_a_dry_run_or_a_pause(self, make_site):
        site = fleet(make_site, 2)
        assert "The next pass would drain c-n-0" in said(site, "replace", "c-n-0", "--dry-run")
        site.run("pause")
        told = said(site, "replace", "c-n-0")
        assert "Marked 1 node" in told and "drains" not in told


class TestDoctor:
    def test_it_sees_that_no_pass_has_run(self, site):
        assert check_of_passes(site) == ("warning", "none has run yet")

    def test_it_sees_passes_fail_though_its_own_commands_work(self, site):
        site.sync()
        assert check_of_passes(site)[0] == "ok"
        site.before_command("nodes", lambda: Finished(1))
        site.sync()
        result, text = check_of_passes(site)
        assert (result, "scontrol" in text) == ("warning", True)

    def test_it_sees_that_passes_have_stopped(self, site):
        site.sync()
        site.world.advance(3600)
        assert check_of_passes(site) == ("problem", "the last one ran 1h ago")
        assert site.run("doctor").status == 1


def test_explain_says_who_must_start_a_vm_that_a_person_stopped(site):
    site.up(0)
    site.compute.halt(site.vm("c-n-0"), "stop", "TERMINATED", "admin@example.com")
    site.minutes(2)
    assert "slurmsync will not restart this VM. Start it yourself" in said(site, "explain", "c-n-0")


def test_an_ordinary_user_learns_of_a_pause_but_not_its_words(site, monkeypatch, tmp_path):
    site.host.environ["SLURMSYNC_PUBLIC_DIR"] = str(tmp_path)
    site.run("pause", "--why", "a secret")
    site.sync()
    monkeypatch.setattr(for_users, "is_ordinary", lambda *_: True)
    status = said(site, "status")
    assert "An operator has paused slurmsync" in status and "secret" not in status
