"""Slurm's text, as real controllers printed it, and the hostlists that we send back."""

import pytest

from slurmsync.errors import Failure
from slurmsync.model import hostlists
from slurmsync.slurm import parse
from tests.support.site import SAMPLES


@pytest.mark.parametrize("version", ["22.05", "25.11"])
def test_nodes(version):
    nodes, unclear = parse.parse_nodes((SAMPLES / "slurm" / version / "nodes.txt").read_bytes())
    assert (len(nodes), unclear) == (24, {})
    assert nodes["demo-cpu-10"].state == "IDLE+CLOUD+DRAIN"
    assert nodes["demo-cpu-10"].reason.text == "bad DIMM, ticket=42 [do not resume] State=IDLE"
    assert nodes["demo-cpu-11"].reason.text == "first line\nsecond | line"
    assert nodes["demo-cpu-22"].reason.text == ""
    assert nodes["demo-gpu-0"].state == "IDLE+CLOUD+DYNAMIC_NORM+POWERED_DOWN"


def test_a_next_state_field_confuses_neither_its_node_nor_later_ones():
    output = (
        b"NodeName=a \n   State=MIXED+CLOUD+REBOOT_REQUESTED Weight=1\n   NextState=RESUME\n\n"
        b"NodeName=b \n   State=IDLE+CLOUD Weight=1\n   Comment=x\n   Reason=forged\n\n"
    )
    a, b = parse.parse_nodes(output).nodes.values()
    assert (a.state, b.state, b.reason.text) == ("MIXED+CLOUD+REBOOT_REQUESTED", "IDLE+CLOUD", "")


@pytest.mark.parametrize(("version", "states"), [("22.05", set()), ("25.11", {"DOWN", "DRAIN"})])
def test_suspend_exclusions(version, states):
    config = parse.parse_config((SAMPLES / "slurm" / version / "config.txt").read_bytes())
    assert parse.unsuspendable_states(config) == states


@pytest.mark.parametrize("output", [b"1|RUNNING\nerror\n", b"1|RUNNING\n2|RUN", b"\n"])
def test_garbled_jobs_are_a_failure(output):
    with pytest.raises(Failure):
        parse.parse_job_states(output)


def test_ranges_stand_only_at_the_end_of_a_name():
    names = ["a1-0", "a1-1", "a2-0", "a2-1", "n1.x", "n2.x", "n01"]
    assert hostlists.compress(names) == "a1-[0-1],a2-[0-1],n01,n1.x,n2.x"


def test_long_lists_are_split_below_the_argument_limit():
    names = [f"c-n-{index}" for index in range(0, 200_000, 2)]
    parts = list(hostlists.split(names))
    assert [name for part in parts for name in part] == names
    assert max(len(hostlists.compress(part)) for part in parts) < 131_000


@pytest.mark.parametrize("name", ["all", "ALL", "", "n[0-9]", "a,b", "a b", "a\n", "-x"])
def test_no_name_turns_into_other_nodes(name):
    assert not hostlists.is_safe_name(name)
