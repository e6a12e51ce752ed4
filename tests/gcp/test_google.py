"""Google as it is documented: its causes, its keys, and whose a VM is."""

import json

import pytest

from tests.support.bucket import publish, renderable
from tests.support.site import cluster_config, nodeset


def minutes_with(results, step):
    return [minute for minute, result in enumerate(results) if step in result.steps()]


class TestABucketWithAKey:
    SCRIPT = "files/slurm-controller-script-tune_sh"

    def install(self, site, has_key):
        site.cloud.storage.has_key = has_key
        publish(site, renderable(site, 8))
        site.set(custom_scripts_dir="custom")
        return site.run(), (site.folder / ".config.hash").read_text()

    @pytest.mark.parametrize("lacks", [(), ("md5Hash",), ("md5Hash", "crc32c")])
    def test_scripts_are_installed_and_each_generation_is_asked_about_once(self, site, lacks):
        storage, script = site.cloud.storage, site.folder / "custom/controller.d/tune.sh"
        for content in (b"echo 1\n", b"echo 2\n"):
            storage.put(self.SCRIPT, content, composite=bool(lacks))
            for key in lacks:
                storage.objects[self.SCRIPT].pop(key, None)
            assert (self.install(site, True)[0], script.read_bytes()) == ((0, "", ""), content)
        site.cloud.calls.clear()
        assert (site.sync().json["steps"], site.calls("objects.get")) == ([], [])

    def test_the_hash_is_that_of_the_same_bucket_without_a_key(self, site):
        assert self.install(site, True) == ((0, "", ""), self.install(site, False)[1])
        assert sum("restart" in argv for argv in site.commands.history) == 1


@pytest.mark.slow
class TestAHostReport:
    @pytest.fixture
    def site(self, make_site):
        site = make_site(cluster_config(1, login_groups={}))
        site.set(topology=False, repairs_file="repairs.json")
        site.up(0)[0]["resourceStatus"] = {"physicalHost": "/hall/rack/faulty"}
        site.slurm.update("c-n-0", "drain", "SDC")
        return site

    @pytest.mark.parametrize(("migrates", "minute"), [(False, 21), (True, 16)])
    def test_the_node_returns_only_after_a_new_start_or_on_a_new_host(self, site, migrates, minute):
        site.cloud.capacity.migrates, site.cloud.capacity.lull_seconds = migrates, 290
        results = site.minutes(23)
        assert [m for m, r in enumerate(results) if "report_host c-n-0" in r.steps("done")] == [11]
        assert minutes_with(results, "resume c-n-0") == [minute]

    def test_a_vm_that_google_never_moves_stays_drained_and_is_reported(self, site):
        site.cloud.capacity.lull_seconds = 1e9
        assert "Google has yet to move it" in site.minutes(30)[-1].json["notices"][0]["text"]
        assert site.state("c-n-0") == "IDLE+DRAIN"

    @pytest.mark.parametrize("sender", ["slurmsync", "the original"])
    @pytest.mark.parametrize(
        ("away", "lull", "first"),
        [
            (5, 45, [(6, "resume")]),
            (5, 1e9, []),
            # By then the report is done, so the host that is seen may be either one.
            (14, 45, [(15, "power_down")]),
            (14, 1e9, [(15, "power_down")]),
        ],
    )
    def test_that_is_not_in_the_state(self, site, sender, away, lull, first):
        site.cloud.capacity.migrates, site.cloud.capacity.lull_seconds = True, lull
        site.minutes(1)
        if sender == "the original":
            (report,) = site.compute.operations.values()
            entry = {"operation_id": report["name"], "status": "REPAIR_IN_PROGRESS"}
            (site.folder / "repairs.json").write_text(json.dumps({"c-n-0": entry}))
        (site.state_dir / "state.json").unlink()
        site.world.advance(away * 60)
        results = site.minutes(30)
        ends = sorted(
            (minute, action)
            for action in ("resume", "power_down")
            for minute in minutes_with(results, f"{action} c-n-0")
        )
        # Repeating a report takes a pass, which delays only the wait from its end.
        delay = {"resume": 0, "power_down": sender == "slurmsync"}
        assert ends[:1] == [(minute + delay[action], action) for minute, action in first]

    def test_a_vm_that_shows_no_host_and_never_stops_is_replaced(self, site):
        site.cloud.capacity.lull_seconds = 1e9
        del site.vm("c-n-0")["resourceStatus"]
        assert minutes_with(site.minutes(28), "power_down c-n-0") == [26]


@pytest.mark.parametrize("action", ["Stop", "Delete"])
def test_vms_that_reach_their_run_limit_together_pass_the_brake(make_site, action):
    site = make_site(cluster_config(0, static=32))
    for vm in site.up(*range(32)):
        site.compute.limit_run(vm, 30, action)
    first = site.minutes(2)[1]
    assert (first.status, "down c-n-[0-31]" in first.steps()) == (0, True)
    assert "at its run limit" in first.json["steps"][0]["why"]
    site.minutes(6)
    assert {site.state(name) for name in site.slurm.nodes} == {"IDLE"}


@pytest.mark.parametrize(("restart_seconds", "deleted"), [(600, []), (1e9, [15])])
def test_google_gets_time_to_restart_a_flex_vm_after_maintenance(
    make_site, restart_seconds, deleted
):
    site = make_site(cluster_config(nodeset={"n": nodeset(0, 1, dws_flex={"enabled": True})}))
    site.compute.restart_seconds = restart_seconds
    site.cloud.capacity.join_group(vm := site.up(0)[0], "group")
    site.compute.halt(vm, "compute.instances.terminateOnHostMaintenance")
    results = site.minutes(16)
    assert minutes_with(results, "down c-n-0") == [0]
    assert minutes_with(results, "delete c-n-0") == deleted
    assert deleted or site.state("c-n-0") == "IDLE"


@pytest.mark.parametrize("code", ["PREEMPTED", "UNSUPPORTED_OPERATION"])
def test_a_start_that_is_preempted_is_retried_like_a_stockout(site, code):
    site.compute.halt(site.up(0, spot=True)[0])
    site.compute.start_errors["c-n-0"] = code
    site.minutes(2)
    site.compute.start_errors.clear()
    assert site.run("status", "--json").json["needs_person"] == []
    site.minutes(2)
    assert site.state("c-n-0") == "IDLE"


def test_a_stop_that_failed_is_not_blamed_for_a_preemption(site):
    (vm,) = site.up(0, spot=True)
    stop = site.compute.record("stop", site.compute.key(vm), vm["id"], "ada@example.com")
    stop["error"] = {"errors": [{"code": "INTERNAL_ERROR"}]}
    site.world.advance(5)
    site.compute.halt(vm)
    assert site.sync().steps() == {"down c-n-0", "start c-n-0"}


def test_events_are_matched_by_id_whatever_their_link_says(site):
    (vm,) = site.up(0, spot=True)
    site.compute.record("stop", f"zones/us-central1-a/{vm['id']}", vm["id"], "ada@example.com")
    site.compute.set_status(vm, "TERMINATED")
    assert site.sync().steps() == {"down c-n-0"}


class TestAnOldStopAndThousandsOfEventsSince:
    @pytest.fixture
    def site(self, site):
        site.old, site.new, site.hit = site.up(0, 1, 2, spot=True, age=4 * 86400)
        site.world.clock.sleep(-3 * 86400)
        site.compute.halt(site.old, "stop", user="ada@example.com")
        for _ in range(6000):
            site.world.clock.sleep(3 * 86400 / 6000)
            site.compute.record("compute.instances.preempted", "zones/us-central1-a/x", "7")
        site.compute.halt(site.new, "stop", user="bo@example.com")
        site.compute.halt(site.hit)
        site.cloud.on("compute.*", lambda _: site.world.clock.sleep(1), times=float("inf"))
        return site

    def test_every_cause_is_learned_in_one_pass(self, site):
        result = site.sync()
        assert (result.status, result.steps()) == (0, {"down c-n-[0-2]", "start c-n-2"})
        assert "stopped by ada@example.com" in site.slurm.nodes["c-n-0"].reason
        assert len(site.calls("zoneOperations.list")) == 2

    def test_no_stop_is_undone_while_the_questions_are_only_throttled(self, site):
        site.cloud.refuse("compute.zoneOperations.list", 403, "rateLimitExceeded")
        assert minutes_with(site.minutes(12), "start c-n-2") == []
        site.cloud.traps.clear()
        assert site.sync().steps() == {"start c-n-2"}
        assert len(site.cloud.mutations()) == 1

    def test_if_the_listing_fails_each_vm_is_asked_about(self, site):
        site.cloud.refuse("compute.zoneOperations.list", 503, "backendError", times=4)
        assert site.sync().steps() == {"down c-n-[0-2]", "start c-n-2"}


class TestWhoseAVmIs:
    @pytest.fixture
    def site(self, site):
        publish(site, renderable(site, 8))
        site.sync()
        return site

    @pytest.mark.parametrize(
        ("options", "words"),
        [
            ({"bucket": "gs://other/files"}, "is another deployment's, from gs://other/files"),
            ({"bucket": "", "zone": "europe-west4-a"}, "no nodeset uses europe-west4"),
        ],
    )
    def test_anothers_is_kept_reported_once_and_read_once(self, site, options, words):
        site.set(brake_minimum=1, brake_percent=0)
        site.stray("c-n-40", **options)
        results = site.minutes(3)
        assert [words in result.err for result in results] == [True, False, False]
        assert (site.cloud.mutations(), len(site.calls("instances.get"))) == ([], 1)
        site.stray("c-n-41")  # It does not count against the brake either.
        assert site.sync().steps() == {"delete c-n-41"}

    def test_nor_is_a_stopped_one_cleaned_up(self, site):
        site.set(clean_up=True, clean_up_grace=60, stuck_after=60)
        site.compute.halt(site.stray("c-n-40", spot=True, bucket="gs://other/files"))
        assert "another deployment's" in site.minutes(4)[-1].json["notices"][0]["text"]
        assert site.cloud.mutations() == []

    @pytest.mark.parametrize(
        "options", [{"bucket": "gs://bucket/files/", "zone": "europe-west4-a"}, {"bucket": ""}]
    )
    def test_ours_is_deleted(self, site, options):
        site.stray("c-n-40", **options)
        assert site.sync().steps() == {"delete c-n-40"}


@pytest.mark.parametrize("how", ["refused", "empty"])
def test_names_stand_in_for_ids_that_do_not_work_and_that_is_remembered(site, how):
    site.cloud.unproven = how
    for index in range(2):
        site.compute.halt(site.up(index, spot=True)[0])
        site.cloud.http_requests.clear()
        assert f"start c-n-{index}" in site.minutes(1)[0].steps("requested")
    assert site.cloud.http_requests.count("/batch/compute/v1") == 3  # To follow, read and start.
    assert "an instance's id for its name, so slurmsync does without it" in site.run("doctor").out


class TestDoctor:
    @pytest.fixture
    def site(self, make_site):
        future = "projects/p/zones/us-central1-a/futureReservations/r"
        tpu = {"t": {"node_count_dynamic_max": 1, "zone": "us-central1-a", "node_type": "v2-8"}}
        tpu["t"]["nodeset_name"] = "t"
        more = {"dws_flex": {"enabled": True}, "future_reservation": future}
        more |= {
            "reservation_name": "projects/p/reservations/r",
            "zone_policy_allow": ["us-central1-a"],
        }
        site = make_site(cluster_config(nodeset={"n": nodeset(0, 8, **more)}, nodeset_tpu=tpu))
        site.cloud.capacity.windows["r"] = (1e9, 2e9)
        config = renderable(site, 8, login_groups={})
        config["partitions"]["p"]["partition_nodeset_tpu"] = ["t"]
        publish(site, config, split=True)
        site.set(clean_up=True)
        site.up(0)
        site.sync()
        site.cloud.calls.clear()
        return site

    def problems(self, site):
        site.set(notify_command=["true"])
        found = site.run("doctor", "--json").json["findings"]
        return [(each["text"], each["cure"]) for each in found if each["result"] != "ok"]

    def test_it_sends_every_read_and_changes_nothing(self, site):
        site.set(notify_command=["true"])
        files, routes = site.files(), site.cloud.routes
        assert self.problems(site) == []
        reads = {method for method in routes if routes[method].verb == "GET"}
        # Its template is global, its groups are regional, and it has no database.
        assert reads - {call.method for call in site.cloud.calls} == {
            "compute.regionInstanceTemplates.get",
            "compute.instanceGroupManagers.get",
            "secretmanager.projects.secrets.versions.access",
        }
        assert (site.cloud.mutations(), site.files()) == ([], files)

    @pytest.mark.parametrize(
        ("method", "role"),
        [
            ("compute.futureReservations.get", "compute.futureReservationViewer"),
            ("compute.zoneOperations.list", "compute.instanceAdmin.v1"),
            ("compute.regionOperations.get", "compute.instanceAdmin.v1"),
            ("compute.instances.getSerialPortOutput", "compute.instanceAdmin.v1"),
            ("tpu.*.operations.get", "tpu.admin"),
            ("storage.objects.get", "storage.objectViewer"),
        ],
    )
    def test_a_read_that_is_refused_names_its_role(self, site, method, role):
        site.cloud.refuse(method, 403, "forbidden")
        assert [cure for _, cure in self.problems(site)] == [f"Grant roles/{role}."]

    def test_a_write_that_is_not_granted_names_its_role(self, site):
        site.cloud.catalog.not_granted = {"compute.resourcePolicies.delete", "tpu.nodes.stop"}
        assert [(text.split()[-1], cure) for text, cure in self.problems(site)] == [
            ("compute.resourcePolicies.delete", "Grant roles/compute.instanceAdmin.v1."),
            ("tpu.nodes.stop", "Grant roles/tpu.admin."),
        ]

    def test_a_filter_that_silently_finds_nothing_is_caught(self, site):
        route = site.cloud.routes[method := "compute.instances.aggregatedList"]
        empty = {"items": {"zones/us-central1-a": {}}}
        site.cloud.routes[method] = route._replace(handler=lambda _: empty)
        ((text, _),) = self.problems(site)
        assert "the filtered listing lacks c-n-0" in text
