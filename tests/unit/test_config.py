"""The cluster's config and our settings, as people really save them."""

import time

import pytest

from slurmsync.config.cluster import read_cluster
from slurmsync.config.settings import read_settings
from slurmsync.core.model.cluster import Kind
from tests.support.site import SAMPLES

CLEAN = "slurm_cluster_name: c\nhybrid: false\nnodeset:\n  n:\n    node_count_static: 10\n"
BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


def test_the_samples_of_both_layouts():
    single = read_cluster(SAMPLES / "configs/single-file/config.yaml")
    split = read_cluster(SAMPLES / "configs/split/local/config.yaml")
    assert (single.name, single.slurm_bin_dir) == ("alder", "/usr/local/bin")
    assert single.nodesets["mpi"][:5] == ("mpi", Kind.VM, 2, 6, "us-central1")
    kinds = [split.locate(f"cedar-lab-{name}-0").nodeset.kind for name in ("kube", "pod", "guest")]
    assert kinds == [Kind.GKE, Kind.TPU, Kind.DYN]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("10", '"10"').replace("false", '"False"').encode(),
        CLEAN.replace("10", "010").replace("false", "no").encode(),
        CLEAN.replace("10", "10.0").replace("false", "~").encode(),
        f'---\n{CLEAN}nodeset_tpu: null\nnodeset_dyn: ""\nproject: {{}}\nnew: 1\n---\n'.encode(),
        b"x: &x {node_count_static: 10}\nslurm_cluster_name: c\nnodeset: {n: {<<: *x}}",
    ],
)
def test_variants_read_like_a_clean_file(tmp_path, content):
    (tmp_path / "clean").write_text(CLEAN)
    (tmp_path / "variant").write_bytes(content)
    assert read_cluster(tmp_path / "variant") == read_cluster(tmp_path / "clean")


BAD = {
    "slurm_cluster_name: expected a name": "",
    "expected keys and values, found a list": "- a",
    "line 2: not valid YAML": "a: b\nc: d: e",
    "found 'c OR x'": CLEAN.replace(": c", ": c OR x"),
    "nodeset.n.node_count_static: expected a whole number": CLEAN.replace("10", "-1"),
    "found True": CLEAN.replace("10", "true"),
    "hybrid: expected true or false, found 'maybe'": CLEAN.replace("false", "maybe"),
    "line 6: the key nodeset appears twice": CLEAN + "nodeset: {}",
    "another nodeset is called n": CLEAN + "nodeset_dyn: {n: {}}",
    "larger than 16 MB": CLEAN + "#" * 2**24,
    "nested over": "a: " + "[" * 99 + "]" * 99,
    "nest": "a: " + "[" * 1_000_000,
    "expands to over": BOMB,
    "names no finished value": "a: &a [*a]",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_config_exits_2_quickly_and_names_the_cause(site, message):
    site.config_path.write_text(BAD[message])
    began = time.process_time()
    result = site.run()
    assert (result.status, time.process_time() - began < 2) == (2, True)
    assert str(site.config_path) in result.err
    assert message in result.err
    assert not site.cloud.mutations()


def test_a_missing_file_exits_2(site):
    for flag in ("--config", "--settings"):
        result = site.run(flag, "/nonexistent/file.yaml")
        assert result.status == 2
        assert "/nonexistent/file.yaml: cannot read it" in result.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"orfan_grace": 1}, "orfan_grace: no such setting; did you mean orphan_grace?"),
        ({"orphan_grace": "soon"}, "orphan_grace: expected a duration such as 90s"),
        ({"pass_deadline": 0}, "pass_deadline: expected a value above zero"),
        ({"brake_percent": 101}, "brake_percent: expected a whole number from 0 to 100"),
        ({"slurm_drain_reasons": "x"}, "slurm_drain_reasons: expected a list"),
    ],
)
def test_a_bad_setting_exits_2(site, settings, message):
    site.set(**settings)
    result = site.run()
    assert result.status == 2
    assert f"slurmsync.yaml: {message}" in result.err


def test_durations(tmp_path):
    (tmp_path / "s").write_text('orphan_grace: 1h30m\nbrake_window: "45"\npid_file:\n')
    settings = read_settings(tmp_path / "s", required=True)
    assert (settings.nodes.orphan_grace, settings.brake_window) == (5400, 45)
    assert settings.pid_file == "/tmp/slurmsync.pid"
