"""The rendered files as a whole. UPDATE_GOLDEN=1 rewrites the expected ones."""

import json
import os
import re

import pytest

from slurmsync.errors import Failure, UsageError
from slurmsync.host import Finished
from tests.support.catalog import PASSWORD, SECRET, Renderer, stock_catalog
from tests.support.site import ROOT

HOSTS = {
    "cedar-lab-gpu-0": "/east/rack1/a",
    "cedar-lab-gpu-1": "/east/rack1/b",
    "cedar-lab-gpu-2": "/east/rack2/a",
    "cedar-lab-mpi-0": "/west/rack1/a",
}
SECRET_NAME = "cedar-lab-slurm-secret-cloudsql"


@pytest.fixture
def split(make_site):
    return Renderer(make_site, "split")


@pytest.fixture
def single(make_site):
    return Renderer(make_site, "single-file")


def assert_golden(renderer, name):
    text = "".join(
        f"==> {file.name} {file.mode:04o} {file.link}".strip() + f"\n{file.content}\n"
        for file in renderer.render(HOSTS)
    )
    text = text.replace(f"{renderer.scripts}/custom", "/slurm/custom_scripts")
    text = text.replace(str(renderer.scripts), "/slurm/scripts")
    path = ROOT / "tests" / "golden" / f"{name}.txt"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text)
    assert text == path.read_text()


@pytest.mark.parametrize(
    ("sample", "version", "golden"),
    [
        ("single-file", "25.05.3", "single-file"),
        ("hybrid", "23.11.7", "hybrid"),
        ("split", "24.11.5", "split-24.11"),
    ],
)
def test_the_sample_clusters(make_site, sample, version, golden):
    assert_golden(Renderer(make_site, sample, version), golden)


def test_the_forms_of_25_05_with_a_block_partition_a_backup_and_cloud_sql(make_site):
    renderer = Renderer(make_site, "split", "25.05.3")
    renderer.change("nodeset.gpu.accelerator_topology", "1x72")
    renderer.change("nodeset.gpu.reservation_name", "racks")
    renderer.change("partitions.racks.partition_nodeset", ["gpu"])
    renderer.config |= {"cloudsql_secret": "set", "slurm_backup_controller_name": "spare"}
    renderer.site.host.addresses["spare"] = "10.0.0.3"
    stock_catalog(renderer.site.cloud, renderer.config)
    assert_golden(renderer, "split-25.05")


@pytest.mark.parametrize("answer", [Finished(1), Finished(0, b"slurm 25.0")])
def test_an_unreadable_version_is_not_taken_for_an_older_slurm(make_site, answer):
    renderer = Renderer(make_site, "split", "25.05.3")
    renderer.site.commands.run = lambda argv: answer
    with pytest.raises(Failure, match="scontrol"):
        renderer.files()


def test_rendering_writes_nothing(split):
    before = {path: path.stat().st_mtime_ns for path in split.scripts.rglob("*")}
    split.render()
    assert {path: path.stat().st_mtime_ns for path in split.scripts.rglob("*")} == before
    assert split.site.cloud.mutations() == []


def test_crlf_quoted_numbers_and_nulls_read_like_clean_ones(split):
    clean = split.files()
    for key in ("slurm_conf_tpl", "slurmdbd_conf_tpl", "cgroup_conf_tpl"):
        split.config[key] = "\ufeff" + split.config[key].replace("\n", "\r\n")
    split.config |= {"slurm_control_host_port": 6818, "epilog_scripts": None}
    split.change("nodeset.mpi.node_count_static", " 2 ")
    split.change("nodeset.mpi.node_conf", None)
    split.change("cloud_parameters", {"tree_width": "128", "resume_timeout": 300.0})
    split.change("partitions.batch.partition_conf.Default", True)
    split.change("partitions.batch.partition_nodeset_tpu", None)
    assert split.files() == clean


@pytest.mark.parametrize(
    ("sample", "parameters", "key", "value"),
    [
        ("single-file", {"resume_timeout": None}, "ResumeTimeout", ""),
        ("single-file", {}, "TopologyPlugin", "topology/tree"),
        ("split", {"resume_timeout": None}, "ResumeTimeout", "300"),
        ("split", {"slurmd_timeout": 0}, "SlurmdTimeout", "0"),
        ("split", {"private_data": ["cloud", "jobs"]}, "PrivateData", "cloud,jobs"),
        ("split", {"no_comma_params": "true"}, "GresTypes", ""),
    ],
)
def test_cloud_parameters(make_site, sample, parameters, key, value):
    renderer = Renderer(make_site, sample)
    renderer.change("cloud_parameters", parameters)
    assert renderer.line(f"{key}=") == (value and f"{key}={value}")


def test_a_sites_keys_override_ours_in_any_case_and_stay_one_value(split):
    conf = {"oversubscribe": "NO", "SuspendTime": None, "AllowGroups": "a State=DOWN"}
    split.change("partitions.tensor.partition_conf", conf)
    assert split.line("PartitionName=tensor") == (
        "PartitionName=tensor Nodes=pod State=UP DefMemPerCPU=100 oversubscribe=NO "
        'PowerDownOnIdle=YES AllowGroups="a State=DOWN"'
    )


@pytest.mark.parametrize(("sample", "gres"), [("single-file", "gpu:4"), ("split", "gpu:2")])
def test_only_in_the_split_layout_does_node_conf_override_gres(make_site, sample, gres):
    renderer = Renderer(make_site, sample)
    renderer.change("nodeset.gpu.node_conf", {"Gres": "gpu:2"})
    name = renderer.config["slurm_cluster_name"]
    assert renderer.line(f"NodeName={name}-gpu").endswith(f" Gres={gres}")


def test_a_nodeset_without_nodes_is_left_out(split):
    split.change("nodeset.flex.node_count_dynamic_max", 0)
    assert not any("flex" in text for text in split.files().values())
    assert split.line("PartitionName=queued").startswith("PartitionName=queued State=UP")


def test_a_template_that_is_not_set_leaves_its_file_alone(split):
    split.change("slurmdbd_conf_tpl", None)
    assert "slurmdbd.conf" not in split.files()


def test_controllers_behind_a_network_attachment_are_named_by_address(split):
    split.site.host.addresses.clear()
    split.config |= {
        "controller_network_attachment": "link",
        "slurm_control_addr": "10.1.0.2",
        "slurm_backup_controller_name": "spare",
        "slurm_backup_controller_ip": "10.1.0.3",
    }
    assert re.findall(r"\w+Host=.*", split.files()["slurm.conf"]) == [
        "SlurmctldHost=cedar-lab-controller(10.1.0.2)",
        "SlurmctldHost=spare(10.1.0.3)",
        "AccountingStorageHost=10.1.0.2",
        "AccountingStorageBackupHost=10.1.0.3",
    ]


@pytest.mark.parametrize(
    ("sample", "missing", "used"),
    [
        ("split", "resume_wrapper.sh", "resume.py"),
        ("single-file", "resume.py", "resume_wrapper.sh"),
    ],
)
def test_a_missing_resume_program_gives_way_to_the_other(make_site, sample, missing, used):
    renderer = Renderer(make_site, sample)
    (renderer.scripts / missing).unlink()
    assert renderer.line("ResumeProgram") == f"ResumeProgram={renderer.scripts / used}"


def test_programs_come_from_install_dir_which_must_have_them(single):
    single.change("install_dir", str(single.scripts / "other"))
    single.add("other/resume.py")
    with pytest.raises(UsageError, match=r"other has neither suspend_wrapper\.sh nor suspend\.py"):
        single.render()
    single.add("other/suspend.py")
    assert single.line("SuspendProgram") == f"SuspendProgram={single.scripts}/other/suspend.py"


@pytest.mark.parametrize(
    ("program", "key"),
    [
        ("custom/task_prolog.d/task-prolog", "TaskProlog"),
        ("etc/job_submit.lua", "JobSubmitPlugins"),
    ],
)
def test_no_line_names_a_program_that_is_missing(split, program, key):
    assert split.line(key)
    (split.scripts / program).unlink()
    assert not split.line(key)


def test_the_lua_plugin_needs_no_installed_script_when_we_write_one(make_site):
    renderer = Renderer(make_site, "split", "25.11.7")
    (renderer.etc / "job_submit.lua").unlink()
    assert renderer.line("JobSubmitPlugins") == "JobSubmitPlugins=lua"
    (renderer.scripts / "job_submit.lua.tpl").unlink()
    assert renderer.line("JobSubmitPlugins") == ""


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("slurm_conf_tpl", None, "expected the template"),
        ("slurm_conf_tpl", "Name={nmae}", "unknown placeholder {nmae}, expected one of"),
        ("slurm_conf_tpl", "Name={name.__class__}", "unknown placeholder {name.__class__}"),
        ("slurm_conf_tpl", "Name={name[0]}", "unknown placeholder {name[0]}"),
        ("slurm_conf_tpl", "Name={}", "unknown placeholder {}"),
        ("slurm_conf_tpl", "Name={db_pass}", "unknown placeholder {db_pass}"),
        ("slurm_conf_tpl", "A={name", "expected '}'"),
        ("slurm_conf_tpl", "A={name:>99999999999}", "too wide"),
        ("slurm_conf_tpl", "include cloud.conf\nInclude /etc/cloud.conf", "more than once"),
        ("slurm_conf_tpl", "nodename=cedar-lab-mpi-[7-9]", "node cedar-lab-mpi-7 would be"),
        ("slurm_conf_tpl", "PartitionName=batch", "partition batch would be defined twice"),
        ("slurm_conf_tpl", "PartitionName=own Nodes=mpi,old", "names old, which nothing defines"),
        ("partitions.batch.partition_nodeset", ["mpi", "old"], "no nodeset called 'old'"),
        ("partitions.batch.partition_nodeset_tpu", ["mpi"], "no nodeset_tpu called 'mpi'"),
        ("partitions.batch.partition_conf.Nodes", "old[1-2]", "names old[1-2], which nothing"),
        ("partitions.batch.partition_conf.MaxTime", "1\nSlurmUser=root", "expected one line"),
        ("partitions.batch.partition_name", "a b", "cannot call a partition 'a ***'"),
        ("partitions.kube.partition_name", "batch", "another partition"),
        ("nodeset.mpi.nodeset_name", "gpu", "another nodeset"),
        ("nodeset.mpi.instance_template", None, "expected an instance template"),
        ("nodeset.mpi.node_count_dynamic_max", 70_000, "Slurm allows 65,536"),
        ("nodeset.mpi.node_conf.NodeName", "other", "not a key"),
        ("nodeset.mpi.node_conf", {"A=1 B": "2"}, "node_conf.***: not a key"),
        ("nodeset.mpi.node_conf.Features", "a\\", "expected one line"),
        ("nodeset.mpi.node_conf.Features", "a#b", "expected one line"),
        ("nodeset.mpi.node_conf.MemSpecLimit", "2G", "expected a whole number"),
        ("nodeset_dyn.guest.nodeset_feature", "a\rb", "expected the name of a feature"),
        ("nodeset_tpu.pod.node_type", None, "expected a type"),
        ("cloud_parameters.private_data", ["jobs\nA=1"], "expected one line"),
        ("slurm_control_addr", "a)\nA=1", "expected a host name"),
        ("install_dir", "/a\nA=1", "expected one line"),
    ],
)
def test_a_config_that_cannot_be_rendered_is_refused_by_file_and_key(split, key, value, said):
    split.change(key, value)
    with pytest.raises(UsageError) as refusal:
        split.render()
    assert str(refusal.value).startswith(f"new.yaml: {key}")
    assert said in str(refusal.value)


@pytest.mark.parametrize("definition", ["NodeName=own[1-2]", "include own.conf"])
def test_a_partition_may_hold_the_sites_own_nodes(split, definition):
    split.config["slurm_conf_tpl"] += f"{definition}\n# NodeName=own1\n"
    split.change("partitions.batch.partition_conf.Nodes", "mpi,own[1-2]")
    assert " Nodes=mpi,own[1-2] " in split.line("PartitionName=batch")


def use_secret(renderer, content):
    renderer.change("cloudsql_secret", "set")
    renderer.catalog.secrets[SECRET_NAME] = content.encode()


def test_the_database_comes_from_its_secret(split):
    use_secret(split, json.dumps({"password": PASSWORD, "user": "", "server_ip": "db"}))
    assert re.findall(r"Storage(?:User|Pass|Host|Port)=(.*)", split.files()["slurmdbd.conf"]) == [
        "slurm",
        PASSWORD,
        "db",
        "3306",
    ]


@pytest.mark.parametrize(
    ("content", "template"),
    [
        (PASSWORD, "{db_pass}"),
        (json.dumps([PASSWORD]), "{db_pass}"),
        (json.dumps({"password": f"{PASSWORD}\nA=1"}), "{db_pass}"),
        (json.dumps(SECRET), "{db_user:{db_pass}}"),
        (json.dumps(SECRET), "{db_pass:d}"),
    ],
)
def test_no_error_shows_the_secret(split, content, template):
    use_secret(split, content)
    split.change("slurmdbd_conf_tpl", template)
    with pytest.raises((Failure, UsageError), match=f"{SECRET_NAME}|slurmdbd_conf_tpl") as refusal:
        split.render()
    assert PASSWORD not in str(refusal.value)
