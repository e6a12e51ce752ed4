"""Notices a changed config in the bucket. The work of applying one is imported only then."""

from slurmsync.config.layouts import MAIN, config_hash, parts_among
from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.files import read_if_present


def finish_interrupted_reconfigure(context: Context) -> None:
    if not context.dry_run and context.reconfigure_path.exists():
        from slurmsync.duties.reconfigure.apply_config import resume_applying

        resume_applying(context)


def reconfigure(context: Context) -> None:
    if context.cluster.hybrid or (bucket := context.bucket) is None:
        return
    if MAIN not in bucket.blobs:
        raise Failure(f"{bucket.path}/{MAIN} does not exist")
    if parts_among(bucket.blobs):  # The first split configs had no key that gives them away.
        context.adopt(context.cluster._replace(split=True))
    checksums = {name: blob.checksum for name, blob in bucket.blobs.items()}
    # A single-file bucket has no parts, so this is its hash too.
    digest = config_hash(checksums, split=True, is_controller=context.metadata.role == "controller")
    if is_applied(context, digest):
        context.memory.config_failures = {}
        return
    from slurmsync.duties.reconfigure.apply_config import apply_config

    apply_config(context, bucket, digest)


def is_applied(context: Context, digest: str) -> bool:
    stored = read_if_present(context.hash_path) or b""
    return stored.strip() == digest.encode() and context.config_path.exists()
