"""The cluster's config and our settings, as people really save them."""

import time
from contextlib import suppress

import pytest
from hypothesis import example, given, strategies

from slurmsync.config.cluster import read_cluster
from slurmsync.config.settings import read_settings
from slurmsync.config.yamlfile import parse_yaml
from slurmsync.errors import UsageError
from slurmsync.model import hostlists
from slurmsync.model.cluster import Kind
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
    "found 'c ***'": CLEAN.replace(": c", ": c OR x"),
    "nodeset.n.node_count_static: expected a whole number": CLEAN.replace("10", "-1"),
    "such as a tab": CLEAN.replace("  n:", "\tn:"),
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


def settings_from(folder, text):
    (folder / "s").write_text(text)
    return read_settings(folder / "s", required=True)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("recovery: Leave", "recovery: leave"),
        ("role: LOGIN", "role: login"),
        ("brake_release: Manual", "brake_release: manual"),
        ("toolkit_release: V1.75", "toolkit_release: v1.75"),
        ("notify_url: HTTPS://example.com/A", "notify_url: https://example.com/A"),
        ("brake_percent: 30%", "brake_percent: 30"),
        ("brake_percent: 30 %", "brake_percent: 30"),
        ("nodesets: {GPU: {clean_up: On}}", "nodesets: {gpu: {clean_up: true}}"),
        (
            "drain_rules: [{reason: A, action: Replace, fault: xid}]",
            "drain_rules: [{reason: A, action: replace, fault: XID}]",
        ),
    ],
)
def test_settings_read_like_a_clean_file(tmp_path, typed, clean):
    assert settings_from(tmp_path, typed) == settings_from(tmp_path, clean)


@pytest.mark.parametrize("share", ["101%", "a quarter", "-1", "2000000", "0.25", "%"])
def test_a_wrong_share_is_told_its_own_range(tmp_path, share):
    with pytest.raises(UsageError, match="expected a whole number from 0 to 100, found"):
        settings_from(tmp_path, f"brake_percent: '{share}'")


@pytest.mark.parametrize("quotes", ["\u201c\u201d", "\u2018\u2019", "\u201e\u201c", "\xab\xbb"])
@pytest.mark.parametrize(
    "line",
    [
        "drain_rules: [{reason: %sXID*%s, action: replace}]",
        "slurm_drain_reasons: [a, %sb%s]",
        "state_dir: %s/var/state%s",
        "recovery: %sleave%s",
        "nodesets: {%sgpu%s: {clean_up: false}}",
    ],
)
def test_curly_quotes_are_named(tmp_path, line, quotes):
    with pytest.raises(UsageError, match="curly quotes"):
        settings_from(tmp_path, line % tuple(quotes))


def test_a_pattern_may_hold_curly_quotes(tmp_path):
    reason = "mkdir \u2018*\u2019"
    settings = settings_from(tmp_path, f"drain_rules: [{{reason: {reason}, action: reboot}}]")
    assert settings.nodes.drain_rules[0].reason == reason


@pytest.mark.parametrize("text", ["n[1]x[2,\n3]", "n[1,\n2]", "n[1\n]", "n[1-2]\nm", "n\r[1]"])
def test_a_line_break_in_a_hostlist_is_named(text):
    with pytest.raises(ValueError, match="is not a hostlist: it has a line break"):
        hostlists.expand(text)


@given(strategies.text("n12[],-\n\t ", max_size=14))
@example("[1]" * 253)
def test_any_text_is_a_hostlist_or_a_clear_error(text):
    with suppress(ValueError):
        assert all(name.isprintable() for name in hostlists.expand(text))


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["many keys", "one list"])
def test_many_merges_are_read_quickly(shape):
    parts = [f"{{k{number}: 1}}" for number in range(149_000)]
    merges = parts if shape == "many keys" else [f"[{', '.join(parts)}]"]
    content = "".join(f"<<: {merge}\n" for merge in merges).encode()
    began = time.process_time()
    assert len(parse_yaml(content, "file")) == len(parts)
    assert time.process_time() - began < 6
