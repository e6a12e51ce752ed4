"""What is written reads back, and any input gives a result or the product's own error."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from slurmsync.config.cluster import parse_cluster
from slurmsync.config.section import Section
from slurmsync.config.settings import read_settings
from slurmsync.config.yamlfile import parse_yaml
from slurmsync.emulator.slurm import Controller, Job, Node
from slurmsync.emulator.slurm_commands import Commands
from slurmsync.emulator.world import SimulatedClock
from slurmsync.errors import Failure, UsageError
from slurmsync.model import hostlists
from slurmsync.model.cluster import Cluster, Nodeset
from slurmsync.model.reason import parse_reason
from slurmsync.model.settings import NodeSettings, Settings
from slurmsync.model.words import duration, parse_duration
from slurmsync.slurm import parse
from tests.support.site import SAMPLES, cluster_config

pytestmark = pytest.mark.slow
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def joined(*parts):
    return st.tuples(*parts).map("".join)


def damaged(content):
    """The content with one stretch replaced, which gets further than random bytes do."""
    return st.builds(
        lambda at, length, noise: content[:at] + noise + content[at + length :],
        st.integers(0, len(content)),
        st.integers(0, 40),
        st.binary(max_size=8) | st.text(":-[]{}&*!|>\n '\"=@+", max_size=4).map(str.encode),
    )


NUMBERS = st.integers(0, 12).map(str) | st.text("0123456789", min_size=1, max_size=12)
WORDS = joined(st.sampled_from("cnx"), st.text("ab01-", max_size=6))
NAMES = joined(WORDS, NUMBERS) | WORDS
MOMENTS = st.integers(1, 2**32)
FLAGS = st.sets(st.sampled_from(["CLOUD", "DRAIN", "POWERED_DOWN", "POWERING_UP", "COMPLETING"]))
REASONS = st.text(min_size=1) | st.sampled_from(
    ["x [root@1]", "a\n\nNodeName=c-0 ", "a\n   State=DOWN ", " SlurmdStartTime=5"]
)
SCALARS = st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.text(max_size=12)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
SAMPLE = SAMPLES / "slurm" / "25.11"


def printed(command, nodes=(), jobs=()):
    controller = Controller(SimulatedClock())
    controller.nodes = {node.name: node for node in nodes}
    controller.jobs = {job.id: job for job in jobs}
    return Commands(controller).run(command.split()).stdout


class TestSlurmsOutput:
    BASES = st.sampled_from(["IDLE", "DOWN", "MIXED"])
    NODES = st.lists(
        st.builds(Node, NAMES, BASES, FLAGS, REASONS, st.none() | MOMENTS, MOMENTS),
        min_size=1,
        max_size=4,
        unique_by=lambda node: node.name,
    )

    @seeded
    @given(NODES)
    def test_nodes_read_back_whatever_their_reasons_say(self, nodes):
        listing = parse.parse_nodes(printed("scontrol -a show nodes", nodes))
        assert [node[:6] for node in listing.nodes.values()] == [
            (n.name, n.base, n.flags, parse_reason(n.reason), n.slurmd_started, n.reason_time)
            for n in nodes
        ]

    @seeded
    @given(NODES, st.floats(0, 1))
    def test_output_that_is_cut_short_never_changes_a_node(self, nodes, share):
        output = printed("scontrol -a show nodes", nodes)
        whole = parse.parse_nodes(output).nodes
        with suppress(Failure):
            part = parse.parse_nodes(output[: int(len(output) * share)]).nodes
            assert part.items() <= whole.items()

    @seeded
    @given(st.dictionaries(MOMENTS, st.tuples(st.sampled_from(["RUNNING", "NODE_FAIL"]), MOMENTS)))
    def test_jobs_read_back(self, rows):
        jobs = [Job(number, ["c-n-0", "c-n-1"], *row) for number, row in rows.items()]
        states = parse.parse_job_states(printed("squeue -a -h -t all -r -o %A|%T", jobs=jobs))
        full = parse.parse_jobs(printed("squeue -a -h -t all -r -o %A|%T|%S|%u|%N", jobs=jobs))
        assert states == {str(job.id): job.state for job in jobs}
        assert list(full.values()) == [
            (str(job.id), job.state, job.started, "user", "c-n-[0-1]") for job in jobs
        ]

    @pytest.mark.parametrize(
        ("parser", "sample"),
        [
            (parse.parse_nodes, (SAMPLE / "nodes.txt").read_bytes()),
            (parse.parse_config, (SAMPLE / "config.txt").read_bytes()),
            (parse.parse_job_states, b"1|RUNNING\n22|PENDING\n"),
            (parse.parse_jobs, b"1|RUNNING|1800000000|ada|c-n-[0-1]\n2|PENDING|N/A|ada|\n"),
            (parse.parse_ping, b"Slurmctld(primary) at c-controller is UP\n"),
        ],
        ids=["nodes", "config", "job states", "jobs", "ping"],
    )
    @seeded
    @given(data=st.data())
    def test_any_bytes_give_a_result_or_a_failure(self, parser, sample, data):
        with suppress(Failure):
            parser(data.draw(st.binary() | damaged(sample)))


class TestNames:
    @seeded
    @given(st.sets(NAMES, min_size=1))
    def test_a_hostlist_expands_to_the_names_that_it_was_made_of(self, names):
        assert sorted(hostlists.expand(hostlists.compress(names))) == sorted(names)

    @seeded
    @given(st.text(max_size=20) | st.text("n01[],-", max_size=12))
    def test_any_text_is_a_hostlist_or_a_value_error(self, text):
        with suppress(ValueError):
            hostlists.expand(text)

    @seeded
    @given(st.text("n1.-_[], \n", min_size=1, max_size=4) | NAMES)
    def test_a_safe_name_stands_for_itself_alone(self, name):
        if hostlists.is_safe_name(name):
            assert hostlists.expand(name) == [name]

    @seeded
    @given(st.dictionaries(WORDS, st.tuples(st.integers(0, 3), st.integers(0, 3))), st.text())
    def test_a_name_is_defined_only_if_a_nodeset_has_it(self, counts, suffix):
        nodesets = {n: Nodeset(n, static=s, dynamic=d) for n, (s, d) in counts.items()}
        cluster = Cluster("c", nodesets)
        for nodeset in nodesets.values():
            names = list(cluster.node_names(nodeset))
            for index, name in enumerate(names):
                assert cluster.locate(name) == (nodeset, True, index < nodeset.static)
            place = cluster.locate(other := f"c-{nodeset.name}-{suffix}")
            assert not place.defined or other in cluster.node_names(place.nodeset)


class TestConfigs:
    CONFIG = cluster_config(nodeset_tpu={"t": {"zone": "us-central1-a"}}, hybrid=False)

    @seeded
    @given(VALUES)
    def test_what_pyyaml_writes_reads_back(self, value):
        assert parse_yaml(yaml.safe_dump(value).encode(), "file") == value

    @seeded
    @given(st.binary() | damaged(yaml.safe_dump(CONFIG).encode()))
    def test_any_bytes_give_a_cluster_or_a_usage_error(self, content):
        with suppress(UsageError):
            parse_cluster(Section(parse_yaml(content, "file"), "file"))

    @seeded
    @given(st.data(), VALUES)
    def test_any_value_of_any_key_gives_a_cluster_or_a_usage_error(self, data, value):
        config = section = json.loads(json.dumps(self.CONFIG))
        key = data.draw(st.sampled_from(sorted(section)))
        while isinstance(section[key], dict) and data.draw(st.booleans()):
            section = section[key]
            key = data.draw(st.sampled_from(sorted(section)))
        section[key] = value
        with suppress(UsageError):
            parse_cluster(Section(config, "file"))

    @seeded
    @given(values=st.dictionaries(st.sampled_from(Settings._fields), VALUES, max_size=2))
    def test_any_settings_are_read_or_are_a_usage_error(self, tmp_path, values):
        (path := tmp_path / "slurmsync.yaml").write_text(yaml.safe_dump(values))
        with suppress(UsageError):
            read_settings(path, required=True)

    @seeded
    @given(grace=st.integers(0, 3599), percent=st.integers(0, 100), clean_up=st.booleans())
    def test_settings_read_back(self, tmp_path, grace, percent, clean_up):
        values = {"brake_percent": percent, "clean_up": clean_up}
        path = tmp_path / "slurmsync.yaml"
        path.write_text(yaml.safe_dump(values | {"orphan_grace": duration(grace)}))
        of_nodes = {key: values.pop(key) for key in NodeSettings._fields if key in values}
        nodes = NodeSettings(orphan_grace=grace, **of_nodes)
        assert read_settings(path, required=True) == Settings(nodes=nodes, **values)

    @seeded
    @given(st.text(max_size=10) | st.text("019.dhms ", max_size=10))
    def test_any_text_is_a_duration_or_a_value_error(self, text):
        with suppress(ValueError):
            assert parse_duration(text) >= 0
