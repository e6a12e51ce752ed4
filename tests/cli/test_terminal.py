"""What the commands print on a terminal of 80 columns, for 3,000 nodes."""

import io
import re
from contextlib import redirect_stdout

import pytest

from slurmsync import cli
from slurmsync.model.hostlists import abridge
from tests.support.site import cluster_config, nodeset


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(site, *words):
    with redirect_stdout(Terminal()) as out:
        cli.main(["--config", str(site.config_path), *words], site.host)
    return re.sub(r"\x1b\[[0-9;]*m", "", out.getvalue()).splitlines()


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.slow
def test_every_line_fits_and_no_number_is_broken(make_site):
    site = make_site(
        cluster_config(nodeset={"n": nodeset(3000), "a3megagpunodeset": nodeset(0, 9)})
    )
    vms = site.up(*range(3000), spot=True)
    site.slurm.submit([f"c-n-{index}" for index in range(1000, 1100, 2)])
    for index in range(1000, 1400, 2):
        site.compute.halt(vms[index])
        site.slurm.update(
            f"c-n-{index + 1001}", "drain", "NHC: check_hw_mem failed, as it often does"
        )
    site.set(stuck_after=0)
    site.run("hold", ",".join(f"c-n-{index}" for index in range(2500, 2900, 2)))
    site.minutes(2)
    for command in ("status", "history", "jobs", "explain c-n-1000", "doctor", "trial", "--help"):
        lines = [line for line in shown(site, *command.split()) if not re.search(r"/\S{40}", line)]
        assert max(map(len, lines)) <= 80, (command, max(lines, key=len))
        numbers = re.findall(r"(?<=[\[,])[0-9]+(?=[,.\]]|$)|^ *[0-9]+(?=,)", "\n".join(lines), re.M)
        assert [n for n in numbers if len(n.strip()) != 4 and command != "--help"] == [], command


@pytest.mark.parametrize("width", range(8, 40, 3))
def test_a_hostlist_is_cut_at_a_comma_and_counted(width):
    text = abridge([f"c-n-{index}" for index in range(1000, 1200, 2)], width)
    assert re.fullmatch(r"c-n-(\[([0-9]{4},)*)?\.\.\.\]? \(100\)", text)
