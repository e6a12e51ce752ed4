"""How earlier requests are getting on, for every feature that follows some."""

from collections.abc import Iterable

from slurmsync.errors import Failure
from slurmsync.gcp.operations import check_operations
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.request import Operation, ProgressReading
from slurmsync.reading.readers import Readers


def read_progress(
    readers: Readers, fleet: Fleet, operations: Iterable[Operation], so_far: ProgressReading
) -> ProgressReading:
    with readers.deadline.share(0.2):  # Old requests must not starve new ones.
        answers = check_operations(readers.google, operations, fleet.seen.skew or 0)
    progress = dict(so_far.progress)
    for operation, answer in answers.items():
        if isinstance(answer, Failure):
            readers.error(FindingKind.GOOGLE, f"cannot check on earlier requests: {answer}")
        else:
            progress.setdefault(operation, answer)
    return ProgressReading(progress)
