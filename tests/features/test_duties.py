"""What today's Cluster Toolkit clusters need, against the emulator and the Slurm model."""

import json
import os

import pytest

from slurmsync.emulator.protocol import stamp
from slurmsync.emulator.slurm import Node
from tests.support.catalog import stock_catalog
from tests.support.site import cluster_config, nodeset, sample_config

FUTURE = "projects/p/zones/us-central1-a/futureReservations/spring"


@pytest.fixture
def site(make_site, tmp_path):
    """In the split layout."""
    site = make_site(cluster_config(200, login_groups={}, output_dir=str(tmp_path / "etc")))
    site.set(repairs_file="repairs.json", delete_queue_dir="queue")
    return site


@pytest.mark.slow
def test_the_split_sample_converges_and_then_gets_no_writes(make_site):
    site = make_site(sample_config("split/local"))
    world, now = site.world, site.world.clock.now()
    stock_catalog(site.cloud, site.config)
    site.cloud.capacity.windows["spring-run"] = (now + 86400, now + 2 * 86400)
    site.force("cedar-lab-kube-0", "IDLE")
    site.force("cedar-lab-kube-1", "DOWN+POWERED_DOWN", "GKE's business")
    site.cloud.capacity.join_group(site.stray("cedar-lab-flex-0"), "group")
    site.stray("cedar-lab-flex-1", status="PENDING")
    site.force("cedar-lab-flex-1", "ALLOCATED+POWERING_UP")
    world.slurm.resume_timeout = 65535
    workers = [f"cedar-lab-pod-{index}" for index in range(4)]
    site.cloud.tpus.add(workers, "cedar-lab", "PREEMPTED")
    for worker in workers:
        site.slurm.register(worker)
    site.slurm.nodes["cedar-lab-guest-x7"] = Node("cedar-lab-guest-x7", flags={"DYNAMIC_NORM"})
    world.bring_up("cedar-lab-guest-x7")
    world.bring_up("cedar-lab-burst-0", spot=True, status="TERMINATED")
    site.compute.add_policy("cedar-lab-slurmgcp-managed-mpi-7-0")

    assert {result.status for result in site.minutes(8)} == {0}
    writes = site.writes()
    assert [result[::2] for result in site.minutes(30)] == [(0, "")] * 30
    assert site.writes() == writes
    states = {name.removeprefix("cedar-lab-"): site.state(name) for name in site.slurm.nodes}
    assert {name: state for name, state in states.items() if state != "IDLE+POWERED_DOWN"} == {
        "burst-0": "IDLE",
        "flex-1": "ALLOCATED+POWERING_UP",
        "guest-x7": "IDLE+DYNAMIC_NORM",
        "kube-0": "IDLE",
        "kube-1": "DOWN+POWERED_DOWN",
        "later-0": "IDLE+DRAIN+POWERED_DOWN",
        "later-1": "IDLE+DRAIN+POWERED_DOWN",
        "mpi-0": "IDLE",
        "mpi-1": "IDLE",
    }


def test_unused_duties_cost_no_request_and_no_command(site):
    site.up(0)
    site.sync()
    assert (len(site.cloud.calls), len(site.commands.history)) == (3, 1)  # With the heartbeat.


class TestTopology:
    def move(self, site, vms, rack):
        for vm in vms:
            vm["resourceStatus"] = {"physicalHost": f"/hall/{rack}/{vm['id']}"}

    def commands(self, site, word):
        return sum(word in argv for argv in site.commands.history)

    @pytest.fixture
    def site(self, site):
        site.config["nodeset"]["n"]["instance_template"] = "global/instanceTemplates/t"
        site.configure(slurm_conf_tpl="x")
        return site

    @pytest.mark.slow
    def test_two_hundred_moves_over_ten_passes_take_a_few_reloads(self, site):
        vms = site.up(*range(200))
        for start in range(0, 200, 20):
            self.move(site, vms[start : start + 20], f"rack{start}")
            assert site.minutes(1)[0].status == 0
        assert site.run("explain", "c-n-199", "--json").json["steps"][0]["action"] == "place"
        site.minutes(10)
        assert (self.commands(site, "reconfigure"), self.commands(site, "restart")) == (3, 0)
        lines = (site.folder / "etc/topology.conf").read_text().splitlines()
        assert sum("Nodes=" in line for line in lines) == 10

    def test_a_switch_keeps_its_name_while_others_come_and_go(self, site):
        site.set(topology_interval=0)
        first, second = site.up(0, 1)
        self.move(site, [first], "b")
        site.sync()
        before = (site.folder / "etc/topology.conf").read_text()
        self.move(site, [second], "a")
        assert site.sync("--dry-run").steps("planned") == {"place c-n-1"}
        site.sync()
        entry = next(line for line in before.splitlines() if line.endswith("Nodes=c-n-0"))
        assert entry in (site.folder / "etc/topology.conf").read_text().splitlines()

    def test_from_25_05_a_move_takes_one_command_a_rack_and_no_reload(self, site):
        site.commands.version = "25.05.1"
        vms = site.up(*range(21))
        self.move(site, vms[:1], "a")
        site.minutes(1)  # The cluster has no topology.yaml until now.
        site.commands.history.clear()
        site.set(topology_interval=0)
        self.move(site, vms[1:11], "b")
        self.move(site, vms[11:], "c")
        assert [result.steps() for result in site.minutes(2)] == [{"place c-n-[1-20]"}, set()]
        assert (self.commands(site, "update"), self.commands(site, "reconfigure")) == (2, 0)

    def test_a_failed_reload_is_undone_and_tried_again_later(self, site):
        self.move(site, site.up(0), "a")
        site.before_command("reconfigure", lambda: site.commands.run(["scontrol", "fail"]))
        results = site.minutes(6)
        assert [result.status for result in results] == [1, 0, 0, 0, 0, 0]
        assert self.commands(site, "restart") == 0
        assert results[-1].steps() == {"place c-n-0"}

    @pytest.mark.parametrize("dyn", [{}, {"d": {"nodeset_feature": "f"}}])
    @pytest.mark.parametrize("off", ["setting", "layout"])
    def test_it_runs_only_on_the_split_layout_and_can_be_turned_off(self, site, off, dyn):
        (site.folder / "etc").mkdir()
        (site.folder / "etc/cloud.conf").write_text("\nTopologyPlugin=topology/tree\n")
        site.configure(nodeset_dyn=dyn)
        self.move(site, site.up(0), "a")
        if off == "setting":
            site.set(topology=False)
        else:
            del site.config["login_groups"]
            site.configure()
        assert site.sync().json["steps"] == []
        site.set(host_repair=True)
        site.slurm.update("c-n-0", "drain", "XID")  # A repair reads the hosts too.
        steps = {step["action"] for result in site.minutes(3) for step in result.json["steps"]}
        assert (steps, self.commands(site, "reconfigure")) == ({"report_host", "spare"}, 0)


class TestHostRepair:
    def test_a_host_is_reported_once_after_its_jobs_and_the_node_returns(self, site):
        site.up(0)
        job = site.slurm.submit(["c-n-0"])
        site.slurm.update("c-n-0", "drain", "XID [79]")
        assert site.minutes(1)[0].steps() == {"spare c-n-0"}
        site.slurm.end(job)
        site.minutes(19)
        (report,) = site.cloud.mutations()
        assert report.body["faultReasons"][0]["behavior"] == "UNRECOVERABLE_GPU_ERROR"
        assert site.state("c-n-0") == "IDLE"

    def test_a_failed_repair_retires_the_node(self, site):
        site.cloud.capacity.repair_error = "NO_SPARE_HOST"
        site.up(0)
        site.slurm.update("c-n-0", "drain", "SDC")
        last = site.minutes(14)[-1]
        assert site.slurm.nodes["c-n-0"].reason == "slurmsync: host repair failed: NO_SPARE_HOST"
        assert (site.state("c-n-0"), last.json["notices"][0]["names"]) == ("IDLE+DRAIN", ["c-n-0"])

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("status", "reason", "minutes"),
        [(403, "forbidden", [0]), (503, "backendError", [0, 1, 3, 7, 15])],
    )
    def test_a_refused_report_backs_off_and_stands_as_long_as_the_drain(
        self, site, status, reason, minutes
    ):
        site.up(0)
        site.slurm.update("c-n-0", "drain", "XID")
        site.cloud.refuse("compute.instances.reportHostAsFaulty", status, reason)
        sent = [result.steps("failed", "refused_again") for result in site.minutes(20)]
        assert [minute for minute, steps in enumerate(sent) if steps] == minutes
        assert "request to report" in site.run("status").out
        site.slurm.update("c-n-0", "down", "a person's own")
        site.minutes(1)
        assert "request to report" not in site.run("status").out

    def test_a_repair_that_the_original_began_is_taken_over(self, site):
        (vm,) = site.up(0)
        site.slurm.update("c-n-0", "drain", "PERFORMANCE")
        operation = site.compute.record("reportHostAsFaulty", site.compute.key(vm), vm["id"])
        operation["status"] = "RUNNING"
        entry = {"operation_id": operation["name"], "status": "REPAIR_IN_PROGRESS"}
        (site.folder / "repairs.json").write_text(json.dumps({"c-n-0": entry}))
        assert (site.minutes(2)[0].steps(), site.writes()) == ({"spare c-n-0"}, 1)
        operation["status"] = "DONE"
        assert site.sync().steps() == {"report_host c-n-0", "write repairs.json"}
        vm["lastStartTimestamp"] = stamp(site.world.clock.now())
        assert {"resume c-n-0"} in [result.steps() for result in site.minutes(3)]
        assert "SUCCESS" in (site.folder / "repairs.json").read_text()

    @pytest.mark.slow
    def test_an_old_repair_answers_no_new_drain(self, site):
        site.up(0)
        entry = {"status": "REPAIR_IN_PROGRESS", "timestamp": "2020-01-01T00:00:00+00:00"}
        (site.folder / "repairs.json").write_text(json.dumps({"c-n-0": entry}))
        for fault in ("XID", "SDC"):
            site.slurm.update("c-n-0", "drain", fault)
            assert site.sync().steps() == {"report_host c-n-0", "spare c-n-0"}
            for _ in range(19):
                site.world.advance(60)
                if "resume c-n-0" in site.sync().steps():
                    break
            assert site.state("c-n-0") == "IDLE"
            assert site.sync().steps() == {"unspare c-n-0"}

    def test_the_brake_holds_and_the_setting_apply(self, site):
        for vm in site.up(*range(30)):
            site.slurm.update(vm["name"], "drain", "unspecified")
        assert "holding back 30 reports of faulty hosts" in site.sync().err
        site.run("hold", "c-n-[1-29]")
        site.set(host_repair=False)
        assert site.sync().steps() == {"unspare c-n-0"}
        site.set(host_repair=True)
        assert site.sync().steps() == {"report_host c-n-0", "spare c-n-0"}


def test_the_delete_queue_is_drained_and_failed_deletes_are_reported(site):
    queue = site.folder / "queue"
    queue.mkdir()
    for index, status in enumerate([None, "STOPPING", "RUNNING", "RUNNING"]):
        name, operation = f"c-n-{index}", {"name": "long-gone"}
        if status:
            vm = site.stray(name, status=status)
            site.force(name, "IDLE+POWERING_DOWN")
            operation = site.compute.record("delete", site.compute.key(vm), vm["id"])
        data = {"op_name": operation["name"], "zone": "https://x/zones/us-central1-a", "node": name}
        (queue / name).write_text(json.dumps({"id": name, "data": data}))
        if index == 2:
            operation["status"] = "RUNNING"
    operation["error"] = {"errors": [{"code": "RESOURCE_IN_USE", "message": "no"}]}
    for name, age in (("old-junk", 600), ("being-written", 0)):
        (queue / name).write_text("{")
        os.utime(queue / name, (site.world.clock.now() - age,) * 2)
    assert site.sync("--dry-run").steps("planned") == {"verify_delete c-n-[0,3],old-junk"}
    result = site.sync()
    assert (result.status, result.steps("failed")) == (1, {"verify_delete c-n-3"})
    assert sorted(os.listdir(queue)) == ["being-written", "c-n-1", "c-n-2"]


def test_nodes_are_in_service_only_inside_their_future_reservation(make_site):
    site = make_site(cluster_config(nodeset={"n": nodeset(1, 1, future_reservation=FUTURE)}))
    assert (site.sync().status, site.writes()) == (1, 0)
    now = site.world.clock.now()
    site.cloud.capacity.windows["spring"] = (now + 180, now + 480)
    site.slurm.update("c-n-1", "down", "Waiting for reservation")
    site.minutes(3)
    assert (site.state("c-n-0"), site.vm("c-n-0")) == ("IDLE+DRAIN+POWERED_DOWN", None)
    site.minutes(4)
    assert (site.state("c-n-0"), site.state("c-n-1")) == ("IDLE", "IDLE+POWERED_DOWN")
    site.minutes(2)
    site.compute.remove(site.vm("c-n-0"))
    site.minutes(10)
    assert (site.state("c-n-0"), site.vm("c-n-0")) == ("IDLE+DRAIN+POWERED_DOWN", None)
    assert site.slurm.nodes["c-n-0"].reason.endswith("which has ended")


class TestFlex:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(nodeset={"n": nodeset(0, 4, dws_flex={"enabled": True})}))
        site.slurm.resume_timeout = 65535
        return site

    @pytest.mark.slow
    @pytest.mark.parametrize(("timeout", "resets"), [(300, [10]), (0, [])])
    def test_a_queued_vm_is_waited_for_and_one_that_never_joins_is_reset(
        self, site, timeout, resets
    ):
        site.configure(compute_startup_scripts_timeout=timeout)
        vm = site.stray("c-n-0", status="PENDING")
        for name in ("c-n-0", "c-n-1"):
            site.force(name, "IDLE+POWERING_UP")
        assert [result[::2] for result in site.minutes(20)] == [(0, "")] * 20
        site.compute.set_status(vm, "RUNNING")
        steps = [result.steps() for result in site.minutes(12)]
        assert [i for i, step in enumerate(steps) if "power_down_force c-n-0" in step] == resets

    @pytest.mark.parametrize("scope", ["regions/us-central1", "zones/us-central1-a"])
    def test_members_go_in_one_request_and_a_group_that_we_empty_goes_too(self, site, scope):
        capacity = site.cloud.capacity
        for index in range(4):
            capacity.join_group(site.stray(f"c-n-{index}"), "shared" if index > 1 else "own", scope)
        site.slurm.register("c-n-3")
        results = site.minutes(17)
        assert [r.steps("done") for r in results[1:3]] == [
            {"delete c-n-[0-2]"},
            {"delete_group own"},
        ]
        sent = [(call.path["instanceGroupManager"], call.body) for call in site.cloud.mutations()]
        assert sorted((group, len(body.get("instances", ()))) for group, body in sent) == [
            ("own", 0),
            ("own", 2),
            ("shared", 1),
        ]
        assert (list(capacity.groups), site.vm("c-n-3")["status"]) == (
            [f"{scope}/shared"],
            "RUNNING",
        )
        site.cloud.calls.clear()
        site.sync()
        assert not site.calls("GroupManagers.get")


def test_dyn_mismatches_are_reported_and_no_vm_is_deleted(make_site):
    site = make_site(cluster_config(nodeset_dyn={"guest": {}}))
    for name in ("c-guest-ok.c.p.internal", "c-guest-x-gone.c.p.internal"):
        site.slurm.nodes[name] = Node(name, flags={"DYNAMIC_NORM"})
    site.world.add_vm("c-guest-ok")
    site.world.add_vm("c-guest-lost")
    site.world.add_vm("c-guest-new", age=60)
    notices = site.sync().json["notices"]
    assert [notice["names"] for notice in notices] == [["c-guest-lost"], ["c-guest-x-gone"]]
    assert site.writes() == 0


def test_a_dyn_node_that_answers_is_kept_though_no_vm_is_seen(make_site):
    site = make_site(cluster_config(nodeset_dyn={"guest": {}}))
    site.set(remove_dead_dyn_nodes=True)
    site.slurm.nodes["c-guest-a"] = Node("c-guest-a", flags={"DYNAMIC_NORM"})
    site.slurm.submit(["c-guest-a"])
    assert not site.sync().steps()
    site.slurm.nodes["c-guest-a"].flags.add("NOT_RESPONDING")
    assert site.sync().steps() == {"down c-guest-a", "comment 1"}
