"""A nodeset gets another machine type. No job ends, and no VM is left invalid without a word."""

import copy
from contextlib import suppress

import pytest

from slurmsync.emulator.protocol import stamp
from slurmsync.host import Finished
from tests.support import releases
from tests.support.bucket import apply_first_config, publish, renderable, restarts
from tests.support.site import cluster_config, nodeset
from tests.support.sizes import use_machine_type

pytestmark = pytest.mark.slow


@pytest.fixture
def site(make_site):
    """Nodeset n has three static nodes and a dynamic one, and m has two dynamic ones."""
    site = make_site(cluster_config(nodeset={"n": nodeset(3, 1), "m": nodeset(0, 2)}))
    config = site.published = copy.deepcopy(renderable(site, 1))
    config["nodeset"]["m"] = config["nodeset"]["n"] | nodeset(0, 2, nodeset_name="m")
    config["partitions"]["p"]["partition_nodeset"] = ["n", "m"]
    for name in "nm":
        use_machine_type(site, config, name, "n2-standard-8")
    apply_first_config(site, config=config)
    site.minutes(3)
    site.commands.history.clear()
    return site


def change(site, machine_type, nodesets="n", **features):
    site.world.advance(10)
    for name in nodesets:
        use_machine_type(site, site.published, name, machine_type, **features)
    publish(site, site.published)


def cores(site, name="c-n-0"):
    return site.slurm.nodes[name].size.cores


def vms(site):
    return [(site.vm(f"c-n-{index}") or {}).get("id") for index in range(3)]


def findings(site):
    return site.run("status", "--json").json["findings"]


@pytest.mark.parametrize(
    ("machine_type", "features"),
    [
        ("c2-standard-60", {}),
        ("n2-standard-8", {"threadsPerCore": 1}),
        ("t2d-standard-4", {}),
        ("g2-standard-8", {}),
    ],
)
def test_jobs_run_on_and_the_rest_of_the_config_goes_ahead(site, machine_type, features):
    jobs = [site.slurm.submit([f"c-n-{index}"], requeue=False) for index in (0, 1)]
    site.run("hold", "c-n-1")
    before = site.slurm.nodes["c-n-0"].size
    site.published["nodeset"]["m"]["node_count_dynamic_max"] = 3
    change(site, machine_type, **features)

    assert "would end the jobs on c-n-[0-1] (job 1, 2)" in site.run("--dry-run").out
    results = site.minutes(20)
    assert {result.status for result in results} == {0}
    assert "(job 1, 2)" in results[0].err
    assert "(job 1, 2)" in site.run("status").out
    assert ([job.state for job in jobs], site.slurm.nodes["c-n-0"].size) == (
        ["RUNNING"] * 2,
        before,
    )
    assert ("c-m-2" in site.slurm.nodes, len(restarts(site))) == (True, 1)
    assert all("DRAIN" in site.state(f"c-n-{index}") for index in range(4))
    assert site.run("status", "--json").json["needs_person"] == []

    for job in jobs:
        site.slurm.end(job)
    site.minutes(1)
    assert site.slurm.nodes["c-n-0"].size != before
    assert site.state("c-n-3") == "IDLE+POWERED_DOWN"


def test_a_nodeset_without_jobs_does_not_wait_for_one_that_has_some(site):
    site.world.bring_up("c-m-0")
    first, second = site.slurm.submit(["c-n-0"]), site.slurm.submit(["c-m-0"])
    change(site, "t2d-standard-4", "nm")
    site.minutes(2)
    site.slurm.end(second)
    site.minutes(3)
    assert (first.state, cores(site), cores(site, "c-m-0")) == ("RUNNING", 8, 4)
    assert site.state("c-m-0") == "IDLE"


def test_a_pending_job_holds_no_new_size_up(site):
    job = site.slurm.submit(["c-n-0"], not_before=site.world.clock.now() + 300)
    change(site, "t2d-standard-4")
    site.minutes(6)
    assert (job.state, cores(site), len(restarts(site))) == ("RUNNING", 4, 1)


def test_taking_the_change_back_ends_the_drains_and_restarts_nothing_more(site):
    job = site.slurm.submit(["c-n-0"])
    change(site, "c2-standard-60")
    site.minutes(2)
    change(site, "n2-standard-8")
    site.minutes(2)
    assert (job.state, cores(site), findings(site)) == ("RUNNING", 8, [])
    assert [site.state(f"c-n-{index}") for index in range(3)] == ["ALLOCATED", "IDLE", "IDLE"]


@pytest.mark.parametrize("size", [1, 0], ids=["resized", "dropped"])
@pytest.mark.parametrize("moment", ["update", "restart"])
def test_no_job_slips_in_between_the_first_look_and_the_restart(site, moment, size):
    def submit():
        jobs.append(site.slurm.submit(["c-n-3"], requeue=False))

    jobs = []
    site.world.bring_up("c-n-3")
    site.published["nodeset"]["n"]["node_count_dynamic_max"] = size
    change(site, "t2d-standard-4" if size else "n2-standard-8")
    site.before_command(moment, submit)
    site.sync()
    assert jobs[0].state == {"update": "RUNNING", "restart": "PENDING"}[moment]


def test_a_drain_that_fails_keeps_the_change_waiting(site):
    def run(argv, real=site.commands.run):
        return Finished(1, b"", b"Socket timed out") if "state=drain" in argv else real(argv)

    site.commands.run = run
    change(site, "t2d-standard-4")
    assert ("is not drained yet" in site.sync().err, restarts(site)) == (True, [])


def test_a_partition_refuses_submissions_before_it_goes(site):
    site.published["partitions"] = {"q": {"partition_nodeset": ["n", "m"]}}
    publish(site, site.published)
    assert site.sync()[::2] == (0, "")
    assert "PartitionName=p Nodes=n,m" in (conf := site.folder / "etc/cloud.conf").read_text()
    assert "State=DRAIN" in conf.read_text()
    site.sync()
    assert "PartitionName=p" not in conf.read_text()


class TestTheOldVms:
    def test_those_that_are_large_enough_stay_in_service(self, site):
        before = vms(site)
        change(site, "t2d-standard-4")
        site.minutes(3)
        assert (vms(site), {site.state(f"c-n-{n}") for n in range(3)}) == (before, {"IDLE"})
        assert site.run("status", "--json").json["replacing"]["n"]["outdated"] == 3

    def test_those_that_slurm_rejects_are_replaced_and_take_no_job_meanwhile(self, site):
        before = vms(site)
        change(site, "c2-standard-60")
        assert "Slurm rejects its VM" in site.sync().err
        job = site.slurm.submit(["c-n-2"])
        for _ in range(15):
            assert site.sync().status == 0
            assert job.state == "PENDING" or vms(site)[2] != before[2]
            site.world.advance(60)
        assert (set(vms(site)) & {None, *before}, job.state, findings(site)) == (
            set(),
            "RUNNING",
            [],
        )

    def test_one_goes_first_and_the_others_work_again_if_the_change_is_taken_back(self, site):
        before = vms(site)
        site.compute.start_errors["us-central1-a"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
        change(site, "c2-standard-60")
        site.minutes(8)
        assert vms(site) == [None, *before[1:]]
        assert "roll" in [each["kind"] for each in findings(site)]
        change(site, "n2-standard-8")
        site.minutes(3)
        assert (vms(site)[1:], site.state("c-n-1")) == (before[1:], "IDLE")

    def test_one_that_restarted_while_it_was_rejected_works_again_after_a_roll_back(self, site):
        site.run("hold", "c-n-0")
        change(site, "c2-standard-60")
        site.minutes(1)
        site.slurm.nodes["c-n-0"].base = "DOWN"
        change(site, "n2-standard-8")
        site.minutes(2)
        site.run("release", "c-n-0")
        site.minutes(3)
        assert site.state("c-n-0") == "IDLE"

    def test_a_held_one_and_a_persons_are_kept_and_told(self, site):
        site.set(clean_up=True, clean_up_grace=60)
        before = vms(site)
        site.run("hold", "c-n-0")
        site.slurm.update("c-n-1", "drain", "ticket 7")
        change(site, "c2-standard-60")
        told = site.sync().err
        assert "it is held" in told and "ticket 7" in told
        site.minutes(25)
        assert vms(site)[:2] == before[:2]
        site.run("release", "c-n-0")
        site.minutes(2)
        assert vms(site)[0] != before[0]

    def test_one_that_was_made_between_the_template_and_its_config_is_replaced_too(self, site):
        use_machine_type(site, site.published, "n", "c2-standard-60")
        site.world.advance(60)
        site.vm("c-n-0")["creationTimestamp"] = stamp(site.world.clock.now())
        site.world.advance(60)
        before = vms(site)
        publish(site, site.published)
        site.minutes(15)
        assert set(vms(site)) & {None, *before} == set()

    def test_so_is_one_whose_config_a_later_pass_finished_without_the_state(self, site):
        use_machine_type(site, site.published, "n", "c2-standard-60")
        site.world.advance(60)
        site.vm("c-n-0")["creationTimestamp"] = stamp(site.world.clock.now())
        site.world.advance(60)
        before = vms(site)
        publish(site, site.published)

        def kill():
            raise KeyboardInterrupt

        site.before_command("restart", kill)
        with suppress(KeyboardInterrupt):
            site.sync()
        assert (site.state_dir / "reconfigure.json").exists()
        (site.state_dir / "state.json").unlink()
        site.minutes(15)
        assert set(vms(site)) & {None, *before} == set()

    def test_none_is_given_up_where_a_new_one_would_be_no_larger(self, site):
        before = vms(site)
        site.published["nodeset"]["n"]["node_conf"] = {"RealMemory": 999999}
        publish(site, site.published)
        assert "correct the nodeset's node_conf" in site.sync().err
        site.minutes(5)
        assert vms(site) == before


@pytest.mark.parametrize("running", ["old", "new"])
def test_a_standby_has_the_sizes_that_the_controller_in_charge_has(site, running):
    site.published["slurm_backup_controller_name"] = site.host.name
    site.configure(**site.published)
    site.commands.hosts = {"first": True, site.host.name: True}
    site.commands.reload = lambda: True
    change(site, "t2d-standard-4")
    if running == "new":
        for node in site.slurm.nodes.values():
            node.size = node.size._replace(cores=4)
        site.slurm.submit(["c-n-0"])
    site.minutes(2)
    conf = (site.folder / "etc/cloud.conf").read_text()
    assert (" CPUs=4" in conf, site.commands.updates()) == (running == "new", [])


class TestASlowController:
    @pytest.fixture
    def site(self, site):
        site.set(reconfigure_deadline=2)
        site.published["nodeset"]["m"]["node_count_dynamic_max"] = 3
        publish(site, site.published)
        return site

    def slow_after(self, site, word):
        def run(argv, real=site.commands.run):
            result = real(argv)
            if word in argv and not site.commands.is_starting:
                site.commands.is_up, site.commands.is_starting = False, True
            return result

        site.commands.run = run

    @pytest.mark.parametrize("word", ["restart", "reconfigure"])
    def test_it_is_never_restarted_a_second_time(self, site, word):
        self.slow_after(site, word)
        assert "does not restart it again" in site.minutes(5)[0].err
        site.commands.is_up = True
        assert site.minutes(2)[-1].status == 0
        reloads = [argv for argv in site.commands.history if "reconfigure" in argv]
        assert (len(restarts(site)), len(reloads), "c-m-2" in site.slurm.nodes) == (1, 1, True)
        assert not (site.state_dir / "reconfigure.json").exists()

    @pytest.mark.parametrize(("more", "size"), [(1, 8), (0, 4)], ids=["added", "resized"])
    def test_but_one_that_the_restart_never_reached_is(self, site, more, size):
        def run(argv):
            if "restart" in argv:
                site.commands.run = real
                raise TimeoutError("no answer")
            return real(argv)

        if not more:
            site.published["nodeset"]["m"]["node_count_dynamic_max"] = 2
            change(site, "t2d-standard-4")
        real, site.commands.run = site.commands.run, run
        site.minutes(3)
        assert (len(restarts(site)), "c-m-2" in site.slurm.nodes, cores(site)) == (1, more, size)

    def test_but_one_that_then_dies_is(self, site):
        self.slow_after(site, "restart")
        site.minutes(2)
        site.commands.is_starting, site.commands.run = (
            False,
            type(site.commands).run.__get__(site.commands),
        )
        site.minutes(1)
        assert (len(restarts(site)), site.commands.is_up) == (2, True)


@pytest.mark.parametrize("release", ["v1.55", "v1.75", "v1.95"])
@pytest.mark.parametrize(
    ("machine_type", "vcpus", "size"),
    [
        ("c2-standard-60", 60, "SocketsPerBoard=2 CoresPerSocket=15 ThreadsPerCore=1 CPUs=30"),
        ("h4d-highmem-192", 192, "SocketsPerBoard=2 CoresPerSocket=96 ThreadsPerCore=1 CPUs=192"),
        ("h4d-highmem-192", 192, "SocketsPerBoard=1 CoresPerSocket=96 ThreadsPerCore=1 CPUs=96"),
        ("c3-highcpu-176", 176, "SocketsPerBoard=2 CoresPerSocket=44 ThreadsPerCore=1 CPUs=88"),
        ("z9-future-64", 64, "SocketsPerBoard=8 CoresPerSocket=4 ThreadsPerCore=1 CPUs=32"),
    ],
)
def test_a_new_template_of_the_same_machine_type_keeps_the_installed_size(
    make_site, release, machine_type, vcpus, size
):
    site = make_site({"slurm_cluster_name": "hpc", "project": "demo-project"})
    releases.install(site, release, bucket := releases.objects())
    conf = site.folder / "etc/cloud.conf"
    old = "SocketsPerBoard=1 CoresPerSocket=4 ThreadsPerCore=1 CPUs=4"
    assert old in conf.read_text()
    conf.write_text(conf.read_text().replace(old, size))
    for image in ("-2", "-3"):  # First from the original's files, then from ours.
        bucket["nodeset_configs/oak.yaml"]["instance_template"] += image
        releases.apply(site, bucket)
        for template in site.cloud.catalog.templates.values():
            template["machineType"] = machine_type
        site.cloud.catalog.machine_types[machine_type] = {"guestCpus": vcpus, "memoryMb": 32768}
        site.sync()
        assert (
            bucket["nodeset_configs/oak.yaml"]["instance_template"] in site.config_path.read_text()
        )
        assert size in conf.read_text()


def test_a_node_whose_vm_a_person_stopped_gets_its_own_reason_back(site):
    site.compute.halt(site.vm("c-n-0"), "stop", user="ada@example.com")
    site.minutes(2)
    before = site.state("c-n-0"), site.slurm.nodes["c-n-0"].reason
    change(site, "t2d-standard-4")
    site.minutes(4)
    assert (cores(site), (site.state("c-n-0"), site.slurm.nodes["c-n-0"].reason)) == (4, before)


@pytest.mark.parametrize("line", ["{typo}", "Fatal=1"])
def test_a_bad_config_ends_no_drain_while_new_vms_would_not_fit_their_nodes(site, line):
    site.slurm.submit(["c-n-0"])
    change(site, "t2d-standard-4")
    site.minutes(2)
    site.published["slurm_conf_tpl"] += f"{line}\n"
    publish(site, site.published)
    assert 1 in [result.status for result in site.minutes(6)]
    assert "DRAIN" in site.state("c-n-3")


def test_a_persons_reason_that_slurm_has_replaced_is_told_after_a_roll_back(site):
    site.slurm.update("c-n-1", "drain", "bad dimm")
    change(site, "c2-standard-60")
    site.minutes(1)
    change(site, "n2-standard-8")
    for minutes in (3, 15):
        site.minutes(minutes)
        assert "bad dimm" in site.run("status").out.partition("Needs a person")[2]
