"""A slice of `scripts/soak --real`."""

import pytest

from tests.soak.chaos import chaos


@pytest.mark.on_slurm("forky")
def test_a_storm_does_no_harm_and_loses_no_node(slurm, open_folder):
    record = chaos(1, 75, slurm, open_folder, mends=False)
    assert not record.violation, record.failure(60)
    assert record.faults.total() > 20 and record.accounted["ran a job"] > 5
