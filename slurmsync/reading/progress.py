"""How earlier requests are getting on, for every duty that follows some."""

from collections.abc import Iterable

from slurmsync.errors import Failure
from slurmsync.gcp.operations import check_operations
from slurmsync.model.finding import FindingKind
from slurmsync.model.memory import Operation
from slurmsync.model.observation import Observation
from slurmsync.reading.readers import Readers


def with_progress(
    readers: Readers, seen: Observation, operations: Iterable[Operation]
) -> Observation:
    progress = dict(seen.progress)
    with readers.deadline.share(0.2):  # Old requests must not starve new ones.
        for operation, answer in check_operations(
            readers.google, operations, seen.skew or 0
        ).items():
            if isinstance(answer, Failure):
                readers.error(FindingKind.GOOGLE, f"cannot check on earlier requests: {answer}")
            else:
                progress.setdefault(operation, answer)
    return seen._replace(progress=progress)
