"""`jobs JOBID` once slurmctld has forgotten the job. tests/real_slurm has the real sacct."""

import json

import pytest

from slurmsync.cli import for_users
from slurmsync.host import Finished

LOSS = "lost c-n-0 at 2027-01-15 08:00:00 UTC: its Spot VM was preempted"


def accounting_has(site, *runs):
    """With eight fields to a run, it is a Slurm from before 23.02."""

    def run(argv):
        if not argv[0].endswith("sacct"):
            return usual(argv)
        if "FailedNode" in argv[-1] and runs and len(runs[0]) == 8:
            return Finished(1, b"", b'sacct: error: Invalid field requested: "FailedNode"\n')
        return Finished(0, "".join("\x1f".join([*each, "\n"]) for each in runs).encode())

    usual, site.commands.run = site.commands.run, run


def a_run(comment="", state="COMPLETED"):
    return "7", "7", "ana", state, "1800000000", "1800000060", "c-n-0", comment


@pytest.fixture(params=["operator", "owner"])
def asker(request, site, monkeypatch):
    monkeypatch.setattr(for_users, "is_ordinary", lambda *_: request.param == "owner")
    return site


@pytest.mark.parametrize(
    "comment",
    [
        f"slurmsync: {LOSS}",
        f"\nbilled|to\na grant; slurmsync: {LOSS}; more",
        json.dumps({"cost": 3, "notes": [{"ours": f"slurmsync: {LOSS}"}], "last": "x"}),
    ],
    ids=["alone", "among text", "in JSON"],
)
def test_our_entry_is_found_once(asker, comment):
    accounting_has(asker, a_run(comment, "NODE_FAIL"), a_run(comment, "CANCELLED by 1000"))
    (story,) = asker.run("jobs", "7", "--json").json["stories"]
    assert (story["losses"], story["slurm_state"], len(story["runs"])) == ([LOSS], "CANCELLED", 2)


def test_another_users_job_is_left_out_with_user(asker):
    accounting_has(asker, a_run())
    assert asker.run("jobs", "7", "--user=ana").status == 0
    result = asker.run("jobs", "7", "--user=bo")
    assert (result.status, "no job 7, in its queue or in its accounting" in result.out) == (1, True)


def test_without_accounting_it_says_so(asker):
    result = asker.run("jobs", "7")
    assert (result.status, "this cluster keeps no accounting" in result.out) == (1, True)


def test_a_job_on_record_needs_no_accounting(site):
    (vm,) = site.up(0, spot=True)
    job = site.slurm.submit(["c-n-0"], requeue=False)
    site.compute.halt(vm)
    site.minutes(2)
    del site.slurm.jobs[job.id]
    result = site.run("jobs", str(job.id), "--json")
    assert (result.status, len(result.json["jobs"]), result.json["errors"]) == (0, 1, [])


@pytest.mark.parametrize("asked", ["7,8", "7.batch", "seven", "7\n"])
def test_only_a_job_id_is_passed_to_sacct(asker, asked):
    assert asker.run("jobs", asked).status == 1
    assert "sacct" not in [argv[0] for argv in asker.commands.history]


def test_an_answer_that_was_cut_short_is_an_error(asker):
    accounting_has(asker, a_run(), a_run()[:3])
    result = asker.run("jobs", "7")
    assert (result.status, "cannot understand" in result.out + result.err) == (1, True)
