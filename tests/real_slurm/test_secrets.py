"""Slurm's own parser quotes the text that it refuses."""

import pytest

from tests.support.rendered import change
from tests.support.secrets import MARKER, holders

# Each with what is said of it. {line} is its place in slurm.conf.
REFUSED = {
    f"JobCompPass=my {MARKER}": "slurm.conf, line {line} (JobCompPass)",
    f'JobCompPass="my {MARKER}': "slurm.conf, line {line} (JobCompPass)",
    f"JobCompPass=my \\\n{MARKER}": "slurm.conf, line {line} (JobCompPass)",
    f"JobCompPass=my {MARKER}=": "slurm.conf, line {line} (JobCompPass)",
    f"{MARKER}==": "slurm.conf, line {line}",
    MARKER: "slurm.conf, line {line}",
    f"MaxJobCount={MARKER}": "MaxJobCount",
    f"DebugFlags={MARKER}": "DebugFlags",
}


@pytest.mark.on_slurm
@pytest.mark.in_process
def test_a_refused_template_is_named_by_file_line_and_key(rendered_site, slurm):
    site, line = rendered_site, len(slurm.settings()) + 1
    for text, said in REFUSED.items():
        result = change(site, 1, text)
        (error,) = (each for each in result.json["errors"] if "Slurm rejects the rendered" in each)
        assert said.format(line=line) in error
        assert (MARKER in str(result), holders(site)) == (False, {})


@pytest.mark.on_slurm
@pytest.mark.in_process
def test_no_command_quotes_an_installed_file_that_is_broken(rendered_site, slurm):
    site = rendered_site
    included = slurm.conf.with_name("site.conf")
    included.write_text(f"# Ours.\nJobCompPass=my {MARKER}\n")
    slurm.conf.write_text(slurm.conf.read_text() + f"include {included}\n")

    for command in (["--debug"], ["status"], ["doctor"], ["explain", "c-n-0"], ["hand-back"]):
        assert MARKER not in str(site.run(*command))

    assert f"{included}, line 2 (JobCompPass)" in site.log_path.read_text()
    slurmctlds_own_log = "bin/systemctl.out"
    assert holders(site).keys() - {slurmctlds_own_log} == {"etc/site.conf"}
