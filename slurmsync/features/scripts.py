"""Finds this host's custom scripts that are new in the bucket. None is ever run or removed."""

from pathlib import Path
from typing import TYPE_CHECKING

from slurmsync.errors import Failure
from slurmsync.files import read_if_present
from slurmsync.model.action import Action, Topic
from slurmsync.model.decision import Decision
from slurmsync.model.finding import FindingKind
from slurmsync.model.orders import File
from slurmsync.model.step import Step
from slurmsync.reading.readers import Readers

if TYPE_CHECKING:
    from slurmsync.gcp.bucket import Bucket

_AROUND_JOBS = ("prolog", "epilog", "task_prolog", "task_epilog")


def plan(readers: Readers) -> Decision:
    bucket = readers.bucket
    if bucket is None:
        return Decision()
    steps = []
    for token in _tokens(readers):
        prefix = f"slurm-{token}-script-"
        for name in bucket.blobs:
            try:
                if name.startswith(prefix):
                    path = _path(readers.installation.scripts_dir, token, name.removeprefix(prefix))
                    steps += _install(bucket, name, path)
            except (Failure, OSError) as error:
                readers.error(FindingKind.DUTY, f"cannot install {bucket.path}/{name}: {error}")
    return Decision(steps)


def _tokens(readers: Readers) -> list[str]:
    """Those of both layouts, since a bucket holds only its own layout's."""
    metadata = readers.metadata
    if metadata.role == "controller":
        return ["controller", *_AROUND_JOBS]
    if metadata.role == "login":
        return ["login", f"login-{metadata.login_group}"]
    nodeset = readers.host.name.removeprefix(f"{readers.cluster.name}-").rpartition("-")[0]
    known = readers.cluster.locate(readers.host.name).nodeset
    return ["compute", f"nodeset-{known.name if known else nodeset}", *_AROUND_JOBS]


def _path(root: Path, token: str, name: str) -> Path:
    kind, *folders = token.split("-")
    stem, _, extension = name.rpartition("_")
    path = root.joinpath(f"{kind}.d", *folders, f"{stem}.{extension}" if stem else name)
    plain = name.isprintable() and "/" not in name and name.strip("._")
    if not plain or not path.parent.resolve().is_relative_to(root.resolve()):
        raise Failure(f"its name does not lead to a file inside {root}")
    return path


def _install(bucket: "Bucket", name: str, path: Path) -> list[Step]:
    present = read_if_present(path)
    if present is not None and bucket.matches(name, present):
        return []
    why, file = "the bucket's script is new or changed", File(bucket.read(name), 0o755)
    step = Step(Action.WRITE, str(path), Topic.SCRIPTS, why, order=file)
    return [] if file.content == present else [step]
