"""Slurm refuses the reservation or the job of a node's test. Recovery goes on all the same."""

import pytest

from slurmsync.host import Finished
from tests.support.healing import columns, findings, outages, static_site, steps_of

pytestmark = pytest.mark.slow

NO_ASSOCIATION = b"error: Invalid account or account/partition combination specified"


@pytest.fixture
def site(make_site):
    return static_site(make_site)


@pytest.fixture
def with_checks(site):
    (probe := site.folder / "probe").write_text("#!/bin/sh\n")
    site.set(nodesets={"n": {"checks": [str(probe)]}})


def refuse(site, word, error=b"error: Access/permission denied"):
    """Every command with this word. Returns what ends that."""
    run = site.commands.run

    def refusing(argv):
        is_meant = any(each.endswith(word) for each in argv[:2])
        return Finished(1, b"", error) if is_meant else run(argv)

    site.commands.run = refusing
    return lambda: setattr(site.commands, "run", run)


def preempt(site):
    site.compute.halt(site.vm("c-n-0"))


def hang(site):
    site.world.hang("c-n-0")


def fail_its_epilog(site):
    site.slurm.update("c-n-0", "drain", "Epilog error")


@pytest.mark.usefixtures("with_checks")
class TestANodeWithChecks:
    @pytest.mark.parametrize(
        ("mishap", "cure"), [(preempt, "start"), (hang, "reset"), (fail_its_epilog, "reset")]
    )
    def test_with_no_reservation_it_recovers_behind_a_drain(self, site, mishap, cure):
        vm, allow = site.vm("c-n-0"), refuse(site, "create")
        mishap(site)
        site.minutes(7 if mishap is hang else 1)
        job = site.slurm.submit(["c-n-0"])
        steps = steps_of(site.minutes(45))
        assert (steps.count(f"{cure} c-n-0"), site.vm("c-n-0")) == (1, vm)
        assert (vm["status"], site.state("c-n-0")) == ("RUNNING", "IDLE+DRAIN")
        assert job.state == "PENDING"
        assert any("Access/permission denied" in each["text"] for each in findings(site))

        allow()
        steps = steps_of(site.minutes(8))
        assert (steps[0], steps[-1], job.state) == ("reserve c-n-0", "submit c-n-0", "PENDING")
        (check,) = (each for each in site.slurm.jobs.values() if each.state == "RUNNING")
        site.slurm.end(check)
        assert "unreserve c-n-0" in steps_of(site.minutes(3))
        assert (job.state, site.vm("c-n-0"), findings(site)) == ("RUNNING", vm, [])

    def test_its_drain_ends_when_the_setting_goes(self, site):
        refuse(site, "create")
        preempt(site)
        site.minutes(8)
        assert "DRAIN" in site.state("c-n-0")
        site.set(nodesets={})
        site.minutes(3)
        assert (site.state("c-n-0"), findings(site)) == ("IDLE", [])

    def test_a_refused_job_costs_no_vm_and_the_finding_has_the_cure(self, site):
        vm = site.vm("c-n-0")
        refuse(site, "sbatch", NO_ASSOCIATION)
        fail_its_epilog(site)
        job = site.slurm.submit(["c-n-0"])
        site.minutes(45)
        assert (site.vm("c-n-0"), job.state) == (vm, "PENDING")
        assert any("`sacctmgr -i add user " in each["text"] for each in findings(site))


class TestTheEmptyJob:
    @pytest.mark.parametrize("word", ["create", "sbatch"])
    def test_if_it_is_refused_the_node_is_healed_and_keeps_its_vm(self, site, word):
        vm = site.vm("c-n-0")
        refuse(site, word, NO_ASSOCIATION)
        fail_its_epilog(site)
        assert "reset c-n-0" in steps_of(site.minutes(2))
        site.minutes(10)
        assert (site.vm("c-n-0"), columns(site), site.slurm.reservations) == (vm, {"up": 6}, {})
        assert outages(site) == [("fault", ["reset worked"])]

    @pytest.mark.parametrize("word", ["create", "sbatch"])
    def test_if_it_is_refused_a_node_is_replaced_only_once(self, site, word):
        site.set(drain_rules=[{"reason": "XID*", "action": "replace"}])
        refuse(site, word, NO_ASSOCIATION)
        site.slurm.update("c-n-0", "drain", "XID 79")
        assert steps_of(site.minutes(25)).count("power_down c-n-0") == 1
        assert (outages(site), columns(site)) == ([("fault", ["replace worked"])], {"up": 6})

    def test_if_slurm_takes_it_but_never_starts_it_the_node_returns(self, site):
        vm = site.vm("c-n-0")
        site.set(check_timeout=300)
        site.slurm.partition_is_up = False
        fail_its_epilog(site)
        steps = steps_of(site.minutes(15))
        assert steps[-3:] == ["submit c-n-0", "cancel c-n-0", "unreserve c-n-0"]
        assert (site.vm("c-n-0"), site.slurm.reservations) == (vm, {})
