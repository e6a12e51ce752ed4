"""Work grows in step with the number of holds, findings and steps."""

import cProfile
import json
import pstats
import time
import tracemalloc

import pytest

from tests.support.site import ModelSite, cluster_config


def holds(site, size):
    now, hold = site.world.clock.now(), {"owner": "admin", "why": "looking", "since": 0}
    rows = [hold | {"nodes": f"c-n-{i}", "until": now + i % 2 * 600} for i in range(size)]
    site.state_dir.mkdir()
    (site.state_dir / "holds.json").write_text(json.dumps({"version": 1, "holds": rows}))


def findings(site, size):
    for index in range(size):
        site.stray(f"c-old-{index}", status=f"ODD_{index}")


def steps_with_reasons_of_their_own(site, size):
    for index, _ in enumerate(site.up(*range(size), spot=True, status="TERMINATED")):
        site.slurm.update(f"c-n-{index}", "drain", f"ticket {index}")


@pytest.mark.parametrize("stage", [holds, findings, steps_with_reasons_of_their_own])
@pytest.mark.slow
def test_four_times_as_many_take_at_most_five_times_the_calls_and_memory(tmp_path, server, stage):
    def cost(size):
        (folder := tmp_path / str(size)).mkdir()
        site = ModelSite(folder, cluster_config(size), server)
        site.host.threaded = False
        stage(site, size)
        tracemalloc.start()
        with cProfile.Profile() as profile:
            result = site.sync()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        told = result.json["steps"] + result.json["notices"]
        assert sum(len(each["names"]) for each in told) >= size
        return pstats.Stats(profile).total_calls, peak

    _, small, large = cost(2), cost(60), cost(240)  # The first pays for the imports.
    assert (large[0] / small[0] < 5, large[1] / small[1] < 5) == (True, True), (small, large)


@pytest.mark.parametrize(
    "words",
    [
        ["c-n-[0-999999999]"],
        ["c-n-[0-99999]-[0-99999]"],
        ["c-n-[" + ",".join(["0-99999"] * 5000) + "]"],
        [",".join(["c-n-[0-99999]"] * 5000)],
        ["c-n-[0-99999]"] * 5000,
        ["c-n-[" + "0" * 9999 + "-99999]"],
        ["c-n-" + "[1]" * 5000],
    ],
    ids=range(7),
)
def test_an_oversized_hostlist_is_refused_at_once(site, words):
    began = time.process_time()
    result = site.run("hold", *words)
    assert (result.status, time.process_time() - began < 2, len(result.err) < 200) == (
        2,
        True,
        True,
    )
    assert "more than 200,000 nodes" in result.err or "too long" in result.err
