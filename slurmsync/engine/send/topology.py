"""Moves nodes in Slurm's topology: as the controller runs, or with a new file and a reload."""

from slurmsync.engine.send.change import carry_out
from slurmsync.engine.send.writers import Writers
from slurmsync.errors import Failure, UsageError
from slurmsync.features.topology.state import TopologyReading
from slurmsync.model.step import Outcome, Result, Step, results


def place(writers: Writers, steps: list[Step]) -> list[Result]:
    return _with_pins(writers, steps) if steps[0].reason else _with_a_new_file(writers, steps)


def _with_pins(writers: Writers, steps: list[Step]) -> list[Result]:
    try:
        writers.slurm.place([step.node.name for step in steps if step.node], steps[0].reason)
    except Failure as failure:
        return results(steps, Outcome.FAILED, str(failure))
    return results(steps, Outcome.DONE)


def _with_a_new_file(writers: Writers, steps: list[Step]) -> list[Result]:
    # Rendering is a dozen modules, which no other step needs.
    from slurmsync.features.topology.new_file import read_change

    pinned = [step.node.name for step in steps if step.node]
    told = writers.known.reading(TopologyReading).told_hosts
    try:
        change = read_change(writers.readers, writers.known.fleet(), told, unpins=bool(pinned))
        if change is None:
            return results(steps, Outcome.SKIPPED, "this cluster has no topology file")
        steps = writers.look.confirm(steps)
        if steps and pinned:
            writers.slurm.place(pinned, "")  # They are nowhere until the reload.
    except (Failure, UsageError, OSError) as failure:
        return results(steps, Outcome.FAILED, str(failure))
    return carry_out(writers, steps, change) if steps else []
