"""The right person is told once, and can act."""

import json
import shutil
import sys
import time

import pytest

from slurmsync.files import Files
from slurmsync.model.finding import TERMS, FindingKind
from tests.notify.conftest import SECRET, events
from tests.support.bucket import apply_first_config, publish, renderable
from tests.support.site import ROOT, cluster_config

pytestmark = pytest.mark.slow


@pytest.fixture
def site(site, hook):
    site.set(notify_url=hook.url)
    return site


def mails(results):
    return [minute for minute, result in enumerate(results) if result.err]


def test_a_revoked_role_is_one_opening_and_one_closing(site, hook):
    site.cloud.refuse("compute.*", 403, "forbidden")
    results = site.minutes(30)
    status = site.run("status")
    assert "Needs a person" in status.out and "roles/compute.instanceAdmin.v1" in status.out
    assert "cannot list every VM" in site.run("--force").err
    site.cloud.traps.clear()
    results += site.minutes(30)
    assert (mails(results), [each.status for each in results]) == ([0, 30], [1] * 30 + [0] * 30)
    assert events(hook) == [("open", "google"), ("close", "google")]
    assert "Over after 30m" in hook.messages[1]["text"]
    assert "Nothing needs a person" in site.run("status").out
    lines = site.run("history", "--json", "c-n-0", "--action", "open,close").json["history"]
    assert [(line["action"], line["kind"]) for line in lines] == events(hook)


def test_twenty_minutes_of_stockouts_are_one_message_and_need_nobody(make_site, hook):
    site = make_site(cluster_config(250))
    site.set(notify_url=hook.url)
    vms = site.up(*range(250), spot=True)
    site.compute.start_errors["us-central1-a"] = "ZONE_RESOURCE_POOL_EXHAUSTED"
    results = []
    for minute in range(20):
        for vm in vms[2 * minute : 2 * minute + 2]:
            site.compute.halt(vm)
        results += site.minutes(1)
    assert ({r.status for r in results}, len(mails(results)), len(hook.messages)) == ({0}, 1, 1)
    assert site.run("status", "--json").json["needs_person"] == []


def test_a_finding_is_told_again_only_for_a_new_node(site, hook):
    site.set(stuck_after=60)
    site.up(0, 1)
    for name, state in (("c-n-0", "drain"), ("c-n-1", "drain"), ("c-n-0", "resume")):
        site.slurm.update(name, state, "bad DIMM" * (state == "drain"))
        site.minutes(3)
    assert events(hook) == [("open", "drained"), ("worsen", "drained")]
    assert hook.messages[1]["finding"]["nodes"] == "c-n-[0-1]"


def test_a_second_mistake_in_the_config_is_told_and_neither_twice(site, hook):
    apply_first_config(site).set(reconfigure_deadline=1)
    for mistake in (
        {"slurm_conf_tpl": "{nothing}"},
        {"slurm_conf_tpl": "Fatal=yes\ninclude cloud.conf"},
    ):
        publish(site, renderable(site, 8) | mistake)
        site.minutes(10)
    assert events(hook) == [("open", "new_config"), ("worsen", "new_config")]


def test_an_outage_closes_no_finding_about_nodes(site, hook):
    site.stray("c-old-0", status="TERMINATED")
    site.minutes(1)
    site.commands.is_up = False
    site.minutes(2)
    site.commands.is_up = True
    site.minutes(1)
    assert events(hook) == [("open", "unknown"), ("open", "slurm"), ("close", "slurm")]


def test_an_error_that_comes_and_goes_is_not_told_each_time(site, hook):
    for minute in range(40):
        site.commands.is_up = minute % 2 == 1 or minute > 20
        site.minutes(1)
    assert events(hook) == [("open", "slurm"), ("close", "slurm")] * 2


def test_with_a_full_disk_it_is_told_hourly(site, hook, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    site.minutes(1)
    monkeypatch.setattr(Files, "write", refuse)
    assert (mails(site.minutes(65)), events(hook)) == ([0, 60], [("open", "files")] * 2)


def test_what_the_release_before_has_told_is_not_told_again(site, hook):
    site.stray("c-old-0", status="TERMINATED")
    text = site.sync("--dry-run").json["notices"][0]["text"]
    row = {"duty": "nodes", "names": ["c-old-0"], "since": site.world.clock.now() - 99}
    site.state_dir.mkdir()
    state = {"version": 1, "tables": {"notices": {text: row}}}
    (site.state_dir / "state.json").write_text(json.dumps(state))
    assert (mails(site.minutes(2)), hook.messages) == ([], [])
    assert site.run("status", "--json").json["needs_person"][0]["since"] == row["since"]


class TestDelivery:
    def test_it_is_retried_in_order_and_never_shows_the_url(self, site, hook):
        hook.status, site.commands.is_up = 500, False
        results = site.minutes(1)
        site.commands.is_up = True
        results += site.minutes(12)
        assert "to notify_url, and wait on the controller: it answered HTTP 500" in results[11].err
        results += [
            site.run("doctor", "--notify"),
            site.run("-d", "-t", "--record", f"{site.folder}/r"),
        ]
        hook.status = 200
        site.minutes(2)
        assert events(hook)[:2] == [("open", "slurm"), ("close", "slurm")]
        assert events(hook)[2:] == [("open", "undelivered"), ("close", "undelivered")]
        leaks = {path.name for path, content in site.files().items() if SECRET.encode() in content}
        assert (leaks, SECRET in str(results)) == (
            {"slurmsync.yaml", "last-good-settings.yaml"},
            False,
        )

    def test_a_wrong_url_is_not_shown_either(self, site):
        site.set(notify_url=f"hooks.example.com/{SECRET}")
        result = site.sync()
        assert (result.status, "notify_url" in result.err, SECRET in result.err) == (2, True, False)

    def test_it_begins_after_the_repairs_with_the_lock_free(self, site, hook):
        def look():
            lock = f"import fcntl; fcntl.lockf(open('{site.folder}/slurmsync.pid', 'w'), 6)"
            seen.append((site.writes(), site.host.feed([sys.executable, "-c", lock], b"", 20)))

        seen, hook.before_answer = [], look
        site.stray("c-old-0", status="TERMINATED")
        site.stray("c-old-1")
        site.sync()
        assert seen == [(1, 0)]

    def test_nobodys_text_is_a_mention_or_markup(self, site, hook):
        site.set(stuck_after=0)
        site.slurm.update(
            "c-n-0", "drain", "``` <!channel> <users/all> @here <http://x|y> &lt; *a*"
        )
        site.minutes(1)
        _, fence, cause, end, _ = hook.messages[0]["text"].split("\n")
        assert (fence, end, "!channel" in cause) == ("```", "```", True)
        assert [mark for mark in ("`", "<", ">", "@here", "&lt;") if mark in cause] == []

    def test_google_chat_gets_the_text_alone_and_a_command_the_whole(self, site, hook):
        site.set(notify_url=hook.url.replace("services", "v1/spaces"))
        site.set(notify_command=["cp", "/dev/stdin", str(copy := site.folder / "a b.json")])
        site.commands.is_up = False
        site.sync()
        whole = json.loads(copy.read_text())
        assert (hook.messages, whole["finding"]["id"]) == ([{"text": whole["text"]}], "slurm")

    def test_a_shadow_and_a_dry_run_send_nothing(self, site, hook):
        site.commands.is_up = False
        site.run("--dry-run")
        site.set(shadow=True)
        assert (mails(site.minutes(2)), hook.messages) == ([0], [])

    def test_the_doctor_warns_of_silence_and_sends_a_test(self, site, hook):
        assert "accepted a test message" in site.run("doctor", "--notify").out
        assert "this is a test" in hook.messages[0]["text"]
        site.set(notify_url="", cloud_monitoring=False)
        assert "Set notify_url" in site.run("doctor").out


class TestRetry:
    def test_a_refused_start_goes_at_once(self, site, hook):
        site.up(0, spot=True, status="TERMINATED")
        site.cloud.refuse("compute.instances.start", 403, "forbidden")
        site.minutes(2)
        site.cloud.traps.clear()
        assert not site.minutes(1)[0].steps()
        assert "wait after failed requests for c-n-0" in site.run("retry", "c-n-0").out
        assert site.minutes(3)[0].steps() == {"start c-n-0"}
        assert events(hook) == [("open", "refused"), ("close", "refused")]

    @pytest.fixture
    def resting(self, site):
        site.compute.start_errors["us-central1-a"] = "QUOTA_EXCEEDED"
        for index in range(3):
            site.slurm.submit([f"c-n-{index}"], requeue=False)
        site.minutes(4)
        assert site.state("c-n-5") == "IDLE+DRAIN+POWERED_DOWN"
        return site

    @pytest.mark.parametrize("which", ["n", "--all", "c-n-5"])
    def test_a_rest_ends(self, resting, which):
        assert resting.run("retry", which, "--json").json["ended"] == {"rest": ["n"]}
        assert "undrain c-n-[0-7]" in resting.minutes(2)[0].steps()
        assert "is not waiting to try" in resting.run("retry", which).out

    def test_a_persons_resume_stands_until_that_node_fails_too(self, resting):
        resting.slurm.update("c-n-5", "idle")
        resting.minutes(1)
        assert ["DRAIN" in resting.state(f"c-n-{i}") for i in (5, 6)] == [False, True]
        resting.slurm.submit(["c-n-5"], requeue=False)
        resting.minutes(4)
        assert "DRAIN" in resting.state("c-n-5")

    def test_a_job_that_waits_for_the_rest_is_explained(self, resting):
        job = resting.slurm.submit(["c-n-5"])
        for which in ([str(job.id)], ["--user", "user"]):
            shown = resting.run("jobs", *which).out
            assert "c-n-5: resting after a quota" in shown and "ReqNodeNotAvail" in shown


class TestComments:
    @pytest.mark.parametrize("requeue", [True, False])
    def test_a_job_is_told_once_and_keeps_what_was_there(self, site, requeue):
        (vm,) = site.up(0, spot=True)
        job = site.slurm.submit(["c-n-0"], requeue, comment="mine|\ntoo")
        site.compute.halt(vm)
        site.minutes(4)
        ours = "lost c-n-0 at 2027-01-15 08:00:00 UTC: its Spot VM was preempted in us-central1-a"
        assert job.comment == f"mine|\ntoo; slurmsync: {ours}"
        assert "c-n-0 at 2027-01-15" in site.run("jobs", str(job.id)).out

    def test_in_a_wave_recovery_goes_first(self, make_site):
        site = make_site(cluster_config(260))
        vms = site.up(*range(260), spot=True)
        jobs = [site.slurm.submit([f"c-n-{i}"], requeue=i >= 30) for i in range(260)]
        for vm in vms:
            site.compute.halt(vm)
        starts = []
        site.before_command("jobid=31", lambda: starts.append(len(site.calls("start"))))
        site.minutes(2)
        first_down = ["state=down" in argv for argv in site.commands.updates()].index(True)
        assert (first_down, starts) == (20, [260])
        assert [job.comment.count("lost") for job in jobs[30:]] == [1] * 230


def test_history_takes_dates_and_actions_and_joins_a_request_with_its_result(site):
    site.stray("c-n-0")
    site.minutes(2)
    site.world.clock.sleep(2 * 86400)
    site.run("hold", "c-n-1")
    day = time.strftime("%Y-%m-%d", time.localtime(site.world.clock.now() - 2 * 86400 - 120))
    assert {line[0] for line in site.history("--since", day, "--until", day)} == {"delete"}
    assert site.history("--since", "9d", "--action", "hold") == [("hold", "c-n-1", "done")]
    (row,) = (r for r in site.run("history", "--since", "9d").out.splitlines() if "delete" in r)
    assert "Deleted c-n-0 (confirmed 1m later)" in row
    assert "did you mean delete" in site.run("history", "--action", "delet").err


def test_a_reason_shows_its_cause_in_twenty_characters(site):
    preempted, crashed, gone = site.up(0, spot=True) + site.up(1, 2)
    site.compute.halt(preempted)
    site.compute.halt(crashed, "compute.instances.hostError")
    site.compute.remove(gone)
    site.sync()
    shown = [site.slurm.nodes[f"c-n-{index}"].reason[11:20] for index in range(3)]
    assert shown == ["preempted", "host down", "no VM: it"]


def test_the_shell_completes_commands_and_flags(site):
    ask = "COMP_WORDS=(slurmsync ret); COMP_CWORD=1; _shtab_slurmsync; test $COMPREPLY = retry"
    script = f"{site.run('completion', 'bash').out}\n{ask}"
    assert site.host.feed([shutil.which("bash")], script.encode(), 10) == 0


def test_the_manual_has_one_entry_for_each_kind_of_finding():
    rows = (
        line.split(" | ") for line in (ROOT / "docs/reference/findings.md").read_text().splitlines()
    )
    entries = [
        (row[0], row[1]) for row in rows if row[1:2] and row[1] in ("info", "warning", "critical")
    ]
    assert entries == [(f"| `{each.value}`", TERMS[each].severity.value) for each in FindingKind]


def test_a_message_that_is_refused_while_later_ones_are_taken_is_dropped(site, hook):
    hook.status = 400
    site.stray("c-old-0", status="TERMINATED")
    site.minutes(1)
    answers = iter([400, 200])
    hook.before_answer = lambda: setattr(hook, "status", next(answers, 400))
    site.slurm.update("c-n-0", "drain", "mine")
    site.slurm.nodes["c-n-0"].reason_time -= 3600
    site.minutes(1)
    assert (events(hook), list(site.state_dir.glob("outbox/*/*.json"))) == (
        [("open", "drained")],
        [],
    )


def test_a_name_that_comes_and_goes_is_told_once_an_hour_at_most(site, hook):
    site.stray("c-old-0", status="TERMINATED")
    site.minutes(1)
    for away in (1, 1, 1, 62, 1):
        vm = site.stray("c-old-1", status="TERMINATED")
        site.minutes(1)
        site.compute.remove(vm)
        site.minutes(away)
    assert [event for event, _ in events(hook)] == ["open", "worsen", "worsen"]


@pytest.mark.parametrize("typo", ["notify_url=URL", "notify_command: curl URL", "url URL: 3"])
def test_a_typo_in_the_settings_does_not_mail_the_url(site, hook, typo):
    (site.folder / "slurmsync.yaml").write_text(typo.replace("URL", hook.url))
    assert ((result := site.run()).status, SECRET in result.err) == (2, False)
