"""Spares a working controller its restart while slurmdbd is stalled.

slurmctld would hang as it stops, and then take minutes to start. A reload is a restart too.
"""

import re
from collections.abc import Sequence

from slurmsync.model.action import Action, Wait
from slurmsync.model.finding import FindingKind
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.model.step import Step
from slurmsync.reading.readers import Readers
from slurmsync.slurm.conf_files import read_conf
from slurmsync.state.shared_folder import slurm_conf_path

_USES_SLURMDBD = re.compile(r"(?im)^[^#\n]*\bAccountingStorageType\s*=\s*\S*slurmdbd")
_STALLED = "slurmdbd does not answer, and slurmctld would hang if it were restarted now"


def unless_slurmdbd_is_stalled(steps: Sequence[Step], readers: Readers) -> Sequence[Step]:
    if not (any(map(_restarts_the_controller, steps)) and _would_hang(readers)):
        return steps
    readers.notice(
        FindingKind.SLURMDBD, f"slurmsync puts off a change to Slurm's config files: {_STALLED}"
    )
    why = "slurmdbd does not answer"
    return [s.wait(Wait.NOT_READY, why) if _restarts_the_controller(s) else s for s in steps]


def _restarts_the_controller(step: Step) -> bool:
    if step.waiting:
        return False
    if isinstance(step.order, Change):
        return step.order.daemon == CONTROLLER
    return step.action is Action.PLACE and not step.reason  # With no place, it takes a new file.


def _would_hang(readers: Readers) -> bool:
    texts = read_conf(slurm_conf_path(readers.cluster, readers.host.environ)).values()
    if not any(map(_USES_SLURMDBD.search, texts)):
        return False
    return readers.slurm.accounting_is_stalled() and readers.slurm.answers()
