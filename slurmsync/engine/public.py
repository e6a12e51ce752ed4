"""What every user of the controller may know of the last pass. It holds nobody's text."""

import json
import re

from slurmsync.config.installation import public_status_path
from slurmsync.engine.session import Session
from slurmsync.features.capacity.state import CapacityState
from slurmsync.gate.state import Timing
from slurmsync.slurm.conf_files import read_conf
from slurmsync.state.shared_folder import slurm_conf_path

_HIDES_NODES = re.compile(r"(?im)^[^#\n]*\bPrivateData\s*=\s*\S*\bnodes?\b")


def publish(session: Session) -> None:
    readers = session.readers
    beat = session.memory.of(Timing).heartbeat["last"]
    texts = read_conf(slurm_conf_path(readers.cluster, readers.host.environ)).values()
    private = not texts or any(map(_HIDES_NODES.search, texts))
    rests = session.memory.of(CapacityState).resting
    resting = {name: rest.cause.value for name, rest in rests.items()}
    status = {
        "cluster": readers.cluster.name,
        "shadow": session.settings.shadow,
        "paused": session.state.holds.read()[0].pause is not None,
        "last_attempt": beat.attempted,
        "last_success": beat.succeeded,
        "stale_after": session.settings.stale_after,
        "private": private,
        "nodesets": {} if private else session.report.nodesets,
        "resting": {} if private else resting,
    }
    path = public_status_path(readers.host.environ)
    session.state.files.write(path, json.dumps(status).encode(), 0o644)
