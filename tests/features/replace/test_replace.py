"""New VMs without ending a job, drain rules, settings by nodeset, and waste."""

import pytest

from tests.support.site import cluster_config, nodeset

pytestmark = pytest.mark.slow

RULES = [
    {"reason": "NHC: *", "action": "replace"},
    {"reason": "XID 79*", "action": "repair", "fault": "XID"},
    {"reason": "[leak]?", "action": "reboot"},
    {"reason": "look*", "action": "report"},
]


def fleet(make_site, static=10, dynamic=0, **more):
    site = make_site(
        cluster_config(nodeset={"n": nodeset(static, dynamic, instance_template="t", **more)})
    )
    site.cloud.catalog.templates["t"] = {}
    site.old = [vm["id"] for vm in site.up(*range(static + dynamic))]
    return site


@pytest.fixture
def site(make_site):
    return fleet(make_site)


def kept(site):
    """The indexes of the nodes that still have their first VM."""
    return [i for i, first in enumerate(site.old) if (site.vm(f"c-n-{i}") or {}).get("id") == first]


def out(site):
    return [name for name in site.slurm.nodes if site.state(name) not in ("IDLE", "ALLOCATED")]


def outs(site, minutes):
    """How many nodes are out after each pass."""
    counts = []
    for _ in range(minutes):
        assert (result := site.sync()).status == 0, result.err
        counts.append(len(out(site)))
        site.world.advance(60)
    return counts


def needs(site):
    return [
        (each["kind"], *each["names"]) for each in site.run("status", "--json").json["needs_person"]
    ]


def test_the_first_goes_alone_idle_ones_next_and_a_busy_one_when_its_job_ends(site):
    site.set(replace_at_once=3)
    job = site.slurm.submit(["c-n-0"])
    assert "slurmsync replaces c-n-1 first" in site.run("replace", "n", "--dry-run").out
    assert (site.state_dir.exists(), site.run("replace", "n").status) == (False, 0)
    counts = outs(site, 30)
    assert (set(counts[:4]), max(counts), kept(site), job.state) == ({1}, 3, [0], "RUNNING")
    assert needs(site) == [] and "now c-n-0" in site.run("status").out
    site.slurm.end(job)
    assert (outs(site, 7)[-1], kept(site)) == (0, [])
    assert "Replacing" not in site.run("status").out


def test_nodes_that_are_out_for_other_reasons_count_and_holds_and_drains_win(site):
    site.set(replace_at_once="30%")
    site.run("hold", "c-n-0", "--for", "1d")
    site.slurm.update("c-n-1", "drain", "mine")
    site.run("replace", "c-n-[0,2-4]")
    assert (max(outs(site, 20)), kept(site)) == (3, [0, 1, 5, 6, 7, 8, 9])
    assert "waits while c-n-[0-1] is out" in site.run("status").out


@pytest.mark.parametrize("how", ["never registers", "stockout", "fails its check"])
def test_a_bad_first_vm_costs_one_node_until_a_retry(site, how):
    site.set(replace_at_once=5, rest_after=0)
    site.run("replace", "n")
    if how == "stockout":
        site.compute.start_errors["c-n-0"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
    elif how == "never registers":
        site.world.never_registers.add("c-n-0")
    else:
        site.set(checks=["/bin/true"])
        site.minutes(8)
        assert "RESERVED" in site.state("c-n-0")
        site.slurm.update("c-n-0", "drain", "slurmsync: check true failed")
    assert (max(outs(site, 25)), len(kept(site))) == (1, 9)
    assert ("roll", "c-n-0") in needs(site)
    site.set(checks=[])
    site.compute.start_errors.clear(), site.world.never_registers.clear()
    site.run("retry", "n")
    outs(site, 25)
    assert kept(site) == []


def test_a_pause_stops_it_and_a_cancel_lifts_its_drain(site):
    site.slurm.submit(["c-n-0"])
    site.run("replace", "c-n-0")
    site.run("pause")
    assert outs(site, 2) == [0, 0]
    site.run("unpause")
    assert outs(site, 1) == [1]
    assert site.slurm.nodes["c-n-0"].reason.startswith("slurmsync: replacing")
    assert "Cancelled the replacement of 1 node" in site.run("replace", "--cancel").out
    assert (outs(site, 1), len(kept(site))) == ([0], 10)


def test_a_roll_paces_itself_and_never_meets_the_brake(site):
    site.set(replace_at_once=10, brake_minimum=3)
    site.run("replace", "n")
    assert (max(outs(site, 45)) <= 3, kept(site)) == (True, [])


def test_of_dynamic_nodes_only_the_first_is_brought_back(make_site):
    site = fleet(make_site, 0, 4)
    site.run("replace", "n")
    site.minutes(20)
    assert (kept(site), [vm["name"] for vm in site.compute.instances.values()]) == ([], ["c-n-0"])


class TestOutdated:
    @pytest.fixture
    def site(self, site):
        site.cloud.catalog.created["t"] = site.world.clock.now() - 60
        site.compute.remove(site.vm("c-n-9"))
        site.up(9, age=30)
        return site

    def test_it_is_counted_and_left_alone_at_no_cost(self, site):
        site.minutes(2)
        assert (site.writes(), site.calls("instanceTemplates.get")) == (0, [])
        assert site.run("status", "--json").json["replacing"]["n"]["outdated"] == 9
        assert [site.run("explain", f"c-n-{i}", "--json").json["outdated"] for i in (8, 9)] == [
            True,
            False,
        ]
        assert site.run("replace", "--outdated", "--json").json["names"][-1] == "c-n-8"

    def test_the_setting_replaces_them_with_one_read_of_the_template(self, site):
        site.set(nodesets={"n": {"replace_outdated": True, "replace_at_once": 5}})
        newest = site.vm("c-n-9")
        outs(site, 25)
        assert (kept(site), site.vm("c-n-9"), len(site.calls("Templates.get"))) == ([], newest, 1)

    def test_a_template_that_cannot_be_read_marks_nothing(self, site):
        site.cloud.catalog.templates.clear()
        assert "cannot read the template" in site.run("replace", "--outdated").err


def test_a_flex_start_vm_is_replaced_only_when_it_is_named(make_site):
    site = fleet(make_site, 3, dws_flex={"enabled": True, "use_bulk_insert": True})
    site.set(replace_outdated=True, drain_rules=RULES, replace_at_once=3)
    site.cloud.catalog.created["t"] = site.world.clock.now()
    site.slurm.update("c-n-2", "drain", "NHC: bad")
    assert "Not c-n-[0-2]: a Flex-start VM" in site.run("replace", "n").out
    site.run("replace", "c-n-1")
    site.minutes(12)
    assert kept(site) == [0, 2]


class TestDrainRules:
    @pytest.fixture
    def site(self, site):
        site.set(drain_rules=RULES)
        return site

    @pytest.mark.parametrize(
        ("reason", "action", "is_kept"),
        [
            ("NHC: x", "power_down", False),
            ("XID 79 GPU", "report_host", True),
            ("[leak]1", "reset", True),
        ],
    )
    def test_each_waits_for_the_job_and_ends_in_service(self, site, reason, action, is_kept):
        job = site.slurm.submit(["c-n-0"])
        site.slurm.update("c-n-0", "drain", reason)
        site.minutes(20)
        assert (site.history(), needs(site)) == ([], [])
        assert "matches" in site.run("explain", "c-n-0").out
        site.slurm.end(job)
        site.minutes(25)
        first = next(line[0] for line in site.history() if line[0] != "reserve")
        assert (first, out(site), 0 in kept(site)) == (action, [], is_kept)
        faults = [call.body["faultReasons"][0]["behavior"] for call in site.calls("Faulty")]
        assert faults == ["UNRECOVERABLE_GPU_ERROR"] * (action == "report_host")

    def test_report_tells_at_once_and_no_match_stays_a_persons(self, site):
        site.slurm.update("c-n-0", "drain", "look at me")
        site.slurm.update("c-n-1", "drain", "l1")
        assert (needs(site), site.minutes(20) and site.writes()) == ([("drained", "c-n-0")], 0)
        assert "no drain rule matches" in site.run("explain", "c-n-1").out

    def test_they_share_the_budget(self, site):
        site.slurm.update("c-n-0", "drain", "NHC: a")
        site.slurm.update("c-n-1", "drain", "XID 79")
        site.run("replace", "c-n-2")
        site.minutes(3)
        assert {name for _, name, _ in site.history() if name != "c-n-2"} == {"c-n-0"}
        assert (outs(site, 40)[-1], kept(site)[:2]) == (0, [1, 3])

    def test_of_a_shared_fault_one_node_is_tried_first(self, site):
        site.set(replace_at_once=3)
        for index in range(3):
            site.slurm.update(f"c-n-{index}", "drain", f"NHC: disk {index}")
        site.minutes(3)
        assert {name for _, name, _ in site.history()} == {"c-n-0"}
        assert needs(site) == [("shared", "c-n-0", "c-n-1", "c-n-2")]
        assert outs(site, 25)[-1] == 0

    def test_a_node_that_keeps_coming_back_is_left_alone(self, site):
        for _ in range(3):
            site.slurm.update("c-n-0", "drain", "NHC: again")
            site.minutes(16)
        assert [line[0] for line in site.history()].count("power_down") == 2
        assert needs(site) == [("out", "c-n-0")]

    @pytest.mark.parametrize(
        ("settings", "cause"),
        [
            ({"drain_rules": [{"reason": "a"}]}, "drain_rules.1.action: every drain rule needs"),
            ({"drain_rules": [{"reason": "a", "action": "fix"}]}, "one of replace, reboot"),
            ({"drain_rules": {"a": "replace"}}, "expected a list"),
            ({"replace_at_once": "0%"}, "a share such as 10%"),
            ({"nodesets": {"n": {"brake_percent": 1}}}, "the same for every nodeset"),
            ({"nodesets": {"n": {"check_timeout": 0}}}, "above zero"),
        ],
    )
    def test_a_wrong_setting_names_its_cause(self, site, settings, cause):
        site.set(**settings)
        assert (site.run().status, cause in site.run().err) == (2, True)


def test_recovery_is_left_for_one_nodeset_and_waste_is_counted_in_both(make_site):
    site = make_site(cluster_config(nodeset={"n": nodeset(0, 2), "gpu": nodeset(0, 1)}))
    site.set(nodesets={"gpu": {"recovery": "leave", "price_per_hour": 90}})
    for name in ("c-n-0", "c-gpu-0"):
        site.world.bring_up(name)
        site.slurm.update(name, "drain", "Prolog error")
    site.stray("c-n-1")
    assert site.run("status", "--json").json["nodesets"]["n"]["off"] == 0
    site.minutes(60)
    assert [vm["name"] for vm in site.compute.instances.values()] == ["c-n-0", "c-gpu-0"]
    waste = {
        (row["nodeset"], row["cause"]): row for row in site.run("status", "--json").json["waste"]
    }
    gpu, healed = waste["gpu", "drained"], waste["n", "drained"]
    assert (gpu["vms"], gpu["cost_per_hour"], round(gpu["cost"])) == (1, 90, 90)
    assert (healed["vms"], healed["cost"], round(healed["hours"] * 60)) == (0, None, 1)
    assert "90.00" in site.run("status").out
    removals = site.run("history", "--json", "--action=delete").json["history"]
    sent = [line["evidence"] for line in removals if line["outcome"] == "requested"]
    assert [(each["machine_type"], each["age"]) for each in sent] == [
        ("n2-standard-8", "1h"),
    ]
