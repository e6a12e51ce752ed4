"""What an ordinary user can learn on the real controller."""

import subprocess

import pytest

from tests.support.site import Result, cluster_config

# Python's own files may be closed to that user, so all is imported first.
AS_NOBODY = """
import encodings.unicode_escape, os, sys, slurmsync, slurmsync.cli.jobs, slurmsync.cli.status
import locale, rich._emoji_codes, rich.console
rich.console.Console(file=open(os.devnull, "w")).print(rich.text.Text("warm \\u2500"))
os.setgroups([]), os.setgid(65534), os.setuid(65534)
sys.exit(slurmsync.main(sys.argv[1:]))
"""


def as_nobody(site, *argv):
    env = site.env | {"PATH": site.slurm.path}
    done = subprocess.run(argv, env=env, cwd="/", capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


@pytest.mark.on_slurm
def test_a_user_finds_why_their_preempted_jobs_died(slurm, make_real_site, open_folder):
    def command(*words):
        return as_nobody(
            site, site.program[0], "-c", AS_NOBODY, "--config", site.config_path, *words
        )

    def slurm_command(*words):
        return as_nobody(
            site, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *words
        )

    def submit(node, *options):
        words = ["sbatch", "--parsable", "-D/", "-o/dev/null", "-w", node, "--wrap=sleep 600"]
        job = slurm_command(*words, *options).out.strip()
        slurm.wait_for_job(job, "RUNNING")
        return job

    site, public = make_real_site(cluster_config(3)), open_folder / "public"
    public.mkdir()
    site.env["SLURMSYNC_PUBLIC_DIR"] = str(public)
    site.folder.chmod(0o700)
    slurm.start("c-n-[0-2]", PrivateData="cloud,jobs")
    vms = [site.add_vm(f"c-n-{index}", spot=True) for index in range(3)]
    slurm.boot("c-n-[0-2]")
    requeued, ended, roots = submit("c-n-0"), submit("c-n-1", "--no-requeue"), slurm.submit("c-n-2")
    slurm.run("scontrol", "update", f"jobid={requeued}", 'admincomment="billed" to|a\ngrant')
    slurm.kill_slurmd("c-n-[0-2]")
    for vm in vms:
        site.compute.halt(vm)
    assert site.sync().status == 0

    for job in (requeued, ended):
        assert "Spot VM was preempted" in slurm_command("scontrol", "show", "job", job).out
        assert "Spot VM was preempted" in (result := command("jobs", job)).out, result
    assert '"billed" to|a\ngrant; slurmsync: lost c-n-0' in slurm.run(
        "scontrol", "show", "job", requeued
    )
    assert {story["job"] for story in command("jobs", "--json").json["stories"]} == {
        requeued,
        ended,
    }
    assert (
        command("jobs", roots).status,
        command("jobs", "--user=root", "--json").json["stories"],
    ) == (1, [])
    assert "slurmsync: preempted " in slurm.run("sinfo", "-R")

    assert command("status", "--json").json["nodesets"]["n"]["recovering"] == 3
    slurm.conf.write_text(slurm.conf.read_text().replace("cloud,jobs", "cloud,nodes"))
    site.sync()
    assert (
        "PrivateData" in command("status").out
        and "recovering" not in (public / "status.json").read_text()
    )
