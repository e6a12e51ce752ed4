"""The size of each kind of machine, and when an installed size is kept instead."""

import pytest

from slurmsync.errors import Failure
from slurmsync.features.reconfigure.render.sizes import KEYS, Gpus, Hardware, size_of
from tests.support.catalog import Renderer


def shape(size):
    return "{CPUs} {SocketsPerBoard}x{CoresPerSocket}x{ThreadsPerCore}".format_map(size.conf)


@pytest.mark.parametrize(
    ("machine_type", "threads", "visible", "single_file", "split"),
    [
        ("n2-standard-32", 0, 0, "32 1x32x1", "32 2x8x2"),
        ("n2-standard-32", 1, 0, "16 1x16x1", "16 2x8x1"),
        ("n2-standard-32", 2, 4, "32 1x32x1", "8 2x2x2"),
        ("n2-standard-16", 0, 0, "16 1x16x1", "16 1x8x2"),
        ("n1-standard-1", 0, 0, "1 1x1x1", "1 1x1x1"),
        ("n1-standard-64", 0, 0, "64 1x64x1", "64 1x32x2"),
        ("n1-standard-96", 0, 0, "96 1x96x1", "96 2x24x2"),
        ("n2d-standard-64", 0, 0, "64 1x64x1", "64 1x32x2"),
        ("n2d-standard-80", 0, 0, "80 1x80x1", "80 2x20x2"),
        ("n2d-highmem-16", 0, 0, "16 1x16x1", "16 1x8x2"),
        ("n2d-highmem-32", 0, 0, "32 1x32x1", "32 2x8x2"),
        ("t2d-standard-60", 1, 0, "60 1x60x1", "60 1x60x1"),
        ("t2a-standard-48", 2, 0, "48 1x48x1", "48 1x48x1"),
        ("h3-standard-88", 1, 0, "88 2x44x1", "88 2x44x1"),
        ("h4d-standard-192", 1, 0, "96 1x96x1", "192 2x96x1"),
        ("c4a-standard-72", 1, 0, "36 1x36x1", "72 1x72x1"),
        ("a3-highgpu-208", 0, 0, "208 2x104x1", "208 2x52x2"),
        ("c2-standard-30", 1, 0, "15 1x15x1", "15 1x15x1"),
        ("c2-standard-60", 1, 0, "30 1x30x1", "30 2x15x1"),
        ("c2d-standard-56", 1, 0, "28 1x28x1", "28 1x28x1"),
        ("c2d-standard-112", 1, 0, "56 2x28x1", "56 2x28x1"),
        ("c3-standard-44", 0, 0, "44 1x44x1", "44 1x22x2"),
        ("c3-standard-88", 0, 0, "88 1x88x1", "88 2x22x2"),
        ("c3-standard-176", 0, 0, "176 1x176x1", "176 4x22x2"),
        ("c3d-standard-180", 0, 0, "180 1x180x1", "180 1x90x2"),
        ("c3d-standard-360", 0, 0, "360 1x360x1", "360 2x90x2"),
        ("c4-standard-48", 0, 0, "48 1x48x1", "48 1x24x2"),
        ("c4-standard-96", 0, 0, "96 1x96x1", "96 2x24x2"),
        ("c4-standard-192", 0, 0, "192 1x192x1", "192 4x24x2"),
        ("c4d-standard-192", 0, 0, "192 1x192x1", "192 1x96x2"),
        ("c4d-standard-384", 0, 0, "384 1x384x1", "384 2x96x2"),
    ],
)
def test_cpus_sockets_cores_and_threads(machine_type, threads, visible, single_file, split):
    hardware = Hardware(machine_type, int(machine_type.split("-")[-1]), 131072, threads, visible)
    assert shape(size_of(hardware, 0)) == single_file
    assert shape(size_of(hardware, 95)) == split
    assert size_of(hardware, 95).conf["RealMemory"] == "126832"
    assert tuple(size_of(hardware, 95).conf) == KEYS


@pytest.mark.parametrize(
    ("machine_type", "sockets_by_release"),
    [
        ("c2-standard-60", {41: 1, 42: 2, 91: 2}),
        ("c3-highcpu-88", {42: 1, 91: 1, 92: 2}),
        ("c3-highcpu-176", {41: 1, 42: 2, 91: 2, 92: 4}),
        ("c3d-standard-360", {41: 1, 42: 2, 91: 2}),
        ("c4-standard-192", {41: 1, 42: 2, 91: 2, 92: 4}),
        ("h4d-highmem-192", {46: 1, 47: 2, 91: 2}),
        ("c4d-standard-384", {46: 1, 47: 2, 91: 2}),
    ],
)
def test_sockets_by_release(machine_type, sockets_by_release):
    hardware = Hardware(machine_type, int(machine_type.split("-")[-1]), 131072, 1)
    sockets = {m: int(size_of(hardware, m).conf["SocketsPerBoard"]) for m in sockets_by_release}
    assert sockets == sockets_by_release


def test_only_the_split_layout_ignores_accelerators_that_are_not_nvidias():
    hardware = Hardware("ct5lp-hightpu-4t", 112, 196608, gpus=Gpus(4, "ct5lp"))
    assert size_of(hardware, 0).conf["Gres"] == "gpu:4"
    assert size_of(hardware, 95).conf["Gres"] == ""


@pytest.fixture
def split(make_site):
    return Renderer(make_site, "split", version="25.05.3")


def set_template(renderer, nodeset, **properties):
    renderer.change(f"nodeset.{nodeset}.instance_template", f"global/instanceTemplates/{nodeset}2")
    renderer.catalog.templates[f"{nodeset}2"] = properties


def test_a_custom_machine_type_with_an_attached_gpu(split):
    t4 = {"acceleratorCount": 1, "acceleratorType": "nvidia-tesla-t4"}
    set_template(split, "mpi", machineType="n1-custom-6-20480-ext", guestAccelerators=[t4])
    assert split.line("NodeName=cedar-lab-mpi") == (
        "NodeName=cedar-lab-mpi-[0-7] State=CLOUD RealMemory=19480 Boards=1 SocketsPerBoard=1 "
        "CoresPerSocket=3 ThreadsPerCore=2 CPUs=6 Gres=gpu:1"
    )
    assert split.line("NodeName=cedar-lab-mpi", "cloud_gres.conf").endswith(
        " Name=gpu Type=nvidia-tesla-t4 File=/dev/nvidia0"
    )


def test_templates_come_in_one_batch_without_metadata_and_machine_types_by_name(split):
    split.render()
    assert split.site.cloud.http_requests.count("/batch/compute/v1") == 1
    assert len(split.site.calls("compute.instanceTemplates.get")) == 5
    assert len(split.site.calls("regionInstanceTemplates.get")) == 1
    for call in split.site.calls("Templates.get"):
        assert call.query["fields"].startswith("properties(")
        assert "metadata" not in call.query["fields"]
    (listing,) = split.site.calls("machineTypes.aggregatedList")
    assert listing.query["filter"].count("name = ") == 3


def test_one_zone_is_enough_for_a_machine_type(split):
    split.site.compute.unreachable.add("us-central1-a")
    split.site.compute.page_size = 2
    assert "CPUs=30" in split.line("NodeName=cedar-lab-mpi")
    assert len(split.site.calls("machineTypes.aggregatedList")) == 2


@pytest.mark.parametrize(
    ("method", "said"),
    [
        ("*instanceTemplates.get", "cannot read instance template cedar-lab-compute-burst"),
        ("*machineTypes.*", "cannot read machine type a2-highgpu-4g, .*compute.machineTypes.list"),
        ("*acceleratorTypes.get", "cannot read TPU type v3-32 in us-central1-a"),
    ],
)
def test_a_failed_look_up_renders_nothing(split, method, said):
    split.site.cloud.refuse(method, 403, "forbidden")
    with pytest.raises(Failure, match=said):
        split.render()


def test_an_unknown_machine_type_is_named(split):
    set_template(split, "mpi", machineType="z9-huge-1")
    with pytest.raises(Failure, match="z9-huge-1: no zone offers it"):
        split.render()


OLD_SIZE = "RealMemory=300000 Boards=1 SocketsPerBoard=1 CoresPerSocket=48 ThreadsPerCore=1 CPUs=48"
ONE_LINE = f"NodeName=cedar-lab-gpu-[0-3] State=CLOUD {OLD_SIZE} Gres=gpu:2\n"
WITH_DEFAULT = (
    "NodeName=DEFAULT State=UNKNOWN RealMemory=9 CPUs=9 Weight=5\n"
    "NodeName=cedar-lab-gpu-1-0 State=CLOUD\n"
    f"NodeName=DEFAULT State=UNKNOWN {OLD_SIZE}\r\n"
    "# NodeName=DEFAULT CPUs=1\n"
    "NodeName=cedar-lab-gpu-[0-3] State=CLOUD Gres=gpu:2\n"
)


@pytest.mark.parametrize("installed", [ONE_LINE, WITH_DEFAULT])
def test_a_nodeset_that_only_grew_keeps_its_size_and_gpus(split, installed):
    split.add("etc/cloud.conf", installed)
    split.change("nodeset.gpu.node_count_dynamic_max", "6")
    split.change("nodeset.gpu.node_conf", {"Weight": None})
    split.change("partitions.queued.partition_nodeset", ["gpu"])
    assert split.line("NodeName=cedar-lab-gpu") == ONE_LINE.replace("0-3", "0-5").strip()
    assert split.line("NodeName=cedar-lab-gpu", "cloud_gres.conf").endswith("/dev/nvidia[0-1]")
    assert " DefMemPerCPU=6250 " in split.line("PartitionName=queued")


def test_node_conf_changes_only_the_keys_that_it_sets_or_no_longer_sets(split):
    split.add("etc/cloud.conf", ONE_LINE)
    split.change("nodeset.gpu.node_conf", {"RealMemory": 5000})
    split.add("etc/cloud.conf", split.files()["cloud.conf"])
    assert OLD_SIZE.replace("300000", "5000") in split.line("NodeName=cedar-lab-gpu")
    split.change("nodeset.gpu.node_conf", {})
    assert OLD_SIZE.replace("300000", "337560") in split.line("NodeName=cedar-lab-gpu")


def test_a_nodeset_installed_without_gpus_gets_none(split):
    split.add("etc/cloud.conf", ONE_LINE.replace(" Gres=gpu:2", ""))
    assert split.line("NodeName=cedar-lab-gpu").endswith(OLD_SIZE)
    assert "cedar-lab-gpu" not in split.files()["cloud_gres.conf"]


def test_a_quoted_number_in_node_conf_is_no_change(split):
    split.add("etc/cloud.conf", ONE_LINE.replace("gpu-", "burst-"))
    split.change("nodeset.burst.node_conf.MemSpecLimit", 2048)
    assert OLD_SIZE in split.line("NodeName=cedar-lab-burst")


@pytest.mark.parametrize(
    "change",
    [
        lambda r: set_template(r, "gpu", machineType="a2-highgpu-4g"),
        lambda r: r.add("etc/cloud.conf", ONE_LINE.replace("CPUs=48", "CPUs=0")),
    ],
    ids=["template", "a damaged line"],
)
def test_the_size_is_worked_out_again_after_a_change_to(split, change):
    split.add("etc/cloud.conf", ONE_LINE)
    change(split)
    assert " RealMemory=337560 " in split.line("NodeName=cedar-lab-gpu")


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("[")])
def test_without_the_previous_config_no_size_is_known_to_be_unchanged(split, damage):
    split.add("etc/cloud.conf", ONE_LINE)
    readers = split.readers()
    assert readers.cluster  # A pass has one by now, if only the bucket's.
    damage(split.site.config_path)
    files = {file.name: file.content for file in split.render(readers=readers)}
    assert OLD_SIZE not in files["cloud.conf"]


def test_a_kept_size_survives_the_next_render(split):
    split.add("etc/cloud.conf", ONE_LINE)
    first = split.files()
    split.add("etc/cloud.conf", first["cloud.conf"])
    assert split.files() == first


def test_a_size_from_a_reconfigure_that_was_cut_short_is_not_kept(split):
    link = split.config["nodeset"]["gpu"]["instance_template"]
    set_template(split, "gpu", machineType="c2-standard-60")
    split.add("etc/cloud.conf", split.files()["cloud.conf"])
    split.change("nodeset.gpu.instance_template", link)
    assert " RealMemory=337560 " in split.line("NodeName=cedar-lab-gpu")


def test_an_unreadable_cloud_conf_is_not_taken_for_an_empty_one(split):
    (split.etc / "cloud.conf").mkdir()
    with pytest.raises(Failure, match=r"cannot read .*cloud\.conf"):
        split.render()
