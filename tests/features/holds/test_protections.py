"""A pause or a hold never ends by accident: not by damage, a full disk, time or a failover."""

import json
import os
import subprocess

import pytest

from slurmsync.emulator.world import WorldHost
from tests.conftest import PRIVATE_NETWORK
from tests.support.site import Site, cluster_config

EXCLUSIVE = {"p": {"partition_nodeset": ["n"], "enable_job_exclusive": True}}


def deletes(site):
    return [call.path["instance"] for call in site.calls("instances.delete")]


class TestThePause:
    @pytest.mark.parametrize("length", [[], ["--for", "2h"]])
    @pytest.mark.parametrize("damage", [b"", b"{", None])
    def test_it_outlasts_the_loss_of_both_files_and_their_cure(self, site, length, damage):
        site.run("pause", *length)
        site.stray("c-n-0")
        for path in site.state_dir.glob("holds*.json"):
            path.unlink() if damage is None else path.write_bytes(damage)
        site.minutes(2)
        site.run("release", "--all")
        assert "Over after" not in "".join(
            line for r in site.minutes(2) for line in r.err.splitlines() if "paused" in line
        )
        assert (deletes(site), bool(site.run("status", "--json").json["paused"])) == ([], True)
        site.run("unpause")
        assert site.sync().steps() == {"delete c-n-0"}

    def test_one_that_an_earlier_release_set_gets_the_same_protection(self, site):
        site.run("pause")
        (site.state_dir / "pause.on").unlink()
        site.sync()
        site.stray("c-n-0")
        for path in site.state_dir.glob("holds*.json"):
            path.unlink()
        assert site.sync().steps() == set()

    @pytest.fixture
    def small_disk(self, site):
        if not PRIVATE_NETWORK:
            pytest.skip("needs root for a private mount namespace: run `sudo scripts/test`")
        site.state_dir.mkdir()
        options = "size=256k,nr_inodes=64"
        subprocess.run(["mount", "-n", "-ttmpfs", "-o", options, "x", site.state_dir], check=True)
        yield site.state_dir
        subprocess.run(["umount", "-n", site.state_dir], check=True)

    @pytest.mark.slow
    @pytest.mark.parametrize("earlier", [[], ["pause", "--for", "1m"]])
    @pytest.mark.parametrize("filling", [b"", b"x" * 100_000], ids=["inodes", "blocks"])
    def test_it_can_be_set_on_a_full_disk(self, site, small_disk, filling, earlier):
        site.run(*earlier)
        with pytest.raises(OSError, match="No space"):
            for number in range(99):
                (small_disk / f"filler-{number}").write_bytes(filling)
        assert "paused until `slurmsync unpause`" in site.run("pause").out
        site.up(0, spot=True, status="TERMINATED")
        site.minutes(3)
        for filler in small_disk.glob("filler-*"):
            filler.unlink()
        site.minutes(2)
        assert site.writes() == 0
        site.run("unpause")
        assert "start c-n-0" in site.sync().steps()


class TestAHold:
    def test_it_lasts_until_it_is_released_and_shows_as_waste(self, site):
        site.up(0)
        held = site.run("hold", "c-n-0", "--why", "flaky NVLink, do not use")
        assert "until `slurmsync release`" in held.out
        job = site.slurm.submit(["c-n-0"])
        site.minutes(2)
        site.world.advance(3 * 3600)
        site.minutes(2)
        status = site.run("status", "--json").json
        assert (job.state, status["holds"][0]["until"]) == ("PENDING", None)
        assert [(row["cause"], row["vms"]) for row in status["waste"]] == [("held", 1)]
        assert "until released" in site.run("status").out
        assert "until `slurmsync release c-n-0`" in site.run("explain", "c-n-0").out
        site.run("release", "c-n-0")
        site.minutes(1)
        assert job.state == "RUNNING"

    def test_it_keeps_jobs_off_when_a_persons_down_ends_by_itself(self, site):
        site.up(0)
        site.slurm.update("c-n-0", "down", "flaky NVLink")
        site.run("hold", "c-n-0")
        assert (site.state("c-n-0"), site.slurm.nodes["c-n-0"].reason) == (
            "DOWN+DRAIN",
            "flaky NVLink",
        )
        assert [result.steps() for result in site.minutes(2)] == [set(), set()]

    def test_one_that_ends_by_its_time_is_told_once(self, site):
        inbox = site.folder / "inbox"
        site.set(notify_command=["sh", "-c", f"(cat; echo) >>{inbox}"])
        site.run("hold", "c-n-0", "--for", "90s", "--why", "a driver")
        site.minutes(5)
        (message,) = map(json.loads, inbox.read_text().splitlines())
        assert "hold on c-n-0 that root set (a driver) has expired" in message["text"]


class TestInAnExclusivePartition:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(2, partitions=EXCLUSIVE))
        for node in site.slurm.nodes.values():
            node.exclusive = True
        site.up(0)
        site.slurm.submit(["c-n-0"])
        return site

    def end_the_job(self, site):
        site.slurm.end(site.slurm.jobs[1])
        site.world.advance(20)

    @pytest.mark.slow
    def test_a_held_vm_is_kept_until_the_release(self, site):
        vm = site.vm("c-n-0")
        assert site.run("hold", "c-n-0").out.count("\n") == 1
        self.end_the_job(site)
        waiting = site.slurm.submit(["c-n-0"])
        assert [result[::2] for result in site.minutes(8)] == [(0, "")] * 8
        assert (site.vm("c-n-0"), waiting.state) == (vm, "PENDING")
        assert site.run("status", "--json").json["waste"][0]["cause"] == "held"
        site.slurm.end(waiting, "CANCELLED")
        site.run("release", "c-n-0")
        assert [result[::2] for result in site.minutes(4)] == [(0, "")] * 4
        assert (site.vm("c-n-0"), len(site.calls("setDeletionProtection"))) == (None, 2)
        assert json.loads((site.state_dir / "holds.json").read_text())["protected"] == {}

    @pytest.mark.slow
    @pytest.mark.parametrize("minutes", [0, 1, 8])
    def test_after_the_release_no_job_gets_the_node_before_its_old_vm_is_gone(self, site, minutes):
        old = site.vm("c-n-0")
        site.run("hold", "c-n-0")
        self.end_the_job(site)
        site.minutes(minutes)
        waiting = site.slurm.submit(["c-n-0"])
        assert "deleted" in site.run("release", "c-n-0").out
        for _ in range(14):
            site.minutes(1)
            assert waiting.state == "PENDING" or site.vm("c-n-0") != old
        assert waiting.state == "RUNNING"

    @pytest.mark.parametrize("order", ["hold pause", "pause hold"])
    def test_a_pause_does_not_stop_what_keeps_a_hold(self, site, order):
        vm = site.vm("c-n-0")
        for command in order.split():
            site.run(command, *["c-n-0"] * (command == "hold"))
        self.end_the_job(site)
        waiting = site.slurm.submit(["c-n-0"])
        site.minutes(8)
        assert (site.vm("c-n-0"), waiting.state) == (vm, "PENDING")

    def test_a_protection_that_somebody_else_set_is_never_lifted(self, site):
        site.vm("c-n-0")["deletionProtection"] = True
        site.run("hold", "c-n-0")
        site.minutes(1)
        site.run("release", "c-n-0")
        site.minutes(2)
        assert site.calls("setDeletionProtection") == []

    @pytest.mark.parametrize("end", [["hand-back"], []])
    def test_ours_is_lifted_however_the_hold_ends(self, site, end):
        site.run("hold", "c-n-0", "--for", "2m")
        site.minutes(1)
        assert site.vm("c-n-0")["deletionProtection"]
        site.run(*end) if end else site.minutes(3)
        site.world.advance(10)
        assert not site.vm("c-n-0")["deletionProtection"]

    def test_a_refusal_is_said_at_once_and_not_repeated_every_minute(self, site):
        site.cloud.refuse("*setDeletionProtection", 403, "forbidden", times=99)
        held = site.run("hold", "c-n-0")
        assert (held.status, "roles/compute.instanceAdmin.v1" in held.out) == (1, True)
        assert "Slurm may still power it down" in "".join(result.err for result in site.minutes(3))
        assert len(site.calls("setDeletionProtection")) == 1
        site.run("release", "c-n-0")
        site.minutes(2)
        assert site.run("status", "--json").json["findings"] == []


class TestOnAPair:
    """Each controller has its own folders. They share only Slurm's StateSaveLocation."""

    @pytest.fixture
    def pair(self, site, tmp_path):
        (saved := tmp_path / "spool").mkdir()
        (tmp_path / "second").mkdir()
        second = Site(
            tmp_path / "second", site.config, site.cloud, WorldHost(site.world, dict(os.environ))
        )
        for number, each in enumerate([site, second]):
            (etc := each.folder / "etc").mkdir()
            (etc / "slurm.conf").write_text(f"StateSaveLocation={saved}\n")
            each.configure(slurm_backup_controller_name="ctl-1", output_dir=str(etc))
            each.host.name = f"ctl-{number}"
        site.commands.hosts = {"ctl-0": True, "ctl-1": True}
        return site, second

    def test_a_hold_outlasts_a_takeover_and_either_ends_it(self, pair):
        first, second = pair
        (vm,) = first.up(0)
        second.run("hold", "c-n-1")
        first.run("hold", "c-n-0")
        first.commands.hosts["ctl-0"] = False
        first.slurm.reload(set())  # The standby's files do not name the held nodes.
        first.slurm.suspend_time = 5
        first.world.advance(20)
        second.sync()
        assert ("DRAIN" in first.state("c-n-0"), first.vm("c-n-0")) == (True, vm)
        second.run("release", "c-n-0")
        assert [hold["nodes"] for hold in first.run("status", "--json").json["holds"]] == ["c-n-1"]

    def test_so_does_the_pause(self, pair):
        first, second = pair
        first.run("pause")
        first.stray("c-n-0")
        first.commands.hosts["ctl-0"] = False
        assert second.sync().steps() == set()
        second.run("unpause")
        first.commands.hosts["ctl-0"] = True
        assert first.sync().steps() == {"delete c-n-0"}

    def test_what_one_controller_kept_for_itself_is_shared_by_its_next_pass(self, pair):
        first, second = pair
        first.configure(slurm_backup_controller_name=None)
        first.run("hold", "c-n-0")
        first.run("pause")
        first.configure(slurm_backup_controller_name="ctl-1")
        first.sync()
        status = second.run("status", "--json").json
        assert (status["holds"][0]["nodes"], bool(status["paused"])) == ("c-n-0", True)
        second.run("unpause")
        assert first.run("status", "--json").json["paused"] is None

    def test_the_pause_stays_when_the_backup_leaves_the_config(self, pair):
        first, _ = pair
        first.run("pause")
        first.configure(slurm_backup_controller_name=None)
        first.stray("c-n-0")
        assert first.sync().steps() == set()

    def test_a_pair_with_nowhere_to_share_them_is_told(self, pair):
        first, _ = pair
        (first.folder / "spool").rmdir()
        assert "apply on this controller alone" in first.sync().err

    def test_a_standbys_passes_close_no_finding_and_prove_no_health(self, pair):
        first, second = pair
        second.set(state_dir=str(first.state_dir))
        first.stray("c-old-0", status="TERMINATED")
        assert "c-old-0" in first.sync().err
        first.world.advance(600)
        assert second.sync()[::2] == (0, "")
        status = second.run("status", "--json")
        assert (status.status, status.json["standby"]) == (1, True)
        assert "Over after" not in first.log_path.read_text() + second.log_path.read_text()
        assert "c-old-0" not in first.sync().err
