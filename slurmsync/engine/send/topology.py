"""Moves nodes in Slurm's topology: as the controller runs, or with a new file and a reload."""

import json
from pathlib import Path

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.engine.send.change import carry_out
from slurmsync.engine.send.writers import Writers
from slurmsync.errors import Failure, UsageError
from slurmsync.features.reconfigure.swaps import swap_for
from slurmsync.features.topology import rules as topology
from slurmsync.features.topology.read import SUMMARY
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.model.step import Outcome, Result, Step, results


def place(writers: Writers, steps: list[Step]) -> list[Result]:
    if steps[0].reason:
        try:
            writers.slurm.place([step.node.name for step in steps if step.node], steps[0].reason)
        except Failure as failure:
            return results(steps, Outcome.FAILED, str(failure))
        return results(steps, Outcome.DONE)
    # Rendering is a dozen modules, which no other step needs.
    from slurmsync.features.reconfigure.render_files import render_topology

    readers, path = writers.readers, writers.readers.config_path
    folder, hosts = Path(readers.cluster.output_dir), topology.physical_hosts(writers.situation)
    try:
        file = render_topology(readers, Section(read_yaml(path), str(path)), hosts)
        if file is None:
            return results(steps, Outcome.SKIPPED, "this cluster has no topology file")
        # 23.02 orders its nodes by switch, and can reorder them only at a start.
        reloads = readers.slurm.version() != (23, 2)
        swap = swap_for(folder / file.name, *file[1:])
        summary = json.dumps(topology.summary(hosts, writers.situation))
        swaps = tuple(filter(None, [swap, swap_for(folder / SUMMARY, summary, 0o600)]))
    except (Failure, UsageError, OSError) as failure:
        return results(steps, Outcome.FAILED, str(failure))
    pinned = [step.node.name for step in steps if step.node]
    change = Change("", swaps, CONTROLLER if swap or pinned else "", reloads)
    try:
        if (steps := writers.look.confirm(steps)) and pinned:
            writers.slurm.place(pinned, "")  # They are nowhere until the reload.
    except Failure as failure:
        return results(steps, Outcome.FAILED, str(failure))
    return carry_out(writers, steps, change) if steps else []
