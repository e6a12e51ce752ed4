"""Installs this host's custom scripts from the bucket. None is ever run or removed."""

from pathlib import Path

from slurmsync.core.steps import Action, Outcome, Step
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.files import read_if_present
from slurmsync.gcp.bucket import Bucket

_AROUND_JOBS = ("prolog", "epilog", "task_prolog", "task_epilog")


def install_scripts(context: Context) -> None:
    if (bucket := context.bucket) is None:
        return
    root = context.scripts_dir
    for token in _tokens(context):
        prefix = f"slurm-{token}-script-"
        for name in bucket.blobs:
            if name.startswith(prefix):
                try:
                    _install(context, bucket, name, _path(root, token, name.removeprefix(prefix)))
                except (Failure, OSError) as error:
                    context.report.error(f"cannot install {bucket.path}/{name}: {error}")


def _tokens(context: Context) -> list[str]:
    """Those of both layouts, since a bucket holds only its own layout's."""
    metadata = context.metadata
    if metadata.role == "controller":
        return ["controller", *_AROUND_JOBS]
    if metadata.role == "login":
        return ["login", f"login-{metadata.login_group}"]
    nodeset = context.host.name.removeprefix(f"{context.cluster.name}-").rpartition("-")[0]
    known = context.cluster.locate(context.host.name).nodeset
    return ["compute", f"nodeset-{known.name if known else nodeset}", *_AROUND_JOBS]


def _path(root: Path, token: str, name: str) -> Path:
    kind, *folders = token.split("-")
    stem, _, extension = name.rpartition("_")
    path = root.joinpath(f"{kind}.d", *folders, f"{stem}.{extension}" if stem else name)
    plain = name.isprintable() and "/" not in name and name.strip("._")
    if not plain or not path.parent.resolve().is_relative_to(root.resolve()):
        raise Failure(f"its name does not lead to a file inside {root}")
    return path


def _install(context: Context, bucket: Bucket, name: str, path: Path) -> None:
    present = read_if_present(path)
    if present is not None and bucket.blobs[name].matches(present):
        return
    step = Step(Action.WRITE, str(path), "scripts", "the bucket's script is new or changed")
    if context.report.sift([step], context.dry_run):
        context.files.write(path, bucket.read(name), 0o755)
        context.report.add([step], Outcome.DONE)
