"""A marker is planted in free text, files are broken, and all output and files are searched."""

import gzip
import json
import sys

import pytest
import yaml

from slurmsync.model import harmless
from slurmsync.model.settings import NodeSettings, Settings
from tests.support.bucket import apply_first_config, publish, renderable
from tests.support.secrets import MARKER, holders

SLURM_CONF = f"""\
# The password is {MARKER}
ClusterName={{name}} # {MARKER}
JobCompPass={MARKER}
JobCompLoc=https://me:{MARKER}@example.com/jobs
AccountingStoragePass = "a {MARKER}"
JobCompParams=a,\\
  {MARKER}
ALaterKey={MARKER}
{MARKER}==
MaxJobCount=5000
include cloud.conf
"""
SETTINGS = f"""\
recovery: leave
notify_command:
  - /bin/true
  - --password
  - {MARKER}
orphan_grace: 5m
notify_url: http://127.0.0.1:9/{MARKER}
"""
# Each makes one line of a file into something else, as a slip in an editor does.
SETTINGS_AND_THEIR_COPY = {"slurmsync.yaml": 0o644, ".slurmsync/last-good-settings.yaml": 0o600}
SLIPS = {
    "deleted": lambda line: "",
    "indented": lambda line: "  " + line,
    "not indented": str.lstrip,
    "tab": lambda line: "\t" + line,
    "no colon": lambda line: line.replace(":", "", 1),
    "no space": lambda line: line.replace(": ", ":", 1),
    "equals sign": lambda line: line.replace(": ", "=", 1),
    "no dash": lambda line: line.replace("- ", "", 1),
    "open quote": lambda line: line.replace(": ", ': "', 1),
    "open bracket": lambda line: line.replace(": ", ": [", 1),
    "twice": lambda line: f"{line}\n{line}x",
    "colon at the end": lambda line: line + ":",
    "star": lambda line: line.replace(MARKER, "*" + MARKER),
    "tag": lambda line: line.replace(MARKER, "!" + MARKER),
    "tag with a handle": lambda line: line.replace(MARKER, f"!{MARKER}!x"),
    "wrong type": lambda line: line.replace(MARKER, "!!bool " + MARKER),
    "braces": lambda line: line.replace(MARKER, f"{{{MARKER}}}"),
    "brackets": lambda line: line.replace(MARKER, f"[{MARKER}]"),
}


def broken(text, slip):
    lines = text.splitlines()
    for number, line in enumerate(lines):
        if SLIPS[slip](line) != line:
            yield "\n".join([*lines[:number], SLIPS[slip](line), *lines[number + 1 :], ""])


def planted(site, marker=MARKER):
    config = renderable(
        site,
        9,
        SLURM_CONF,
        slurmdbd_conf_tpl=f"StoragePass=a#{MARKER}\nStorageParameters=SSL_KEY={MARKER}\n",
        cgroup_conf_tpl=f"# {MARKER}\nConstrainCores=yes\n",
        cloud_parameters={"a_later_key": MARKER},
        network_storage=[{"mount_options": f"password={MARKER}", "server_ip": MARKER}],
        a_later_key={"zone": MARKER, f"{MARKER} as a key": 1},
    )
    config["nodeset"]["n"] |= {
        "instance_properties_json": json.dumps({"startup-script": f"login {MARKER}"}),
        "instance_properties": {"metadata": {"script": f"#!/bin/sh\n{MARKER}\n"}},
        "node_conf": {"Comment": f"a {MARKER}", "Weight": 7},
    }
    config["partitions"]["p"]["partition_conf"] = {"ALaterKey": MARKER}
    return json.loads(json.dumps(config).replace(MARKER, marker))


@pytest.fixture
def site(site):
    apply_first_config(site)
    site.messages = site.folder / "messages"
    script = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"
    site.set(notify_command=[sys.executable, "-Sc", script, str(site.messages), MARKER])
    return site


def all_output(site):
    commands = (["--dry-run", "--debug"], ["--json"], ["history"], ["status"], ["doctor"])
    results = [site.run(*command) for command in commands]
    return "".join(result.out + result.err for result in results)


def test_only_the_files_that_need_a_secret_hold_it(site):
    publish(site, planted(site))
    site.stray("c-n-0")  # Its delete leaves a record.

    shown = all_output(site) + all_output(site)

    assert MARKER not in shown
    assert holders(site) == {
        **SETTINGS_AND_THEIR_COPY,
        "config.yaml": 0o600,
        ".slurmsync/last-good-config.yaml": 0o600,
        "etc/slurmdbd.conf": 0o600,
        "etc/cgroup.conf": 0o600,
        "etc/slurm.conf": 0o644,  # Every user's Slurm commands read these two.
        "etc/cloud.conf": 0o644,
    }
    assert list((site.state_dir / "records").iterdir())


def test_an_unfinished_change_is_private(site):
    publish(site, planted(site))
    meanwhile = {}
    site.before_command("restart", lambda: meanwhile.update(holders(site)))
    site.sync()
    assert meanwhile[".slurmsync/reconfigure.json"] == 0o600


def test_a_diff_keeps_what_an_operator_needs(site):
    config = planted(site)
    config["nodeset"]["n"]["instance_template"] += "-v2"
    publish(site, config)
    shown = site.run("--dry-run").out
    for part in (
        "+nodeset.n.node_count_dynamic_max: 9\n",
        "/instanceTemplates/c-n-v2\n",
        "+nodeset.n.node_conf.Weight: 7\n",
        "+nodeset.n.instance_properties_json: ***\n",
        "+slurm_conf_tpl: MaxJobCount=5000\n",
        "+MaxJobCount=5000\n",
        "+JobCompPass=***\n",
        "+NodeName=c-n-[0-8] State=CLOUD RealMemory=",
        " Comment=*** Weight=7\n",
        "+PartitionName=p Nodes=n State=UP ",
        " include cloud.conf\n",
    ):
        assert part in shown


def test_a_hidden_value_that_changes_is_a_changed_line(site):
    publish(site, planted(site))
    site.sync()
    publish(site, planted(site, MARKER + "2"))
    shown = site.run("--dry-run").out
    for line in ("JobCompPass=***", "nodeset.n.instance_properties_json: ***"):
        assert f"-{line}\n" in shown and f"+{line}\n" in shown
    assert MARKER not in shown


@pytest.mark.parametrize(
    "password",
    ["a{%s}b", "a{db_user:%s}", "a{db_user!%s}", "a{%s", "%s}", "{db_user:{%s}}", "{%s.a}"],
)
def test_an_error_in_a_template_gives_the_file_the_line_and_the_key(site, password):
    template = f"StorageUser={{db_user}}\nStoragePass={password % MARKER}\n"
    publish(site, renderable(site, 9, slurmdbd_conf_tpl=template))

    shown = all_output(site)

    assert "gs://bucket/files: slurmdbd_conf_tpl, line 2 (StoragePass): " in shown
    assert "line 2 (StoragePass)" in site.messages.read_text()
    assert (MARKER in shown, holders(site)) == (False, SETTINGS_AND_THEIR_COPY)


@pytest.mark.parametrize("slip", SLIPS)
def test_no_slip_in_the_settings_shows_a_secret(site, slip):
    for text in broken(SETTINGS, slip):
        (site.folder / "slurmsync.yaml").write_text(text)
        assert MARKER not in str(site.run("--dry-run")), text


@pytest.mark.slow
@pytest.mark.parametrize("slip", SLIPS)
def test_no_slip_in_the_buckets_config_or_the_local_one_shows_a_secret(site, slip):
    config = renderable(site, 9, f"JobCompPass={MARKER}", a_later_key=[MARKER])
    config["nodeset"]["n"] |= {"instance_properties_json": MARKER, "node_conf": {"Extra": MARKER}}
    publish(site, config)
    for text in broken(yaml.safe_dump(config), slip):
        site.cloud.storage.put("files/config.yaml", text.encode())
        site.config_path.write_text(text)
        assert MARKER not in str(site.run("--dry-run")), text


def test_a_damaged_config_is_kept_in_private_and_quoted_nowhere(site):
    site.sync()
    site.config_path.write_text(f"login {MARKER}\n")
    assert MARKER not in all_output(site)
    assert holders(site) == SETTINGS_AND_THEIR_COPY | {".slurmsync/config.damaged": 0o600}


def test_a_command_given_as_one_string_is_not_echoed(site):
    site.set(notify_command=f"page --password {MARKER}")
    result = site.run()
    assert (result.status, MARKER in result.err) == (2, False)
    assert "slurmsync.yaml: notify_command: expected a list of text, found text" in result.err
    assert "(line 1)" in result.err


def test_a_record_holds_only_the_settings_that_are_harmless(site, tmp_path):
    site.set(notify_url=f"http://127.0.0.1:9/{MARKER}")
    site.run("--dry-run", "--record", str(tmp_path / "record.gz"))
    assert MARKER.encode() not in gzip.decompress((tmp_path / "record.gz").read_bytes())
    keys = {*Settings._fields, *NodeSettings._fields} - {"nodes", "nodesets"}
    assert {key for key in keys if not harmless.is_harmless(key)} == {
        "notify_url",
        "notify_command",
    }
