"""The smallest story of each kind of harm that the soak has caught."""

from contextlib import suppress

import pytest

from slurmsync.host import Finished
from tests.support.bucket import apply_first_config, publish, renderable
from tests.support.site import cluster_config

pytestmark = pytest.mark.slow

STOCKOUT = "GCP Error: ZONE_RESOURCE_POOL_EXHAUSTED"


def test_a_clock_that_is_ahead_does_not_end_an_orphans_grace(site):
    site.stray("c-n-0", age=10)
    site.put_clock_ahead(400)
    assert [result.steps() for result in site.minutes(3)] == [set(), set(), {"delete c-n-0"}]


def test_nor_the_wait_for_why_a_spot_vm_stopped(site):
    site.compute.halt(site.up(0, spot=True)[0], "stop")
    site.cloud.refuse("compute.zoneOperations.list", 403, "forbidden")
    site.put_clock_ahead(7200)
    assert site.sync().steps() == {"down c-n-0"}


def test_our_reason_that_quotes_a_refusal_is_no_failed_boot(site):
    site.set(rest_after=1)
    site.force("c-n-0", "IDLE+POWERING_UP")
    site.slurm.update("c-n-0", "down", "slurmsync: resting after a stockout")
    assert not site.sync().json["notices"]


def test_a_rest_does_not_overwrite_a_persons_reason(site):
    site.set(rest_after=1)
    site.force("c-n-0", "DOWN+POWERING_UP", STOCKOUT)
    site.force("c-n-1", "DOWN+POWERED_DOWN", "keep its disk")
    site.stray("c-n-1", status="TERMINATED")
    assert "drain c-n-[2-7]" in site.sync().steps()
    assert site.slurm.nodes["c-n-1"].reason == "keep its disk"


def test_clean_up_spares_a_stuck_boot_whose_vm_has_just_been_started(site):
    site.set(clean_up=True, stuck_after=300, clean_up_grace=300)
    site.slurm.resume_timeout = 3600
    vm = site.stray("c-n-0")
    site.force("c-n-0", "IDLE+POWERING_UP")
    site.minutes(5)
    site.compute.halt(vm, "stop")
    site.compute.set_status(vm, "RUNNING")
    steps = [result.steps() for result in site.minutes(6)]
    assert steps == [set()] * 5 + [{"power_down_force c-n-0"}]


def test_a_drain_that_lost_its_reason_to_our_down_is_reported(site):
    site.up(0, spot=True, status="TERMINATED")
    site.before_command("state=down", lambda: site.slurm.update("c-n-0", "drain", "Prolog error"))
    assert "Somebody else drained it" in site.minutes(2)[1].err


def test_a_hold_that_is_renewed_during_a_pass_is_still_spared(site):
    site.up(0)
    site.run("hold", "c-n-0", "--for", "1m")
    site.world.advance(90)
    site.before_command("config", lambda: site.run("hold", "c-n-0") and None)
    site.sync()
    assert "c-n-0" in site.slurm.never_suspended


def test_a_hold_that_lost_its_reason_to_our_down_still_ends(site):
    site.up(0, spot=True, status="TERMINATED")
    site.before_command("state=down", lambda: site.run("hold", "c-n-0", "--for", "2m") and None)
    site.minutes(8)
    assert site.state("c-n-0") == "IDLE"


class TestAHashThatCannotBeWritten:
    @pytest.fixture
    def site(self, site):
        """The config has gone from 8 nodes to 9, all but the last step."""
        publish(site, renderable(site, 8))
        site.sync()
        publish(site, renderable(site, 9))
        path, aside = site.folder / ".config.hash", site.folder / "aside"
        site.before_command("restart", lambda: path.rename(aside) and path.mkdir())
        assert site.sync().status == 1
        path.rmdir()
        aside.rename(path)
        site.commands.history.clear()
        return site

    def test_it_costs_no_second_restart(self, site):
        site.minutes(2)
        assert not any("restart" in argv for argv in site.commands.history)
        assert len((site.folder / ".config.hash").read_text()) >= 32

    def test_a_return_to_the_old_config_is_noticed(self, site):
        publish(site, renderable(site, 8))
        assert "restart slurmctld" in site.sync().steps()


def test_a_persons_drain_is_not_taken_for_one_that_we_have_ended(site):
    site.run("hold", "c-n-0")
    site.run("release", "c-n-0")
    site.slurm.update("c-n-0", "drain", "mine")
    site.slurm.update("c-n-0", "down", STOCKOUT)
    assert not site.sync().steps()


def test_no_rest_begins_merely_because_good_boots_have_grown_old(site):
    site.set(rest_after=1)
    for index in range(3):
        site.slurm.update(f"c-n-{index}", "power_up")
    site.world.advance(5)
    site.minutes(10)
    site.force("c-n-3", "DOWN+POWERING_UP", STOCKOUT)
    assert not any(result.json["notices"] for result in site.minutes(30))


def test_clean_up_spares_a_tpu_whose_other_node_has_just_reopened(make_site):
    tpu = {"node_count_static": 2, "zone": "us-central1-a", "node_type": "v3-32"}
    site = make_site(cluster_config(nodeset_tpu={"t": tpu}))
    site.set(clean_up=True, stuck_after=60, clean_up_grace=60)
    site.cloud.tpus.add(["c-t-0", "c-t-1"], "c")
    site.world.advance(120)
    site.run("hold", "c-t-0", "--for", "5m")
    site.slurm.update("c-t-1", "drain", "Prolog error")
    site.minutes(8)
    assert (site.state("c-t-0"), site.cloud.mutations()) == ("IDLE", [])


def test_a_first_config_that_is_resumed_under_a_job_still_gets_its_restart(site):
    def kill():
        raise KeyboardInterrupt

    site.up(0)
    site.slurm.submit(["c-n-0"])
    publish(site, renderable(site, 9))
    site.before_command("restart", kill)
    site.run()
    assert "restart slurmctld" in site.sync().steps()


def test_a_drain_during_one_command_of_a_batch_is_seen_before_the_next(site):
    def slowly():
        site.slurm.update("c-n-1", "drain", "mine")
        site.world.clock.sleep(2)

    site.force("c-n-0", "DOWN+POWERED_DOWN")
    site.force("c-n-1", "IDLE+POWERING_DOWN")
    site.before_command("state=idle", slowly)
    assert site.sync().steps() == {"resume c-n-0"}
    assert site.slurm.nodes["c-n-1"].reason == "mine"


def test_a_clock_that_is_put_back_does_not_make_one_drain_into_two_repairs(site):
    site.up(0)
    site.set(host_repair=True)
    site.slurm.update("c-n-0", "drain", "XID")
    site.put_clock_ahead(-7200)
    site.minutes(25)
    assert (len(site.calls("Faulty")), site.state("c-n-0")) == (1, "IDLE")


def test_a_repair_that_ended_before_the_state_was_lost_is_not_waited_for(site):
    site.up(0)
    site.set(host_repair=True)
    site.slurm.update("c-n-0", "drain", "XID")
    started = site.vm("c-n-0")["lastStartTimestamp"]
    site.minutes(2)
    while site.vm("c-n-0")["lastStartTimestamp"] == started:
        site.world.advance(60)
    (site.state_dir / "state.json").unlink()
    site.minutes(10)
    assert site.state("c-n-0") == "IDLE"


@pytest.mark.parametrize(("failures", "tries"), [(1, 2), (99, 4)])
def test_a_roll_back_whose_restart_fails_is_tried_again_but_not_for_ever(site, failures, tries):
    def run(argv, env, timeout, real=site.host.run):
        if "reconfigure" in argv and not seen:
            seen.append("the reload")
            publish(site, renderable(site, 8))
            return Finished(1, b"", b"Socket timed out")
        if "restart" in argv and seen:
            seen.append("a restart")
            if len(seen) <= 1 + failures:
                return Finished(1, b"", b"Connection timed out")
        return real(argv, env, timeout)

    nodes, seen = set(apply_first_config(site).slurm.nodes), []
    publish(site, renderable(site, 3))
    site.host.run = run
    site.minutes(10)
    assert (seen.count("a restart"), set(site.slurm.nodes) == nodes) == (tries, failures == 1)


def test_after_a_failed_trial_a_retry_lets_one_node_be_tried_again(site):
    def boot_with(flaw):
        site.world.flaws = dict.fromkeys(["c-n-0", "c-n-1", "c-n-2"], flaw) if flaw else {}
        site.minutes(30)

    site.up(0, 1, 2)
    for index in range(3):
        site.slurm.register(f"c-n-{index}", "Low RealMemory")
    boot_with("Low RealMemory")
    assert "so it does not try the others" in site.run("status").out
    assert "try again to fix the shared fault in nodeset n." in site.run("retry", "n").out
    boot_with("")
    assert "have the same fault" not in site.run("status").out


@pytest.mark.parametrize("cause", ["hostError", "preempted"])
def test_an_old_listing_hides_no_persons_stop_of_a_vm_that_has_run_again(site, cause):
    (vm,) = site.up(0, spot=cause == "preempted")
    site.world.advance(60)
    site.compute.halt(vm, f"compute.instances.{cause}")
    site.compute.lagging[site.compute.key(vm)] = dict(vm)
    site.run("pause")
    site.sync()
    site.world.advance(10)
    site.compute.set_status(vm, "RUNNING")
    site.compute.halt(vm, "stop", user="ada@example.com")
    site.run("unpause")
    site.minutes(2)
    assert site.calls("start") == []


def test_a_job_id_that_was_cut_short_is_not_taken_for_another_jobs(site):
    site.set(checks=["/bin/true"])
    site.compute.halt(site.up(0, spot=True)[0])
    site.before_command("--parsable", lambda: Finished(0, b"7"))  # Of "71\n".
    site.minutes(5)
    check, follower = site.slurm.jobs.values()
    assert follower.options["dependency"] == f"afternotok:{check.id}"


def test_a_vm_that_is_seen_stopped_after_its_id_was_refused_is_not_deleted_by_name(site):
    def stop_it_once_the_id_was_refused(request):
        if len(site.calls("get")) == 2:
            site.compute.halt(vm, "stop", user="ada@example.com")

    vm, site.cloud.unproven = site.stray("c-n-0"), "refused"
    site.cloud.on("compute.instances.get", stop_it_once_the_id_was_refused, times=2)
    site.sync()
    assert (vm["status"], site.calls("delete")) == ("TERMINATED", [])


def job_states(site):
    return [job.state for job in site.slurm.jobs.values()]


@pytest.mark.parametrize(
    ("stop", "go_on"), [(["pause"], ["unpause"]), (["hold", "c-n-0"], ["release", "c-n-0"])]
)
def test_a_person_stops_a_chain_of_checks_between_two_of_its_jobs(site, stop, go_on):
    site.set(checks=["/bin/true", "/bin/sync"])
    site.compute.halt(site.up(0, spot=True)[0])
    site.before_command("--parsable", lambda: site.run(*stop) and None)
    results = site.minutes(5)
    assert len(site.slurm.jobs) == 1
    assert any("submit c-n-0" in result.steps("skipped") for result in results)
    assert not any("submit c-n-0" in result.steps() for result in results)
    site.run(*go_on)
    site.minutes(3)
    live = [state for state in job_states(site) if state != "CANCELLED"]
    assert live == ["RUNNING", "PENDING", "PENDING"]


def test_a_pause_stops_the_cancelling_of_a_chain_between_two_of_its_jobs(site):
    site.set(checks=["/bin/true", "/bin/sync"])
    site.compute.halt(site.up(0, spot=True)[0])
    site.minutes(5)
    site.before_command("--quiet", lambda: site.run("pause") and None)
    site.set(checks=[])
    site.sync()
    assert job_states(site).count("CANCELLED") == 1
    site.run("unpause")
    site.sync()
    assert job_states(site) == ["CANCELLED"] * 3


@pytest.mark.parametrize(
    "reason", ["Low TmpDisk", "gres/gpu count too low", "Epilog error", "our own"]
)
def test_a_trial_needs_no_users_job_whatever_the_reason(site, reason):
    site.set(slurm_drain_reasons=[reason])
    site.up(0, 1, 2)
    for index in range(3):
        site.slurm.register(f"c-n-{index}", reason)
        site.slurm.register(f"c-n-{index}")  # INVALID_REG goes, and the drain stays.
    site.minutes(30)
    assert (len(site.calls("reset")), {site.state(f"c-n-{i}") for i in range(3)}) == (3, {"IDLE"})


class TestAReportWithNoAnswerWhoseVmThenStops:
    METHOD = "compute.instances.reportHostAsFaulty"

    @pytest.fixture
    def vm(self, site):
        site.set(host_repair=True, recovery="leave")
        (vm,) = site.up(0)
        vm["scheduling"]["automaticRestart"] = False
        site.slurm.update("c-n-0", "drain", "XID")
        return vm

    def go_on(self, site, vm, *stop, **who):
        site.cloud.traps.clear()
        site.world.advance(10)
        site.compute.halt(vm, *stop, **who)
        site.slurm.update("c-n-0", "down", "XID")  # That gives the drain another time.
        return set().union(*(result.steps() for result in site.minutes(20)))

    @pytest.mark.parametrize("lost", ["reply", "pass"])
    def test_is_repeated_as_it_was_and_followed(self, site, vm, lost):
        def send_and_die(*request, real=site.host.network.send):
            reply = real(*request)
            if site.calls("Faulty"):
                raise KeyboardInterrupt
            return reply

        with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
            if lost == "reply":
                site.cloud.drop(self.METHOD, times=99, after=True)
            else:
                patch.setattr(site.host.network, "send", send_and_die)
            site.sync()
        assert "power_down c-n-0" in self.go_on(site, vm, "compute.instances.hostError")
        assert len({call.query["requestId"] for call in site.calls("Faulty")}) == 1

    def test_leaves_the_vm_to_a_person_if_it_never_arrived(self, site, vm):
        site.cloud.drop(self.METHOD, times=99)
        site.sync()
        tries = len(site.calls("Faulty"))
        assert "power_down c-n-0" not in self.go_on(site, vm, "compute.instances.hostError")
        assert len(site.calls("Faulty")) == tries + 1
        status = site.run("status", "--json").json
        assert [each["names"] for each in status["needs_person"]] == [["c-n-0"]]
        assert "will try it again" not in str(status)

    def test_is_not_repeated_after_a_persons_stop(self, site, vm):
        site.cloud.drop(self.METHOD, times=99, after=True)
        site.sync()
        tries = len(site.calls("Faulty"))
        assert "power_down c-n-0" not in self.go_on(site, vm, "stop", user="ada@example.com")
        assert len(site.calls("Faulty")) == tries
